"""Running a fitted model on host arrays, in standard units, with a result for every frame."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.lib.stride_tricks import sliding_window_view

from whyworld.core.kinds import shortest
from whyworld.data.clock import coarsen, filled
from whyworld.data.windows import Series
from whyworld.models.batching import unroll_batch
from whyworld.models.codecs.codec import AbstractCodec
from whyworld.models.deferred import Array, filter_jit, jax, jnp
from whyworld.models.padding import in_chunks, padded_size
from whyworld.models.priors.prior import AbstractPrior, Interactions
from whyworld.models.priors.sparse import HostPrior
from whyworld.models.scenario import Clamps, Scenario
from whyworld.models.world_model import WorldModel

_FRAMES_PER_CALL = 1 << 15
_TOUCHES_PER_CALL = 1 << 12
# So many terms stay in the processor's cache. With fewer rows, Python's own time would dominate.
_CELLS_PER_CALL, _FEWEST_ROWS = 1 << 17, 256


class OneStep(NamedTuple):
    """One-step errors compare each frame with its prediction. They are NaN where either lacks."""

    errors: Float[np.ndarray, "time latent"]
    scales: Float[np.ndarray, "time latent"]
    """The size of error that the model expected."""


def context_needed(model: WorldModel) -> int:
    """Return how many frames the prior should see before a forecast."""
    return model.prior.memory * model.clock


def variable_periods(model: WorldModel) -> Float[np.ndarray, " latent"] | None:
    """Return each variable's period, or 0, where the prior treats some as angles."""
    periods = model.prior.angles()
    return None if periods is None else periods[: model.prior.latents]


def encode(model: WorldModel, series: Sequence[Series]) -> list[Series]:
    """Return the episodes with the model's variables in place of their observations."""
    return encode_with(model.codec, series)


def encode_with(codec: AbstractCodec, series: Sequence[Series]) -> list[Series]:
    """Return the episodes with this codec's variables in place of their observations."""
    if not series:
        return []
    codes = codec.encode_frames(np.concatenate([episode.values for episode in series]))
    parts = np.split(codes, np.cumsum([len(episode.values) for episode in series])[:-1])
    return [episode._replace(values=part) for episode, part in zip(series, parts, strict=True)]


def one_step(model: WorldModel, series: Sequence[Series], scenario: Scenario) -> list[OneStep]:
    """Return the one-step errors of each episode. A coarse step's stands at its last frame."""
    prior, clock, periods = model.one_step_prior, model.clock, variable_periods(model)
    coarse = [coarsen(episode, clock) for episode in encode(model, series)]
    results = [
        OneStep(*np.full((2, len(episode.values), prior.latents), np.nan)) for episode in series
    ]
    if (host := prior.on_host(scenario)) is None:
        _fill_by_rollouts(results, prior, coarse, scenario, clock, periods)
    else:
        _fill_at_once(results, host, coarse, clock, periods)
    if (calendar := prior.structure().calendar) is not None:
        for result, episode in zip(results, series, strict=True):
            first_frames = np.arange(len(episode.values)) - (clock - 1)
            result.errors[:] -= calendar.pushes(episode.start + first_frames)
    return results


