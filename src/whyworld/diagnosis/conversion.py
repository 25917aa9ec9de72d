"""The limits in a model file of format 1, as tests and nulls. Their parts come as namespaces."""

from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace

import numpy as np
from jaxtyping import Float, Int

from whyworld.diagnosis.residuals import SURPRISE, Regression, Statistic, Test, log_loss
from whyworld.diagnosis.signals import Term
from whyworld.diagnosis.thresholds import Null
from whyworld.stats.regression import FREEDOM

_OLD_LENGTHS = 4 * 2 ** np.arange(14)
_VALUE, _CHANGE = 2, 3
# A normal distribution's top tenth starts this many standard deviations up.
_TOP_TENTH = 1.28
# Format 1 let each effect differ between healthy runs by this share of a typical error.
_WOBBLE = 0.05
# It scaled Chow's statistic to reach this value, that of chi-squared with one degree of freedom, in
# one window in 10,000. That is a thousandth of the top tenth, which its tail was fitted to.
_CHOW, _TAIL_FOLDS = 15.1, np.log(1000)
# It gave next to no weight to an error past this many typical ones.
_OUTLIER = 5.0
# It had no bound on the error that a model expects, which is put at a standard deviation.
_CEILING = 1.0
# Its errors were not cross-fitted, and its statistics only resemble the present ones.
_MARGIN = 1.25


def one_step_tests(
    calibration: SimpleNamespace,
    environment: int,
    lengths: Int[np.ndarray, " length"],
    clock: int,
    sources: Int[np.ndarray, " source"],
) -> Iterator[tuple[Regression, Null]]:
    """Yield the test of each mechanism. `sources` leads from the file's order to the model's."""
    readers = calibration.readers
    baseline, limits = calibration.baselines[environment], calibration.limits[environment]
    mechanisms, is_plant = len(readers.source), sources[0] == 0
    for at, subject in enumerate(sources[:mechanisms].tolist()):
        kept = readers.kind[at] >= _VALUE
        if not baseline.furthest[at]:
            continue
        features = [
            # A controller reads the variables of its own row.
            Term(
                int(sources[source]),
                clock * lag - (source >= mechanisms and not is_plant),
                clock,
                kind == _CHANGE,
            )
            for source, lag, kind in np.array([readers.source, readers.lag, readers.kind])[
                :, at, kept
            ].T.tolist()
        ]
        centre, whitening = baseline.centre[at, kept], baseline.whitening[at][kept]
        extent = centre + np.array([baseline.lowest[at, kept], baseline.highest[at, kept]])
        is_own = np.array([feature.source == subject for feature in features])
        is_level = np.array([not feature.differenced for feature in features])
        regression = Regression(
            test=Test.ONE_STEP if is_plant else Test.CONTROLLER,
            subject=subject,
            terms=np.array([Term(subject, 0, clock), *features], int),
            centre=centre,
            covariance=np.linalg.pinv(whitening @ whitening.T),
            coefficients=np.r_[baseline.bias[at, 0], baseline.bias[at, kept]],
            curves=np.zeros((len(features), 2, 0)),
            slopes=(baseline.slopes[at, kept] - is_own) * is_level,
            scale=float(baseline.narrowing[at]),
            widening=np.zeros(2 * len(features)),
            ceiling=_CEILING,
            unit=np.nan,
            usual_loss=float(limits.usual[at]),
            usual_rate=1.0,
            # With no level test to see it, a reading that leaves its range must not excuse itself.
            bulk=np.where(is_own & is_level, [[-np.inf], [np.inf]], extent),
            familiar=extent,
            extent=extent,
            furthest=float(baseline.furthest[at]),
        )
        yield regression, _null(limits, at, regression.statistics, lengths / clock)


