"""Putting episodes on one even clock, with a frame per row wherever that is honest."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from whyworld.core.errors import DataError
from whyworld.core.kinds import Angle, shortest
from whyworld.data.images.frames import is_images, picked
from whyworld.data.notes import Caution, Notes
from whyworld.data.spool import Spool
from whyworld.data.timing.jitter import jitters
from whyworld.data.trajectories import Episode, RowMap

SAME_STEP = 0.05
"""Steps that differ by less than this share are one step."""
LONGEST_HICCUP = 5.0
"""A row up to this many steps late is a logger's jitter, not a gap."""
LONGEST_FILLED_GAP = 25.0
SHORTEST_BREAK = LONGEST_FILLED_GAP + 1.5
TICK_TOLERANCE = 0.1
MOST_FRAMES_PER_ROW = 100
LONG_GAPS = Caution("Long gaps in time, at which an episode was split")
FILLED_GAPS = Caution("Short gaps in time, filled with frames of missing values")
NEAREST_FRAMES = "Images are never blended, so the nearest frames were taken"
_FRAMES_AT_ONCE = 2**16


def typical_step(episodes: list[Episode]) -> float | None:
    timed = [np.diff(episode.times) for episode in episodes if episode.times is not None]
    return median_step(np.concatenate([np.zeros(0), *timed]))


def median_step(steps: Float[np.ndarray, " step"]) -> float | None:
    """The median, as the roundest number within a thousandth of it."""
    steps = steps[steps > 0]
    if len(steps) == 0:
        return None
    median = float(np.quantile(steps, 0.5, method="lower"))
    near = steps[abs(steps - median) < 0.4 * median]
    # Times written with few digits alternate between two steps, and neither is the true one.
    scattered = np.quantile(abs(near / median - 1), 0.75) > 0.02
    coarse = len(np.unique(np.round(near / median, 3))) <= 3
    step = float(near.mean())
    if not (scattered and (coarse or abs(step / median - 1) < 0.02)):
        step = median
    roundings = (float(f"{step:.{digits}g}") for digits in range(1, 6))
    return next(rounded for rounded in roundings if abs(rounded / step - 1) < 1e-3)


def same_step(one: float, other: float) -> bool:
    return abs(one / other - 1) <= SAME_STEP


class Pace(NamedTuple):
    """How a run's rows become frames."""

    own: float
    """Seconds between rows."""
    rows_per_frame: int | None
    """None where frames have to be interpolated."""
    loses_rows: bool
    """Whether the clock is so steady that a late row means a lost one."""

    @property
    def shortest_gap(self) -> float:
        return 1.5 if self.loses_rows else LONGEST_HICCUP


def find_pace(
    times: Float[np.ndarray, " row"],
    own: float,
    step: float,
    stride: int,
    file: str,
    notes: Notes,
    jitter: bool = False,
) -> Pace:
    """From rows that are about `own` seconds apart to frames that are `step` apart.

    With `jitter`, even slightly uneven times are taken at their word.
    """
    if own > MOST_FRAMES_PER_ROW * step:
        raise DataError(
            f"{file} has a row every {own:.4g} s, too far from the step of {step:.4g} s to be "
            "resampled. Check that its time is in seconds, or name the unit, as in time_ms."
        )
    steps = np.diff(times) / own
    # Whole multiples are lost rows on a steady clock; anything else is an unsteady clock.
    on_ticks = (abs(steps - np.rint(steps)) < TICK_TOLERANCE) & (steps > 0.5)
    loses_rows = len(steps) > 0 and bool(on_ticks[steps <= LONGEST_HICCUP].all())
    regular = loses_rows or len(steps) == 0 or (abs(steps - 1) <= 0.5).mean() >= 0.8
    regular = regular and not (jitter and jitters(steps))
    factor = max(round(step / own), 1)
    if not (regular and same_step(own * factor, step)):
        how = f"every {own:.3g} s" if regular else "at irregular times"
        notes.add(Caution(f"Rows {how} were resampled to a step of {step:.4g} s"), file)
        return Pace(own, None, False)
    if factor not in (1, stride):
        notes.add(Caution(f"Rows every {own:.3g} s were resampled to a step of {step:.4g} s"), file)
    return Pace(own, factor, loses_rows)


