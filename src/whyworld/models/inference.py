"""Running a fitted model on host arrays, in standard units, with a result for every frame."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from whyworld.core.kinds import shortest
from whyworld.data.clock import bridge_gaps, coarse_actions, coarsen, moving_mean, refine
from whyworld.data.windows import Series
from whyworld.models.codecs.codec import AbstractCodec
from whyworld.models.packing import predict
from whyworld.models.padding import in_chunks
from whyworld.models.priors.prior import AbstractPrior, Interactions, Scenario
from whyworld.models.priors.targets import TargetPrior
from whyworld.models.world_model import WorldModel

_FRAMES_PER_CALL = 1 << 15
_TOUCHES_PER_CALL = 1 << 12
_LONGEST_CONTEXT = 256


class OneStep(NamedTuple):
    """Each frame against its prediction. NaN where there is none, or nothing to compare."""

    errors: Float[np.ndarray, "time latent"]
    scales: Float[np.ndarray, "time latent"]
    """The size of error that the model expected."""


class Forecast(NamedTuple):
    frames: Float[np.ndarray, "batch horizon observation"]
    actions: Float[np.ndarray, "batch context+horizon action"]


class Opening(NamedTuple):
    """A context and the actions of a forecast, on the prior's clock."""

    latents: Float[np.ndarray, "batch step latent"]
    drives: Float[np.ndarray, "batch step action"]
    observed: Bool[np.ndarray, "batch step latent"]
    past: int
    """How many of the steps are the context."""


def context_needed(model: WorldModel) -> int:
    return model.prior.memory * model.clock


def variable_periods(model: WorldModel) -> Float[np.ndarray, " latent"] | None:
    periods = model.prior.angles()
    return None if periods is None else periods[: model.prior.latents]


def encode(model: WorldModel, series: Sequence[Series]) -> list[Series]:
    return encode_with(model.codec, series)


def encode_with(codec: AbstractCodec, series: Sequence[Series]) -> list[Series]:
    if not series:
        return []
    codes = codec.encode_frames(np.concatenate([one.values for one in series]))
    parts = np.split(codes, np.cumsum([len(one.values) for one in series])[:-1])
    return [one._replace(values=part) for one, part in zip(series, parts, strict=True)]


