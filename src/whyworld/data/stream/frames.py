"""Putting rows on a model's clock, and breaking off where they do not follow each other."""

import math

import numpy as np

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data.notes import Notes
from whyworld.data.stream.grids import Interpolator, Row, Sink, Strider
from whyworld.data.timing.spacing import LONG_GAPS, SHORTEST_BREAK, Pace, find_pace, median_step

_STEPS_OF_A_STEADY_CLOCK = 8
_STEPS_TO_MEASURE = 32


class Framer:
    """The first rows of each run wait until they have shown how far apart rows are."""

    def __init__(
        self, like: Schema, stride: int | None, file: str, notes: Notes, sink: Sink
    ) -> None:
        self._like, self._file, self._notes, self._sink = like, file, notes, sink
        self._untimed = Pace(math.nan, int(stride or like.stride), False)
        self._ignores_stride = stride not in (None, like.stride)
        self._pace: Pace | None = None
        """The last that was measured."""
        self._grid: Strider | Interpolator | None = None
        self._waiting: list[Row] = []
        self._before: Row | None = None
        self._latest = -math.inf
        self._steps: list[float] = []

    def add(self, row: Row) -> None:
        if row.time < self._latest:
            self._notes.add("Times that ran backwards, each taken to begin a run", count=1)
            self.end_run()
        if not math.isnan(row.time):
            self._latest = row.time
        self._take(row)

    def end_run(self) -> None:
        while self._waiting:
            self._start()
        self._close()
        self._latest = -math.inf

    def _take(self, row: Row) -> None:
        before, is_timed = self._before, self._like.step is not None and not math.isnan(row.time)
        if self._grid is None and not self._waiting and not is_timed:
            self._grid = Strider(self._untimed, self._notes, self._sink)
        elif before is not None and self._like.step is not None:
            if not math.isnan(before.time):
                row = self._after(before, row)
            elif is_timed:
                self._close()
        if self._grid is not None:
            self._grid.add(row, self._before)
            self._before = row
            return
        self._waiting.append(row)
        if len(self._waiting) > _STEPS_TO_MEASURE or self._is_steady():
            self._start()

    def _after(self, before: Row, row: Row) -> Row:
        """The row with a time, once any break before it has been made."""
        assert self._pace is not None
        if math.isnan(row.time):
            return row._replace(time=before.time + self._pace.own)
        self._steps.append(row.time - before.time)
        if self._steps[-1] > SHORTEST_BREAK * self._pace.own:
            self._notes.add(LONG_GAPS, count=1)
            self._close()
        elif self._steps[-1] < 0:
            # The time before was a guess, and went too far.
            return row._replace(time=before.time)
        elif len(self._steps) >= _STEPS_TO_MEASURE:
            self._check_rate(self._pace)
        return row

    def _check_rate(self, pace: Pace) -> None:
        steps, self._steps = np.array(self._steps), []
        # Nearly all must be off, since lost rows and irregular times scatter a good many.
        ratios = steps[steps > 0] / pace.own
        if len(ratios) and max((ratios > 1.2).mean(), (ratios < 1 / 1.2).mean()) > 0.9:
            self._notes.add("Changes of the sampling rate, each taken to begin a run", count=1)
            self._close()

    def _is_steady(self) -> bool:
        if len(self._waiting) != _STEPS_OF_A_STEADY_CLOCK + 1:
            return False
        steps = np.diff([row.time for row in self._waiting])
        return bool(0 < steps.max() < 1.01 * steps.min())

    def _start(self) -> None:
        waiting, self._waiting, step = self._waiting, [], self._like.step
        assert step is not None
        self._pace = pace = self._measure(waiting, step)
        if pace.rows_per_frame is None:
            self._grid = Interpolator(pace, step, self._notes, self._sink)
        else:
            self._grid = Strider(pace, self._notes, self._sink)
        if self._ignores_stride:
            self._notes.add("--stride was not used, since the model sets the clock")
        for row in waiting:
            self._take(row)

    def _measure(self, rows: list[Row], step: float) -> Pace:
        times, stride = np.array([row.time for row in rows]), self._like.stride
        known = np.flatnonzero(~np.isnan(times))
        steps = np.diff(times[known]) / np.diff(known)
        is_enough = len(steps) >= _STEPS_OF_A_STEADY_CLOCK
        if self._pace is not None and not is_enough:
            return self._pace
        try:
            own = median_step(steps)
            if own is None or (steps == 0).mean() >= 1 / 3:
                raise DataError(
                    f"In {self._file}, the time often repeats. If rows of several runs take "
                    "turns, watch each alone; if the clock is too coarse, count rows with "
                    "--time none."
                )
            times, jitter = np.cumsum([0, *steps]), bool(self._like.jitter)
            return find_pace(times, own, step, stride, self._file, self._notes, jitter)
        except DataError:
            # A clock that never worked is a mistake. One that falters must not stop a monitor.
            if self._pace is None and is_enough:
                raise
            return self._pace or Pace(step / stride, stride, False)

    def _close(self) -> None:
        if self._grid is not None:
            self._grid.close()
            self._sink.interrupt()
        self._grid, self._before, self._steps = None, None, []
