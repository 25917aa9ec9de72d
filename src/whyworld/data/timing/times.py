"""A time column, as seconds."""

import re
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from whyworld.core.errors import DataError
from whyworld.data.notes import Caution, Notes
from whyworld.data.tables.cells import is_moment, to_numbers
from whyworld.data.tables.table import Table

DAY = 86_400.0
_UNITS = {
    name: seconds
    for names, seconds in [
        ("ns nsec nanoseconds", 1e-9),
        ("us \u03bcs usec micros microseconds", 1e-6),
        ("ms msec millis milliseconds", 1e-3),
        ("s sec secs second seconds", 1.0),
        ("min mins minute minutes", 60.0),
        ("h hr hrs hour hours", 3600.0),
        ("d day days", DAY),
    ]
    for name in names.split()
}
_TIME_NAME = re.compile(
    r"(t|(elapsed|sim|unix|date)? ?time ?(stamp|elapsed)?|date|elapsed|seconds)"
    rf"( (in )?({'|'.join(_UNITS)}|utc))?"
)
DAY_AND_MONTH = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})\b,?"
TIME_OF_DAY = r"^(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?) ?([AaPp][Mm])?$"
_SPELLINGS = [
    (re.compile(pattern), usual)
    for pattern, usual in [
        (r"(\d:\d\d:\d\d):(\d{3})$", r"\1.\2"),
        (r"^(\d{4}-\d\d-\d\d)[_ T](\d\d)[-:](\d\d)-(\d\d)", r"\1 \2:\3:\4"),
        (r"^((?:19|20)\d\d)(\d\d)(\d\d)[T_ -]?(\d\d)(\d\d)(\d\d)(?!\d)", r"\1-\2-\3 \4:\5:\6"),
        (r"^(\d+) days?,? (\d+)", lambda found: str(24 * int(found[1]) + int(found[2]))),
    ]
]
"""Rarer ways to write a moment, and how each is usually written."""
# Spreadsheets count days from 1900, which puts this century in this range.
_DAY_NUMBERS = 36_526, 73_051
_USUAL_STEPS = (0.1, 0.2, 0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 300, 600, 900, 3600)
MONTH_FIRST = Caution("Dates were read with the month first; add --dayfirst if that is wrong")
EMPTY_TIMES = Caution("Empty times, filled in from their neighbours")


class Times(NamedTuple):
    seconds: Float[np.ndarray, " row"]
    origin: pd.Timestamp | None = None
    """The date at 0 seconds, where the column holds dates."""


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def guess_time_column(table: Table, free: list[int], notes: Notes) -> int | None:
    """The first of the `free` columns that is plainly the clock."""
    names = table.columns.names
    named = [at for at in free if _TIME_NAME.fullmatch(" ".join(words_of(names[at])))]
    dated = [at for at in free if at not in named and holds_moments(table.column(at))]
    for at in sorted(named + dated, key=lambda at: _is_date_alone(table, at)):
        if holds_moments(table.column(at)):
            return at
        numbers, _ = to_numbers(table.column(at), table.decimal)
        steps = np.diff(numbers[np.isfinite(numbers)])
        if names[at][0] in "tT" and words_of(names[at])[0] == "t":
            # A lone T is as often a temperature, so it has to tick like a clock.
            typical = np.median(steps) if len(steps) else 0
            ticking = (steps > 0) if names[at][0] == "t" else abs(steps - typical) < typical / 20
            if len(steps) and ticking.mean() >= 0.9:
                return at
        elif len(steps) == 0:
            if np.isfinite(numbers).any():
                return at
        # Restarts and reversed order count, since they deserve a message of their own.
        elif steps.any() and min((steps < 0).mean(), (steps > 0).mean()) <= 0.25:
            return at
        else:
            notes.add(f"{names[at]!r} does not increase, so it is not the clock", table.file)
    return None


def date_column(table: Table) -> int | None:
    """The column that gives times of day their date."""
    return next((at for at in range(len(table.columns.names)) if _is_date_alone(table, at)), None)


def _is_date_alone(table: Table, at: int) -> bool:
    """Whether the column has days and no hours, which another column may then supply."""
    return holds_moments(table.column(at)) and ":" not in str(table.column(at).iloc[0])


def holds_moments(column: pd.Series) -> bool:
    if column.dtype.kind != "O":
        return column.dtype.kind in "mM"
    sample = column.dropna().head(5)
    return len(sample) > 0 and all(is_moment(str(cell)) for cell in sample)


