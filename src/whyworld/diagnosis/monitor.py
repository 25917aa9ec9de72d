"""The detector on rows as they arrive."""

import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from itertools import groupby
from typing import NamedTuple

import numpy as np

from whyworld.data.windows import Series
from whyworld.diagnosis.attribution import Doubt, Outcome
from whyworld.diagnosis.calibration import Calibration, Residuals
from whyworld.diagnosis.detector import Detector
from whyworld.diagnosis.recording import Replay, SignalReader
from whyworld.diagnosis.signals import Signals
from whyworld.diagnosis.windows import WindowMeans
from whyworld.diagnosis.zero_errors import finding_of

ROWS_PER_RATE = 100_000
BATCH = 4096
"""With fewer frames at a time, the calls into NumPy cost more than their arithmetic."""
_PAUSE = 0.02
# A call costs much the same for one row as for many, so in a rush most time goes to taking rows.
_REST_PER_WORK = 3
_LONGEST_PAUSE = 0.5
_REMEMBERED_STEPS = 4096
_QUIET_STEPS = 200
# The steps before a crossing's window that help to explain it, beside twice its length.
_RUN_UP_STEPS = 32


class Alarm(NamedTuple):
    """An alarm says that a mechanism changed, or that it can no longer be judged."""

    frame: int
    """Frames fed before the one at which it fired."""
    onset: int
    source: int
    """Among the variables, then the actions. For an action, it is about its controller."""
    outcome: Outcome | None
    """None where the monitor cannot tell."""


class _Crossing(NamedTuple):
    stop: int
    start: int
    statistic: int
    score: float


