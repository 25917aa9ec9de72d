"""How much each learned variable says of each true one, and of its interactions (BISCUIT)."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from whyworld.analysis.scores.scalars import Scalars

_CENTRES_PER_LATENT = 24
_MOST_CENTRES = 400
_PENALTIES = np.logspace(-6, 3, 10)
_FAINTEST_COLUMN = 0.1


class Summary(NamedTuple):
    """A summary is the diagonal and the worst off-diagonal of a matrix of scores."""

    diag: float
    """What each true variable's own latents say of it."""
    sep: float
    """The most that they say of any other."""


class Disentanglement(NamedTuple):
    """Disentanglement is measured by R² and by Spearman's correlation, as in BISCUIT."""

    r2: Summary
    spearman: Summary
    owners: Int[np.ndarray, " learned"]
    """The group of true scalars that each latent was given to."""


def disentanglement(
    true: Float[np.ndarray, "row true"],
    learned: Float[np.ndarray, "row learned"],
    scalars: Scalars,
    groups: Int[np.ndarray, " true"],
) -> Disentanglement:
    """Return how much each group of latents says of its own true variable, and of the others.

    On rows whose true variables are independent. Even rows train probes, and odd ones score.
    """
    targets, scored = scalars.targets(true[::2]), true[1::2]
    alone = np.array(
        [
            scalars.r2(scalars.guess(_probe(latent[:, None], targets)), scored)
            for latent in learned.T
        ]
    )
    owners = groups[(alone / np.maximum(np.abs(alone).max(axis=0), _FAINTEST_COLUMN)).argmax(1)]
    members = np.unique(groups)[:, None] == groups
    guesses = [
        scalars.guess(_probe(learned[:, owners == group], targets)) for group in np.unique(groups)
    ]
    averaging = (members / members.sum(axis=1, keepdims=True)).T
    r2, spearman = (
        _summary(np.array([score(guess, scored) for guess in guesses]) @ averaging)
        for score in (scalars.r2, scalars.spearman)
    )
    return Disentanglement(r2, spearman, owners)


def _summary(scores: Float[np.ndarray, "group true"]) -> Summary:
    foreign = scores[~np.eye(len(scores), dtype=bool)].reshape(len(scores), -1)
    return Summary(
        float(np.diag(scores).mean()), float(foreign.max(1).mean()) if foreign.size else 0
    )


def _probe(
    latents: Float[np.ndarray, "row learned"], targets: Float[np.ndarray, "even target"]
) -> Float[np.ndarray, "odd target"]:
    """Fit kernel ridge regression on ranks, so that no monotone map of a latent matters."""
    from sklearn.linear_model import RidgeCV
    from sklearn.metrics.pairwise import rbf_kernel

    rows, count = latents.shape
    if not count:
        return np.tile(targets.mean(axis=0), (rows // 2, 1))
    ranks = 12**0.5 * (scipy.stats.rankdata(latents, axis=0) / rows - 0.5)
    centres = ranks[::2][: min(_CENTRES_PER_LATENT * count**2, _MOST_CENTRES)]
    bumps = (rbf_kernel(ranks, centres, gamma=gamma) for gamma in (0.5 / count, 8 / count**2))
    features = np.hstack([ranks, *bumps])
    ridge = RidgeCV(_PENALTIES, alpha_per_target=True).fit(features[::2], targets)  # pyright: ignore[reportArgumentType]
    return ridge.predict(features[1::2]).reshape(rows // 2, -1)


def interaction_f1(
    true: Bool[np.ndarray, "row true"], found: Bool[np.ndarray, "row learned"]
) -> float:
    """Return the mean F1 score of the learned interactions, matched to the true ones.

    Which of a latent's two modes is the touch cannot be known, so the better one counts.
    """
    scores = np.maximum(f1_matrix(true, found), f1_matrix(true, ~found))
    if true.shape[1] != found.shape[1]:
        return float(scores.max(axis=1).mean())
    return float(scores[scipy.optimize.linear_sum_assignment(scores, maximize=True)].mean())


def f1_matrix(true: np.ndarray, found: np.ndarray) -> Float[np.ndarray, "true learned"]:
    """Return the F1 score of each learned column against each true one."""
    either = np.add.outer(true.sum(axis=0), found.sum(axis=0))
    return np.where(either, 2 * (true.T.astype(float) @ found) / np.maximum(either, 1), 1.0)
