"""Whether the latents of a fit are still mixtures of the causal variables."""

import jax
import numpy as np
from jaxtyping import Float

from whyworld.models.priors.targets import TargetPrior
from whyworld.stats.regression import least_squares
from whyworld.training.pairs import Pairs

# On Voronoi's seeds 0 to 5, fits with an R² over 0.97 had shares up to 0.005, and others from 0.02.
UNMIXED = 0.01
"""A share within the good fits' range calls for no other order."""
# On seeds 2 and 3, a latent with an R² under 0.8 had shares that added up to over 0.1.
MIXED = 0.05
"""A latent whose shares add up to more is reported as a mixture."""
# A quartic can follow an even effect or an odd one.
_DEGREE = 4
# With fewer steps for each term, chance alone could come near those shares.
_STEPS_PER_TERM = 100


def entanglement(prior: TargetPrior, pairs: Pairs) -> Float[np.ndarray, "latent other"]:
    """Return the share of each latent's noise that another block's noise explains, when targeted.

    A target cuts a causal variable off from all the others. A flow can hide an effect within the
    step by subtracting the cause, which fits every step but those. The pairs are the reference's.
    """
    given = jax.vmap(prior.given, in_axes=(None, 0, 0, 0))
    mechanisms = prior.start(prior.scenario(0), key=None)
    beliefs = given(mechanisms, pairs.before, pairs.after, pairs.action)
    noise = np.asarray((pairs.after - beliefs.mean) / beliefs.variance**0.5, float)
    assignment, shares = np.asarray(prior.assignment), np.zeros((prior.latents,) * 2)
    for latent, target in np.argwhere(assignment).tolist():
        steps = noise[pairs.action[:, target - assignment.shape[1]] > 0.5]
        if len(steps) >= _STEPS_PER_TERM * _DEGREE:
            for other in np.flatnonzero(assignment[:, target] == 0):
                shares[latent, other] = _explained(steps[:, [latent]], steps[:, other])
    return shares


def _explained(own: Float[np.ndarray, "step 1"], other: Float[np.ndarray, " step"]) -> float:
    """Return the adjusted R² of a polynomial, whose input is squashed to keep its tails in."""
    terms = np.vander(np.tanh(other / 2), _DEGREE + 1)
    left = own - terms @ least_squares(terms, own)
    return float(1 - left.var(ddof=_DEGREE + 1) / own.var(ddof=1))
