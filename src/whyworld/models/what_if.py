"""Forecasts under an intervention, and counterfactuals that keep a recording's noise.

A counterfactual takes Pearl's three steps. What each mechanism got wrong in the recording is its
noise; the intervention is made; and the mechanisms run again with that noise added.
"""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from whyworld.data.clock import coarsen, refine
from whyworld.data.windows import Series
from whyworld.models.codecs.codec import IdentityCodec
from whyworld.models.inference import Forecast, Opening, as_steps
from whyworld.models.priors.prior import AbstractPrior, Carry, Drive
from whyworld.models.world_model import WorldModel

Steps = Float[np.ndarray, "batch step source"]
"""The variables, then the actions."""


class Intervention(NamedTuple):
    values: Float[np.ndarray, "horizon source"]
    """What each variable and action is set to after the context. NaN where it is left alone."""
    cut: Bool[np.ndarray, "source source"]
    """Indexed [effect, cause]. The effect goes on seeing the cause as the context left it."""


class Record(NamedTuple):
    """What did happen."""

    frames: Float[np.ndarray, "batch horizon observation"]
    actions: Float[np.ndarray, "batch context+horizon action"]
    environment: int


def imagine(
    model: WorldModel,
    context: Float[np.ndarray, "batch context observation"],
    actions: Float[np.ndarray, "batch context+horizon action"],
    environment: int,
    intervention: Intervention,
    record: Record | None,
) -> Forecast:
    """As `forecast`, under the intervention, and with the noise of the record if there is one."""
    latents, clock, given = model.prior.latents, model.clock, context.shape[1]
    held, commands = np.split(intervention.values, [latents], axis=1)
    actions = actions.copy()
    actions[:, given:] = np.where(np.isnan(commands), actions[:, given:], commands)
    opening = as_steps(model, context, actions)
    known, past = _known(opening), opening.past
    future = known[:, past:]
    future[:] = np.where(np.isnan(future), _step_means(intervention.values, clock), future)

    policy = model.policy.prior if model.policy and np.isnan(opening.drives).any() else None
    views = np.unique(intervention.cut, axis=0, return_inverse=True)
    run = partial(_run, model.prior, policy, *views, opening.latents[:, 0])
    steps, nothing = np.arange(known.shape[1]), np.zeros_like(known)

    def frames_of(path: Steps) -> tuple[np.ndarray, np.ndarray]:
        codes = refine(path[..., :latents], clock)[:, past * clock :][:, : len(held)]
        # A step's action is centred on the last of its frames.
        nearest = (np.arange(actions.shape[1]) - given + past * clock - (clock - 1) // 2) // clock
        return codes, path[..., latents:].take(nearest, 1, mode="clip")

    if record is None:
        path, _ = run(np.asarray(environment), _Script(known, nothing, nothing), steps >= past)
        codes, chosen = frames_of(np.asarray(path, np.float64))
        frames = _decoded(model, np.where(np.isnan(held), codes, held))
        return Forecast(frames, np.where(np.isnan(actions), chosen, actions))

    recorded = model.codec.encode_frames(record.frames)
    facts = _known(as_steps(model, context, record.actions))
    facts[:, past:, :latents] = [_recorded_steps(one, clock) for one in recorded]
    # One compiled program runs both, so that what the intervention does not reach cancels exactly.
    real, expected = run(
        np.asarray(record.environment), _Script(facts, nothing, nothing), steps < 0
    )
    real, expected = np.asarray(real, np.float64), np.asarray(expected, np.float64)
    path, _ = run(np.asarray(environment), _Script(known, real, expected), steps >= past)

    # The recording gives the detail that a step or a code leaves out.
    shift, correction = frames_of(np.asarray(path, np.float64) - real)
    recorded = np.where(np.isnan(recorded), frames_of(real)[0], recorded)
    before = _decoded(model, recorded)
    after = _decoded(model, np.where(np.isnan(held), recorded + shift, held))
    frames = np.where(np.isnan(record.frames), before, record.frames) + (after - before)
    return Forecast(frames, np.where(np.isnan(actions), record.actions + correction, actions))


def _known(opening: Opening) -> Steps:
    latents = np.where(opening.observed, opening.latents, np.nan)
    return np.concatenate([latents, opening.drives], axis=-1, dtype=np.float64)


def _decoded(model: WorldModel, codes: Float[np.ndarray, "*batch latent"]) -> np.ndarray:
    """Columns stay in double precision."""
    return codes if isinstance(model.codec, IdentityCodec) else model.codec.decode_frames(codes)


def _whole_steps(frames: Float[np.ndarray, "time value"], clock: int) -> np.ndarray:
    return np.pad(frames, ((0, -len(frames) % clock), (0, 0)), constant_values=np.nan)


def _recorded_steps(frames: Float[np.ndarray, "time latent"], clock: int) -> np.ndarray:
    frames = _whole_steps(frames, clock)
    return coarsen(Series(frames, frames[:, :0], 0), clock).values[::clock]


def _step_means(values: Float[np.ndarray, "time source"], clock: int) -> np.ndarray:
    """A step is set if any of its frames is."""
    blocks = _whole_steps(values, clock).reshape(-1, clock, values.shape[1])
    counts = np.isfinite(blocks).sum(axis=1)
    return np.where(counts, np.nansum(blocks, axis=1) / np.maximum(counts, 1), np.nan)


class _Script(NamedTuple):
    """Where nothing is `known`, a value is `real`, plus what its mechanism gives beyond
    `expected`."""

    known: Steps
    real: Steps
    expected: Steps


class _State(NamedTuple):
    plant: Carry
    controller: Carry
    mean: Float[Array, " latent"]
    action: Float[Array, " action"]
    frozen: Float[Array, " source"]


@eqx.filter_jit
def _run(
    plant: AbstractPrior,
    policy: AbstractPrior | None,
    views: Bool[np.ndarray, "view source"],
    view_of: Int[np.ndarray, " source"],
    first: Float[np.ndarray, "batch latent"],
    environment: np.ndarray,
    script: _Script,
    cutting: Bool[np.ndarray, " step"],
) -> tuple[Float[Array, "batch step source"], Float[Array, "batch step source"]]:
    """The path, and what the mechanisms gave at each step of it.

    A prior runs once per view, which is a set of causes that stand still, and each mechanism is
    read from its own view. So an edge can be cut in any prior, whatever it keeps in its carry.
    """
    latents = plant.latents
    variables, actions = slice(latents), slice(latents, None)

    def start(prior: AbstractPrior) -> Carry:
        carry = prior.start(prior.scenario(jnp.asarray(environment)), key=None)
        return jax.tree.map(lambda part: jnp.stack([part] * len(views)), carry)

    def step(
        prior: AbstractPrior, carry: Carry, seen: Array, own: slice, others: slice
    ) -> tuple[Carry, Array]:
        carry, beliefs = jax.vmap(prior.step)(carry, seen[:, own], Drive(seen[:, others]))
        return carry, beliefs.mean[view_of.ravel()[own], jnp.arange(prior.latents)]

    def advance(state: _State, inputs: tuple[_Script, Array]) -> tuple[_State, tuple[Array, Array]]:
        (known, real, expected), cut = inputs

        def settled(mean: Array, own: slice) -> Array:
            return jnp.where(jnp.isnan(known[own]), real[own] + (mean - expected[own]), known[own])

        def seen(z: Array, action: Array) -> Array:
            return jnp.where(views & cut, state.frozen, jnp.concatenate([z, action]))

        z, controller, choice = settled(state.mean, variables), state.controller, state.action
        if policy is not None:
            controller, choice = step(policy, controller, seen(z, choice), actions, variables)
        action = settled(choice, actions)
        carry, mean = step(plant, state.plant, seen(z, action), variables, actions)
        now = jnp.concatenate([z, action])
        after = _State(carry, controller, mean, action, jnp.where(cut, state.frozen, now))
        return after, (now, jnp.concatenate([state.mean, choice]))

    def episode(z: Array, script: _Script) -> tuple[Array, Array]:
        opening = jnp.nan_to_num(script.known[0])
        state = _State(start(plant), policy and start(policy), z, opening[actions], opening)
        return jax.lax.scan(advance, state, (script, jnp.asarray(cutting)))[1]

    return jax.vmap(episode)(jnp.asarray(first), script)
