"""How large an error each mechanism should expect, and where."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.transitions import transitions
from whyworld.models.priors.features import is_differenced
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.priors.tabulation import Tabulation
from whyworld.models.trees import tree_map
from whyworld.stats.regression import typical_error, whitening

_ROWS, _MOST_CELLS = 12_000, 20_000_000


def fit_predictive_scales(
    prior: SparsePrior, series: Sequence[Series], *, clock: int
) -> SparsePrior:
    """Scale each mechanism to its one-step errors, but not below its variable's tolerance."""
    depth = max(prior.depth, 2)
    most = min(_ROWS, _MOST_CELLS // (depth * prior.edges.shape[1]))
    everything = transitions(series, clock, depth, most, prior.calendar)
    bank, owners = tree_map(np.array, prior.bank), np.asarray(prior.owners)
    for latent in range(prior.latents):
        steps = everything.of_variable(latent)
        for index in np.unique(owners[steps.environment, latent]):
            rows = owners[steps.environment, latent] == index
            law = Tabulation(bank, [index])
            basis = law.basis(law.table(steps.history if rows.all() else steps.history[rows]), 0)
            errors = steps.outcomes[rows, latent] - basis @ np.append(bank.coefficients[index], 1)
            bank.scale[index] = typical_error(errors, float(bank.floor[index]))
            products = bank.coefficients[index, 1 + bank.input_mask.shape[1] :] != 0
            is_level = ~is_differenced(bank.features.shape[index])
            used = np.flatnonzero(np.r_[True, is_level, products] & basis[:, :-1].any(axis=0))
            leverage = whitening(basis[:, used])
            lengths = np.sum((basis[:, used] @ leverage.T) ** 2, axis=1)
            bank.leverage[index] = 0
            bank.leverage[index][np.ix_(used, used)] = leverage / np.sqrt(lengths.mean())
    return replace(prior, bank=bank)
