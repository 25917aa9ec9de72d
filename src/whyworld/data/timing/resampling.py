"""Resampling rows to frames at an even step, by decimation or by linear interpolation.

A file's run is resampled in one call and a stream's in many, with the same result.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from jaxtyping import Float, Int

from whyworld.core.kinds import Angle, shortest
from whyworld.data.images.frames import is_images, picked
from whyworld.data.notes import Caution, Notes
from whyworld.data.spool import Spool
from whyworld.data.timing.spacing import (
    LONGEST_HICCUP,
    SHORTEST_BREAK,
    TICK_TOLERANCE,
    Pace,
    same_step,
)
from whyworld.data.trajectories import Episode, RowMap

LONG_GAPS = Caution("Long gaps in time, at which an episode was split")
FILLED_GAPS = Caution("Short gaps in time, filled with frames of missing values")
NEAREST_FRAMES = "Images are never blended, so the nearest frames were taken"
_FRAMES_AT_ONCE = 2**16
# In steps. On a steady clock, a row that is this late follows a lost one.
_LOST_ROW = 1.5


class Resampler(ABC):
    """A resampler turns the rows of one unbroken run into frames.

    It holds back the few rows whose frames depend on rows to come.
    """

    def __init__(self, pace: Pace, notes: Notes) -> None:
        self._pace, self._notes = pace, notes
        self._held: Episode | None = None
        self._first_row = 0
        """Where those are in the run, so that no rounding depends on how rows are batched."""

    def add(self, rows: Episode, *, is_last: bool = False) -> Episode:
        """Return the frames that these rows complete, which may be none."""
        return self._frames(rows if self._held is None else joined(self._held, rows), is_last)

    def finish(self) -> Episode:
        """Return the last frames of the run."""
        assert self._held is not None, "a run has rows"
        return self._frames(self._held, True)

    @abstractmethod
    def _frames(self, rows: Episode, is_last: bool) -> Episode: ...


def resampler(
    pace: Pace, step: float, notes: Notes, spool: Spool, angles: Sequence[Angle | None] = ()
) -> Resampler:
    """Return the resampler that a pace calls for. `angles` has an entry for each observation."""
    if pace.rows_per_frame is None:
        return _Interpolator(pace, step, notes, spool, angles)
    return _Decimator(pace, notes)


def evenly_spaced(
    episode: Episode,
    pace: Pace,
    step: float,
    notes: Notes,
    spool: Spool,
    angles: Sequence[Angle | None],
) -> list[Episode]:
    """Return the runs between an episode's long gaps, with frames `step` apart."""
    assert episode.times is not None
    breaks = np.flatnonzero(np.diff(episode.times) / pace.row_step > SHORTEST_BREAK) + 1
    notes.add(LONG_GAPS, episode.file, count=len(breaks))
    runs = (episode.cut(*span) for span in pairwise([0, *breaks.tolist(), len(episode)]))
    return [resampler(pace, step, notes, spool, angles).add(run, is_last=True) for run in runs]


def joined(earlier: Episode, later: Episode) -> Episode:
    """Return two parts of a stream as one. A stream has neither truth nor targets."""
    names = ("observations", "actions", "rows", "times")
    arrays = {
        name: np.concatenate([getattr(earlier, name), getattr(later, name)]) for name in names
    }
    return replace(later, **arrays)


