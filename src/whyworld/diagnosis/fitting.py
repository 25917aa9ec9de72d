"""Fitting the tests to normal data, with residuals that are cross-fitted by run or by block."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from whyworld.core.threads import side_by_side
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.cross_fitting import cross_fit, fit_curves, left_out_shift
from whyworld.diagnosis.design import Design, Wiring, designs
from whyworld.diagnosis.residuals import (
    DYNAMIC_TESTS,
    Regression,
    Statistic,
    Test,
    increments,
    is_one_sided,
    log_loss,
    noise_terms,
    outcome,
)
from whyworld.diagnosis.signals import History, Signals
from whyworld.diagnosis.thresholds import Null
from whyworld.stats.regression import solve
from whyworld.stats.segmentation import run_lengths

_FEWEST_RUNS, _MOST_FOLDS, _BLOCKS = 3, 10, 8
_ROWS_PER_COEFFICIENT = 3
_FEWEST_ROWS = 20
# Normal data must hold a window three times over to say anything of its length.
_FEWEST_WINDOWS = 3
_BULK = (0.025, 0.975)
# An error far inside the model's own tolerance says nothing, however regular it is.
_LEAST_ERROR = 0.3
# In standard deviations. An exact relation, such as a sum, still has rounding errors.
_LEAST_RESIDUAL = 0.002
# Shrinks the slopes of the noise by a tenth, and keeps collinear inputs from inflating them.
_NOISE_RIDGE = 0.1
# In fewer steps, a few rare events fall together by chance more often than normal data can show.
_FEWEST_FOR_EVENTS = 32


class Normal(NamedTuple):
    """Normal data, with the folds that are left out in turn."""

    signals: Signals
    folds: Int[np.ndarray, " time"]

    @classmethod
    def of(cls, signals: Signals, files: Sequence[str]) -> Self:
        """Take the signals, and the file of each of their episodes.

        Episodes of one file share that day's conditions, so they are one run if that leaves enough.
        """
        episode = np.cumsum(signals.age == 0) - 1
        names, runs = np.unique(files, return_inverse=True)
        runs = runs if len(names) >= _FEWEST_RUNS else np.arange(len(files))
        folds = runs[episode] % _MOST_FOLDS
        if len(files) < _FEWEST_RUNS:
            folds = np.arange(len(episode)) * _BLOCKS // len(episode)
        return cls(signals, folds)


def calibrate(normal: Normal, wiring: Wiring) -> Calibration:
    """Choose the tests of one environment, fit them and measure their nulls."""
    history, clock = History(normal.signals, wiring.periods), wiring.clock
    lengths = 2 * clock * 2 ** np.arange(14)
    lengths = lengths[: max(np.count_nonzero(_FEWEST_WINDOWS * lengths <= len(history)), 1)]

    def fitted(design: Design) -> tuple[Regression, Null] | None:
        found = _fit(design, history, normal, wiring.gains[design.target.source])
        return found and _with_null(*found, history, lengths, clock)

    tests = [*filter(None, side_by_side(fitted, designs(history, normal.folds, wiring)))]
    # A relation within the row that says less than the causes do is a coincidence of the inputs.
    levels = {test.subject: test.unit for test, _ in tests if test.test == Test.LEVEL}
    tests = [
        (test, null)
        for test, null in tests
        if test.test != Test.SAME_ROW or test.unit < levels.get(test.subject, np.inf)
    ]
    regressions, nulls = [*zip(*tests, strict=True)] or [(), ()]
    causes = (wiring.parents[: len(wiring.same_row)] > 0.5) | wiring.same_row
    about = lengths, clock, wiring.periods, causes, wiring.twins, wiring.zeros
    calibration = Calibration(regressions, nulls, *about, np.zeros(0, int), len(history))
    judged = calibration.residuals(normal.signals).judged
    return replace(calibration, gaps=np.array([run_lengths(~flags).max() for flags in judged.T]))


def recalibrate(reference: Calibration, normal: Normal) -> Calibration:
    """Return the tests of an environment that a model has just been adapted to.

    Its data is scarce, and cannot show how runs differ, so no threshold falls below the
    reference's. The mechanisms have been refitted, and their tests only widen their ranges.
    """
    history, tests = History(normal.signals, reference.periods), []
    for old, null in zip(reference.regressions, reference.nulls, strict=True):
        if old.is_dynamic:
            regression = _widened(old, history)
            found = regression, regression.residual(history).standard
        else:
            found = _fit(Design(old.test, old.subject, old.target, old.features), history, normal)
        if found is not None:
            regression, measured = _with_null(*found, history, reference.lengths, reference.clock)
            loss = max(regression.usual_loss, old.usual_loss)
            tests.append((replace(regression, usual_loss=loss), measured.no_lower_than(null)))
    regressions, nulls = [*zip(*tests, strict=True)] or [(), ()]
    return replace(reference, regressions=regressions, nulls=nulls, frames=len(history))


def _widened(regression: Regression, history: History) -> Regression:
    features = history.read(regression.features)
    _, expected = outcome(history, regression.target, regression.is_dynamic)
    known = np.isfinite(features.sum(axis=1) + expected)
    if not known.any():
        return regression
    features, expected = features[known], expected[known]

    def hull(old: np.ndarray, quantiles: tuple[float, float]) -> np.ndarray:
        lowest, highest = np.quantile(features, quantiles, axis=0)
        return np.array([np.minimum(old[0], lowest), np.maximum(old[1], highest)])

    return replace(
        regression,
        ceiling=max(regression.ceiling, float(expected.max())),
        bulk=hull(regression.bulk, _BULK),
        familiar=hull(regression.familiar, _BULK),
        extent=hull(regression.extent, (0, 1)),
        furthest=max(regression.furthest, float(regression.distance(features).max())),
    )


def _fit(
    design: Design,
    history: History,
    normal: Normal,
    gains: Float[np.ndarray, " source"] | None = None,
) -> tuple[Regression, Float[np.ndarray, " time"]] | None:
    """Return the regression and its cross-fitted standard residuals, if there are enough rows."""
    is_dynamic = design.test in DYNAMIC_TESTS
    features, (target, expected) = (
        history.read(design.features),
        outcome(history, design.target, is_dynamic),
    )
    rows = np.isfinite(features.sum(axis=1) + target + expected)
    features, target, expected, folds = (
        p[rows] for p in (features, target, expected, normal.folds)
    )
    needed = max(_FEWEST_ROWS, _ROWS_PER_COEFFICIENT * (1 + len(design.features)))
    if len(target) < needed or len(np.unique(folds)) < 2:
        return None

    centre = features.mean(axis=0)
    covariance = (features - centre).T @ (features - centre) / len(features)
    spreads = np.sqrt(np.diag(covariance)) + 1e-9
    inputs = np.column_stack([np.ones(len(target)), (features - centre) / spreads])
    floor = _LEAST_ERROR if is_dynamic else _LEAST_RESIDUAL * (target.std() or 1)
    if not is_dynamic and _is_sparse(target):
        floor = max(floor, float(target.std()))
    coefficients, errors = cross_fit(inputs / expected[:, None], target / expected, folds, floor)
    coefficients[1:] /= spreads
    is_cause = np.array([term.source != design.target.source for term in design.features], bool)
    curves = np.zeros((len(is_cause), 2, 0))
    if design.test == Test.ONE_STEP:
        curves, errors = fit_curves(features, is_cause, errors, expected, folds, floor)
    sizes = np.abs(errors)
    if design.test == Test.COMMAND:
        # Of single frames, as in the other tests, so that their tolerance holds here too.
        single = history.read(
            [term._replace(width=1) for term in (design.target, *design.features)]
        )
        sizes = np.abs(
            single[rows] @ np.r_[1, -coefficients[1:]] - coefficients[0] + centre @ coefficients[1:]
        )
        sizes = np.where(np.isnan(sizes), np.abs(errors), sizes)
    # Rare shocks, such as bounces, are not the usual noise.
    sizes = np.minimum(sizes, 3 * np.quantile(sizes, 0.9) + floor) + floor
    causes = np.tile(is_cause, 2)
    widening = _noise_slopes(noise_terms(features, centre, spreads) * causes, sizes / sizes.mean())

    lows, highs = (
        np.sort([extreme(features[folds == fold], axis=0) for fold in np.unique(folds)], axis=0)
        for extreme in (np.min, np.max)
    )
    second = int(len(lows) > 2)
    regression = Regression(
        test=design.test,
        subject=design.subject,
        terms=np.array([design.target, *design.features], int),
        centre=centre,
        covariance=covariance,
        coefficients=coefficients,
        curves=curves,
        slopes=coefficients[1:],
        scale=float(sizes.mean()),
        widening=widening,
        ceiling=float(expected.max()),
        unit=float(sizes.mean() * np.median(expected)),
        usual_loss=0.0,
        usual_rate=1.0,
        bulk=np.quantile(features, _BULK, axis=0),
        familiar=np.array([lows[second], highs[-1 - second]]),
        extent=np.array([lows[0], highs[-1]]),
        furthest=0.0,
    )
    regression = replace(regression, furthest=float(regression.distance(features).max()))
    if is_dynamic and gains is not None:
        values = np.nan_to_num(history.column(design.target)[rows])
        slopes = solve(inputs.T @ inputs, inputs.T @ values[:, None])[1:, 0] / spreads
        regression = replace(regression, slopes=_mechanism_slopes(regression, slopes, gains))
    standard = np.full(len(history), np.nan)
    standard[rows] = errors / regression.scale / regression.widened(features)
    if is_dynamic:
        standard[rows] += left_out_shift(inputs[:, 1:], standard[rows], folds)
    return regression, standard


def _is_sparse(values: Float[np.ndarray, " row"]) -> bool:
    """Whether most rows have one value, as rare counts do. Their usual error then means nothing."""
    known = values[np.isfinite(values)]
    return bool(len(known) and np.mean(known == np.median(known)) > 0.5)


def _has_rare_events(values: Float[np.ndarray, " row"]) -> bool:
    """Whether a sparse column leaves its usual value mostly for one row at a time."""
    if not _is_sparse(values):
        return False
    is_event = np.abs(values - np.nanmedian(values)) > 0
    return bool(2 * np.sum(is_event[1:] & is_event[:-1]) < is_event.sum())


def _noise_slopes(
    terms: Float[np.ndarray, "row term"], sizes: Float[np.ndarray, " row"]
) -> Float[np.ndarray, " term"]:
    """Regress the relative sizes of residuals on `terms`, as a gamma model with a log link."""
    terms = np.column_stack([np.ones(len(terms)), terms])
    ridge = _NOISE_RIDGE * len(terms) * (np.arange(terms.shape[1]) > 0)
    inverse, slopes = np.linalg.inv(terms.T @ terms + np.diag(ridge)), np.zeros(terms.shape[1])
    for _ in range(6):
        # Fisher scoring, with each row's pull bounded so that no step overshoots.
        pulls = np.minimum(sizes / np.exp(terms @ slopes), 6) - 1
        slopes += inverse @ (terms.T @ pulls - ridge * slopes)
    return slopes[1:]


def _mechanism_slopes(
    regression: Regression,
    slopes: Float[np.ndarray, " feature"],
    gains: Float[np.ndarray, " source"],
) -> Float[np.ndarray, " feature"]:
    """Prefer the model's gains to a regression's slopes, but for causes within the row.

    A smooth input's effect is in the last step too, so a regression leaves it almost no slope.
    """
    sources, lags = regression.terms[1:, :2].T
    is_prompt = np.isin(sources, sources[lags == 0]) & (regression.test == Test.ONE_STEP)
    slopes = np.where(is_prompt | np.isnan(gains[sources]), slopes, gains[sources])
    return (slopes - regression.own) * regression.levels


def _with_null(
    regression: Regression,
    standard: Float[np.ndarray, " time"],
    history: History,
    lengths: Int[np.ndarray, " length"],
    clock: int,
) -> tuple[Regression, Null]:
    age = history.signals.age
    losses = log_loss(regression.winsorised(standard, age, clock))
    rates = np.abs(increments(standard, age, clock))
    if _is_sparse(history.column(regression.target)):
        rates[rates < _LEAST_RESIDUAL] = np.nan
    usual_loss, usual_rate = (
        np.nansum(values) / max(np.isfinite(values).sum(), 1) for values in (losses, rates)
    )
    regression = replace(regression, usual_loss=usual_loss, usual_rate=usual_rate + _LEAST_RESIDUAL)
    features, kinds = history.read(regression.features), np.array(regression.statistics)
    scores = regression.scores(standard, features, age, clock)
    null = Null.of(scores, lengths, is_one_sided(kinds), kinds == Statistic.GAIN)
    if _has_rare_events(history.column(regression.target)):
        null.spread[lengths < min(_FEWEST_FOR_EVENTS * clock, lengths[-1])] = np.inf
    return regression, null
