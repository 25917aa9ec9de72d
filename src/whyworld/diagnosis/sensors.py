"""Telling a bad sensor from a changed process."""

from enum import StrEnum

import numpy as np
from jaxtyping import Float

from whyworld.diagnosis.evidence import Evidence
from whyworld.diagnosis.residuals import SURPRISE, Test
from whyworld.diagnosis.signals import History


class Fault(StrEnum):
    """A fault is in the process if what depends on the variable follows its reading."""

    PROCESS = "process"
    SENSOR = "sensor"
    UNKNOWN = "unknown"


def fault_of(evidence: Evidence, variable: int) -> tuple[Fault, set[int]]:
    """Ask a suspect's witnesses: its children's level tests, and its twins' same-row tests.

    A false reading makes their residuals mirror its own, and a true one leaves them as they were.
    It returns the fault, and the witnesses that mirror it.
    """
    calibration, regressions = evidence.calibration, evidence.regressions
    twins = calibration.twins[variable]
    # A same-row residual is the reading's error only where a twin shows what is true.
    gauges = (Test.LEVEL, Test.SAME_ROW) if twins.any() else (Test.LEVEL,)
    measures = [
        regressions[at] for at in evidence.standing(variable) if regressions[at].test in gauges
    ]
    if not measures or measures[0].target.differenced:
        return Fault.UNKNOWN, set()
    history, rows = evidence.history(*evidence.peaks[evidence.fired(variable)[0]])
    errors = np.zeros_like(history.signals.values)
    errors[:, variable] = measures[0].residual(history).raw
    misreading = History(history.signals._replace(values=errors), 0 * calibration.periods)
    level = max(int(np.searchsorted(calibration.lengths, rows.stop - rows.start, "right")) - 1, 0)

    shares: list[tuple[int, int]] = []
    for witness, null in zip(regressions, calibration.nulls, strict=True):
        is_twin = witness.test == Test.SAME_ROW and twins[witness.subject]
        if variable in witness.inputs and (witness.test == Test.LEVEL or is_twin):
            expected = -misreading.read(witness.features) @ witness.coefficients[1:]
            pair = np.array([expected, witness.residual(history).raw])[:, rows] / witness.unit
            expected, seen = pair[:, np.isfinite(pair).all(axis=0)]
            if (share := _mirrored(expected, seen, null.spread[level, 0])) is not None:
                shares.append((witness.subject, round(share)))
    if shares and all(share == 1 for _, share in shares):
        return Fault.SENSOR, {subject for subject, _ in shares}
    return Fault.PROCESS if any(share == 0 for _, share in shares) else Fault.UNKNOWN, set()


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