def evenly_spaced(
    episode: Episode,
    own: float,
    step: float,
    stride: int,
    notes: Notes,
    spool: Spool,
    angles: Sequence[Angle | None] = (),
    jitter: bool = False,
) -> list[Episode]:
    """The episode, whose rows are about `own` seconds apart, with frames `step` apart.

    `angles` has an entry for each observation.
    """
    assert episode.times is not None
    pace = find_pace(episode.times, own, step, stride, episode.file, notes, jitter)
    breaks = np.flatnonzero(np.diff(episode.times) / own > SHORTEST_BREAK) + 1
    notes.add(LONG_GAPS, episode.file, count=len(breaks))
    parts = [episode.cut(*span) for span in pairwise([0, *breaks.tolist(), len(episode)])]
    if pace.rows_per_frame is None:
        return [_resampled(part, own, step, notes, spool, angles) for part in parts]
    filled = [_with_gaps(part, own, pace.shortest_gap, notes) for part in parts]
    return [strided(part, pace.rows_per_frame) for part in filled]


def strided(episode: Episode, stride: int) -> Episode:
    """Every Nth frame, with the mean of the actions that lead to the next."""
    if stride == 1:
        return episode
    kept = np.arange(0, len(episode), stride)
    counts = np.diff(kept, append=len(episode))[:, None]
    actions = np.add.reduceat(episode.actions, kept, axis=0) / counts
    moved = nearest_positions(kept, np.arange(len(episode)))
    coarse = _frames(episode, episode.observations[::stride], kept, moved)
    if episode.commanded:
        coarse = coarse.commanded_for(int(np.searchsorted(kept, episode.commanded)))
    return replace(coarse, actions=actions.astype(episode.actions.dtype))


def _frames(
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
        targets=None if episode.targets is None else _targets_at(episode.targets, kept),
    )


def _targets_at(targets: np.ndarray, kept: Int[np.ndarray, " new"]) -> np.ndarray:
    """A variable is a target in a kept frame if it was one in any frame since the last."""
    return np.diff(np.cumsum(targets, axis=0)[kept], axis=0, prepend=0) > 0


def _truth_at(episode: Episode, kept: Int[np.ndarray, " new"]) -> dict[str, np.ndarray]:
    """A step between two kept frames is touched if any step that it spans is."""
    truth = {name: values[kept] for name, values in episode.truth.items()}
    if (touched := episode.truth.get("interactions")) is not None:
        before = (np.cumsum(touched, axis=0, dtype=int) - touched)[kept]
        spanned = np.diff(before, axis=0, append=before[-1:])
        truth["interactions"] = (spanned > 0).astype(touched.dtype)
    return truth


def _with_gaps(episode: Episode, step: float, least: float, notes: Notes) -> Episode:
    """A frame of NaN for each row that a gap swallowed."""
    assert episode.times is not None
    steps = np.diff(episode.times) / step
    if not (steps > least).any():
        return episode
    spans = np.where(steps > least, np.rint(steps), 1).astype(int)
    places = np.concatenate([[0], np.cumsum(spans)])
    frames = np.arange(places[-1] + 1)
    before = np.searchsorted(places, frames, side="right") - 1
    filled = _frames(episode, episode.observations[before], before, places)
    filled.observations[places[before] != frames] = np.nan
    notes.add(FILLED_GAPS, episode.file, count=int((spans > 1).sum()))
    if episode.commanded:
        filled = filled.commanded_for(int(places[episode.commanded - 1]) + 1)
    rows = episode.rows[nearest_positions(places, frames)]
    return replace(filled, rows=rows, times=np.interp(frames, places, episode.times))