def read_times(table: Table, at: int, dayfirst: bool, notes: Notes) -> Times:
    """Numbers keep their origin; dates and times of day count from the table's first row."""
    column, name = table.column(at), table.columns.names[at]
    origin = None
    if column.dtype.kind in "mM":
        seconds, origin = _since_first(column)
    else:
        seconds, spoilt = to_numbers(column, table.decimal)
        if spoilt.sum() > np.isfinite(seconds).sum() or is_run_together(seconds[0]):
            seconds, origin = _read_moments(table, at, dayfirst, notes)
        else:
            label = table.units.get(at, "")
            seconds = seconds * time_unit(name, label, column.iloc[0], seconds, notes)
    unread = ~np.isfinite(seconds)
    blank = column.isna().to_numpy()
    wrong = unread & ~blank if (~unread).sum() > 1 else unread
    if wrong.any():
        row = int(wrong.argmax())
        found = "is empty" if blank[row] else f"holds {str(column.iloc[row])[:60]!r}"
        raise DataError(
            f"{table.place(row)}, the time column {name!r} {found}. Write seconds or a date "
            "such as 2024-02-01 13:00:00 there, or name another column with --time."
        )
    notes.add(EMPTY_TIMES, table.file, count=int(unread.sum()))
    return Times(_filled(seconds) if unread.any() else seconds, origin)


def _filled(seconds: Float[np.ndarray, " row"]) -> Float[np.ndarray, " row"]:
    rows, known = np.arange(len(seconds)), np.flatnonzero(np.isfinite(seconds))
    step = np.median(np.diff(seconds[known]) / np.diff(known))
    beyond = rows - rows.clip(known[0], known[-1])
    return np.interp(rows, known, seconds[known]) + step * beyond


def is_run_together(number: float) -> bool:
    """As 20240201130000 is. A count since 1970 has this size in no unit."""
    return 1.9e13 <= number < 2.1e13 and 1 <= number // 1e8 % 100 <= 12


def time_unit(
    name: str, label: str, cell: object, numbers: Float[np.ndarray, " row"], notes: Notes
) -> float:
    """Seconds per unit, from a column's name, its label in a units row, and its first cells."""
    written = re.findall(r"[^\W\d_]+$", cell.strip()) if isinstance(cell, str) else []
    words = words_of(name)[1:][-1:] + words_of(label) + written
    unit = next((word for word in words if word in _UNITS), None)
    numbers = numbers[:100][np.isfinite(numbers[:100])]
    first = numbers[0] if len(numbers) else 0
    if unit is None:
        # Only a count since 1970 is this large, and its size then gives its unit away.
        sizes = [("ns", 1e18), ("us", 1e15), ("ms", 1e12)]
        unit = next((unit for unit, size in sizes if size <= first < 5 * size), "s")
        may_be_days = _DAY_NUMBERS[0] <= first < _DAY_NUMBERS[1]
        if may_be_days and (name.casefold().startswith("date") or _ticks_in_days(numbers)):
            unit = "days"
        elif may_be_days:
            notes.add(
                f"{name!r} was read as seconds; if it holds a spreadsheet's day numbers, "
                f'add --rename "{name}=time_days"'
            )
    if _UNITS[unit] != 1:
        notes.add(f"{name!r} was converted from {unit} to seconds")
    return _UNITS[unit]


def _ticks_in_days(numbers: Float[np.ndarray, " row"]) -> bool:
    """Whether the step is a round number of seconds or minutes, as a share of a day."""
    step = np.median(np.diff(numbers)) if len(numbers) > 1 else 0
    return bool(np.isclose(step * DAY, _USUAL_STEPS, rtol=0.015, atol=0).any())


def as_usually_written(text: str) -> str:
    text = re.sub(r"(:\d\d),(\d)", r"\1.\2", " ".join(text.split()))
    for pattern, usual in _SPELLINGS:
        text = pattern.sub(usual, text)
    return text


def has_minutes_first(name: str, label: str) -> bool:
    """Whether the header says that 13:05 is minutes and seconds."""
    return re.search(r"(?<![:a-z])(mm?|min):s", f"{name} {label}".lower()) is not None


def _since_first(moments: pd.Series) -> Times:
    known = moments.dropna()
    if known.empty:
        return Times(np.full(len(moments), np.nan))
    first = known.iloc[0]
    seconds = (moments - first).dt.total_seconds().to_numpy(float, na_value=np.nan)
    return Times(seconds, first if isinstance(first, pd.Timestamp) else None)


def _text(column: pd.Series) -> pd.Series:
    # Where PyArrow is installed pandas prefers its patterns, to which a no-break space is none.
    text = column.astype("string[python]").fillna("")
    text = text.str.replace(r"\s+", " ", regex=True).str.strip()
    text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    is_rare = any(one != as_usually_written(one) for one in [*text.iloc[:5], *text.iloc[-5:]])
    return text.map(as_usually_written).astype(text.dtype) if is_rare else text


