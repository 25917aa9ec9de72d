"""What the catalogue needs from a method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool

from whyworld.core.settings import Settings
from whyworld.methods.images import project_images
from whyworld.methods.stages import Stage, Task
from whyworld.models.world_model import WorldModel


@dataclass(frozen=True)
class Recipe:
    """A recipe is a method: its settings, the stages of its fit, and how it adapts."""

    settings: type[Settings]
    fit: Sequence[Stage] | Callable[[Task, Any], WorldModel]
    """The stages that end in a model. A function of (task, settings) counts as the only one."""
    adapt: Callable[[WorldModel, Task, Any, Bool[np.ndarray, " latent"]], WorldModel]
    """(model, task, settings, the mechanisms diagnosed as changed) to a model that knows one
    more environment, and is as before in the others."""
    parts: Mapping[str, type] = field(default_factory=dict)
    """A plug-in's own modules, by the names under which its models save them."""
    fit_images: Sequence[Stage] = ()
    """The stages for images, if they are not `fit` on principal components."""
    takes_knowledge: bool = False
    needs_targets: bool = False
    timeless: bool = False
    """Whether each row is a sample of its own. Its setting `targets` names those that are known."""
    takes_angles: Callable[[Any], bool] | None = None
    """Whether, with these settings and columns as variables, its prior heeds `Task.periods`."""

    def stages(self, task: Task) -> Sequence[Stage]:
        """Return the stages that fit a model to this task."""
        fit = self.fit
        stages: Sequence[Stage] = (
            (lambda state, settings: state.then(fit(state.task, settings)),)
            if callable(fit)
            else fit
        )
        return (self.fit_images or (project_images, *stages)) if task.images else stages
