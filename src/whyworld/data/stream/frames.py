"""Putting a stream's rows on a model's clock, in runs that break where rows do not follow on."""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np
from jaxtyping import Float

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data.notes import Notes
from whyworld.data.spool import Spool
from whyworld.data.timing.resampling import LONG_GAPS, Resampler, joined, resampler
from whyworld.data.timing.spacing import SHORTEST_BREAK, Pace, find_pace, median_step
from whyworld.data.trajectories import Episode

_STEPS_OF_A_STEADY_CLOCK = 8
_STEPS_TO_MEASURE = 32
_OTHER_RATE = 1.2


class Sink(Protocol):
    """A sink takes the frames of a stream, in order."""

    def add(self, frames: Episode) -> None:
        """Take the next frames of the run."""

    def interrupt(self) -> None:
        """End the run: the next frame does not follow the last."""


class Framer:
    """A framer divides rows into runs, and resamples each at its own pace.

    The first rows of a run wait until they have shown how far apart rows are.
    """

    def __init__(
        self, like: Schema, stride: int | None, file: str, notes: Notes, sink: Sink
    ) -> None:
        self._like, self._file, self._notes, self._sink = like, file, notes, sink
        self._untimed = Pace(math.nan, int(stride or like.stride), False)
        self._ignores_stride = stride not in (None, like.stride)
        self._pace: Pace | None = None
        """The last that was measured."""
        self._run: Resampler | None = None
        self._waiting: Episode | None = None
        self._latest = -math.inf
        """The last time that was written."""
        self._before: float | None = None
        """The time of the run's last row, which may be a guess."""
        self._steps: list[float] = []

    def add(self, rows: Episode) -> None:
        """Take the next rows. Their times are NaN where none is known."""
        times, start = _times(rows), 0
        known = np.flatnonzero(~np.isnan(times))
        written = np.concatenate([[self._latest], times[known]])
        backwards = known[written[1:] < written[:-1]]
        self._notes.add_rows(
            "Times that ran backwards, each taken to begin a run", rows.rows[backwards]
        )
        for stop in backwards.tolist():
            self._take(rows.cut(start, stop))
            self.end_run()
            start = stop
        self._take(rows.cut(start, len(rows)) if start else rows)
        self._latest = written[-1]

    def end_run(self) -> None:
        """Pass on all that waits. Any later row begins a new run."""
        while (waiting := self._waiting) is not None:
            self._start(_times(waiting))
            self._take(waiting)
        self._close()
        self._latest = -math.inf

    def _take(self, rows: Episode) -> None:
        while len(rows):
            if self._run is None:
                rows = self._wait_for_pace(rows)
                continue
            times = self._times_in_run(rows)
            if times:
                self._pass_on(
                    self._run.add(replace(rows.cut(0, len(times)), times=np.array(times)))
                )
            if len(times) == len(rows):
                return
            self._close()
            rows = rows.cut(len(times), len(rows))

    def _wait_for_pace(self, rows: Episode) -> Episode:
        """Return the rows that a new run starts with, or none if they have to wait."""
        if self._waiting is None and (self._like.step is None or math.isnan(_times(rows)[0])):
            self._run = resampler(self._untimed, math.nan, self._notes, Spool())
            return rows
        self._waiting = rows = rows if self._waiting is None else joined(self._waiting, rows)
        steps = np.diff(_times(rows)[: _STEPS_OF_A_STEADY_CLOCK + 1])
        is_steady = len(steps) == _STEPS_OF_A_STEADY_CLOCK and 0 < steps.max() < 1.01 * steps.min()
        needed = 1 + (_STEPS_OF_A_STEADY_CLOCK if is_steady else _STEPS_TO_MEASURE)
        if len(rows) < needed:
            return rows.cut(0, 0)
        self._start(_times(rows)[:needed])
        return rows

    def _times_in_run(self, rows: Episode) -> list[float]:
        """Return a time for each row up to the first break."""
        times = []
        for row, time in zip(rows.rows.tolist(), _times(rows).tolist(), strict=True):
            before, pace = self._before, self._pace
            if before is None or self._like.step is None:
                pass
            elif pace is None or math.isnan(before):
                if not math.isnan(time):
                    break
            elif math.isnan(time):
                time = before + pace.row_step
            elif reason := self._reason_to_break(time - before, pace):
                self._notes.add_rows(reason, [row])
                break
            elif time < before:
                # The time before was a guess, and went too far.
                time = before
            self._before = time
            times.append(time)
        return times

    def _reason_to_break(self, step: float, pace: Pace) -> str | None:
        if step > SHORTEST_BREAK * pace.row_step:
            return LONG_GAPS
        self._steps.append(step)
        if len(self._steps) < _STEPS_TO_MEASURE:
            return None
        steps, self._steps = np.array(self._steps), []
        ratios = steps[steps > 0] / pace.row_step
        # Nearly all must be off, since lost rows and irregular times scatter a good many.
        off = max((ratios > _OTHER_RATE).sum(), (ratios < 1 / _OTHER_RATE).sum())
        is_other = off > 0.9 * len(ratios)
        return "Changes of the sampling rate, each taken to begin a run" if is_other else None

    def _start(self, times: Float[np.ndarray, " row"]) -> None:
        assert self._like.step is not None
        self._pace, self._waiting = self._measure(times, self._like.step), None
        self._run = resampler(self._pace, self._like.step, self._notes, Spool())
        if self._ignores_stride:
            self._notes.add("--stride was not used, since the model sets the clock")

    def _measure(self, times: Float[np.ndarray, " row"], step: float) -> Pace:
        known, stride = np.flatnonzero(~np.isnan(times)), self._like.stride
        steps = np.diff(times[known]) / np.diff(known)
        is_enough = len(steps) >= _STEPS_OF_A_STEADY_CLOCK
        if self._pace is not None and not is_enough:
            return self._pace
        try:
            row_step = median_step(steps)
            if row_step is None or (steps == 0).mean() >= 1 / 3:
                raise DataError(
                    f"In {self._file}, the time often repeats. If rows of several runs take "
                    "turns, watch each alone; if the clock is too coarse, count rows with "
                    "--time none."
                )
            times, jitter = np.cumsum([0, *steps]), bool(self._like.jitter)
            return find_pace(times, row_step, step, stride, self._file, self._notes, jitter)
        except DataError:
            # A clock that never worked is a mistake. One that falters must not stop a monitor.
            if self._pace is None and is_enough:
                raise
            return self._pace or Pace(step / stride, stride, False)

    def _pass_on(self, frames: Episode) -> None:
        if len(frames):
            self._sink.add(frames)

    def _close(self) -> None:
        if self._run is not None:
            self._pass_on(self._run.finish())
            self._sink.interrupt()
        self._run, self._before, self._steps = None, None, []


def _times(rows: Episode) -> Float[np.ndarray, " row"]:
    assert rows.times is not None
    return rows.times