def _read_moments(table: Table, at: int, dayfirst: bool, notes: Notes) -> Times:
    text = _text(table.column(at))
    clock = text.str.extract(TIME_OF_DAY)
    if clock[2].notna().mean() < 0.5:
        return _read_dates(text, table.file, dayfirst, notes)
    date = date_column(table)
    if date is not None:
        return _read_dates(_text(table.column(date)) + " " + text, table.file, dayfirst, notes)
    hours, minutes, seconds = (clock[part].astype(float).to_numpy() for part in range(3))
    half = clock[3].fillna("").str.lower().to_numpy(str)
    # 13:05 is hours and minutes, as in a spreadsheet; 13:05.2 is minutes and seconds.
    said = has_minutes_first(table.columns.names[at], table.units.get(at, ""))
    if np.isnan(hours).all() and not (said or text.str.contains(".", regex=False).any()):
        notes.add(f"Times such as {text.iloc[0]} were read as hours and minutes")
        hours, minutes, seconds = minutes, seconds, 0 * seconds
    # A spreadsheet shows a date with fractions of a second as 13:05.2, which starts again hourly.
    cycle = 3600 if np.isnan(hours).all() else DAY
    hours = np.where(half == "", np.nan_to_num(hours), hours % 12 + 12 * (half == "pm"))
    total = 3600 * hours + 60 * minutes + seconds
    steps = np.diff(pd.Series(total).ffill().to_numpy(), prepend=total[0])
    cycles = np.cumsum(starts_again(steps, cycle))
    return Times(total + cycle * cycles - np.nan_to_num(total[0]))


def starts_again(step: Any, cycle: float) -> Any:
    """Whether a clock passed midnight or the hour. A run that starts from 0 goes back less."""
    return step < -(0.75 if cycle == DAY else 0.98) * cycle


def iso_date(date: re.Match[str], day: int, month: int) -> str:
    """A match of `DAY_AND_MONTH` as YYYY-MM-DD, given which of its groups is which."""
    year = date[3] if len(date[3]) == 4 else f"20{date[3]}"
    return f"{year}-{date[month]:0>2}-{date[day]:0>2}"


def _read_dates(text: pd.Series, file: str, dayfirst: bool, notes: Notes) -> Times:
    if text.str.match(DAY_AND_MONTH).mean() < 0.5:
        return _parse(text)

    def reading(day: int, month: int) -> Times:
        iso = partial(iso_date, day=day, month=month)
        return _parse(text.str.replace(DAY_AND_MONTH, iso, regex=True), month_is_second=True)

    by_day = reading(day=1, month=2)
    example = str(text.iloc[0])
    if dayfirst or re.match(r"\d+\.", example):
        return by_day
    by_month = reading(day=2, month=1)
    if np.isnan(by_day.seconds).sum() != np.isnan(by_month.seconds).sum():
        return min(by_day, by_month, key=lambda times: np.isnan(times.seconds).sum())
    if by_day.origin == by_month.origin and np.array_equal(
        by_day.seconds, by_month.seconds, equal_nan=True
    ):
        return by_month
    if np.nanmax(abs(by_month.seconds)) > np.nanmax(abs(by_day.seconds)):
        raise DataError(
            f"In {file}, dates such as {example!r} could begin with the day or the month. "
            "Add --dayfirst if it is the day; otherwise write them as YYYY-MM-DD."
        )
    notes.add(MONTH_FIRST, file)
    return by_month


def _parse(text: pd.Series, month_is_second: bool = False) -> Times:
    moments = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    retry = moments.isna() & text.str.contains(r"\d{4}|\d-[A-Za-z]{3}-\d")
    if month_is_second:
        # The lenient parser would swap an impossible month with the day.
        retry &= text.str.match(r"\d{4}-(?:0\d|1[012])-")
    if retry.any():
        with warnings.catch_warnings(action="ignore"):
            lenient = pd.to_datetime(text[retry], format="mixed", errors="coerce", utc=True)
        moments = moments.dt.as_unit("us").fillna(pd.Series(lenient).dt.as_unit("us"))
    seconds, origin = _since_first(moments)
    if origin is None:
        return Times(seconds)
    with warnings.catch_warnings(action="ignore"):
        first = pd.to_datetime(text.iloc[moments.notna().argmax()], format="mixed", errors="coerce")
    # Back from UTC to the first row's own zone, or to none.
    return Times(seconds, origin.tz_convert(first.tzinfo))
