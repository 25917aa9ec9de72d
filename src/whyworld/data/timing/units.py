"""What the numbers of a clock count, by its name and by how it ticks."""

import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from whyworld.data.columns.names import words_of
from whyworld.data.notes import Caution, Notes

DAY = 86_400.0
HHMMSS = "hhmmss"
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "days": DAY}
TIME_UNITS = (*SECONDS, HHMMSS)
SPELLINGS = {
    word: words.split()[0]
    for words in (
        "ns nsec nanos nanosec nanoseconds",
        "us \u03bcs usec micros microsec microseconds",
        "ms msec millis millisec milliseconds",
        "s sec secs second seconds",
        "min mins minute minutes",
        "h hr hrs hour hours",
        "days d day",
        HHMMSS,
    )
    for word in words.split()
}
_SINCE = re.compile(r" (of|since|from)? ?(the )?(boot|start|startup|midnight)\b| of (day|week)\b")
_TIME_NAME = re.compile(
    r"(t|ts|utc|(elapsed|sim|unix|date|up|utc|gps|event|sample|log)? ?"
    r"(time ?(stamp|string|elapsed)?|t stamp)"
    rf"|date|elapsed|seconds|millis|micros|{HHMMSS})( (in )?({'|'.join(SPELLINGS)}|utc))?"
)
# Spreadsheets count days from 1900, which puts this century in this range.
_DAY_NUMBERS = 36_526, 73_051
_USUAL_STEPS = (0.1, 0.2, 0.25, 0.5, 1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)
_USUAL_STEPS += tuple(60 * minutes for minutes in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30))
_USUAL_STEPS += tuple(3600 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24))
# Only a count since 1970 is this large, and its size then gives its unit away.
_UNIX_SIZES = {"ns": 1e18, "us": 1e15, "ms": 1e12, "s": 1e9}
# A logger that waits so many seconds waits whole minutes, so other steps are in a finer unit.
_LONG_STEP = 1000
# A computer takes over a second to start, so its microseconds since then begin above this.
_BOOTED = 1e6
FIRST_ROWS = 100
"""A sample of a clock starts with so many consecutive rows, which show its step."""


class Ticks(NamedTuple):
    """Ticks are a sample of a clock's finite numbers, with the row of each."""

    numbers: Float[np.ndarray, " tick"]
    rows: Int[np.ndarray, " tick"]

    @property
    def step(self) -> float:
        """The usual step, as a mean, since rounded times alternate between two."""
        steps = abs(np.diff(self.numbers[:FIRST_ROWS]))
        if not (steps := steps[steps > 0]).size:
            return 0.0
        median = np.quantile(steps, 0.5, method="lower")
        return float(steps[abs(steps - median) <= median / 2].mean())


def is_time_name(name: str) -> bool:
    """Tell whether a name is like `time`, `t` or `time_boot_ms`."""
    return _TIME_NAME.fullmatch(_bare(name)) is not None


def _bare(name: str) -> str:
    """Return a name's words, without those that say what it counts from."""
    return _SINCE.sub("", " ".join(words_of(name)))


def stated_unit(name: str, label: str, cell: object) -> str | None:
    """Return the unit in a column's name, in its row of units, or after its first number."""
    written = re.findall(r"[^\W\d_]+$", cell.strip()) if isinstance(cell, str) else []
    words = _bare(name).split()
    # Alone, a letter such as d or h may stand for anything.
    last = [word for word in words[-1:] if len(words) > 1 or len(word) > 1]
    return next((SPELLINGS[w] for w in last + words_of(label) + written if w in SPELLINGS), None)


def unix_unit(ticks: Ticks) -> str | None:
    """Return the unit of a count since 1970, if the numbers are one."""
    first = ticks.numbers[0] if len(ticks.numbers) else 0
    unit = next((unit for unit, size in _UNIX_SIZES.items() if size <= first < 5 * size), None)
    return None if unit == "s" and _is_finer_than_seconds(ticks) else unit


def guessed_unit(name: str, ticks: Ticks, notes: Notes) -> str:
    """Return the likeliest unit of numbers that state none, and say so wherever another fits."""
    step, first = ticks.step, ticks.numbers[0] if len(ticks.numbers) else 0
    if _reads_as_hhmmss(ticks):
        unit, words = HHMMSS, "hours, minutes and seconds run together"
    elif _DAY_NUMBERS[0] <= first < _DAY_NUMBERS[1] and _ticks_in_days(name, step):
        unit, words = "days", "a spreadsheet's day numbers"
    elif _is_finer_than_seconds(ticks):
        unit, words = ("us", "microseconds") if first >= _BOOTED else ("ms", "milliseconds")
    else:
        unit, words = "s", "seconds"
        may_be_days = _DAY_NUMBERS[0] <= first < _DAY_NUMBERS[1]
        is_usual = step <= 1 or (ticks.numbers % 1).any() or step % 30 == 0
        if is_usual and not may_be_days:
            return unit
    text = f"{name!r} states no unit, and was read as {words}; --time-unit sets another"
    notes.add(text if unit == "s" else Caution(text))
    return unit


def from_hhmmss(numbers: Float[np.ndarray, " row"]) -> Float[np.ndarray, " row"]:
    """Return the seconds since midnight, with NaN for a number that is no time of day."""
    hours, minutes, seconds = numbers // 10_000, numbers // 100 % 100, numbers % 100
    is_time = (numbers >= 0) & (hours < 24) & (minutes < 60) & (seconds < 60)
    return np.where(is_time, 3600 * hours + 60 * minutes + seconds, np.nan)


def _reads_as_hhmmss(ticks: Ticks) -> bool:
    """Whether the clock leaps as a minute or an hour ends, by just what that reading removes."""
    seconds = from_hhmmss(ticks.numbers)
    if np.isnan(seconds).any() or len(seconds) < 3:
        return False
    rows = np.diff(ticks.rows)
    as_written, as_read = abs(np.diff(ticks.numbers)) / rows, np.diff(seconds) % DAY / rows
    # The leaps must be gone, but for a few lost rows. Pauses in a count of seconds would remain.
    leaps = as_written > 1.5 * ticks.step
    return bool(leaps.any() and np.median(as_read[leaps]) < 1.5 * Ticks(seconds, ticks.rows).step)


def _ticks_in_days(name: str, step: float) -> bool:
    """Whether the step is round as a share of a day. Where it is round as it is, the name tells."""
    is_round_in_days = np.isclose(step * DAY, _USUAL_STEPS, rtol=0.015, atol=0).any()
    if not np.isclose(step, float(f"{step:.2g}"), rtol=1e-4, atol=0):
        return bool(is_round_in_days) or name.casefold().startswith("date")
    return name.casefold().startswith("date") and bool(is_round_in_days or step % 1 == 0)


def _is_finer_than_seconds(ticks: Ticks) -> bool:
    # A logger's minute may be a second or two off.
    off_minute = abs((ticks.step + 30) % 60 - 30) > 2
    return ticks.step >= 0.99 * _LONG_STEP and off_minute and not (ticks.numbers % 1).any()
