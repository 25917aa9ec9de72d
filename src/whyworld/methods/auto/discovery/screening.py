"""Among many sources, the few that each variable's search need try.

One pass over the rows serves all the variables. After it, the work grows with the edges.
"""

import numpy as np
from jaxtyping import Bool, Float

from whyworld.core.knowledge import Knowledge
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.stats.selection import Moments, SubsetFit, stepwise

MANY_SOURCES = 64
_ROWS = 12_000
_FURTHEST = 6.0
# Single precision halves the time, and cannot tell a smaller share of a reading from none.
_LEAST_NOVELTY = 1e-5
# Together, and with the variable itself, as many as the search still tries in pairs.
_MOST_BY_MEAN, _MOST_BY_SIZE = 17, 6


def screened(steps: Transitions, knowledge: Knowledge) -> Knowledge:
    """Forbid the sources that predict neither a variable nor the size of its errors.

    The sizes betray what acts only through a product, or only in some environments.
    """
    steps = steps.part(slice(0, len(steps)), _ROWS)
    (rows, latents), sources = steps.outcomes.shape, steps.history.shape[2]
    readings = _readings(steps.history)
    gram = np.divide(readings @ readings.T, rows, dtype=float)
    owners = np.arange(len(readings)) % sources
    complexity_penalty = (np.log(len(readings)) + 1) / (rows * steps.independent)
    kept = np.eye(len(knowledge.required), dtype=bool) | knowledge.required
    left = _standard((steps.outcomes - steps.history[:, 0, :latents]).T)
    for most in (_MOST_BY_MEAN, _MOST_BY_SIZE):
        moments = np.divide(left @ readings.T, rows, dtype=float)
        for latent in range(latents):
            allowed, is_own = ~knowledge.forbidden[latent, owners], owners == latent
            fit = _select(
                Moments.of_gram(gram, moments[latent], 1.0), is_own, allowed, complexity_penalty
            )
            found = [s for s in dict.fromkeys(owners[fit.chosen]) if not kept[latent, s]]
            kept[latent, found[:most]] = True
            left[latent] -= fit.coefficients @ readings[fit.chosen]
        left = _standard(np.sqrt(np.abs(left)))
    kept[latents:] = True
    return Knowledge(knowledge.required, knowledge.forbidden | ~kept)


def _readings(
    history: Float[np.ndarray, "row lag source"],
) -> Float[np.ndarray, "kind*source row"]:
    """Return each source's value, its changes at each lag, and three curves of the value."""
    value = _standard(history[:, 0].T)
    changes = [_standard((history[:, n] - history[:, n + 1]).T) for n in range(len(history[0]) - 1)]
    curves = np.tanh(2 * value), np.cos(value), np.cos(3 * value)
    return np.concatenate([value, *changes, *map(_standard, curves)]).clip(-_FURTHEST, _FURTHEST)


def _standard(values: Float[np.ndarray, "signal row"]) -> Float[np.ndarray, "signal row"]:
    values = (values - values.mean(axis=1)[:, None]).astype(np.float32)
    return values / (values.std(axis=1)[:, None] + 1e-12)


def _select(
    moments: Moments,
    first: Bool[np.ndarray, " reading"],
    allowed: Bool[np.ndarray, " reading"],
    complexity_penalty: float,
) -> SubsetFit:
    """Add readings while each gains more than the penalty, those in `first` before the others."""

    def best(fit: SubsetFit) -> int | None:
        gains = fit.gains * (allowed & (fit.novelty > _LEAST_NOVELTY))
        worthy = gains > 2 * complexity_penalty * max(fit.error, 1e-6)
        if not worthy.any():
            return None
        return int(np.argmax(gains * first if (worthy & first).any() else gains))

    return stepwise(moments, best, steps=int(first.sum()) + 3 * _MOST_BY_MEAN)
