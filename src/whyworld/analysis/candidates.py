"""A score for every ordered pair, edge or not."""

import numpy as np
import scipy
from jaxtyping import Bool, Float

from whyworld.models.priors.prior import Structure
from whyworld.stats.significance import log_odds_of_effect

# A learned gate is never surer than this, and single precision could not say so.
_SUREST = 1e-6


def candidate_scores(
    structure: Structure,
    same_row: Float[np.ndarray, "latent source"] | None,
    is_directed: Bool[np.ndarray, "latent source"],
) -> Float[np.ndarray, "latent source"]:
    """Return the log odds that each source drives each variable, at any lag.

    `same_row` is the surprisal of each link within a row. One whose direction is not known points
    either way with at most even odds.
    """
    edges = np.asarray(structure.edges, float)
    chances = edges if structure.confidence is None else np.asarray(structure.confidence, float)
    scores = scipy.special.logit(np.where(edges > 0.5, chances, edges).clip(_SUREST, 1 - _SUREST))
    is_pair = ~np.eye(*edges.shape, dtype=bool)
    if structure.surprisal is not None:
        tested = log_odds_of_effect(np.asarray(structure.surprisal, float)[is_pair])
        # A network or a rule may have found what the equation's tests could not.
        scores[is_pair] = np.where(
            edges[is_pair] > 0.5, np.maximum(scores[is_pair], tested), tested
        )
    prompt = np.full(edges.shape, -np.inf)
    if same_row is not None and same_row[is_pair].any():
        prompt[is_pair] = log_odds_of_effect(same_row[is_pair])
    halved = scipy.special.log_expit(prompt - np.log(2))
    return np.maximum(scores, np.where(is_directed, np.maximum(prompt, 0), halved))