def _fill_at_once(
    results: Sequence[OneStep],
    host: HostPrior,
    coarse: Sequence[Series],
    clock: int,
    periods: Float[np.ndarray, " latent"] | None,
) -> None:
    """Predict all steps side by side, with the last reading standing in for a missing one."""
    sizes, latents = [len(episode.values) for episode in coarse], host.latents
    reach = host.prior.depth * clock
    if sum(sizes) <= reach:
        return
    table = np.concatenate([np.hstack([filled(e.values), e.actions]) for e in coarse])
    histories = sliding_window_view(table, reach + 1, axis=0)[..., -1 - clock :: -clock].mT
    means, scales = np.full((2, len(table), latents), np.nan)
    most = max(_CELLS_PER_CALL // len(host.mechanisms.owners), _FEWEST_ROWS)
    for first in range(0, len(histories), most):
        rows = slice(reach + first, reach + first + most)
        means[rows], read = host.predict(histories[first : first + most])
        scales[rows] = host.mechanisms.scales(read).T
    values = np.concatenate([episode.values for episode in coarse])
    errors, missing = shortest(values - means, periods), np.isnan(values)
    # Right after a gap, the error is that of a longer forecast.
    errors[clock:][missing[:-clock]] = errors[2 * clock :][missing[: -2 * clock]] = np.nan
    for result, stop, size in zip(results, np.cumsum(sizes), sizes, strict=True):
        rows = slice(stop - size + reach, stop)
        result.errors[reach + clock - 1 :] = errors[rows]
        result.scales[reach + clock - 1 :] = scales[rows]


def _fill_by_rollouts(
    results: Sequence[OneStep],
    prior: AbstractPrior,
    coarse: Sequence[Series],
    scenario: Scenario,
    clock: int,
    periods: Float[np.ndarray, " latent"] | None,
) -> None:
    """Predict the steps in turn, with the prior's own belief standing in for a missing reading."""
    by_size = defaultdict(list)
    for index, episode in enumerate(coarse):
        for phase in range(clock):
            steps = len(episode.values[phase::clock])
            if steps > prior.memory:
                by_size[padded_size(steps)].append((index, phase, steps))
    for size, runs in by_size.items():
        per_call = padded_size(len(runs), max(_FRAMES_PER_CALL // size, 1))
        for first in range(0, len(runs), per_call):
            batch = runs[first : first + per_call]
            latents = np.zeros((per_call, size, prior.latents))
            actions = np.zeros((per_call, size, coarse[0].actions.shape[1]))
            for place, (index, phase, steps) in enumerate(batch):
                latents[place, :steps] = coarse[index].values[phase::clock]
                actions[place, :steps] = coarse[index].actions[phase::clock]
            # Single precision would lose an angle's small steps beside its many turns.
            seen, latents = np.isfinite(latents), shortest(latents, periods)
            means, scales = _predictions(prior, scenario, np.nan_to_num(latents), actions, seen)
            errors = shortest(latents[:, 1:] - means, periods)
            # Right after a gap, the error is that of a longer forecast.
            errors[:, 1:][~seen[:, :-2]] = errors[~seen[:, :-1]] = np.nan
            for place, (index, phase, steps) in enumerate(batch):
                frames = slice(phase + (prior.memory + 1) * clock - 1, None, clock)
                results[index].errors[frames] = errors[place, prior.memory - 1 : steps - 1]
                results[index].scales[frames] = scales[place, prior.memory - 1 : steps - 1]


def _predictions(
    prior: AbstractPrior,
    scenario: Scenario,
    latents: Float[np.ndarray, "batch time latent"],
    actions: Float[np.ndarray, "batch time action"],
    observed: Bool[np.ndarray, "batch time latent"],
) -> tuple[Float[np.ndarray, "batch time-1 latent"], Float[np.ndarray, "batch time-1 latent"]]:
    """Return the means of frames 1 onwards, and the sizes of error to expect."""
    if prior.instantaneous:
        return jax.device_get(_given_causes(prior, scenario, latents, actions, observed))
    held = np.concatenate([observed, np.ones(actions.shape, bool)], axis=-1)
    clamps = Clamps(np.concatenate([latents, actions], axis=-1), held)
    _, expected, scales = unroll_batch(prior, scenario.clamped(clamps))
    assert scales is not None
    return expected[:, 1:, : prior.latents], scales[:, :-1]


@filter_jit
def _given_causes(
    prior: AbstractPrior, scenario: Scenario, *rows: np.ndarray
) -> tuple[Array, Array]:
    """Condition each variable on its causes in the same frame, lest their changes be passed on."""
    targets = prior.structure().targets
    assert targets is not None
    beliefs = jax.vmap(partial(targets.given_causes, scenario))(*map(jnp.asarray, rows))
    return beliefs.mean, jnp.sqrt(beliefs.variance)


def next_latents(
    prior: AbstractPrior,
    scenario: Scenario,
    latents: Float[np.ndarray, "*batch latent"],
    actions: Float[np.ndarray, "*batch action"],
) -> Float[np.ndarray, "*batch latent"]:
    """Return the variables that are expected a step after each of these, with no earlier ones."""
    rows = np.concatenate([latents, actions], axis=-1)
    rows = rows.reshape(-1, 1, rows.shape[-1]).repeat(2, axis=1)
    rollouts = unroll_batch(prior, scenario.clamped(Clamps(rows, np.zeros(rows.shape, bool))))
    return rollouts.path[:, 1, : prior.latents].reshape(latents.shape)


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


@filter_jit
def _touch_chances(interactions: Interactions, latents: int, rows: np.ndarray) -> Array:
    return jax.nn.sigmoid(interactions.logits(*jnp.split(rows, [latents], axis=1)))
