"""Fitting equations to forecasts of many steps, by Gauss-Newton (the output-error method).

A fit to single steps is biased by sensor noise and by whatever it leaves out, and a forecast
compounds that bias.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.methods.auto.mechanisms.simulation import Players, Run, Trials, laws_of, simulate
from whyworld.models.priors.sparse import SparsePrior
from whyworld.stats.regression import solve

# The slopes that one step works out, which bounds it to a fraction of a second.
_MOST_SLOPES = 4e7
_FIRST_DAMPING, _DAMPING_FACTOR, _MOST_DAMPING = 1e-3, 10.0, 10.0
# A step that cuts the errors by less than this share is the last.
_CONVERGED = 0.004
# With less of a gain left on held-out windows, a fit has mostly learned its own by heart.
_CARRIED_OVER = 0.25
# One or two held-out forecasts may be calm ones. They then count only as much as the fitted.
_FEWEST_TO_REFUTE = 3
# The first steps make most of a gain, so a fit that has not carried over by then is given up.
TRIAL_STEPS = 2


class _Loss(NamedTuple):
    """The log of a mean Huber loss, so that all variables and horizons count alike."""

    knees: Float[np.ndarray, "step player 1"]
    floors: Float[np.ndarray, "player 1"]
    shares: Float[np.ndarray, "step player 1"]

    @classmethod
    def around(cls, prior: SparsePrior, players: Players, run: Run) -> Self:
        floors = np.asarray(prior.bank.floor)[players.owners[0], None]
        counts = run.seen.sum(axis=-1, keepdims=True)
        sizes = np.abs(run.errors).sum(axis=-1, keepdims=True) / np.maximum(counts, 1)
        # Rival forms of a variable must be judged by one loss.
        _, firsts, places = np.unique(players.latents, return_index=True, return_inverse=True)
        # Half goes evenly to each step, and half evenly to each doubling of the horizon.
        near = 1 / np.arange(1, len(sizes) + 1)[:, None, None]
        shares = (near / near.mean() + 1) * counts
        knees = 2 * sizes[:, firsts[places]] + floors
        return cls(knees, floors, shares / np.maximum(shares.sum(axis=0), 1))

    def _means(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        stretch = np.sqrt(1 + (run.errors / self.knees) ** 2)
        counts = np.maximum(run.seen.sum(axis=-1, keepdims=True), 1)
        totals = 2 * self.knees**2 * np.sum(stretch - 1, axis=-1, keepdims=True)
        return totals / counts + self.floors**2, stretch * counts

    def __call__(self, run: Run) -> Float[np.ndarray, " player"]:
        return np.sum(self.shares * np.log(self._means(run)[0]), axis=(0, 2)) / 2

    def weights(self, run: Run) -> Float[np.ndarray, "step player window"]:
        """Return the weights of iteratively reweighted least squares."""
        means, stretch = self._means(run)
        return self.shares / means / stretch * run.seen


def drift(
    priors: Sequence[SparsePrior], checks: Sequence[Trials], players: Players
) -> Float[np.ndarray, "prior player"]:
    """Return the log size of each player's errors under each prior, on average over the checks."""
    sizes = []
    for trials in checks:
        runs = [simulate(prior, trials, players) for prior in priors]
        sizes.append([*map(_Loss.around(priors[0], players, runs[0]), runs)])
    return np.mean(sizes, axis=0)


def fit_output_error(
    prior: SparsePrior, players: Players, checks: Sequence[Trials], steps: int
) -> SparsePrior:
    """Return the prior with the players' coefficients fitted to forecasts of the first check.

    Each group takes at most so many Levenberg-Marquardt steps, and keeps them unless the last
    check shows that too little of their gain carries over.
    """
    tuned, active = prior, np.ones(len(players.groups), bool)
    damping = np.full(len(players.groups), _FIRST_DAMPING)
    for step in range(1, steps + 1 if active.any() else 0):
        tuned, gains, damping[active] = _step(
            tuned, players.take(active), checks[0], damping[active]
        )
        active[active] = gains > _CONVERGED
        if step == TRIAL_STEPS < steps and active.any():
            active[active] = _carries_over(prior, tuned, players.take(active), checks)
        if not active.any():
            break
    if tuned is prior:
        return prior
    failed = players.owners[:, ~_carries_over(prior, tuned, players, checks)]
    coefficients = np.array(tuned.bank.coefficients)
    coefficients[failed] = np.asarray(prior.bank.coefficients)[failed]
    return _with(prior, coefficients)


