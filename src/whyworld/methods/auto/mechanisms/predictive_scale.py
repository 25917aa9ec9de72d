"""How large an error each mechanism should expect, and where."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.transitions import transitions
from whyworld.models.priors.features import Shape
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.priors.tabulation import Tabulation
from whyworld.stats.regression import typical_error, whitening

_ROWS = 12_000


def fit_predictive_scales(
    prior: SparsePrior, series: Sequence[Series], *, clock: int
) -> SparsePrior:
    """Scale each mechanism to its one-step errors, but not below its variable's tolerance."""
    steps = transitions(series, clock, max(prior.depth, 2), _ROWS)
    owners = np.asarray(prior.owners)[steps.environment]
    bank = jax.tree.map(np.array, prior.bank)
    for latent in range(prior.latents):
        for index in np.unique(owners[:, latent]):
            rows = owners[:, latent] == index
            table = Tabulation.of(bank, index, steps.history if rows.all() else steps.history[rows])
            mechanism, basis = table.mechanism, table.basis()
            errors = steps.outcomes[rows, latent] - basis @ np.append(mechanism.coefficients, 1)
            bank.scale[index] = typical_error(errors, float(bank.floor[index]))
            products = mechanism.coefficients[1 + len(mechanism.input_mask) :] != 0
            places = basis[:, :-1] * np.r_[True, mechanism.features.shape != Shape.CHANGE, products]
            leverage = whitening(places) * places.any(axis=0)
            lengths = np.sum((places @ leverage.T) ** 2, axis=1)
            bank.leverage[index] = leverage / np.sqrt(lengths.mean())
    measured = jnp.asarray(bank.scale), jnp.asarray(bank.leverage)
    return eqx.tree_at(lambda p: (p.bank.scale, p.bank.leverage), prior, measured)