class Watcher:
    """A watcher turns a detector's crossings into one alarm for each lasting change.

    Rows that come in a rush are judged together, which changes no result.
    """

    def __init__(
        self,
        calibration: Calibration,
        signals_of: Callable[[Sequence[Series]], Signals],
        warm_up: int,
        false_alarm: float,
        replay: Replay | None,
    ) -> None:
        """`signals_of` needs `warm_up` frames before one. `false_alarm` is per 100,000 frames."""
        self._calibration, self._signals_of, self._warm_up = calibration, signals_of, warm_up
        self._rate, self._replay = false_alarm / ROWS_PER_RATE, replay
        self._detector = Detector(calibration, self._rate)
        # With its warm-up, a batch then fills one of the sizes that are compiled.
        self._most = max(BATCH - warm_up, BATCH // 4)
        self._rows: list[Series] = []
        self._pending, self._age, self._rested = 0, 0, 0.0
        self._recent: Signals | None = None
        self._spent = np.zeros(len(calibration.regressions), int)
        """Per test, where its last crossing ended. Older frames have had their say."""
        self._tests_quiet = np.zeros(len(calibration.regressions), int)
        self._sources_quiet = np.zeros(len(calibration.periods), int)
        """Until these frames, a crossing is the last change going on."""
        self._is_blind = np.zeros(len(calibration.periods), bool)

    def feed(self, rows: Series) -> list[Alarm]:
        """Take the next rows, and return the alarms of those that are judged now."""
        self._rows.append(rows)
        self._pending += len(rows.values)
        hurried = self._pending < self._most and time.monotonic() < self._rested
        return [] if hurried else self.judge()

    def interrupt(self) -> list[Alarm]:
        """Judge what is pending. The next row does not follow the last."""
        alarms = self.judge()
        self._rows, self._age = [], 0
        return alarms

    def finish(self) -> list[Alarm]:
        """Judge what is pending, and the windows that the end of the stream cuts short."""
        alarms = self.interrupt()
        if not self._detector.frames:
            return alarms
        alarms += self._changes(self._detector.finish())
        said = self._is_blind | (self._sources_quiet > 0)
        untested = (self._detector.untested() & ~said)[: self._calibration.variables]
        self._is_blind[: len(untested)] |= untested
        last = self._detector.frames - 1
        return alarms + [Alarm(last, 0, at, None) for at in np.flatnonzero(untested).tolist()]

    def judge(self) -> list[Alarm]:
        """Judge what is pending now."""
        if not self._pending:
            return []
        started = time.monotonic()
        values = np.concatenate([piece.values for piece in self._rows])
        actions = np.concatenate([piece.actions for piece in self._rows])
        # The latest date is the surest, since a stream's clock may drift.
        start = self._rows[-1].start - len(values) + len(self._rows[-1].values)
        floors = [piece.floors for piece in self._rows if piece.floors is not None]
        whole = Series(values, actions, 0, start, np.concatenate(floors) if floors else None)
        alarms = []
        for first in range(len(values) - self._pending, len(values), self._most):
            stop = min(first + self._most, len(values))
            signals = self._signals_of([whole.cut(max(first - self._warm_up, 0), stop)])
            fresh = Signals(*(part[first - stop :] for part in signals))
            alarms += self._take(fresh._replace(age=self._age + np.arange(stop - first)))
            self._age += stop - first
        self._rows = [deepcopy(whole.cut(-self._warm_up))]
        now = time.monotonic()
        self._pending = 0
        self._rested = now + np.clip(_REST_PER_WORK * (now - started), _PAUSE, _LONGEST_PAUSE)
        return alarms

    def _take(self, fresh: Signals) -> list[Alarm]:
        calibration, first = self._calibration, self._detector.frames
        kept = _REMEMBERED_STEPS * calibration.clock + calibration.context
        earlier = [Signals(*(part[-kept:] for part in self._recent))] if self._recent else []
        self._recent = Signals.joined([*earlier, fresh])
        stop = len(self._recent.age)
        start = max(stop - len(fresh.age) - calibration.context, 0)
        residuals = calibration.residuals(self._recent.cut(start, stop)).cut(-len(fresh.age))
        alarms = self._blind_spots(residuals, first)
        alarms += self._changes(self._detector.update(residuals))
        return sorted(alarms, key=lambda alarm: alarm.frame)

    def _blind_spots(self, residuals: Residuals, first: int) -> list[Alarm]:
        """Say when a mechanism has gone unjudged for longer than normal data ever left it."""
        detector, alarms = self._detector, []
        waits = detector.waits(residuals.judged)[:, : self._calibration.variables]
        for frame, source in np.argwhere(waits == detector.patience[: waits.shape[1]] + 1).tolist():
            self._is_blind[source] = True
            onset = first + frame - int(detector.patience[source])
            alarms.append(Alarm(first + frame, onset, source, None))
        return alarms

    def _changes(self, crossed: Sequence[WindowMeans]) -> list[Alarm]:
        owners, crossings, alarms = self._calibration.owners, [], []
        for _, start, stop, scores in crossed:
            for row, at in np.argwhere(scores >= 1).tolist():
                crossings.append(_Crossing(int(stop[row]), int(start[row]), at, scores[row, at]))
        for stop, together in groupby(sorted(crossings), key=lambda crossing: crossing.stop):
            fresh = [
                crossing
                for crossing in together
                if crossing.start >= self._spent[owners[crossing.statistic]]
            ]
            news = [
                crossing
                for crossing in fresh
                if crossing.start >= self._tests_quiet[owners[crossing.statistic]]
            ]
            alarms += self._explained(news, stop) if news else []
            for crossing in fresh:
                # One lasting change is one alarm. It is over once its evidence stops coming.
                at, quiet = owners[crossing.statistic], self._quiet_after(crossing)
                self._spent[at], self._tests_quiet[at] = stop, max(self._tests_quiet[at], quiet)
                subject = self._calibration.regressions[at].subject
                if self._sources_quiet[subject] > crossing.start:
                    self._sources_quiet[subject] = max(self._sources_quiet[subject], quiet)
        return alarms

    def _quiet_after(self, crossing: _Crossing) -> int:
        length = crossing.stop - crossing.start
        return crossing.stop + max(_QUIET_STEPS * self._calibration.clock, 4 * length)

    def _explained(self, crossings: Sequence[_Crossing], stop: int) -> list[Alarm]:
        """Diagnose the frames that lead up to these crossings, and report what is new."""
        calibration, recent = self._calibration, self._recent
        assert recent is not None
        start, oldest = (
            min(crossing.start for crossing in crossings),
            self._detector.frames - len(recent.age),
        )
        first = start - 2 * (stop - start) - _RUN_UP_STEPS * calibration.clock
        first = max(first, stop - _REMEMBERED_STEPS * calibration.clock, 0)
        lead = min(first, calibration.context)
        signals = recent.cut(first - lead - oldest, stop - oldest)
        recording = SignalReader.of(len(signals.age), signals.cut, calibration, self._replay)
        recording = recording.part(lead, len(signals.age))
        detector = Detector(calibration, self._rate)
        for excerpt in recording.excerpts(0, recording.frames):
            detector.update(calibration.residuals(excerpt.signals).cut(excerpt.lead))
        detector.finish()
        # Its windows fall elsewhere than the stream's, and may just miss what those saw.
        for crossing in crossings:
            detector.admit(
                crossing.statistic, crossing.score, max(crossing.start - first, 0), stop - first
            )
        finding, alarms = finding_of(detector, recording), []
        for outcome in (*finding.mechanisms, *finding.controllers):
            if self._sources_quiet[outcome.source] > start:
                continue
            if outcome.change:
                onset = first + outcome.change.stretches[-1][0] if start >= first else start
                alarms.append(Alarm(stop - 1, onset, outcome.source, outcome))
            elif outcome.doubt == Doubt.NO_THRESHOLD:
                alarms.append(Alarm(stop - 1, start, outcome.source, None))
            else:
                continue
            self._sources_quiet[outcome.source] = max(map(self._quiet_after, crossings))
        return alarms
