"""Tests of a regression's terms, and decisions among many of them."""

import numpy as np
import scipy
from jaxtyping import Float

# Batch means from so many blocks estimate a variance to within a fifth.
_BLOCKS = 48
_EM_ROUNDS = 50


def surprisal(
    statistic: Float[np.ndarray, "*batch"], freedom: Float[np.ndarray, "*#batch"] | float
) -> Float[np.ndarray, "*batch"]:
    """Return minus the log p-value of chi-squared statistics, which never rounds to infinity."""
    statistic, chance = (
        np.maximum(statistic, 0),
        scipy.special.chdtrc(freedom, np.maximum(statistic, 0)),
    )
    # Fisher's normal approximation serves where the exact tail underflows.
    far = -scipy.special.log_ndtr(np.sqrt(np.maximum(freedom, 1)) - np.sqrt(statistic))
    return np.where(chance > 1e-300, -np.log(np.maximum(chance, 1e-300)), np.maximum(far, 691))


def variance_inflation(
    scores: Float[np.ndarray, "row term"], expected: Float[np.ndarray, " term"]
) -> Float[np.ndarray, " term"]:
    """Return how much more each column's sum varies than the `expected` variance of even noise.

    That is a sandwich estimate times one by batch means. Each is lowered by its standard error,
    since in a small sample its own noise would cost more power than it buys safety.
    """
    squares = scores**2
    total = squares.sum(axis=0) + 1e-300
    scatter = np.maximum(np.einsum("rt,rt->t", squares, squares) - total**2 / len(scores), 0)
    doubt = np.minimum(np.sqrt(scatter) / total, 0.5)
    starts = np.unique(np.linspace(0, len(scores), _BLOCKS, endpoint=False).astype(int))
    blocks = np.add.reduceat(scores, starts)
    blocks -= np.diff(starts, append=len(scores))[:, None] * blocks.sum(axis=0) / len(scores)
    lasting = np.sum(blocks**2, axis=0) / total * (1 - np.sqrt(2 / _BLOCKS))
    return np.maximum(total / (expected + 1e-300) * (1 - doubt), 1) * np.maximum(lasting, 1)


def discovery_threshold(surprisals: Float[np.ndarray, " test"], rate: float) -> float:
    """Return the least surprisal that counts at this false discovery rate (Benjamini-Hochberg)."""
    ordered = np.sort(surprisals)[::-1]
    needed = np.log(max(len(ordered), 1) / rate / np.arange(1, max(len(ordered), 1) + 1))
    return float(needed[np.flatnonzero(ordered >= needed[: len(ordered)]).max(initial=0)])


def log_odds_of_effect(surprisals: Float[np.ndarray, " test"]) -> Float[np.ndarray, " test"]:
    """Return the log odds against the null of each test, as its local false discovery rate has it.

    The p-values are taken as a mixture of a uniform and a beta distribution (Pounds and Morris,
    2003), fitted by EM with one imagined test of each kind.
    """
    share, power, log_odds = 0.5, 0.2, np.zeros(len(surprisals))
    # A few overwhelming effects say nothing of how weak the weakest may be.
    bounded = np.clip(surprisals, 0, 20)
    for _ in range(_EM_ROUNDS):
        log_odds = np.log(share * power / (1 - share)) + (1 - power) * surprisals
        chances = scipy.special.expit(log_odds)
        share = (chances.sum() + 1) / (len(chances) + 2)
        power = min((chances.sum() + 1) / (chances @ bounded + 5), 0.5)
    return log_odds
