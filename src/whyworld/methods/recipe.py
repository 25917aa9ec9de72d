"""What the catalogue needs from a method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from whyworld.core.kinds import Labelled
from whyworld.core.knowledge import Knowledge
from whyworld.core.scaling import Scaling
from whyworld.core.settings import Effort, Settings, Variables
from whyworld.data.windows import Series
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames
from whyworld.models.codecs.images.projection import PCACodec
from whyworld.models.world_model import WorldModel


@dataclass(frozen=True)
class Task:
    """All that a recipe may know: no names, no files and no truth."""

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
    images: bool = False
    """Whether the observations are what a lens made of images."""
    action_scaling: Scaling | None = None
    """For fitting with a setting that is in the actions' own units."""
    periods: Float[np.ndarray, " observation"] | None = None
    """For a recipe that takes angles: each one's period, and 0 for the rest. They are unwrapped."""
    labelled: Sequence[Labelled] = ()
    """The observed columns of labels."""


@dataclass(frozen=True)
class Video:
    """All that a recipe may know of images."""

    episodes: Sequence[Series]
    """Their values are uint8 frames, which may be mapped from disk."""
    environments: int
    effort: Effort
    seed: int

    @property
    def frames(self) -> list[Frames]:
        return [one.values for one in self.episodes]


class ImageFit(NamedTuple):
    image_codec: AbstractImageCodec
    variables: Variables
    """With "columns", each of the lens's values is a variable."""
    model: WorldModel | None = None
    """Of the lens's values as they are, where the two had to be fitted together."""


def by_components(footage: Video, settings: Settings) -> ImageFit:
    return ImageFit(PCACodec.of(footage.frames, footage.seed), "latent")


@dataclass(frozen=True)
class Recipe:
    settings: type[Settings]
    fit: Callable[[Task, Any], WorldModel]
    """(task, settings) to a fitted model."""
    adapt: Callable[[WorldModel, Task, Any, Bool[np.ndarray, " latent"]], WorldModel]
    """(model, task, settings, the mechanisms diagnosed as changed) to a model that knows one
    more environment, and is as before in the others."""
    takes_knowledge: bool = False
    see: Callable[[Video, Any], ImageFit] = by_components
    """(images, settings) to the lens through which `fit` gets them."""
    parts: Mapping[str, type] = field(default_factory=dict)
    """A plug-in's own modules, by the names under which its models save them."""
    needs_targets: bool = False
    timeless: bool = False
    """Whether each row is a sample of its own. Its setting `targets` names those that are known."""
    takes_angles: Callable[[Any], bool] | None = None
    """Whether, with these settings and columns as variables, its prior heeds `Task.periods`."""
