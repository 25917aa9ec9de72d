"""Pairing the frames of a stream with the rows beside them, on a model's clock."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data.images.sizes import Frame
from whyworld.data.notes import Notes
from whyworld.data.stream.frames import Sink
from whyworld.data.timing.spacing import same_step
from whyworld.data.trajectories import Episode

# In seconds. A table whose clock starts later than this does not count from the first frame.
_LATEST_START = 60


class _Shot(NamedTuple):
    number: int
    time: float
    """Seconds since the first, or NaN."""
    frame: Frame | None
    """None where it is damaged."""


def rows_beside(like: Schema) -> Schema:
    """Return the schema of the table beside a model's frames."""
    return like.model_copy(update={"observations": like.measurements, "codes": ()})


class Pairing:
    """A pairing is a sink for resampled rows, each of which waits there for its frame.

    Where the rows and the frames both have times, that is the nearest frame, and otherwise the one
    of the row's number. Frames that no row asks for are dropped.
    """

    def __init__(self, like: Schema, notes: Notes, sink: Sink) -> None:
        self._like, self._notes, self._sink = like, notes, sink
        self._rows: deque[Episode | None] = deque()
        """None stands between runs."""
        self._shots: deque[_Shot] = deque()
        self._origin: float | None = None
        self._spacing = math.nan
        self.frames = 0
        """How many have come."""

    @property
    def wants_frames(self) -> bool:
        """Whether any row waits."""
        return bool(self._rows)

    def add(self, frames: Episode) -> None:
        """Take the next rows."""
        if self._origin is None and frames.times is not None:
            self._origin = 0 if abs(start := float(frames.times[0])) < _LATEST_START else start
        self._rows.append(frames)
        self.pass_on()

    def interrupt(self) -> None:
        """End the run, once its rows have their frames."""
        self._rows.append(None)
        self.pass_on()

    def add_frame(self, frame: Frame | None, time: float, step: float | None) -> None:
        """Take the next frame, at its time in a video that states this step."""
        self._shots.append(_Shot(self.frames, time, frame))
        self.frames, self._spacing = self.frames + 1, step or math.nan

    def finish(self) -> None:
        """Drop what still waits, since the other half of it will not come."""
        unmatched = sum(len(rows) for rows in self._rows if rows is not None)
        self._notes.add("Steps with no frame, left out", count=unmatched)
        # The last frames lead to no step of the model.
        unmatched = max(len(self._shots) - 2 * self._like.stride, 0)
        self._notes.add("Frames with no row beside them, left out", count=unmatched)
        if self._rows:
            self._sink.interrupt()
        self._rows.clear()
        self._shots.clear()

    def pass_on(self) -> None:
        """Hand the sink every row whose frame has come."""
        while self._rows:
            if (rows := self._rows[0]) is None:
                self._sink.interrupt()
                self._rows.popleft()
                continue
            frames: list[Frame | None] = []
            while len(frames) < len(rows) and (shot := self._shot_for(rows, len(frames))):
                frames.append(shot.frame)
            self._emit(rows, frames)
            if len(frames) < len(rows):
                self._rows[0] = rows.cut(len(frames), len(rows))
                return
            self._rows.popleft()

    def _shot_for(self, rows: Episode, at: int) -> _Shot | None:
        """Return the frame of a row, or None if it has yet to come."""
        shots, time = self._shots, math.nan if rows.times is None else float(rows.times[at])
        if math.isnan(time + self._spacing):
            self._check_rate()
            while shots and shots[0].number < rows.rows[at]:
                shots.popleft()
            return shots[0] if shots else None
        time -= self._origin or 0
        while shots and shots[0].time < time - 0.501 * self._spacing:
            shots.popleft()
        if shots and shots[0].time > time + 0.501 * self._spacing:
            self._notes.add("Steps whose frame was lost", count=1)
            return shots[0]._replace(frame=None)
        return shots[0] if shots else None

    def _check_rate(self) -> None:
        step, stride = self._like.step, self._like.stride
        if step and not math.isnan(self._spacing) and not same_step(self._spacing * stride, step):
            raise DataError(
                f"The video has a frame every {self._spacing:.4g} s, and the model was fitted on "
                f"one every {step / stride:.4g} s. Give its table a column of times."
            )

    def _emit(self, rows: Episode, frames: list[Frame | None]) -> None:
        """A lost frame ends a run, as nothing can stand in for it."""
        start = 0
        for stop in [*(at for at, frame in enumerate(frames) if frame is None), len(frames)]:
            if start < stop:
                part = rows.cut(start, stop)
                measured = part.observations if self._like.measurements else None
                pixels = np.array(frames[start:stop])
                self._sink.add(replace(part, observations=pixels, measurements=measured))
            if stop < len(frames):
                self._sink.interrupt()
            start = stop + 1
