"""Questions about single frames: what an action touches, what comes next, and what if."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from whyworld.analysis.interactions import most_selective
from whyworld.api.fitted import Fitted
from whyworld.api.frames.conversion import (
    actions_of,
    chosen,
    frames_of,
    matched,
    redrawn,
    single,
    variables_of,
)
from whyworld.core.errors import SettingError
from whyworld.models.inference import next_latents, touch_chances
from whyworld.report.text import listing

_FINEST = 1024
_MOST_MAPPED_ACTIONS = 2


@dataclass(frozen=True, eq=False)
class InteractionMap:
    """An interaction map says which variables each action on a grid would touch in one frame."""

    names: list[str]
    """Of the variables."""
    actions: Float[np.ndarray, "*grid action"]
    """Axis i of the grid runs along action i, over the range that was recorded."""
    chances: Float[np.ndarray, "*grid variable"]
    """That each action touches each variable."""

    @property
    def touched(self) -> Bool[np.ndarray, "*grid variable"]:
        return self.chances > 0.5


def interaction_map(fitted: Fitted, frame: Any, resolution: int) -> InteractionMap:
    """Return `touches` on a grid over the recorded range of one or two actions."""
    repertoire = _repertoire(fitted)
    if not 0 < repertoire.shape[1] <= _MOST_MAPPED_ACTIONS:
        raise SettingError(
            f"A map needs one or two actions, and this model has {repertoire.shape[1]}. "
            "Ask `touches` about the actions that matter to you."
        )
    if not isinstance(resolution, int | np.integer) or not 2 <= resolution <= _FINEST:
        raise SettingError(
            f"The resolution is a whole number from 2 to {_FINEST}, not {resolution}."
        )
    ticks = np.linspace(repertoire.min(axis=0), repertoire.max(axis=0), resolution).T
    grid = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1)
    chances = _chances(fitted, single(variables_of(fitted, frame)), grid)
    return InteractionMap(list(fitted.manifest.names), grid, chances)


def touches(fitted: Fitted, frame: Any, action: Any) -> Float[np.ndarray, "*batch variable"]:
    """Return the chance that the action, done in this frame, touches each variable."""
    _repertoire(fitted)
    return _chances(fitted, variables_of(fitted, frame), actions_of(fitted, action))


def action_for(fitted: Fitted, frame: Any, variable: str) -> Float[np.ndarray, " action"]:
    """Return a recorded action that touches the variable, and as few others as possible."""
    repertoire, wanted = _repertoire(fitted), chosen(fitted, variable)
    chances = _chances(fitted, single(variables_of(fitted, frame)), repertoire)
    if (best := most_selective(chances, wanted)) is None:
        raise SettingError(
            f"No recorded action touches {listing(np.array(fitted.manifest.names)[wanted])} "
            "in this frame. Try another frame or variable."
        )
    return repertoire[best]


def mix(fitted: Fitted, first: Any, second: Any, variables: str | Iterable[str]) -> np.ndarray:
    """Return the frame with these variables as in `second`, and the rest as in `first`."""
    pair = matched(variables_of(fitted, first), variables_of(fitted, second))
    return frames_of(fitted, np.where(chosen(fitted, variables), pair[1], pair[0]))


def next_frame(fitted: Fitted, frame: Any, action: Any, environment: str | None) -> np.ndarray:
    """Return the frame that is expected after the action, for a model that needs no earlier one."""
    prior, manifest = fitted.world.prior, fitted.manifest
    if prior.memory * fitted.world.clock > 1:
        raise SettingError("This model needs more than one frame to go on. Call `predict`.")
    if manifest.data.measurements:
        raise SettingError("This model needs its measurements beside a frame. Call `predict`.")
    actions = manifest.action_scaling.standardise(actions_of(fitted, action))
    z, actions = matched(variables_of(fitted, frame), actions)
    default = (manifest.data.reference, *manifest.adapted)[-1]
    scenario = prior.scenario(manifest.data.environment_index(environment or default))
    after = next_latents(prior, scenario, z, actions)
    return redrawn(fitted, np.asarray(frame), z, after)


def _repertoire(fitted: Fitted) -> Float[np.ndarray, "sample action"]:
    if (interactions := fitted.world.prior.structure().interactions) is None:
        raise SettingError(
            "This model does not learn what actions touch. Fit one that does, with "
            "--set family=interactions."
        )
    return fitted.manifest.action_scaling.restore(np.asarray(interactions.repertoire))


def _chances(fitted: Fitted, z: np.ndarray, actions: np.ndarray) -> np.ndarray:
    standard = fitted.manifest.action_scaling.standardise(actions)
    return touch_chances(fitted.world, *matched(z, standard))
