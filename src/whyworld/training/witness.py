"""Mechanisms for diagnosis, where those that forecast best would hide a change.

A network that is tuned to forecast extrapolates its variable's last acceleration, and reads forces
off an action that is under feedback. Both still work once the physics has changed. A witness is
denied them, and learns where its errors are large, so that a small error elsewhere counts.
"""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.data.windows import Series
from whyworld.models.sparse import Mechanism, SparsePrior
from whyworld.models.student import FREEDOM
from whyworld.training.assembly import assemble
from whyworld.training.devices import Divisible
from whyworld.training.discovery.structure import Discovery
from whyworld.training.discovery.transitions import transitions
from whyworld.training.doubt import measure_doubt
from whyworld.training.loop import Budget, descend, rates

_ROWS = 400_000
_MOST_CELLS = 20_000_000
_BATCH = 256
_UNIT = 4.0
_FULL_BUDGET_BANK = 6


def fit_witness(
    discovery: Discovery,
    series: Sequence[Series],
    *,
    clock: int,
    width: int,
    budget: Budget,
    seed: int,
) -> SparsePrior | None:
    """None where equations do as well as networks, which have no room to hide a change, and
    where sensors are noisy: there nothing can be extrapolated, and a long memory filters noise."""
    curved = np.array([law.network_gain > 0 for law in discovery.laws])
    if clock > 1 or not curved.any():
        return None
    series = discovery.shortcuts.blurred(series)
    prior = assemble(discovery, series, clock=clock, width=width, seed=seed, witness=True)
    prior = measure_doubt(prior, series, clock=clock)
    most = min(_ROWS, _MOST_CELLS // (prior.depth * prior.edges.shape[1]))
    steps = transitions(series, clock, max(prior.depth, 2), most)
    owners = np.asarray(prior.owners)
    chosen = np.unique(owners[:, curved])
    latents = np.array([np.argwhere(owners == index)[0, 1] for index in chosen])
    pools = [
        np.flatnonzero(owners[steps.environment, latent] == index)
        for index, latent in zip(chosen, latents, strict=True)
    ]
    history, outcomes = steps.history.astype(np.float32), steps.outcomes.astype(np.float32)

    batches = Divisible(
        lambda random, count: np.stack([random.choice(one, (count, _BATCH)) for one in pools], 1),
        lambda rows: (history[rows], outcomes[rows, latents[:, None]]),
    )
    bank = jax.tree.map(lambda part: part[chosen], prior.bank)
    bank = eqx.tree_at(lambda m: m.unit, bank, _UNIT * bank.scale)
    multiples = rates(bank, (lambda m: m.network, 1.0))
    budget = budget._replace(steps=round(budget.steps * min(1, _FULL_BUDGET_BANK / len(chosen))))
    label = "Learning where errors are large"
    bank = descend(bank, _cost, batches, budget, label=label, seed=seed, multiples=multiples)
    whole = jax.tree.map(lambda rest, part: rest.at[chosen].set(part), prior.bank, bank)
    return eqx.tree_at(lambda p: p.bank, prior, whole)


def _cost(
    bank: Mechanism, batch: tuple[Array, Array], spent: Array, key: PRNGKeyArray
) -> Float[Array, ""]:
    def one(mechanism: Mechanism, history: Array, outcome: Array) -> Array:
        scale = mechanism.spread(history)
        noise = (outcome - mechanism(history)) / scale
        return jnp.log(scale) + (FREEDOM + 1) / 2 * jnp.log1p(noise**2 / FREEDOM)

    return jax.vmap(jax.vmap(one, (None, 0, 0)))(bank, *batch).mean()
