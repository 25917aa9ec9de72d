"""Whether the latents of a finished fit are still mixtures of the causal variables."""

import jax
import numpy as np
from jaxtyping import Float

from whyworld.models.priors.targets import TargetPrior
from whyworld.stats.regression import least_squares
from whyworld.training.pairs import Pairs

# On Voronoi's seeds 0 to 4, fits with an R² over 0.97 had shares up to 0.02, and others from 0.09.
UNMIXED = 0.02
"""A fit within the good ones' range needs no further start."""
MIXED = 0.05
"""A fit past the middle of the gap is reported as a mixture."""
# With fewer steps for each other latent, chance alone could come near that share.
_STEPS_PER_INPUT = 100


def entanglement(prior: TargetPrior, pairs: Pairs) -> Float[np.ndarray, " latent"]:
    """Return the share of each latent's noise that other blocks' noise explains, when targeted.

    A target cuts a causal variable off from all the others. A flow can hide an effect within the
    step by subtracting the cause, which fits every step but those. The pairs are the reference's.
    """
    given = jax.vmap(prior.given, in_axes=(None, 0, 0, 0))
    mechanisms = prior.start(prior.scenario(0), key=None)
    beliefs = given(mechanisms, pairs.before, pairs.after, pairs.action)
    noise = np.asarray((pairs.after - beliefs.mean) / beliefs.variance**0.5, float)
    assignment, shares = np.asarray(prior.assignment), np.zeros(prior.latents)
    for latent, target in np.argwhere(assignment).tolist():
        steps = noise[pairs.action[:, target - assignment.shape[1]] > 0.5]
        if 0 < _STEPS_PER_INPUT * np.sum(others := assignment[:, target] == 0) <= len(steps):
            steps = steps - steps.mean(axis=0)
            own, inputs = steps[:, [latent]], steps[:, others]
            left = np.sum((own - inputs @ least_squares(inputs, own)) ** 2) / np.sum(own**2)
            shares[latent] = 1 - left * len(steps) / (len(steps) - inputs.shape[1])
    return shares
