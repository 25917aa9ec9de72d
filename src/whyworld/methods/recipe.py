"""What the catalogue needs from a method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool

from whyworld.data.windows import Series
from whyworld.models.world_model import WorldModel
from whyworld.spec.knowledge import Knowledge
from whyworld.spec.scaling import Scaling
from whyworld.spec.settings import Effort, Settings, Variables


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
    images: bool = False
    """Whether the observations are the principal components of images."""


@dataclass(frozen=True)
class Recipe:
    settings: type[Settings]
    fit: Callable[[Task, Any], WorldModel]
    """(task, settings) to a fitted model."""
    adapt: Callable[[WorldModel, Task, Any, Bool[np.ndarray, " latent"]], WorldModel]
    """(model, task, settings, the mechanisms diagnosed as changed) to a model that knows one
    more environment, and is as before in the others."""
    takes_knowledge: bool = False
