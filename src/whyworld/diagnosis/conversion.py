"""The limits in a model file of format 1, as tests and nulls. Their parts come as namespaces."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace

import numpy as np
from jaxtyping import Float, Int

from whyworld.diagnosis.residuals import Regression, Statistic, Test
from whyworld.diagnosis.signals import Feature
from whyworld.diagnosis.thresholds import Null

_OLD_LENGTHS = 4 * 2 ** np.arange(14)
_VALUE, _CHANGE = 2, 3
# A normal distribution's top tenth starts this many standard deviations up.
_TOP_TENTH = 1.28
# The spread of the tanh of a standard normal residual.
_BOUNDED = 0.63
# Its errors were not cross-fitted, and its statistics only resemble the present ones.
_MARGIN = 1.25


def one_step_tests(
    calibration: SimpleNamespace,
    environment: int,
    lengths: Int[np.ndarray, " length"],
    clock: int,
    sources: Int[np.ndarray, " source"],
    ceilings: Float[np.ndarray, " source"],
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
            Feature(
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
        is_own = np.array([one.source == subject for one in features])
        is_level = np.array([not one.differenced for one in features])
        regression = Regression(
            test=Test.ONE_STEP if is_plant else Test.CONTROLLER,
            subject=subject,
            terms=np.array([Feature(subject, 0, clock), *features], int),
            centre=centre,
            covariance=np.linalg.pinv(whitening @ whitening.T),
            coefficients=np.r_[baseline.bias[at, 0], baseline.bias[at, kept]],
            slopes=(baseline.slopes[at, kept] - is_own) * is_level,
            scale=float(baseline.narrowing[at]),
            widening=np.zeros(2 * len(features)),
            ceiling=float(ceilings[subject]),
            unit=np.nan,
            usual_loss=float(limits.usual[at]),
            usual_rate=1.0,
            bulk=extent,
            familiar=extent,
            extent=extent,
            furthest=float(baseline.furthest[at]),
        )
        steps = lengths / clock
        old = np.searchsorted(_OLD_LENGTHS, steps).clip(max=len(_OLD_LENGTHS) - 1)
        offset = _BOUNDED * np.sqrt(limits.power[at] * limits.persistence[old, at] / steps)
        edge, excess = limits.tails[:2, 0, old, at]
        spreads = {
            Statistic.OFFSET: offset,
            Statistic.GAIN: offset,
            Statistic.LOSS: edge / _TOP_TENTH,
        }
        spread = np.transpose([spreads[kind] for kind in regression.statistics])
        is_loss = np.array(regression.statistics) == Statistic.LOSS
        spread, edge, excess = (
            _MARGIN * limits.allowance[at] * part
            for part in (spread, np.outer(edge, is_loss), np.outer(excess, is_loss))
        )
        freedom = np.broadcast_to((limits.steps / steps)[:, None], spread.shape)
        yield regression, Null(np.ones(len(is_loss)), spread, freedom, edge, excess)


def command_tests(
    trim: SimpleNamespace, held: Mapping[int, int], lengths: Int[np.ndarray, " length"]
) -> list[tuple[Regression, Null]]:
    """Return a test of each action's mean given the others'. `held` has each one's variable."""
    tests, actions = [], len(trim.precision)
    first = len(trim.centre) - actions
    for action, variable in held.items():
        if not (own := trim.precision[action, action]):
            continue
        others = [at for at in range(actions) if at != action]
        sources = [variable, *(first + at for at in others)]
        slopes = np.r_[0, -trim.precision[action, others] / own]
        # Format 1 took motion within half a standard deviation for the same.
        reach = np.r_[0.5, np.full(len(others), np.inf)]
        bounds = trim.centre[sources] + [-reach, reach]
        width = max(int(trim.frames) // 8, 1)
        regression = Regression(
            test=Test.COMMAND,
            subject=variable,
            terms=np.array([Feature(one, 0, width) for one in (first + action, *sources)], int),
            centre=trim.centre[sources],
            covariance=np.eye(len(sources)),
            coefficients=np.r_[trim.centre[first + action], slopes],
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