class _Decimator(Resampler):
    """Takes every Nth row, lost ones included."""

    def __init__(self, pace: Pace, notes: Notes) -> None:
        super().__init__(pace, notes)
        self._is_steady = pace.loses_rows
        self._rows_used = 0
        """Of those held. The last row is held even so, to measure the next step from."""

    def _frames(self, rows: Episode, is_last: bool) -> Episode:
        seen, stride = self._first_row + len(rows), self._pace.rows_per_frame or 1
        rows = self._with_gaps(rows)
        start, stop = self._rows_used, len(rows)
        stop -= 0 if is_last else (stop - start) % stride
        self._held = rows.cut(min(stop, len(rows) - 1), len(rows))
        self._first_row, self._rows_used = seen - len(self._held), int(stop == len(rows))
        complete = rows if stop - start == len(rows) else rows.cut(start, stop)
        return strided(complete, stride) if len(complete) else complete

    def _with_gaps(self, episode: Episode) -> Episode:
        """Add a frame of NaN for each row that a gap swallowed."""
        assert episode.times is not None
        steps = np.diff(episode.times) / self._pace.row_step
        late = np.flatnonzero(steps > 1 + TICK_TOLERANCE)
        if len(late) == 0:
            return episode
        lengths = steps[late]
        # After one row between ticks, a late row no longer shows that another was lost.
        off_tick = (abs(lengths - np.rint(lengths)) > TICK_TOLERANCE) & (lengths <= LONGEST_HICCUP)
        is_steady = self._is_steady & ~np.logical_or.accumulate(off_tick)
        self._is_steady = bool(is_steady[-1])
        gaps = late[lengths > np.where(is_steady, _LOST_ROW, LONGEST_HICCUP)]
        if len(gaps) == 0:
            return episode
        spans = np.ones(len(steps), int)
        spans[gaps] = np.rint(steps[gaps])
        places = np.concatenate([[0], np.cumsum(spans)])
        frames = np.arange(places[-1] + 1)
        before = np.searchsorted(places, frames, side="right") - 1
        filled = _reclocked(episode, episode.observations[before], before, places)
        filled.observations[places[before] != frames] = np.nan
        self._notes.add_rows(FILLED_GAPS, episode.rows[gaps + 1], episode.file)
        if episode.commanded:
            filled = filled.commanded_for(int(places[episode.commanded - 1]) + 1)
        place = np.interp(frames, places, self._first_row + np.arange(len(places)))
        nearest = np.rint(place).astype(int) - self._first_row
        times = np.interp(frames, places, episode.times)
        return replace(filled, rows=episode.rows[nearest], times=times)


class _Interpolator(Resampler):
    """Makes a frame every `step` seconds. Each waits until its actions are known up to the next."""

    def __init__(
        self, pace: Pace, step: float, notes: Notes, spool: Spool, angles: Sequence[Angle | None]
    ) -> None:
        super().__init__(pace, notes)
        self._step, self._spool, self._angles = step, spool, angles
        self._origin: float | None = None
        self._first_tick, self._last_gap = 0, -1

    def _frames(self, rows: Episode, is_last: bool) -> Episode:
        assert rows.times is not None
        if self._origin is None:
            if is_last and len(rows) == 1:
                return rows
            self._origin = float(rows.times[0])
        step, times = self._step, rows.times - self._origin
        ticks = np.arange(self._first_tick, int(times[-1] / step + 1e-6) + 1)
        grid = step * ticks
        place = np.interp(grid, times, self._first_row + np.arange(len(times)))
        nearest, place = np.rint(place).astype(int) - self._first_row, place - self._first_row
        if is_images(rows.observations):
            observations = picked(rows.observations, nearest, self._spool, rows.file)
            self._notes.add(NEAREST_FRAMES, rows.file)
        else:
            observations = self._interpolated(rows, times, place)
        around = np.arange(max(ticks[0] - 1, 0), ticks[-1] + 1)
        moved = np.rint(np.interp(times, step * around, around)).astype(int) - ticks[0]
        frames = _reclocked(rows, observations, nearest, moved)
        if rows.commanded:
            # The last recorded action lasts until the next row.
            frames = frames.commanded_for(int((place < rows.commanded - 1e-4).sum()))
        is_slower = self._pace.row_step > step and not same_step(self._pace.row_step, step)
        frames = replace(
            frames,
            actions=mean_actions(rows.actions, times, np.append(grid, step * (ticks[-1] + 1))),
            times=self._origin + grid,
            upsampled=rows.upsampled or is_slower,
        )
        if is_last:
            return frames
        needed = int(np.searchsorted(times, grid[-1], side="right")) - 1
        self._held = rows.cut(needed, len(rows))
        self._first_row, self._first_tick = self._first_row + needed, int(ticks[-1])
        return frames.cut(0, len(frames) - 1)

    def _interpolated(
        self, rows: Episode, times: Float[np.ndarray, " row"], place: Float[np.ndarray, " frame"]
    ) -> Float[np.ndarray, "frame observation"]:
        """Return observations between rows, though never across a gap or from a missing cell."""
        nearest = np.rint(place).astype(int)
        on_row = abs(place - nearest) < 1e-4
        before = np.where(on_row, nearest, place.astype(int))
        after = np.where(on_row, nearest, before + 1)
        values, weight = rows.observations, (place - before)[:, None]
        observations = np.empty((len(place), values.shape[1]))
        for first in range(0, len(place), _FRAMES_AT_ONCE):
            few = slice(first, first + _FRAMES_AT_ONCE)
            earlier, later = values[before[few]], values[after[few]]
            observations[few] = earlier + weight[few] * (later - earlier)
        for at, angle in enumerate(self._angles):
            if angle is not None:
                turn = shortest(values[after, at] - values[before, at], np.array(angle.period))
                observations[:, at] = angle.wrapped(values[before, at] + weight[:, 0] * turn)
        in_gap = times[after] - times[before] > max(
            LONGEST_HICCUP * self._pace.row_step, self._step
        )
        observations[in_gap] = np.nan
        ends = np.unique(rows.rows[after[in_gap]])
        self._notes.add_rows(FILLED_GAPS, ends[ends > self._last_gap], rows.file)
        self._last_gap = ends.max(initial=self._last_gap)
        return observations.astype(values.dtype, copy=False)