def nearest_positions(known: np.ndarray, wanted: np.ndarray) -> Int[np.ndarray, " frame"]:
    return np.rint(np.interp(wanted, known, np.arange(len(known)))).astype(int)


def _resampled(
    episode: Episode,
    own: float,
    step: float,
    notes: Notes,
    spool: Spool,
    angles: Sequence[Angle | None],
) -> Episode:
    assert episode.times is not None
    if len(episode) == 1:
        return episode
    times = episode.times - episode.times[0]
    grid = step * np.arange(int(times[-1] / step + 1e-6) + 1)
    place = np.interp(grid, times, np.arange(len(times)))
    nearest = np.rint(place).astype(int)
    actions = mean_actions(episode.actions, times, np.append(grid, grid[-1] + step))
    if is_images(episode.observations):
        observations = picked(episode.observations, nearest, spool, episode.file)
        notes.add(NEAREST_FRAMES, episode.file)
    else:
        longest = max(LONGEST_HICCUP * own, step)
        observations = _interpolated(episode, times, place, longest, notes, angles)
    resampled = _frames(episode, observations, nearest, nearest_positions(grid, times))
    if episode.commanded:
        # The last recorded action lasts until the next row.
        resampled = resampled.commanded_for(int((place < episode.commanded - 1e-4).sum()))
    upsampled = episode.upsampled or (own > step and not same_step(own, step))
    return replace(resampled, actions=actions, times=episode.times[0] + grid, upsampled=upsampled)


def _interpolated(
    episode: Episode,
    times: Float[np.ndarray, " row"],
    place: Float[np.ndarray, " frame"],
    longest_gap: float,
    notes: Notes,
    angles: Sequence[Angle | None],
) -> Float[np.ndarray, "frame observation"]:
    """Observations between rows, though never across a gap or from a missing cell."""
    nearest = np.rint(place).astype(int)
    on_row = abs(place - nearest) < 1e-4
    before = np.where(on_row, nearest, place.astype(int))
    after = np.where(on_row, nearest, before + 1)
    values, weight = episode.observations, (place - before)[:, None]
    observations = np.empty((len(place), values.shape[1]))
    for first in range(0, len(place), _FRAMES_AT_ONCE):
        few = slice(first, first + _FRAMES_AT_ONCE)
        earlier, later = values[before[few]], values[after[few]]
        observations[few] = earlier + weight[few] * (later - earlier)
    for at, angle in enumerate(angles):
        if angle is not None:
            turn = shortest(values[after, at] - values[before, at], np.array(angle.period))
            observations[:, at] = angle.wrapped(values[before, at] + weight[:, 0] * turn)
    in_gap = times[after] - times[before] > longest_gap
    observations[in_gap] = np.nan
    notes.add(FILLED_GAPS, episode.file, count=len(np.unique(before[in_gap])))
    return observations.astype(values.dtype, copy=False)


def mean_actions(
    actions: Float[np.ndarray, "row action"],
    times: Float[np.ndarray, " row"],
    edges: Float[np.ndarray, " edge"],
) -> Float[np.ndarray, "frame action"]:
    """The mean between each pair of edges, where an action holds until the next row."""
    totals = np.cumsum(actions[:-1] * np.diff(times)[:, None], axis=0)
    totals = np.concatenate([np.zeros((1, actions.shape[1])), totals])
    row = np.searchsorted(times, edges, side="right") - 1
    means = np.diff(totals[row] + actions[row] * (edges - times[row])[:, None], axis=0)
    means /= np.diff(edges)[:, None]
    # Rounding in the sums must not make a steady action seem to vary.
    changes = np.cumsum(np.diff(actions, axis=0, prepend=actions[:1]) != 0, axis=0)
    steady = changes[row[1:]] == changes[row[:-1]]
    return np.where(steady, actions[row[:-1]], means).astype(actions.dtype)
