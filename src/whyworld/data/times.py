"""A time column, as seconds."""

import re
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from whyworld.data.cells import is_moment, to_numbers
from whyworld.data.notes import Notes
from whyworld.data.table import Table
from whyworld.spec.errors import DataError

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
MONTH_FIRST = "Dates were read with the month first; add --dayfirst if that is wrong"
EMPTY_TIMES = "Empty times, filled in from their neighbours"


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
    dated = [at for at in free if at not in named and _holds_moments(table.column(at))]
    for at in sorted(named + dated, key=lambda at: _is_date_alone(table, at)):
        if _holds_moments(table.column(at)):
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
    return _holds_moments(table.column(at)) and ":" not in str(table.column(at).iloc[0])


def _holds_moments(column: pd.Series) -> bool:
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
        if spoilt.sum() > np.isfinite(seconds).sum():
            seconds, origin = _read_moments(table, at, dayfirst, notes)
        else:
            label = table.units.get(at, "")
            seconds = seconds * time_unit(name, label, column.iloc[0], seconds[0], notes)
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


def time_unit(name: str, label: str, cell: object, number: float, notes: Notes) -> float:
    """Seconds per unit, from a column's name, its label in a units row, and its first cell."""
    written = re.findall(r"[^\W\d_]+$", cell.strip()) if isinstance(cell, str) else []
    words = words_of(name)[1:][-1:] + words_of(label) + written
    unit = next((word for word in words if word in _UNITS), None)
    if unit is None:
        # Only a count since 1970 is this large, and its size then gives its unit away.
        sizes = [("ns", 1e18), ("us", 1e15), ("ms", 1e12)]
        unit = next((unit for unit, size in sizes if size <= number < 5 * size), "s")
        # Spreadsheets count days from 1900, which puts this century in this range.
        if 36_526 <= number < 73_051 and name.casefold().startswith("date"):
            unit = "days"
        elif 36_526 <= number < 73_051:
            notes.add(
                f"{name!r} was read as seconds; if it holds a spreadsheet's day numbers, "
                f'add --rename "{name}=time_days"'
            )
    if _UNITS[unit] != 1:
        notes.add(f"{name!r} was converted from {unit} to seconds")
    return _UNITS[unit]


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
    return text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)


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
    if np.isnan(hours).all() and not text.str.contains(".", regex=False).any():
        notes.add(f"Times such as {text.iloc[0]} were read as hours and minutes")
        hours, minutes, seconds = minutes, seconds, 0 * seconds
    hours = np.where(half == "", np.nan_to_num(hours), hours % 12 + 12 * (half == "pm"))
    total = 3600 * hours + 60 * minutes + seconds
    midnights = np.cumsum(np.diff(total, prepend=total[0]) < -0.75 * DAY)
    return Times(total + DAY * midnights - np.nan_to_num(total[0]))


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
