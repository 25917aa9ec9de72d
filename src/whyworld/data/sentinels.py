"""Error codes and glitches among a sensor's readings, which are missing values in disguise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.data.long.columns import end_to_end
from whyworld.data.notes import Caution, Notes, listed
from whyworld.data.recording import Recording
from whyworld.stats.segmentation import runs

LASTING_ROWS = 100
"""Where a system is being judged, a longer run of one code is a fault of its sensor."""
_NINES = [round(10**digits - last, 2) for digits in range(2, 10) for last in (1, 0.1, 0.01)]
# What loggers write for no value, and the ends of the signed and unsigned integers.
_NEGATIVE_CODES = -np.array([*_NINES, 999.25, 2**15, 2**15 - 1, 2**31], float)
_POSITIVE_CODES = np.array([*_NINES[3:], 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1], float)
_CODES = np.r_[_NEGATIVE_CODES, _POSITIVE_CODES]
# They may have been stored in single precision, which makes round numbers of the longest.
_CODES = np.r_[_CODES, [code for code in _CODES.astype(np.float32).tolist() if code % 10]]
# SCPI instruments write 9.9e37 on overload, and single precision ends at 3.4e38.
_OVERLOAD = 1e30
# A column with fewer distinct values may be a switch, or a rare event, whose every value is real.
_FEWEST_LEVELS = 20
# So many distinct values at each end may be glitches. Events that recur in other sizes are real.
_SUSPECT_LEVELS = 3
# In ranges of the other values, beyond those.
_CODE_DISTANCE, _GLITCH_DISTANCE = 1.0, 20.0
# A longer run of such a value is a state of the system, or where it is judged, a railed sensor.
_MOST_CODED, _GLITCH_ROWS = 0.05, 3
_SAMPLE, _MOST_FILES = 100_000, 20


def is_code(
    values: Float[np.ndarray, "*batch"],
    lowest: Float[np.ndarray, "*#batch"] | float,
    highest: Float[np.ndarray, "*#batch"] | float,
) -> Bool[np.ndarray, "*batch"]:
    """Flag the customary error codes that lie outside the range of the real readings.

    One that could well be a reading, such as 999, must lie far outside.
    """
    distance = np.where(_is_unmistakable(values), 0, _CODE_DISTANCE)
    return _looks_like_code(values) & _is_beyond(values, lowest, highest, distance)


def patience(
    values: Float[np.ndarray, "row column"],
    usual: Float[np.ndarray, "2 column"],
    is_sensor: Bool[np.ndarray, " column"],
) -> Float[np.ndarray, "row column"]:
    """Return for how many rows on end each value of a stream counts as missing."""
    lowest, highest = usual
    glitches = _GLITCH_ROWS * (is_sensor & _is_beyond(values, lowest, highest, _GLITCH_DISTANCE))
    codes = np.where(is_sensor, LASTING_ROWS, np.inf)
    return np.where(is_code(values, lowest, highest), codes, glitches)


def without_sentinels(
    recording: Recording, others: Sequence[Recording], notes: Notes, *, keep_lasting: bool
) -> Recording:
    """Blank each error code, and each single reading that is far from all the others.

    A column that holds nothing but codes is held against the same column of the `others`.
    """
    roles = ("measurements" if recording.image else "observations", "actions")
    episodes = list(recording.episodes)
    for role in roles:
        for at, name in enumerate(getattr(recording, role)):
            if name in recording.labels:
                continue
            columns = [getattr(episode, role)[:, at] for episode in recording.episodes]
            if _looks_like_code(columns[0][0]) and not np.ptp(columns[0]):
                columns += [
                    getattr(other.episodes[0], role)[:, at] for other in others[:_MOST_FILES]
                ]
            # A command may well be one brief, huge pulse, and it has no sensor to be at fault.
            is_sensor = role != "actions"
            found = _sentinels(columns, is_sensor, keep_lasting and is_sensor)[: len(episodes)]
            for number, (column, bad) in enumerate(zip(columns, found, strict=False)):
                if not bad.any():
                    continue
                values = getattr(episodes[number], role)
                if values is getattr(recording.episodes[number], role):
                    values = np.array(values, np.result_type(values, np.float32))
                    episodes[number] = replace(episodes[number], **{role: values})
                values[bad, at] = np.nan
                codes = listed((f"{code:g}" for code in np.unique(column[bad])), 3)
                text = f"Values of {name} like {codes}, far from the rest, were taken as missing"
                notes.add(Caution(text), recording.file, count=int(bad.sum()))
    return replace(recording, episodes=episodes)


def _sentinels(
    columns: list[Float[np.ndarray, " _row"]], glitches: bool, keep_lasting: bool
) -> list[Bool[np.ndarray, " _row"]]:
    """Flag the sentinels in each episode's part of a column, or return no flags at all."""
    values = end_to_end(columns)
    extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    levels = np.unique(values[:: -(-len(values) // _SAMPLE)])
    levels = levels[np.isfinite(levels)]
    # An instrument has one overload code of each sign. Many such values are the column's scale.
    if np.count_nonzero(np.abs(levels) >= _OVERLOAD) > 2 * _SUSPECT_LEVELS:
        return []
    levels = levels[~_looks_like_code(levels)]
    is_varied = len(levels) >= _FEWEST_LEVELS
    if is_varied:
        levels = levels[_SUSPECT_LEVELS:-_SUSPECT_LEVELS]
    lowest, highest = levels[[0, -1]] if len(levels) else (0.0, 0.0)
    # Down to here, a value only continues the lower tail, however much it looks like a code.
    floor = lowest - np.ptp(levels[:_FEWEST_LEVELS]) if len(levels) else lowest
    if extremes[0] >= floor and not _is_beyond(extremes, lowest, highest, _CODE_DISTANCE).any():
        return []
    starts = np.cumsum([*map(len, columns[:-1])], dtype=int)
    bad = (values < floor) | (values > highest)
    bad[bad] = is_code(values[bad], lowest, highest)
    if not is_varied:
        # Such as a switch between 0 and 65535, or a constant of 999.
        bad &= _is_unmistakable(values)
    if keep_lasting:
        for start, stop in _runs_within(bad, starts):
            bad[start:stop] = stop - start <= LASTING_ROWS
    if glitches and is_varied:
        is_far = _is_beyond(values, lowest, highest, _GLITCH_DISTANCE) & ~bad
        # One far value, held for a while, is a code of this logger's own.
        longest = _GLITCH_ROWS if keep_lasting else max(_MOST_CODED * len(values), 1)
        for start, stop in _runs_within(is_far, starts):
            bad[start:stop] = stop - start <= longest and not np.ptp(values[start:stop])
    return np.split(bad, starts) if bad.any() else []


def _runs_within(
    flags: Bool[np.ndarray, " row"], starts: Int[np.ndarray, " episode"]
) -> list[list[int]]:
    """Return the start and the stop of each run of flags, which ends where an episode starts."""
    found, gaps = runs(np.insert(flags, starts, False)), starts + np.arange(len(starts))
    return (found - np.searchsorted(gaps, found[:, :1])).tolist()


def _looks_like_code(values: Float[np.ndarray, "*batch"]) -> Bool[np.ndarray, "*batch"]:
    return (np.abs(values) >= _OVERLOAD) | np.isin(values, _CODES)


def _is_unmistakable(values: Float[np.ndarray, "*batch"]) -> Bool[np.ndarray, "*batch"]:
    """Among codes, flag those that no switch or setting takes, such as -999."""
    return (values <= -_NINES[3]) | (values >= _OVERLOAD)


def _is_beyond(
    values: Float[np.ndarray, "*batch"],
    lowest: Float[np.ndarray, "*#batch"] | float,
    highest: Float[np.ndarray, "*#batch"] | float,
    ranges: Float[np.ndarray, "*batch"] | float,
) -> Bool[np.ndarray, "*batch"]:
    margin = ranges * (highest - lowest)
    return (values < lowest - margin) | (values > highest + margin)