def _null(
    limits: SimpleNamespace,
    at: int,
    statistics: Sequence[Statistic],
    steps: Float[np.ndarray, " length"],
) -> Null:
    """Return the null that one mechanism's limits imply for windows of so many steps."""
    old = np.searchsorted(_OLD_LENGTHS, steps).clip(max=len(_OLD_LENGTHS) - 1)
    (edge, chow_edge), (excess, chow_excess) = limits.tails[:2, :, old, at]
    usual, power = limits.usual[at], limits.power[at]
    # The fit's own error and the wobble last for a whole run, so length cannot reduce them.
    variance = limits.persistence[old, at] * (1 / steps + 1 / (limits.steps + 1)) + _WOBBLE**2
    variance *= power * np.maximum((chow_edge + _TAIL_FOLDS * chow_excess) / _CHOW, 1)
    variance *= _tanh_gain(min(power, FREEDOM * np.expm1(usual))) ** 2
    # Outliers now count as 1 each. The loss that the other errors leave unexplained bounds their
    # share, and at the very worst they all fall on one side.
    outliers = min(max(usual - log_loss(np.sqrt(power)), 0) / log_loss(np.array(_OUTLIER)), 1)
    offset = np.sqrt(variance + outliers / steps + (outliers / SURPRISE) ** 2)
    spreads = {
        Statistic.OFFSET: offset,
        Statistic.GAIN: offset * _tanh_gain(1),
        Statistic.LOSS: edge / _TOP_TENTH,
    }
    spread = np.transpose([spreads[kind] for kind in statistics])
    is_loss = np.array(statistics) == Statistic.LOSS
    spread, edge, excess = (
        _MARGIN * limits.allowance[at] * part
        for part in (spread, np.outer(edge, is_loss), np.outer(excess, is_loss))
    )
    # Format 1 allowed for few long windows in its spreads, and not by Student's t.
    return Null(np.ones(len(is_loss)), spread, np.full(spread.shape, limits.steps), edge, excess)


def _tanh_gain(variance: float) -> float:
    """Return about the factor by which tanh narrows a Gaussian of this variance."""
    return 1 / np.sqrt(1 + np.pi / 2 * variance)


def command_tests(
    trim: SimpleNamespace, held: Mapping[int, int], lengths: Int[np.ndarray, " length"]
) -> list[tuple[Regression, Null]]:
    """Return a test of each action's mean given the others'. `held` has each one's variable."""
    tests, actions = [], len(trim.precision)
    first = len(trim.centre) - actions
    for action, variable in held.items():
        if not (precision := trim.precision[action, action]):
            continue
        others = [at for at in range(actions) if at != action]
        sources = [variable, *(first + at for at in others)]
        slopes = np.r_[0, -trim.precision[action, others] / precision]
        # Format 1 took motion within half a standard deviation for the same.
        reach = np.r_[0.5, np.full(len(others), np.inf)]
        bounds = trim.centre[sources] + [-reach, reach]
        width = max(int(trim.frames) // 8, 1)
        regression = Regression(
            test=Test.COMMAND,
            subject=variable,
            terms=np.array([Term(column, 0, width) for column in (first + action, *sources)], int),
            centre=trim.centre[sources],
            covariance=np.eye(len(sources)),
            coefficients=np.r_[trim.centre[first + action], slopes],
            curves=np.zeros((len(sources), 2, 0)),
            slopes=slopes,
            scale=float(trim.spread[action]) + 1e-9,
            widening=np.zeros(2 * len(sources)),
            ceiling=1.0,
            unit=float(trim.spread[action]) + 1e-9,
            usual_loss=0.0,
            usual_rate=1.0,
            bulk=bounds,
            familiar=bounds,
            extent=bounds,
            furthest=0.0,
        )
        shorter = np.maximum(1 / np.maximum(lengths, width) - 1 / trim.frames, 0)
        spread = np.sqrt(1 + trim.jitter[action] * shorter / regression.scale**2)[:, None]
        freedom = np.full(spread.shape, 2.0 * (trim.runs - 1))
        tests.append((regression, Null(np.ones(1), spread, freedom, 0 * spread, 0 * spread)))
    return tests
