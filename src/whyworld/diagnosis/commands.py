"""Which action a shift in the commands is due to."""

from typing import NamedTuple

import numpy as np

from whyworld.diagnosis.evidence import Evidence
from whyworld.diagnosis.residuals import Test


class Shift(NamedTuple):
    """A shift is an action that must be used more or less than it was, for the same motion."""

    action: int
    effect: float
    """The relative change in what the action does, or NaN."""


def shifts_of(evidence: Evidence) -> dict[int, Shift]:
    """Return the shift behind each command test that fired, the clearest first.

    Commands are predicted from each other, so one shift shows in several tests. It is put down to
    the command that itself moved most, and only its strongest test is left standing.
    """
    regressions, scores = evidence.regressions, evidence.scores
    tests = {
        regression.target.source: at
        for at, regression in enumerate(regressions)
        if regression.test == Test.COMMAND
    }
    shifts: dict[int, Shift] = {}
    for at in sorted(tests.values(), key=scores.__getitem__, reverse=True):
        if scores[at] < 1:
            break
        history, rows = evidence.history(*evidence.peaks[at])
        candidates = []
        columns = {regressions[at].target.source, *regressions[at].inputs}
        for action, command in ((action, regressions[test]) for action, test in tests.items()):
            if action not in columns and regressions[at].target.source not in command.inputs:
                continue
            pair = np.array([command.residual(history).raw, history.column(command.target)])[
                :, rows
            ]
            if (known := np.isfinite(pair).all(axis=0)).any():
                residual, level = pair[:, known].mean(axis=1)
                moved = np.clip((level - command.coefficients[0]) / residual, 0, 1)
                level -= evidence.calibration.zeros[action]
                # Around a level of nothing, a shift is a new load and no weaker action.
                effect = -residual / level if abs(level) > abs(residual) else np.nan
                candidates.append((scores[tests[action]] * moved, Shift(action, float(effect))))
        shift = max(candidates, default=(0, Shift(regressions[at].target.source, np.nan)))[1]
        if any(shift.action == known.action for known in shifts.values()):
            evidence.set_aside.add(at)
        else:
            shifts[at] = shift
    if shifts:
        # What it takes to make up for the plant is no change of the controller.
        controllers = (
            at for at, regression in enumerate(regressions) if regression.test == Test.CONTROLLER
        )
        evidence.set_aside.update(controllers)
    return shifts