def as_steps(
    model: WorldModel,
    context: Float[np.ndarray, "batch context observation"],
    actions: Float[np.ndarray, "batch context+horizon action"],
) -> Opening:
    clock, given = model.clock, context.shape[1]
    horizon = actions.shape[1] - given
    seen = np.isfinite(context)
    # A gap before the last reading is bridged. After it, the model's own belief is better.
    known = np.flip(np.logical_or.accumulate(np.flip(seen, 1), axis=1), 1)
    bridged = np.nan_to_num(np.stack([bridge_gaps(one) for one in context]))
    codes = model.codec.encode_frames(bridged)
    known = np.broadcast_to(model.codec.determined(known), codes.shape)

    past = max(min(given // clock, _LONGEST_CONTEXT), model.prior.memory)
    future = -(-horizon // clock)
    extra = max(past * clock - given, 0)
    before = ((0, 0), (extra, 0), (0, 0))
    # A short context is continued backwards along its own trend.
    codes = np.pad(codes, before, mode="reflect", reflect_type="odd")[:, -past * clock :]
    known = np.pad(known, before, constant_values=True)[:, -past * clock :]
    drives = np.pad(actions, ((0, 0), (extra, future * clock - horizon), (0, 0)), mode="edge")
    drives = coarse_actions(drives[:, -(past + future) * clock :], clock)[:, ::clock]

    after = ((0, 0), (0, future), (0, 0))
    latents = np.pad(moving_mean(codes, clock)[:, ::clock], after)
    observed = np.pad(known[:, clock - 1 :: clock], after)
    return Opening(latents, drives, observed, past)


def forecast(
    model: WorldModel,
    context: Float[np.ndarray, "batch context observation"],
    actions: Float[np.ndarray, "batch context+horizon action"],
    environment: int,
) -> Forecast:
    """The frames after the context, from it and the actions alone.

    From its first NaN on, an action is the pilot's to choose.
    """
    scenario = model.prior.scenario(environment)
    clock, given = model.clock, context.shape[1]
    horizon = actions.shape[1] - given
    latents, drives, observed, past = as_steps(model, context, actions)
    if model.policy is not None and np.isnan(drives).any():
        drives = np.asarray(_steer(model, np.asarray(environment), latents, drives, observed))
        # A step's action is centred on the last of its frames.
        nearest = (np.arange(given + horizon) - given + past * clock - (clock - 1) // 2) // clock
        actions = np.where(np.isnan(actions), drives.take(nearest, 1, mode="clip"), actions)
    means = np.array(predict(model.prior, scenario, latents, drives, observed)[0], np.float64)
    path = np.where(observed, latents, np.concatenate([latents[:, :1], means], axis=1))
    frames = refine(path, clock)[:, past * clock :][:, :horizon]
    return Forecast(model.codec.decode_frames(frames), actions)


def one_step(model: WorldModel, series: Sequence[Series], scenario: Scenario) -> list[OneStep]:
    """A coarse step's error stands at the last of its frames."""
    clock, memory = model.clock, model.one_step_prior.memory
    periods = variable_periods(model)
    coarse = [coarsen(one, clock) for one in encode(model, series)]
    results = [
        OneStep(*np.full((2, len(one.values), model.prior.latents), np.nan)) for one in series
    ]
    # Padding to powers of two keeps the compiled shapes few.
    by_size = defaultdict(list)
    for index, one in enumerate(coarse):
        for phase in range(clock):
            steps = len(one.values[phase::clock])
            if steps > memory:
                by_size[_round_up(steps)].append((index, phase, steps))
    for size, runs in by_size.items():
        per_call = min(_round_up(len(runs)), max(_FRAMES_PER_CALL // size, 1))
        for first in range(0, len(runs), per_call):
            batch = runs[first : first + per_call]
            latents = np.zeros((per_call, size, model.prior.latents))
            actions = np.zeros((per_call, size, series[0].actions.shape[1]))
            for place, (index, phase, steps) in enumerate(batch):
                latents[place, :steps] = coarse[index].values[phase::clock]
                actions[place, :steps] = coarse[index].actions[phase::clock]
            # Single precision would lose an angle's small steps beside its many turns.
            seen, latents = np.isfinite(latents), shortest(latents, periods)
            judge = _judge if isinstance(model.one_step_prior, TargetPrior) else predict
            means, scales = judge(
                model.one_step_prior, scenario, np.nan_to_num(latents), actions, seen
            )
            errors = shortest(latents[:, 1:] - np.asarray(means), periods)
            # Right after a gap, the error is that of a longer forecast.
            errors[:, 1:][~seen[:, :-2]] = errors[~seen[:, :-1]] = np.nan
            scales = np.asarray(scales)
            for place, (index, phase, steps) in enumerate(batch):
                frames = slice(phase + (memory + 1) * clock - 1, None, clock)
                results[index].errors[frames] = errors[place, memory - 1 : steps - 1]
                results[index].scales[frames] = scales[place, memory - 1 : steps - 1]
    return results


def _round_up(count: int) -> int:
    return 1 << (count - 1).bit_length()


def touch_chances(
    model: WorldModel,
    latents: Float[np.ndarray, "*batch latent"],
    actions: Float[np.ndarray, "*batch action"],
) -> Float[np.ndarray, "*batch latent"]:
    """Return the chance that each action touches each variable, for a prior with interactions.

    A missing variable counts as its mean.
    """
    interactions = model.prior.structure().interactions
    assert interactions is not None
    rows = np.nan_to_num(np.concatenate([latents, actions], axis=-1))
    chances = partial(_touch_chances, interactions, model.prior.latents)
    rows = rows.reshape(-1, rows.shape[-1])
    return in_chunks(chances, rows, _TOUCHES_PER_CALL).reshape(latents.shape)


@eqx.filter_jit
def _touch_chances(interactions: Interactions, latents: int, rows: np.ndarray) -> Array:
    return jax.nn.sigmoid(interactions.logits(*jnp.split(rows, [latents], axis=1)))


@eqx.filter_jit
def _steer(
    model: WorldModel,
    environment: np.ndarray,
    latents: Float[np.ndarray, "batch time latent"],
    actions: Float[np.ndarray, "batch time action"],
    observed: Bool[np.ndarray, "batch time latent"],
) -> Float[Array, "batch time action"]:
    assert model.policy is not None
    run = partial(model.policy.actions, model.prior, jnp.asarray(environment))
    return jax.vmap(run)(*map(jnp.asarray, (latents, actions, observed)))


@eqx.filter_jit
def _judge(prior: AbstractPrior, scenario: Scenario, *rows: np.ndarray) -> tuple[Array, Array]:
    """As `predict`, but given the causes in the same frame, lest their changes be passed on."""
    assert isinstance(prior, TargetPrior)
    beliefs = jax.vmap(partial(prior.judged, scenario))(*map(jnp.asarray, rows))
    return beliefs.mean, jnp.sqrt(beliefs.variance)
