"""What each test made of a recording, as attribution works through it."""

import math
from collections import defaultdict

import numpy as np

from whyworld.diagnosis.detector import Detector
from whyworld.diagnosis.recording import SignalReader
from whyworld.diagnosis.residuals import Test
from whyworld.diagnosis.signals import History

# Two tests' thresholds are only roughly alike in their own scales.
_CLEAR_MARGIN = 2.0


class Evidence:
    """Evidence is each test's score and peak. A test is known by its place in `regressions`."""

    def __init__(self, detector: Detector, recording: SignalReader) -> None:
        self.detector, self.recording = detector, recording
        self.calibration = calibration = detector.calibration
        self.regressions = calibration.regressions
        strongest = [
            span.start + int(detector.scores[span].argmax()) for span in calibration.columns
        ]
        self.scores: list[float] = detector.scores[strongest].tolist()
        self.peaks: list[list[int]] = detector.peaks[strongest].tolist()
        self._z_scores = [float(detector.z_scores[span].max()) for span in calibration.columns]
        self._share_relations()
        self.unfounded = {
            at
            for at, score in enumerate(self.scores)
            if score >= 1 and not calibration.can_alarm[at]
        }
        """The tests that fired, but whose thresholds are known to be too low."""
        self.set_aside = set(self.unfounded)
        """Those, and the tests that fired only because of another suspect."""
        self._tests: dict[int, list[int]] = defaultdict(list)
        for at, regression in enumerate(self.regressions):
            self._tests[regression.subject].append(at)
        self.set_aside.update([*filter(self._is_cleared, range(len(self.regressions)))])

    def _is_cleared(self, at: int) -> bool:
        """Return whether a broken relation within a row must be the fault of another column.

        It is if the variable keeps to its own law, whose test would have seen so large an error.
        """
        relation = self.regressions[at]
        if relation.test != Test.SAME_ROW or self.fired(relation.subject) != [at]:
            return False
        is_sharp = any(
            self.scores[at] * relation.unit > _CLEAR_MARGIN * self.regressions[own].unit
            for own in self._tests[relation.subject]
            if self.regressions[own].test == Test.LEVEL and self.scores[own] > 0
        )
        return is_sharp and any(
            self.regressions[other].test != Test.SAME_ROW
            for source in relation.inputs
            for other in self.fired(source)
        )

    def _share_relations(self) -> None:
        """Give both sides of a broken relation one z-score, since it cannot say which is off."""
        broken = {
            regression.subject: at
            for at, regression in enumerate(self.regressions)
            if regression.test == Test.SAME_ROW and self.scores[at] >= 1
        }
        z_scores = self._z_scores.copy()
        for subject, at in broken.items():
            for other in (broken[source] for source in self.regressions[at].inputs & {*broken}):
                if subject in self.regressions[other].inputs:
                    self._z_scores[at] = max(self._z_scores[at], z_scores[other])

    def standing(self, source: int) -> list[int]:
        """Return those of a mechanism's tests that are not set aside, the strongest first."""
        kept = (at for at in self._tests[source] if at not in self.set_aside)
        return sorted(kept, key=self.scores.__getitem__, reverse=True)

    def fired(self, source: int) -> list[int]:
        """Return those of a mechanism's standing tests that passed their thresholds."""
        return [at for at in self.standing(source) if self.scores[at] >= 1]

    def step_test(self, source: int) -> int | None:
        """Return a mechanism's one-step test, if it has one."""
        tests = self._tests[source]
        return next((at for at in tests if self.regressions[at].test == Test.ONE_STEP), None)

    def breaks_step(self, source: int) -> bool:
        """Return whether a mechanism's one-step test fired, and still stands."""
        return self.step_test(source) in self.fired(source)

    def loop(self, variable: int) -> set[int]:
        """Return the variables that both drive this one and are driven by it, twins aside."""
        ancestors, twins = self.calibration.ancestors, self.calibration.twins[variable]
        is_mutual = (ancestors[variable] & ancestors[:, variable])[: len(twins)] & ~twins
        return {*np.flatnonzero(is_mutual).tolist()} - {variable}

    def total(self, source: int) -> float:
        """Return the norm of a mechanism's z-scores, of which each kind of test gives one."""
        weakest_first = self.standing(source)[::-1]
        best = {self.regressions[at].test: self._z_scores[at] for at in weakest_first}
        return math.hypot(*best.values())

    def history(self, start: int, stop: int) -> tuple[History, slice]:
        """Return a history with these frames, or with a section of them, and their place in it."""
        excerpt = self.recording.around(start, stop)
        first = excerpt.start - excerpt.lead
        rows = slice(max(start, excerpt.start) - first, stop - first)
        return excerpt.history(self.calibration), rows
