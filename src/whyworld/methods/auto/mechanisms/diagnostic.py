"""Mechanisms for diagnosis, where those that forecast best would hide a change.

A network that is tuned to forecast extrapolates its variable's last acceleration, and reads forces
off an action that is under feedback. Both still work once the physics has changed. A diagnostic
prior is denied them, and learns where its errors are large, so that a small error elsewhere counts.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from jaxtyping import Float

from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.estimates import Discovery
from whyworld.methods.auto.mechanisms.assembly import assemble
from whyworld.methods.auto.mechanisms.networks import ResidualDataset
from whyworld.methods.auto.mechanisms.predictive_scale import fit_predictive_scales
from whyworld.models.deferred import Array, PRNGKeyArray, eqx, jax, jnp
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.sparse import SparsePrior, widened
from whyworld.models.priors.student import StudentBelief
from whyworld.models.trees import Part
from whyworld.training.loop import Budget

_DATASET_ROWS = 250_000
_BATCH = 256
# Narrower networks, which do for forecasts, miss three times as many changes.
_WIDTH = 64
_UNIT = 4.0
_FULL_BUDGET_BANK = 6


def fit_diagnostic_prior(
    discovery: Discovery,
    series: Sequence[Series],
    *,
    clock: int,
    width: int | None,
    budget: Budget,
    seed: int,
) -> SparsePrior | None:
    """Train heteroscedastic networks on single steps, for diagnosis alone.

    It returns None where equations do as well as networks, which leaves no room to hide a change,
    and where sensors are noisy: there nothing can be extrapolated, and a long memory filters noise.
    Nor does it for Markov laws without feedback, whose networks learned from single steps.
    """
    curved = np.array([estimate.network_gain > 0 for estimate in discovery.estimates])
    is_plain = all(estimate.is_markov for estimate in compress(discovery.estimates, curved))
    if clock > 1 or not curved.any() or (is_plain and not discovery.shortcuts.fed_back):
        return None
    series = discovery.shortcuts.blurred(series)
    prior = assemble(
        discovery, series, clock=clock, width=width or _WIDTH, seed=seed, diagnostic_prior=True
    ).prior
    prior = fit_predictive_scales(prior, series, clock=clock)
    dataset = ResidualDataset.of(prior, series, curved, clock=clock, rows=_DATASET_ROWS, seed=seed)
    units, scales, floors = map(np.array, (prior.bank.unit, prior.bank.scale, prior.bank.floor))
    units[dataset.chosen] = _UNIT * scales[dataset.chosen]
    prior = eqx.tree_at(lambda p: p.bank.unit, prior, jax.device_put(units))
    objective = _StudentLoss(*(values[dataset.chosen, None] for values in (units, scales, floors)))
    share = min(1, _FULL_BUDGET_BANK / len(dataset.chosen))
    budget = budget._replace(steps=round(budget.steps * share))
    label = "Learning where errors are large"
    return dataset.train(prior, objective, budget, batch=_BATCH, label=label, seed=seed)


class _StudentLoss(Part):
    units: Float[np.ndarray, "mechanism 1"]
    scales: Float[np.ndarray, "mechanism 1"]
    floors: Float[np.ndarray, "mechanism 1"]

    def __call__(
        self, networks: MLP, batch: tuple[Array, ...], spent: Array, key: PRNGKeyArray
    ) -> Float[Array, ""]:
        network_inputs, residuals, weights = batch
        corrections, widenings = jnp.unstack(
            jax.vmap(MLP.__call__)(networks, network_inputs), axis=-1
        )
        scale = widened(self.scales, self.floors, widenings)
        return jnp.mean(weights * StudentBelief(corrections * self.units, scale).cost(residuals))
