"""Putting a clip's frames and actions on one even clock."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.actions import held_note
from whyworld.data.images.footage import Footage
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.data.timing.resampling import mean_actions, nearest_positions
from whyworld.data.timing.spacing import median_step, same_step
from whyworld.data.trajectories import Episode, RowMap
from whyworld.formats.video.action_table import ActionLog

# In steps. A lost frame puts some frames half a step off the even clock.
_JITTER = 0.4
_UNCOVERED_STEPS = 0.75


def timeline(
    footage: Footage, log: ActionLog | None, environment: str, options: ReadOptions, notes: Notes
) -> tuple[Episode, float | None]:
    """Return an episode whose `rows` name frames that have no pixels yet, and its step."""
    times = _frame_times(footage, log)
    rows, ticks, reclocked = np.arange(footage.count), None, None
    step = footage.stated_step
    if times is not None and times[-1] > 0:
        step, steady = _step(times, footage.stated_step)
        count = footage.count if steady else round(times[-1] / step) + 1
        limits.check_frame_count(count, footage.file)
        ticks = step * np.arange(count)
        if not steady:
            notes.add(
                f"The frame rate varies, so the frame on show was taken every {step:.4g} s",
                footage.file,
            )
            reclocked = RowMap(rows, nearest_positions(ticks, times))
            rows = nearest_positions(times, ticks)
            # Through a pause a player keeps showing the frame from before it.
            rows -= times[rows] > ticks + 0.501 * step
    elif step is not None:
        ticks = step * rows
    blank, no_actions = np.zeros((len(rows), 0, 0, 0), np.uint8), np.zeros((len(rows), 0))
    episode = Episode(
        blank, no_actions, environment, footage.file, rows, ticks, reclocked=reclocked
    )
    if log is None or not (log.names or log.measured):
        return episode, step
    row_times = _row_times(log, footage, episode, step, options, notes)
    actions = _actions(log, row_times, len(episode), step, notes) if log.names else no_actions
    beside = _measurements(log, row_times, footage, episode) if log.measured else None
    return replace(episode, actions=actions, measurements=beside), step


def _has_row_per_frame(log: ActionLog, frames: int) -> bool:
    return len(log.values) in (frames, frames - 1)


def _frame_times(footage: Footage, log: ActionLog | None) -> Float[np.ndarray, " frame"] | None:
    """A folder of frames has no clock but its table's."""
    if footage.times is not None or log is None or log.times is None:
        return footage.times
    if not _has_row_per_frame(log, footage.count):
        raise _count_mismatch(log, footage)
    if (step := median_step(np.diff(log.times))) is None:
        return None
    return np.append(log.times, log.times[-1] + step)[: footage.count] - log.times[0]


def _step(times: Float[np.ndarray, " frame"], stated: float | None) -> tuple[float, bool]:
    """The seconds between frames, and whether every frame keeps to them."""
    usual = median_step(np.diff(times))
    assert usual is not None
    for step in (stated, usual, float(times[-1]) / (len(times) - 1)):
        if step and (abs(times / step - np.arange(len(times))) < _JITTER).all():
            return step, True
    return (stated if stated and same_step(stated, usual) else usual), False


def _row_times(
    log: ActionLog,
    footage: Footage,
    episode: Episode,
    step: float | None,
    options: ReadOptions,
    notes: Notes,
) -> Float[np.ndarray, " row"] | None:
    """Return the rows' times on the video's clock, or None where each goes with a kept frame."""
    per_frame = _has_row_per_frame(log, footage.count)
    if per_frame and episode.reclocked is not None:
        times = _frame_times(footage, log)
        assert times is not None
        return times[: len(log.values)]
    # Encoders merge frames that repeat, so the rows may go with those on show.
    if per_frame or (log.times is None and _has_row_per_frame(log, len(episode))):
        row_step = None if log.times is None else median_step(np.diff(log.times))
        if row_step and step and not same_step(row_step, step):
            notes.add(
                f"With a row per frame, the video's step of {step:.4g} s was taken over the "
                f"table's {row_step:.4g} s",
                log.file,
            )
        return None
    if log.times is None or step is None:
        raise _count_mismatch(log, footage)
    return _on_video_clock(log.times, log.file, episode, step, options, notes)


def _measurements(
    log: ActionLog, times: Float[np.ndarray, " row"] | None, footage: Footage, episode: Episode
) -> Float[np.ndarray, "time measurement"]:
    """Return what was measured when each frame was taken. A frame past the last row has none."""
    if times is None or _has_row_per_frame(log, footage.count):
        rows = np.arange(len(episode)) if times is None else episode.rows
        return np.pad(log.measurements, ((0, 1), (0, 0)), constant_values=np.nan)[rows]
    assert footage.times is not None
    taken = footage.times[episode.rows]
    return np.column_stack([np.interp(taken, times, column) for column in log.measurements.T])


def _actions(
    log: ActionLog,
    times: Float[np.ndarray, " row"] | None,
    frames: int,
    step: float | None,
    notes: Notes,
) -> Float[np.ndarray, "time action"]:
    if times is None:
        return log.values.take(range(frames), axis=0, mode="clip")
    assert step is not None
    for name, blanks in zip(log.names, np.isnan(log.values).sum(axis=0).tolist(), strict=True):
        notes.add(held_note(name), log.file, count=blanks)
    held = pd.DataFrame(log.values).ffill().bfill().to_numpy()
    times = np.append(min(times[0], 0), times[1:])
    return mean_actions(held, times, step * np.arange(frames + 1))


def _on_video_clock(
    times: Float[np.ndarray, " row"],
    file: str,
    episode: Episode,
    step: float,
    options: ReadOptions,
    notes: Notes,
) -> Float[np.ndarray, " row"]:
    """Refuses a table that leaves out frames which are kept, or seems to be in other units."""
    row_step, duration = median_step(np.diff(times)) or step, step * len(episode)
    if abs(times[0]) >= duration:
        notes.add("The first row of actions was taken to be at the video's first frame", file)
        times = times - times[0]
    start, stop = options.row_range()
    kept = step * np.flatnonzero((episode.rows >= start) & (episode.rows < (stop or np.inf)))
    slack = _UNCOVERED_STEPS * max(row_step, step)
    short = len(kept) and (times[0] > kept[0] + slack or times[-1] + row_step < kept[-1] - slack)
    if short or times[-1] > 2 * duration:
        raise DataError(
            f"The actions in {file} run from {times[0]:.4g} to {times[-1]:.4g} s, but "
            f"{episode.file} lasts {duration:.4g} s. Check that they belong together and that the "
            "time is in seconds, or name its unit, as in time_ms. If the table covers only some "
            "frames, keep those with --rows."
        )
    notes.add(
        f"Actions every {row_step:.4g} s were brought to the frames' step of {step:.4g} s", file
    )
    outside = (times < -slack) | (times > duration + slack)
    notes.add("Rows of actions outside the video, left out", file, count=int(outside.sum()))
    return times


def _count_mismatch(log: ActionLog, footage: Footage) -> DataError:
    timed = "" if footage.times is None else ", or a column of times, named with --time"
    return DataError(
        f"{log.file} has {len(log.values):,} rows, but {footage.file} has {footage.count:,} "
        f"frames. Give {footage.count - 1:,} or {footage.count:,} rows, where row t is the action "
        f"from frame t to the next{timed}."
    )
