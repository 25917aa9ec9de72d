"""Questions about single frames: what an action touches, what comes next, and what if."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

from whyworld.api.fitted import Fitted
from whyworld.api.text import listing
from whyworld.models.inference import decode_frames, encode_frames, touch_chances
from whyworld.models.interactions import InteractionPrior
from whyworld.models.unroll import beliefs_in
from whyworld.spec.errors import DataError, SettingError
from whyworld.spec.schema import describe_image

_FINEST = 1024
_MOST_MAPPED_ACTIONS = 2


@dataclass(frozen=True, eq=False)
class InteractionMap:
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
    chances = _chances(fitted, _single(_variables(fitted, frame)), grid)
    return InteractionMap(list(fitted.manifest.names), grid, chances)


def touches(fitted: Fitted, frame: Any, action: Any) -> Float[np.ndarray, "*batch variable"]:
    _repertoire(fitted)
    return _chances(fitted, _variables(fitted, frame), _actions(fitted, action))


def action_for(fitted: Fitted, frame: Any, variable: str) -> Float[np.ndarray, " action"]:
    repertoire, wanted = _repertoire(fitted), _chosen(fitted, variable)
    chances = _chances(fitted, _single(_variables(fitted, frame)), repertoire)
    sure = chances[:, wanted].min(axis=1, initial=1)
    if sure.max() <= 0.5:
        raise SettingError(
            f"No recorded action touches {listing(np.array(fitted.manifest.names)[wanted])} "
            "in this frame. Try another frame or variable."
        )
    # Where none touches it alone, the one that touches the fewest others.
    merits = 2 * sure - chances[:, ~wanted].sum(axis=1)
    return repertoire[np.where(sure > 0.5, merits, -np.inf).argmax()]


def mix(fitted: Fitted, first: Any, second: Any, variables: str | Iterable[str]) -> np.ndarray:
    pair = _matched(_variables(fitted, first), _variables(fitted, second))
    return _frames(fitted, np.where(_chosen(fitted, variables), pair[1], pair[0]))


def next_frame(fitted: Fitted, frame: Any, action: Any, environment: str | None) -> np.ndarray:
    prior, manifest = fitted.world.prior, fitted.manifest
    if prior.memory * fitted.world.clock > 1:
        raise SettingError("This model needs more than one frame to go on. Call `predict`.")
    actions = manifest.action_scaling.standardise(_actions(fitted, action))
    z, actions = _matched(_variables(fitted, frame), actions)
    default = (manifest.data.reference, *manifest.adapted)[-1]
    scenario = prior.scenario(manifest.data.environment_index(environment or default))
    count = int(np.prod(z.shape[:-1]))
    pairs = [one.reshape(count, 1, one.shape[-1]).repeat(2, axis=1) for one in (z, actions)]
    run = jax.vmap(beliefs_in, in_axes=(None, None, 0, 0, None))
    beliefs = run(prior, scenario, *jax.device_put((*pairs, np.zeros((2, 1), bool))))
    return _frames(fitted, np.asarray(beliefs.mean).reshape(z.shape))


def _repertoire(fitted: Fitted) -> Float[np.ndarray, "sample action"]:
    prior = fitted.world.prior
    if not isinstance(prior, InteractionPrior):
        raise SettingError(
            "This model does not learn what actions touch. Fit one that does, with "
            "--set family=interactions."
        )
    return fitted.manifest.action_scaling.restore(np.asarray(prior.repertoire))


def _chances(fitted: Fitted, z: np.ndarray, actions: np.ndarray) -> np.ndarray:
    standard = fitted.manifest.action_scaling.standardise(actions)
    return touch_chances(fitted.world, *_matched(z, standard))


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise DataError(f"The {what} must be an array of numbers.") from None
    if not np.isfinite(array).all():
        raise DataError(f"The {what} has missing or infinite values. Give a complete one.")
    return array


def _variables(fitted: Fitted, frames: Any) -> Float[np.ndarray, "*batch variable"]:
    schema = fitted.manifest.data
    shape = schema.image or (len(schema.observations),)
    values = np.asarray(frames) if schema.image else _numbers(frames, "frame")
    if (
        values.shape[-len(shape) :] != shape
        or not values.size
        or (schema.image and values.dtype != np.uint8)
    ):
        wanted = f"uint8 {describe_image(schema.image)}" if schema.image else f"{shape[0]} columns"
        raise DataError(
            f"The frame has the shape {values.shape} and the type {values.dtype}. "
            f"The model takes {wanted}."
        )
    values = values if fitted.projection is None else fitted.projection.look(values)
    return encode_frames(
        fitted.world.codec, fitted.manifest.observation_scaling.standardise(values)
    )


def _frames(fitted: Fitted, z: Float[np.ndarray, "*batch variable"]) -> np.ndarray:
    values = fitted.manifest.observation_scaling.restore(decode_frames(fitted.world.codec, z))
    return values if fitted.projection is None else fitted.projection.draw(values)


def _actions(fitted: Fitted, action: Any) -> Float[np.ndarray, "*batch action"]:
    names, values = fitted.manifest.data.actions, np.atleast_1d(_numbers(action, "action"))
    if values.shape[-1] != len(names):
        raise DataError(
            f"The action has the shape {values.shape}. Give a value for each of: {listing(names)}."
        )
    return values


def _single(z: np.ndarray) -> Float[np.ndarray, " variable"]:
    if z.size != z.shape[-1]:
        raise DataError("Give one frame, not several.")
    return z.ravel()


def _matched(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        batch = np.broadcast_shapes(one.shape[:-1], other.shape[:-1])
    except ValueError:
        raise DataError(
            f"Batches of the shapes {one.shape[:-1]} and {other.shape[:-1]} do not match. "
            "Give as many of each, or a single one."
        ) from None
    return np.broadcast_to(one, (*batch, one.shape[-1])), np.broadcast_to(
        other, (*batch, other.shape[-1])
    )


def _chosen(fitted: Fitted, variables: str | Iterable[str]) -> Bool[np.ndarray, " variable"]:
    names = fitted.manifest.names
    several = isinstance(variables, Iterable) and not isinstance(variables, str)
    asked = list(variables) if several else [variables]
    for name in asked:
        if name not in names:
            raise SettingError(f"There is no variable {name!r}. Choose from: {listing(names)}.")
    return np.isin(names, asked)
