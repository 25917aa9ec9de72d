"""Frames from the rows of one unbroken run: `spacing`'s two ways, a row at a time."""

from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from whyworld.data.notes import Notes
from whyworld.data.timing.spacing import (
    FILLED_GAPS,
    LONGEST_HICCUP,
    TICK_TOLERANCE,
    Pace,
    same_step,
)


class Row(NamedTuple):
    """A row of data, or a frame with the number of its nearest row."""

    number: int
    time: float
    """NaN where there is no clock."""
    observations: Float[np.ndarray, " observation"]
    actions: Float[np.ndarray, " action"]
    is_made_up: bool = False
    """Whether it is a frame between the rows of a log that is slower than the model."""


class Sink(Protocol):
    def add(self, frame: Row) -> None: ...

    def interrupt(self) -> None:
        """The next frame does not follow the last."""


class Strider:
    """Every Nth row, lost ones included, with the mean of the actions that lead to the next."""

    def __init__(self, pace: Pace, notes: Notes, sink: Sink) -> None:
        self._pace, self._notes, self._sink = pace, notes, sink
        self._first: Row | None = None
        self._total, self._count = np.zeros(0), 0

    def add(self, row: Row, before: Row | None) -> None:
        if before is not None:
            self._fill_gap(before, row)
        self._add(row)

    def close(self) -> None:
        if self._first is not None:
            self._sink.add(self._first._replace(actions=self._total / self._count))
            self._first = None

    def _fill_gap(self, before: Row, row: Row) -> None:
        steps = (row.time - before.time) / self._pace.own
        if not steps > 1 + TICK_TOLERANCE:
            return
        span = round(steps)
        if self._pace.loses_rows and steps <= LONGEST_HICCUP and abs(steps - span) > TICK_TOLERANCE:
            self._pace = self._pace._replace(loses_rows=False)
        if steps <= self._pace.shortest_gap:
            return
        self._notes.add(FILLED_GAPS, count=1)
        nothing = np.full(len(row.observations), np.nan)
        for lost in range(1, span):
            time = before.time + (row.time - before.time) * lost / span
            nearest = before if lost <= span / 2 else row
            self._add(Row(nearest.number, time, nothing, before.actions))

    def _add(self, row: Row) -> None:
        if self._pace.rows_per_frame == 1:
            self._sink.add(row)
            return
        if self._first is None:
            self._first, self._total, self._count = row, row.actions, 1
        else:
            self._total, self._count = self._total + row.actions, self._count + 1
        if self._count == self._pace.rows_per_frame:
            self.close()


class Interpolator:
    """A frame every `step` seconds. Each waits until its actions are known up to the next."""

    def __init__(self, pace: Pace, step: float, notes: Notes, sink: Sink) -> None:
        self._longest = max(LONGEST_HICCUP * pace.own, step)
        self._step, self._notes, self._sink = step, notes, sink
        self._is_slower = pace.own > step and not same_step(pace.own, step)
        self._origin, self._count = 0.0, 0
        self._frame: Row | None = None
        """Its actions are the mean, supposing that the latest row's last to its end."""

    def add(self, row: Row, before: Row | None) -> None:
        if before is None or self._frame is None:
            self._origin, self._count, self._frame = row.time, 1, row
            return
        start, end = before.time - self._origin, row.time - self._origin
        is_gap, is_filled = end - start > self._longest, False
        while (tick := self._count * self._step) <= end + 1e-4 * (end - start):
            self._sink.add(self._frame)
            weight = (tick - start) / (end - start)
            if weight > 1 - 1e-4:
                observations = row.observations
            elif is_gap:
                observations, is_filled = np.full(len(row.observations), np.nan), True
            else:
                change = row.observations - before.observations
                observations = before.observations + weight * change
            number = (before if weight < 0.5 else row).number
            self._frame = Row(number, self._origin + tick, observations, before.actions)
            if self._is_slower and min(tick - start, end - tick) > self._step / 2:
                self._frame = self._frame._replace(is_made_up=True)
            self._count += 1
        self._notes.add(FILLED_GAPS, count=int(is_filled))
        # Adding only changes keeps a steady action exactly steady.
        share = min(self._count - end / self._step, 1)
        actions = self._frame.actions + share * (row.actions - before.actions)
        self._frame = self._frame._replace(actions=actions)

    def close(self) -> None:
        if self._frame is not None:
            self._sink.add(self._frame)
            self._frame = None
