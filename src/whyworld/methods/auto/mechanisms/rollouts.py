"""Training networks on forecasts of many steps, together with the equations beside them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Float

from whyworld.data.windows import Series, Windows
from whyworld.methods.auto.discovery.transitions import transitions
from whyworld.methods.auto.mechanisms.simulation import window_source
from whyworld.models.deferred import Array, PRNGKeyArray, eqx, filter_jit, jax, jnp
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.priors.tabulation import Tabulation
from whyworld.models.scenario import Clamps, Noise
from whyworld.models.trees import Part
from whyworld.models.unroll import initial_state, unroll
from whyworld.stats.regression import whitening
from whyworld.training.best import Best, keep_best
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend_keeping, rates

_STEPS_PER_BATCH = 1536
_GROUPS = 2
_VALIDATION_WINDOWS = 1024
_LEAST_ERROR = 1e-3


class _Tuning(Part):
    """A prior, moved along directions in which its coefficients matter equally.

    Terms such as a value and its sine are nearly collinear, which stalls plain descent.
    """

    base: SparsePrior
    directions: Float[Array, "bank coefficient coefficient"]
    moves: Float[Array, "bank coefficient"]
    networks: MLP

    def prior(self) -> SparsePrior:
        shift = jnp.einsum("bij,bj->bi", self.directions, self.moves, precision="highest")
        tuned = self.base.bank.coefficients + shift, self.networks
        return eqx.tree_at(lambda p: (p.bank.coefficients, p.bank.network), self.base, tuned)


def _forecast_loss(prior: SparsePrior, windows: Windows) -> Float[Array, ""]:
    """Return the log of the mean absolute error, so that all variables and horizons count alike."""
    depth = prior.depth

    def errors(values: Array, actions: Array, environment: Array) -> Array:
        actions, pushes = jnp.split(actions, [actions.shape[-1] - prior.latents], axis=-1)
        past = jnp.concatenate([values, actions], axis=-1)[:depth]
        ahead = slice(depth - 1, -1)
        clamps = Clamps.observing(
            values[ahead], actions[ahead], jnp.zeros_like(values[ahead], bool)
        )
        scenario = prior.scenario(environment).clamped(clamps)
        if prior.calendar is not None:
            noise = jnp.hstack([pushes, 0 * actions])[ahead]
            scenario = scenario._replace(noise=Noise(noise, 0 * noise))
        state = initial_state(prior, scenario, carry=prior.resume(scenario, past))
        return unroll(prior, scenario, state=state).beliefs.mean + (pushes - values)[depth:]

    each = jax.vmap(jax.vmap(errors, (0, 0, None)))
    error = each(*map(jnp.asarray, (windows.values, windows.actions, windows.environment[:, 0])))
    seen = windows.seen[:, :, depth:]
    sizes = jnp.sqrt(error**2 + (0.5 * prior.bank.scale[prior.owners[0]]) ** 2) * seen
    counts = seen.sum(axis=(0, 1))
    means = sizes.sum(axis=(0, 1)) / jnp.maximum(counts, 1)
    return jnp.sum(jnp.log(means + _LEAST_ERROR) * counts) / counts.sum()


def _objective(tuning: _Tuning, batch: Windows, spent: Array, key: PRNGKeyArray) -> Array:
    return _forecast_loss(tuning.prior(), batch)


@partial(filter_jit, hasty=True)
def _held_out_loss(tuning: _Tuning, windows: Windows) -> Array:
    return _forecast_loss(tuning.prior(), windows)


def tune_on_rollouts(
    prior: SparsePrior,
    training: Sequence[Series],
    held_out: Sequence[Series],
    *,
    clock: int,
    horizon: int,
    budget: Budget,
    seed: int,
) -> SparsePrior:
    """Train on forecasts of many steps, and return the prior that does best on held-out data.

    That may be the untuned one.
    """
    seen = window_source(prior, training, clock, horizon)
    unseen = window_source(prior, held_out, clock, horizon) if held_out else seen
    if not budget.steps or not len(seen):
        return prior
    unseen = unseen if len(unseen) else seen
    validation = unseen.draw(np.random.default_rng(seed), 1, _VALIDATION_WINDOWS, len(prior.owners))
    validation = Windows(*(part[0] for part in validation))

    start_prior, prior = prior, replace(prior, bank=jax.device_put(prior.bank))
    bank = prior.bank
    directions = _directions(prior, training, clock)
    start = _Tuning(
        prior, directions, jax.device_put(np.zeros(bank.coefficients.shape)), bank.network
    )
    kept = Best(start, float(_held_out_loss(start, validation)))
    size = _STEPS_PER_BATCH // max(horizon, 8)
    best = descend_keeping(
        start,
        _objective,
        ShardedBatches(partial(seen.choose, size=size, groups=_GROUPS), seen.windows),
        budget,
        label="Tuning forecasts",
        seed=seed,
        multiples=rates(start, (lambda t: t.moves, 1.0), (lambda t: t.networks, 1.0)),
        kept=kept,
        keep=partial(keep_best, lambda tuning: _held_out_loss(tuning, validation)),
    )
    return replace(start_prior, bank=eqx.filter_jit(_Tuning.prior)(best.model).bank)


def _directions(
    prior: SparsePrior, series: Sequence[Series], clock: int
) -> Float[Array, "bank coefficient coefficient"]:
    """Return a preconditioner, under which a unit move changes an output by its typical error."""
    history = transitions(series, clock, max(prior.depth, 2), 4000).history
    directions = []
    for index in range(len(prior.bank.scale)):
        law = Tabulation(prior.bank, [index])
        used, terms = law.bank.coefficients != 0, law.basis(law.table(history), 0)[:, :-1]
        directions.append(whitening(terms * used) * used * used.T * law.bank.scale[0])
    return jax.device_put(np.array(directions))