def strided(episode: Episode, stride: int) -> Episode:
    """Return every Nth frame, with the mean of the actions that lead to the next."""
    if stride == 1:
        return episode
    kept = np.arange(0, len(episode), stride)
    counts = np.diff(kept, append=len(episode))[:, None]
    actions = np.add.reduceat(episode.actions, kept, axis=0) / counts
    moved = nearest_positions(kept, np.arange(len(episode)))
    coarse = _reclocked(episode, episode.observations[::stride], kept, moved)
    if episode.commanded:
        coarse = coarse.commanded_for(int(np.searchsorted(kept, episode.commanded)))
    return replace(coarse, actions=actions.astype(episode.actions.dtype))


def nearest_positions(known: np.ndarray, wanted: np.ndarray) -> Int[np.ndarray, " frame"]:
    """Return the position of the nearest among increasing values, for each that is wanted."""
    return np.rint(np.interp(wanted, known, np.arange(len(known)))).astype(int)


def mean_actions(
    actions: Float[np.ndarray, "row action"],
    times: Float[np.ndarray, " row"],
    edges: Float[np.ndarray, " edge"],
) -> Float[np.ndarray, "frame action"]:
    """Return the mean action between each pair of edges, under a zero-order hold."""
    cuts = np.union1d(edges, times[(times > edges[0]) & (times < edges[-1])])
    held = actions[np.searchsorted(times, cuts[:-1], side="right") - 1]
    firsts = np.searchsorted(cuts, edges[:-1])
    # Averaging only the changes keeps a steady action exactly steady.
    changes = held - np.repeat(held[firsts], np.diff(firsts, append=len(held)), axis=0)
    totals = np.add.reduceat(changes * np.diff(cuts)[:, None], firsts, axis=0)
    return (held[firsts] + totals / np.diff(edges)[:, None]).astype(actions.dtype)


def _reclocked(
    episode: Episode,
    observations: np.ndarray,
    kept: Int[np.ndarray, " new"],
    moved: Int[np.ndarray, " old"],
) -> Episode:
    """`kept` is the old frame behind each new one, and `moved` the new one nearest each old."""
    rows, frames = episode.row_map
    return replace(
        episode,
        observations=observations,
        actions=episode.actions[kept],
        rows=episode.rows[kept],
        times=None if episode.times is None else episode.times[kept],
        truth=_truth_at(episode, kept),
        reclocked=RowMap(rows, moved[frames]),
        measurements=None if episode.measurements is None else episode.measurements[kept],
        targets=None if episode.targets is None else _targets_at(episode.targets, kept),
    )


def _targets_at(targets: np.ndarray, kept: Int[np.ndarray, " new"]) -> np.ndarray:
    """A variable is a target in a kept frame if it was one in any frame since the last."""
    return np.diff(np.cumsum(targets, axis=0)[kept], axis=0, prepend=0) > 0


def _truth_at(episode: Episode, kept: Int[np.ndarray, " new"]) -> dict[str, np.ndarray]:
    """A step between two kept frames has an interaction if any step that it spans has."""
    truth = {name: values[kept] for name, values in episode.truth.items()}
    if (interactions := episode.truth.get("interactions")) is not None:
        before = (np.cumsum(interactions, axis=0, dtype=int) - interactions)[kept]
        spanned = np.diff(before, axis=0, append=before[-1:])
        truth["interactions"] = (spanned > 0).astype(interactions.dtype)
    return truth
