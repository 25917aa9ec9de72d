"""Fitting equations to forecasts of many steps, by Gauss-Newton (the output-error method).

A fit to single steps is biased by sensor noise and by whatever it leaves out, and a forecast
compounds that bias.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.core.kinds import whole_turns
from whyworld.data.clock import coarsen
from whyworld.data.windows import Series, Windows, WindowSource
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.priors.tabulation import Tabulation
from whyworld.stats.regression import solve

# These bound the work of one step: its rows, and the multiplications for its Gram matrix.
_ROWS, _MOST_PRODUCTS = 12_000, 1.5e9
_FEWEST_WINDOWS = 16
# So many variables run free together, while the rest are as recorded.
_BLOCK = 8
_FIRST_DAMPING, _DAMPING_FACTOR, _MOST_DAMPING = 1e-3, 10.0, 100.0
# A step that cuts the errors by less than this share is the last.
_CONVERGED = 0.005
# In standard deviations. Past this a forecast is lost, however far it goes.
_LOST = 10.0


class Trials(NamedTuple):
    """Trials are windows to forecast, by environment, with the calendar's pushes on each step."""

    rows: list[Float[np.ndarray, "time source window"]]
    seen: list[Bool[np.ndarray, "time latent window"]]
    pushes: list[Float[np.ndarray, "time latent window"]]
    environments: list[int]

    @classmethod
    def of(
        cls,
        prior: SparsePrior,
        series: Sequence[Series],
        clock: int,
        horizon: int,
        rows: int = _ROWS,
    ) -> Self | None:
        """Return windows from all over the series, or None where no episode has one."""
        source = window_source(prior, series, clock, horizon)
        if not len(source):
            return None
        count = min(max(rows // horizon, _FEWEST_WINDOWS), len(source))
        # At random, since evenly spaced starts could fall in step with a periodic system.
        drawn = source.windows(np.random.default_rng(0).choice(source.starts, count, replace=False))
        environments, trials = np.unique(drawn.environment).tolist(), cls([], [], [], [])
        for environment in environments:
            own = Windows(*(part[drawn.environment == environment] for part in drawn))
            actions, pushes = np.split(own.actions, [-prior.latents], axis=-1)
            parts = np.concatenate([own.values, actions], axis=-1, dtype=float), own.seen, pushes
            for stored, part in zip(trials, parts, strict=False):
                stored.append(np.ascontiguousarray(part.transpose(1, 2, 0)))
        return trials._replace(environments=environments)


def window_source(
    prior: SparsePrior, series: Sequence[Series], clock: int, horizon: int
) -> WindowSource:
    """Return the windows of a prior's memory and a horizon. Its calendar follows the actions."""
    coarse = []
    for episode in (coarsen(episode, clock) for episode in series):
        pushes = np.zeros(episode.values.shape)
        if prior.calendar is not None:
            pushes = prior.calendar.pushes(episode.start + np.arange(len(pushes)))
        coarse.append(episode._replace(actions=np.hstack([episode.actions, pushes])))
    return WindowSource(coarse, prior.depth + horizon, whole=prior.depth + 1, stride=clock)


class _Run(NamedTuple):
    errors: Float[np.ndarray, "step free window"]
    """0 where nothing was recorded."""
    seen: Bool[np.ndarray, "step free window"]
    slopes: Float[np.ndarray, "step window free coefficient"] | None


def _run(
    prior: SparsePrior,
    trials: Trials,
    free: list[int],
    places: Int[np.ndarray, "..."] | None = None,
) -> _Run:
    """Forecast the `free` variables, and their slopes by the coefficients that `places` numbers."""
    parts = [_run_in(prior, *group, free, places) for group in zip(*trials, strict=True)]
    errors, seen = (np.concatenate([part[at] for part in parts], axis=-1) for at in (0, 1))
    slopes = None if places is None else np.concatenate([part[2] for part in parts], axis=1)
    return _Run(errors, seen, slopes)


def _run_in(
    prior: SparsePrior,
    rows: np.ndarray,
    seen: np.ndarray,
    pushes: np.ndarray,
    environment: int,
    free: list[int],
    places: np.ndarray | None,
) -> tuple:
    chosen = np.asarray(prior.owners)[environment, free]
    laws, path, windows = Tabulation(prior.bank, chosen), rows.copy(), rows.shape[-1]
    lowest, highest = np.asarray(prior.limits)[:, free, None]
    slopes = None
    if places is not None:
        slopes = np.zeros((len(rows), windows, len(free), places.max() + 1), np.float32)
        numbers = places[chosen[laws.owners], laws.slots]
        tuned, inner = np.flatnonzero(numbers >= 0), np.flatnonzero(np.isin(laws.sources, free))
        variables = np.searchsorted(free, laws.sources[inner])
        is_own = laws.feature_owners == np.arange(len(free))[:, None]
        filters = (laws.filters[:, inner].toarray().T * is_own[:, None]).reshape(
            -1, is_own.shape[1]
        )
    for time in range(prior.depth, len(rows)):
        taps, now, turns = path[time - 1 - laws.lags, laws.sources], path[time - 1, free], 0
        if prior.periods is not None:
            turns = whole_turns(path[time - 1], np.asarray(prior.periods)[:, None])
            taps, turns = taps - turns[laws.sources], turns[free]
        table = laws.table_of_taps(taps)
        means = laws.means(table)
        confined = np.clip(means, np.minimum(lowest, now - turns), np.maximum(highest, now - turns))
        path[time, free] = confined + turns + pushes[time, free]
        if slopes is not None:
            direct = (filters @ laws.gradients(table)).T.reshape(windows, len(free), len(inner))
            earlier = slopes[time - 1 - laws.lags[inner], :, variables].swapaxes(0, 1)
            slopes[time] = direct.astype(np.float32) @ earlier
            slopes[time, :, laws.owners[tuned], numbers[tuned]] += table.terms[tuned]
            is_live = (means == confined) & (np.abs(confined + turns - rows[time, free]) < _LOST)
            slopes[time] = np.clip(slopes[time], -1e6, 1e6) * is_live.T[..., None]
    ahead = slice(prior.depth, None)
    errors = np.nan_to_num(path[ahead, free] - rows[ahead, free], nan=_LOST).clip(-_LOST, _LOST)
    return errors * seen[ahead, free], seen[ahead, free], None if slopes is None else slopes[ahead]


class _Loss(NamedTuple):
    """The log of a mean Huber loss, so that all variables and horizons count alike."""

    knees: Float[np.ndarray, "step free 1"]
    floors: Float[np.ndarray, "free 1"]
    shares: Float[np.ndarray, "step free 1"]

    @classmethod
    def around(cls, prior: SparsePrior, run: _Run, free: list[int]) -> Self:
        floors = np.asarray(prior.bank.floor)[np.asarray(prior.owners)[0, free], None]
        counts = run.seen.sum(axis=-1, keepdims=True)
        sizes = np.abs(run.errors).sum(axis=-1, keepdims=True) / np.maximum(counts, 1)
        # Half goes evenly to each step, and half evenly to each doubling of the horizon.
        near = 1 / np.arange(1, len(sizes) + 1)[:, None, None]
        shares = (near / near.mean() + 1) * counts
        return cls(2 * sizes + floors, floors, shares / np.maximum(shares.sum(axis=0), 1))

    def _means(self, run: _Run) -> tuple[np.ndarray, np.ndarray]:
        stretch = np.hypot(1, run.errors / self.knees)
        counts = np.maximum(run.seen.sum(axis=-1, keepdims=True), 1)
        totals = np.sum(2 * self.knees**2 * (stretch - 1), axis=-1, keepdims=True)
        return totals / counts + self.floors**2, stretch * counts

    def __call__(self, run: _Run) -> Float[np.ndarray, " free"]:
        return np.sum(self.shares * np.log(self._means(run)[0]), axis=(0, 2)) / 2

    def weights(self, run: _Run) -> Float[np.ndarray, "step free window"]:
        """Return the weights of iteratively reweighted least squares."""
        means, stretch = self._means(run)
        return self.shares / means / stretch * run.seen


def predictable_steps(prior: SparsePrior, trials: Trials) -> int:
    """Return the steps until forecasts of the typical variable are half as wrong as its mean."""
    run = _run(prior, trials, list(range(prior.latents)))
    sizes = np.sqrt(np.sum(run.errors**2, axis=-1) / np.maximum(run.seen.sum(axis=-1), 1))
    return int(np.argmax([*(np.median(sizes, axis=1) > 0.5), True]))


def drift(
    priors: Sequence[SparsePrior], trials: Trials, free: list[int]
) -> Float[np.ndarray, " prior"]:
    """Return the log size of each prior's errors, when these variables alone run free."""
    runs = [_run(prior, trials, free) for prior in priors]
    loss = _Loss.around(priors[0], runs[0], free)
    return np.array([loss(run).mean() for run in runs])


def fit_output_error(
    prior: SparsePrior,
    trials: Trials,
    checks: Sequence[Trials],
    variables: Sequence[int],
    steps: int,
) -> SparsePrior:
    """Return the prior with these variables' coefficients fitted to forecasts of the trials.

    Of the at most so many Levenberg-Marquardt steps, those are kept that lower the error on `checks`.
    """
    for first in range(0, len(variables), _BLOCK):
        free = sorted(variables[first : first + _BLOCK])
        path = _descent(prior, trials, free, steps)
        if len(path) > 1:
            path = [path[at] for at in sorted({0, len(path) // 2, len(path) - 1})]
            prior = path[int(np.argmin(sum(drift(path, check, free) for check in checks)))]
    return prior


def _descent(prior: SparsePrior, trials: Trials, free: list[int], steps: int) -> list[SparsePrior]:
    is_tuned = np.zeros(prior.bank.coefficients.shape, bool)
    is_tuned[np.asarray(prior.owners)[np.ix_(trials.environments, free)]] = True
    is_tuned &= np.asarray(prior.bank.coefficients) != 0
    if not (count := int(is_tuned.sum())):
        return [prior]
    places = np.where(is_tuned, np.cumsum(is_tuned).reshape(is_tuned.shape) - 1, -1)
    affordable = _MOST_PRODUCTS / (len(free) * count**2 * (len(trials.rows[0]) - prior.depth))
    most = max(int(affordable), _FEWEST_WINDOWS) // len(trials.rows) + 1
    trials = Trials(*([part[..., :most] for part in parts] for parts in trials[:3]), trials[3])

    path, damping = [prior], _FIRST_DAMPING
    for _ in range(steps):
        run = _run(path[-1], trials, free, places)
        assert run.slopes is not None
        loss = _Loss.around(prior, run, free)
        roots = np.sqrt(loss.weights(run)).swapaxes(1, 2)
        slopes = (run.slopes * roots[..., None]).reshape(-1, count)
        gram, moment = slopes.T @ slopes, slopes.T @ (run.errors.swapaxes(1, 2) * roots).ravel()
        # Damping by the first step's own Gram matrix keeps a step from spoiling single steps.
        first = slopes[: roots[0].size]
        metric = first.T @ first
        sizes = np.sqrt(np.diag(gram)) + 1e-12
        gain, coefficients = 0.0, np.array(path[-1].bank.coefficients, float)
        while gain <= 0 and damping <= _MOST_DAMPING:
            damped = gram + damping * (metric * len(roots) + 1e-3 * np.diag(sizes**2))
            moved = coefficients.copy()
            moved[is_tuned] -= (
                solve(damped / np.outer(sizes, sizes), (moment / sizes)[:, None])[:, 0] / sizes
            )
            trial = replace(prior, bank=replace(prior.bank, coefficients=moved))
            gain = float(np.mean(loss(run) - loss(_run(trial, trials, free))))
            damping *= _DAMPING_FACTOR if gain <= 0 else 1 / _DAMPING_FACTOR
        if gain <= _CONVERGED:
            break
        path.append(trial)
    return path
