"""A recipe is a list of stages, each of which takes a fit one step further."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from jaxtyping import Bool, Float

from whyworld.core.kinds import Labelled
from whyworld.core.knowledge import Knowledge
from whyworld.core.scaling import Scaling
from whyworld.core.settings import Effort, Settings, Variables
from whyworld.data.windows import Series
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames

Learned = TypeVar("Learned")
Next = TypeVar("Next")


@dataclass(frozen=True)
class Task:
    """A task is all that a recipe may know of the data: no names, no files and no truth."""

    training: Sequence[Series]
    """In standard units. Every environment has at least one."""
    held_out: Sequence[Series]
    """Other episodes or stretches, for choosing without labels. It may be empty."""
    environments: int
    """How many the resulting model knows. When adapting, the last is the new one."""
    scaling: Scaling
    """Of the observations."""
    variables: Variables
    effort: Effort
    seed: int
    knowledge: Knowledge | None = None
    """Only for a recipe that takes it, and for columns as variables."""
    targets: int = 0
    """For a recipe that needs them: so many of the last actions are targets, as 0 and 1."""
    intervened: Bool[np.ndarray, "environment variable"] | None = None
    """For a timeless recipe: each environment's targets, where they are known."""
    video: Sequence[Series] = ()
    """For images: every episode, as uint8 frames that may be mapped from disk. `training` and
    `held_out` are empty until a stage has encoded them."""
    action_scaling: Scaling | None = None
    """For fitting with a setting that is in the actions' own units."""
    periods: Float[np.ndarray, " observation"] | None = None
    """For a recipe that takes angles: each one's period, and 0 for the rest. They are unwrapped."""
    labelled: Sequence[Labelled] = ()
    """The observed columns of labels."""
    step: float | None = None
    """The seconds from one frame to the next, where they are known."""

    @property
    def images(self) -> bool:
        """Whether the observations are images, or codes of them."""
        return bool(self.video)

    @property
    def frames(self) -> list[Frames]:
        """The frames of each episode of the video."""
        return [episode.values for episode in self.video]


@dataclass(frozen=True)
class FitState(Generic[Learned]):
    """The state of a fit is its data, and what the stages so far have learned from it."""

    task: Task
    learned: Learned
    """None at the start, and a `WorldModel` after a recipe's last stage."""
    episodes: Sequence[Series] = ()
    """Those that the task splits into training and held-out parts, whole and in order."""
    image_codec: AbstractImageCodec | None = None

    def then(self, learned: Next) -> "FitState[Next]":
        """Return the state that hands `learned` to the next stage."""
        return FitState(self.task, learned, self.episodes, self.image_codec)


Stage = Callable[[FitState[Any], Any], FitState[Any]]
"""A stage maps the state of a fit, and the method's settings, to the next state."""


def run_stages(stages: Sequence[Stage], state: FitState[Any], settings: Settings) -> FitState[Any]:
    """Run the stages in order. A stage that chooses between lists of stages calls this too."""
    for stage in stages:
        state = stage(state, settings)
    return state


def if_latent(*stages: Stage) -> Stage:
    """Return a stage that runs these, unless the columns are the variables already."""
    return lambda state, settings: run_stages(
        stages if state.task.variables == "latent" else (), state, settings
    )