def _carries_over(
    prior: SparsePrior, tuned: SparsePrior, players: Players, checks: Sequence[Trials]
) -> Bool[np.ndarray, " player"]:
    """Flag the groups that keep enough of their gain on the first check in the last one."""
    fitted, *_, unseen = [
        _by_group(np.subtract(*drift([prior, tuned], [trials], players)), players)
        for trials in checks
    ] * (2 // len(checks))
    share = _CARRIED_OVER if checks[-1].independent >= _FEWEST_TO_REFUTE else -1
    return unseen > share * np.abs(fitted)


def _by_group(
    values: Float[np.ndarray, " player"], players: Players
) -> Float[np.ndarray, " player"]:
    return (np.bincount(players.groups, values) / np.bincount(players.groups))[players.groups]


def _with(prior: SparsePrior, coefficients: Float[np.ndarray, "bank slot"]) -> SparsePrior:
    return replace(prior, bank=replace(prior.bank, coefficients=coefficients))


def _numbered(
    prior: SparsePrior, players: Players
) -> tuple[Int[np.ndarray, " bank"], Int[np.ndarray, "bank slot"]]:
    """Return each mechanism's group, and each coefficient's place within that, or else -1."""
    groups = np.full(len(prior.bank.coefficients), -1)
    groups[players.owners] = players.groups
    places = np.full(prior.bank.coefficients.shape, -1)
    for group in range(players.groups[-1] + 1):
        is_tuned = (groups == group)[:, None] & (np.asarray(prior.bank.coefficients) != 0)
        places[is_tuned] = np.arange(is_tuned.sum())
    return groups, places


def _step(
    prior: SparsePrior, players: Players, trials: Trials, damping: Float[np.ndarray, " player"]
) -> tuple[SparsePrior, Float[np.ndarray, " player"], Float[np.ndarray, " player"]]:
    """Return the prior after one step, and each player's gain and new damping."""
    (groups, places), gains = _numbered(prior, players), np.zeros(len(damping))
    if not (count := places.max() + 1):
        return prior, gains, damping
    links = np.sum(laws_of(prior, players, 0).sources >= prior.edges.shape[1]) + len(damping)
    trials = trials.at_most(
        int(_MOST_SLOPES / (links * count * (len(trials.rows[0]) - prior.depth)))
    )
    run = simulate(prior, trials, players, places)
    loss = _Loss.around(prior, players, run)
    roots = np.sqrt(loss.weights(run)).astype(np.float32)
    firsts = np.flatnonzero(np.diff(players.groups, prepend=-1))
    gram, metric = np.zeros((2, len(firsts), count, count))
    moment = np.zeros((len(firsts), count, 1))
    counts = [places[groups == group].max() + 1 for group in range(len(firsts))]
    for player, group in enumerate(players.groups):
        # A group with fewer coefficients than the largest has no slopes for the rest.
        own = np.s_[: counts[group]]
        slopes = np.multiply(run.slopes[:, player, :, own], roots[:, player, :, None], dtype=float)
        rows = slopes.reshape(roots[:, player].size, -1)
        gram[group, own, own] += rows.T @ rows
        moment[group, own, 0] += (run.errors[:, player] * roots[:, player]).ravel() @ rows
        # Damping by the first step's own Gram matrix keeps a step from spoiling single steps.
        metric[group, own, own] += slopes[0].T @ slopes[0] * len(slopes)
    sizes = np.sqrt(np.diagonal(gram, axis1=1, axis2=2))[..., None] + 1e-12
    gram, metric = gram / (sizes * sizes.mT), metric / (sizes * sizes.mT) + 1e-3 * np.eye(count)

    best, before, waiting = np.array(prior.bank.coefficients, float), loss(run), gains == 0
    while waiting.any():
        moves = (solve(gram + damping[firsts, None, None] * metric, moment / sizes) / sizes)[..., 0]
        moved = prior.bank.coefficients - (places >= 0) * moves[groups[:, None], places]
        found = _by_group(before - loss(simulate(_with(prior, moved), trials, players)), players)
        won = waiting & (found > 0)
        best[players.owners[:, won]], gains[won] = moved[players.owners[:, won]], found[won]
        damping = damping * np.where(won, 1 / _DAMPING_FACTOR, _DAMPING_FACTOR**waiting)
        # A step that hardly changes the error has found nothing, and a shorter one will not.
        waiting &= ~won & (damping <= _MOST_DAMPING) & (found < -_CONVERGED / 10)
    return _with(prior, best), gains, damping
