"""Telling a bad sensor from a changed process."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.diagnosis.evidence import Evidence
from whyworld.diagnosis.residuals import KNEE, SURPRISE, Regression, Test
from whyworld.diagnosis.signals import History, Term

# The place among the window lengths of 16 steps. Over so many, an error that moves with the system
# has outgrown the noise of single steps, and a small bias of those has not yet added up.
_TRACKED = 3


class Fault(StrEnum):
    """A fault is in the process if what depends on the variable follows its reading."""

    PROCESS = "process"
    SENSOR = "sensor"
    UNKNOWN = "unknown"


class Testimony(NamedTuple):
    """A testimony is a suspect's kind of fault, and the witnesses that mirror its error."""

    fault: Fault
    mirrors: frozenset[int] = frozenset()
    """With an unknown fault, those in which a fault would look just the same."""


def fault_of(evidence: Evidence, variable: int) -> Testimony:
    """Return a suspect's kind of fault, which is unknown if another sensor explains as much."""
    testimony = _testimony(evidence, variable)
    if testimony.fault != Fault.SENSOR:
        return testimony
    # A position that reads high is much like a speed that reads low.
    rivals = frozenset(
        other
        for other in testimony.mirrors & evidence.loop(variable)
        if evidence.fired(other)
        and (theirs := _testimony(evidence, other)).fault == Fault.SENSOR
        and variable in theirs.mirrors
    )
    return Testimony(Fault.UNKNOWN, rivals) if rivals else testimony


def _testimony(evidence: Evidence, variable: int) -> Testimony:
    """Ask a suspect's witnesses: its children's own tests, and its twins' same-row tests.

    A false reading makes their residuals mirror its own, and a true one leaves them as they were.
    """
    calibration, regressions = evidence.calibration, evidence.regressions
    twins = calibration.twins[variable]
    # A same-row residual is the reading's error only where a twin shows what is true.
    gauges = (Test.LEVEL, Test.SAME_ROW) if twins.any() else (Test.LEVEL,)
    measures = [
        regressions[at] for at in evidence.standing(variable) if regressions[at].test in gauges
    ]
    if not measures or measures[0].target.differenced:
        return Testimony(Fault.UNKNOWN)
    # In a loop, any change moves every level, so only the laws of a step can bear witness.
    loop = evidence.loop(variable)
    shares = [
        (subject, share)
        for at, share in _shares(evidence, measures[0]).items()
        for test, subject in [(regressions[at].test, regressions[at].subject)]
        if test == (Test.ONE_STEP if subject in loop else Test.LEVEL)
        or (test == Test.SAME_ROW and twins[subject])
    ]
    if not shares or any(share != 1 for _, share in shares):
        return Testimony(Fault.PROCESS if any(share == 0 for _, share in shares) else Fault.UNKNOWN)
    mirrors = frozenset(subject for subject, _ in shares)
    if not mirrors <= loop:
        return Testimony(Fault.SENSOR, mirrors)
    # A changed process breaks one law of a step, and a false reading breaks its own as well.
    own = _own_share(evidence, measures[0])
    if own == 1 or (own is None and evidence.breaks_step(variable)):
        return Testimony(Fault.SENSOR, mirrors)
    return Testimony(Fault.UNKNOWN, mirrors if own is None else frozenset())


def echoes(evidence: Evidence, variable: int) -> list[int]:
    """Return the variable's level tests that fired only because a law upstream has changed.

    Its level then errs by ever different amounts, and yet each step follows the law. An error of
    its own, whether of reading or of process, would show in those steps.
    """
    upstream = np.flatnonzero(evidence.calibration.ancestors[variable]).tolist()
    if evidence.breaks_step(variable) or not any(map(evidence.breaks_step, upstream)):
        return []
    levels = (at for at in evidence.fired(variable) if evidence.regressions[at].test == Test.LEVEL)
    return [at for at in levels if _own_share(evidence, evidence.regressions[at]) == 0]


def _suspected(evidence: Evidence, gauge: Regression) -> tuple[History, History, slice]:
    """Return the recording, the errors that a bad sensor would have, and the rows of the peak."""
    history, rows = evidence.history(*evidence.peaks[evidence.fired(gauge.subject)[0]])
    errors = _only(history, gauge.subject, gauge.residual(history).raw)
    return history, errors, rows


def _only(history: History, source: int, column: Float[np.ndarray, " time"]) -> History:
    values = np.zeros_like(history.signals.values)
    values[:, source] = column
    return History(history.signals._replace(values=values), np.zeros(values.shape[1]))


def _shares(evidence: Evidence, gauge: Regression) -> dict[int, int]:
    """Return, for each test that could see the suspect's error, how many times it shows it."""
    calibration, (history, errors, rows) = evidence.calibration, _suspected(evidence, gauge)
    level = max(int(np.searchsorted(calibration.lengths, rows.stop - rows.start, "right")) - 1, 0)
    own = errors.column(Term(gauge.subject))[rows]
    # A sharp test would show that the gauge's usual misfit is no error of the reading.
    stands_out = np.nansum(own**2) > (SURPRISE * gauge.unit) ** 2 * np.isfinite(own).sum()
    shares = {}
    for at, witness in enumerate(evidence.regressions):
        if gauge.subject in witness.inputs and (stands_out or not witness.is_dynamic):
            expected = -errors.read(witness.features) @ witness.slopes
            pair = np.array([expected, witness.residual(history).raw])[:, rows] / witness.unit
            expected, seen = pair[:, np.isfinite(pair).all(axis=0)]
            spread = calibration.nulls[at].spread[level, 0]
            if (share := _mirrored(expected, seen, spread)) is not None:
                shares[at] = round(share)
    return shares


def _own_share(evidence: Evidence, gauge: Regression) -> int | None:
    """Return how many times the suspect's own steps show its error, where that moves enough."""
    variable, calibration = gauge.subject, evidence.calibration
    if (at := evidence.step_test(variable)) is None or gauge.target.differenced:
        return None
    step, (history, errors, _) = evidence.regressions[at], _suspected(evidence, gauge)
    # The slopes are those of the change, so staying put is added to them.
    slopes = step.slopes + step.own * step.levels
    expected = errors.column(step.target) - errors.read(step.features) @ slopes
    pair = np.array([expected, step.residual(history).raw])
    pair[:, np.isnan(pair).any(axis=0)] = np.nan
    level = min(_TRACKED, len(calibration.lengths) - 1)
    width = int(calibration.lengths[level])
    expected, seen = (_only(history, 0, part).column(Term(0, 0, width)) for part in pair)
    # The gauge's misfit enters at both ends of a window, and through the pull back to the level.
    misfit = 2**0.5 * calibration.clock / width + abs(step.slopes[step.own].sum())
    noise = np.hypot(gauge.unit * misfit, step.unit * calibration.nulls[at].spread[level, 0])
    if not (is_large := np.abs(expected) > KNEE * noise).any():
        return None
    expected, seen = expected[is_large], seen[is_large]
    return round(float(expected @ seen / (expected @ expected)))


def _mirrored(
    expected: Float[np.ndarray, " row"], seen: Float[np.ndarray, " row"], spread: float
) -> float | None:
    """Return the share of the `expected` residuals that is `seen`, if they are large enough to see.

    A single residual has a spread of 1, and their mean has `spread`.
    """
    if expected @ expected > SURPRISE**2 * len(expected):
        return float(expected @ seen / (expected @ expected))
    if len(expected) and abs(expected.mean()) > SURPRISE * spread:
        return float(seen.mean() / expected.mean())
    return None
