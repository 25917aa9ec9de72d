"""A time column, as seconds."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data.columns.names import words_of
from whyworld.data.kinds.counters import unwrapped_count, wrap_period
from whyworld.data.notes import Caution, Notes
from whyworld.data.options import ReadOptions
from whyworld.data.tables.batches import in_utc
from whyworld.data.tables.cells import is_quantity
from whyworld.data.tables.table import Table, is_clock_index
from whyworld.data.timing import moments, units
from whyworld.data.timing.moments import DAY_FIRST, MONTH_FIRST, Order
from whyworld.data.timing.units import DAY, FIRST_ROWS, HHMMSS, Ticks, is_time_name

_SAMPLED_LATER = 1000
_CLOCK_REGISTERS = 2**16, 2**24, 2**32
_MONTH_CAME_FIRST = Caution("Dates were read with the month first; add --dayfirst if that is wrong")
_EMPTY_TIMES = Caution("Empty times, filled in from their neighbours")


class Times(NamedTuple):
    """A time column in seconds, with the date that they count from."""

    seconds: Float[np.ndarray, " row"]
    origin: pd.Timestamp | None = None
    """The date at 0 seconds, where the column holds dates."""
    unit: str | None = None
    """What its numbers count, where the column does not say and later data may not show it."""


def time_candidates(table: Table, free: list[int]) -> list[int]:
    """Return the `free` columns that are named like a clock or hold moments, likeliest first."""
    if table.clock is not None and table.clock in free:
        return [table.clock]
    names, free = table.columns.names, [at for at in free if at not in table.from_path]
    named = [at for at in free if is_time_name(names[at])]
    dated = [at for at in free if at not in named and table.holds_moments(at)]
    return sorted(named + dated, key=lambda at: is_date_alone(table, at))


def guess_time_column(table: Table, free: list[int], notes: Notes) -> int | None:
    """Return the first of the `free` columns that is plainly the clock."""
    names = table.columns.names
    for at in time_candidates(table, free):
        if at == table.clock or table.holds_moments(at):
            return at
        numbers, _ = table.read_numbers(at)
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
    return 0 if 0 in free and _is_saved_index(table) else None


def _is_saved_index(table: Table) -> bool:
    """Whether the first column is an index of times, above which pandas writes no name."""
    if table.columns.names[:1] != ("c1",) or table.columns.names[1:2] in ((), ("c2",)):
        return False
    return "f" in table.kinds(0) and is_clock_index(pd.Index(table.read_numbers(0)[0]), ())


def _date_column(table: Table) -> int | None:
    """The column that gives times of day their date."""
    return next((at for at in range(len(table.columns.names)) if is_date_alone(table, at)), None)


def is_date_alone(table: Table, at: int) -> bool:
    """Tell whether a column has days and no hours, which another column may then supply."""
    if table.holds_moments(at):
        return ":" not in str(table.cell(0, at))
    return _is_day_run_together(table.columns.names[at], table.start.read_numbers(at)[0])


class _Clock:
    """Reads a time column as seconds, batch by batch. A sample says how it is written.

    Numbers keep their origin, and are yet to be multiplied by `scale`;
    dates and times of day count from the first. A cell of another kind
    than the sample's has no time.
    """

    def __init__(
        self, sample: Table, at: int, options: ReadOptions, like: Schema | None, notes: Notes
    ) -> None:
        self.at, self.date_at = at, _date_column(sample)
        self.orders: list[Order | None] = [None]
        """Where the day and the month could be, in dates such as 01/02/2024."""
        self.origins: dict[Order | None, Any] = {}
        self.read: Callable[[Table], Float[np.ndarray, "order row"]] = self._dates
        self.unit: str | None = None
        self.scale = 0.0
        """The seconds in each count, where the clock is plain numbers."""
        self._is_time_of_day, self._latest, self._cycles, self._cycle = False, np.nan, 0, DAY
        if sample.kinds(at) & set("mM"):
            return
        name, label, quantities = sample.columns.names[at], sample.unit(at), sample.quantities(at)
        self._unit = next(iter(quantities.units_of_numbers()), "")
        numbers, spoilt = quantities.in_unit(self._unit)
        is_date = _is_run_together(numbers[0]) or _is_day_run_together(name, numbers)
        if spoilt.sum() <= (is_read := np.isfinite(numbers)).sum() and not is_date:
            self._use_unit(
                sample, Ticks(numbers[is_read], sample.rows[is_read]), options, like, notes
            )
            return
        codes, texts = _texts(sample, at)
        hours, minutes, _ = moments.parse_times_of_day(texts)
        self._is_time_of_day = bool(np.isfinite(minutes[codes]).mean() >= 0.5)
        if self._is_time_of_day and self.date_at is None:
            self.read = self._times_of_day
            # 13:05 is hours and minutes, as in a spreadsheet; 13:05.2 is minutes and seconds.
            said = re.search(r"(?<![:a-z])(mm?|min):s", f"{name} {label}".lower())
            is_short = bool(np.isnan(hours).all())
            self._hours_first = is_short and not (said or any("." in text for text in texts))
            # A spreadsheet shows a date with fractions of a second as 13:05.2, which is hourly.
            self._cycle = 3600 if is_short and not self._hours_first else DAY
            if self._hours_first:
                notes.add(f"Times such as {texts[0]} were read as hours and minutes")
            return
        codes, texts = self._date_texts(sample)
        self.example = texts[0]
        if (
            np.array([bool(moments.DAY_AND_MONTH.match(text)) for text in texts])[codes].mean()
            >= 0.5
        ):
            is_known = options.dayfirst or re.match(r"\d+\.", self.example)
            self.orders = [DAY_FIRST] if is_known else [MONTH_FIRST, DAY_FIRST]

    def _use_unit(
        self, sample: Table, ticks: Ticks, options: ReadOptions, like: Schema | None, notes: Notes
    ) -> None:
        """Take the user's unit, or else the column's own, the model's or a guess."""
        at, name = self.at, sample.columns.names[self.at]
        if at == sample.clock:
            unit = "s"
        elif options.time_unit is not None:
            unit = self.unit = units.SPELLINGS[options.time_unit.casefold()]
        else:
            unit = units.stated_unit(name, sample.unit(at), sample.cell(0, at))
            remembered = like.time_unit if like and like.time_column == name else None
            unix = units.unix_unit(ticks)
            # A fine count since booting passes through the size of Unix seconds.
            unit = unit or (None if unix == "s" and remembered in ("us", "ms") else unix)
            if unit is None:
                unit = remembered or units.guessed_unit(name, ticks, notes)
                self.unit = unit if remembered or unit != "s" else None
            elif unit != "s":
                notes.add(f"{name!r} was converted from {unit} to seconds")
        self.scale = units.SECONDS.get(unit, 0.0)
        self.read = self._numbers if unit != HHMMSS else self._run_together

    def _numbers(self, batch: Table) -> Float[np.ndarray, "1 row"]:
        return batch.quantities(self.at).in_unit(self._unit)[0][None]

    def _run_together(self, batch: Table) -> Float[np.ndarray, "1 row"]:
        return self._past_midnight(units.from_hhmmss(self._numbers(batch)[0]))

    def _times_of_day(self, batch: Table) -> Float[np.ndarray, "1 row"]:
        codes, texts = _texts(batch, self.at)
        hours, minutes, seconds = moments.parse_times_of_day(texts)[:, codes]
        times = 3600 * np.nan_to_num(hours) + 60 * minutes + seconds
        if self._hours_first:
            times[np.isnan(hours)] *= 60
        return self._past_midnight(times)

    def _past_midnight(self, times: Float[np.ndarray, " row"]) -> Float[np.ndarray, "1 row"]:
        if (known := np.isfinite(times)).any():
            # A run that starts again from 0 goes back less than a clock that passes midnight.
            back = (0.75 if self._cycle == DAY else 0.98) * self._cycle
            cycles = self._cycles + np.cumsum(np.diff(times[known], prepend=self._latest) < -back)
            self._latest, self._cycles = times[known][-1], cycles[-1]
            origin = self.origins.setdefault(None, times[known][0])
            times[known] = times[known] + self._cycle * cycles - origin
        return times[None]

    def _date_texts(self, batch: Table) -> tuple[Int[np.ndarray, " row"], list[str]]:
        codes, texts = _texts(batch, self.at)
        if not self._is_time_of_day or self.date_at is None:
            return codes, texts
        day_codes, days = _texts(batch, self.date_at)
        pairs = zip(day_codes.tolist(), codes.tolist(), strict=True)
        joined = [f"{days[day]} {texts[time]}" if texts[time] else "" for day, time in pairs]
        return np.arange(len(joined)), joined

    def _dates(self, batch: Table) -> Float[np.ndarray, "order row"]:
        if batch.kinds(self.at) & set("mM"):
            (cells,) = batch.cells(self.at)
            return np.array([self._since_origin(pd.Index(cells), order) for order in self.orders])
        codes, texts = self._date_texts(batch)
        readings = []
        for order in self.orders:
            written = texts if order is None else moments.in_iso_order(texts, order)
            dates = moments.parse_dates(written)
            if order not in self.origins and dates.notna().any():
                first = int(dates.notna().argmax())
                self.origins[order] = moments.in_zone_of(
                    cast(pd.Timestamp, dates[first]), written[first]
                )
            readings.append(self._since_origin(dates, order)[codes])
        return np.array(readings)

    def _since_origin(self, values: Any, order: Order | None) -> Float[np.ndarray, " row"]:
        """Dates with no zone are taken to be in UTC."""
        if (known := values.notna()).any():
            origin = self.origins.setdefault(order, values[known.argmax()]).to_numpy()
            if origin.dtype.kind == values.dtype.kind:
                return (in_utc(values) - origin) / np.timedelta64(1, "s")
        return np.full(len(values), np.nan)


def _texts(table: Table, at: int) -> tuple[Int[np.ndarray, " row"], list[str]]:
    codes, names = table.words(at, as_written=False)
    return codes, [*map(moments.as_usually_written, names)]


def read_times(
    table: Table, at: int, options: ReadOptions, like: Schema | None, notes: Notes
) -> Times:
    """Return a whole time column as seconds, with blanks interpolated, or refuse it."""
    filled = table.filled(at)
    rows = np.flatnonzero(filled)
    if len(rows) == 0:
        raise _no_time(table, 0, at, "is empty")
    sampled = np.union1d(rows[:FIRST_ROWS], rows[:: len(rows) // _SAMPLED_LATER + 1])
    clock = _Clock(table.take(sampled), at, options, like, notes)
    readings = np.concatenate([*map(clock.read, table.in_batches())], axis=1)
    choice = _likelier_order(clock, readings, table.file, notes)
    seconds, origin = readings[choice], clock.origins.get(clock.orders[choice])
    if clock.scale:
        # Runs of 256 or 10,000 ticks each are likelier than a clock with so short a register.
        if (period := wrap_period([seconds])) in _CLOCK_REGISTERS:
            notes.add(f"The clock wraps after {period:,.0f} counts, and was unwrapped", table.file)
            seconds = unwrapped_count(seconds, period)
        seconds = clock.scale * seconds
    unread = ~np.isfinite(seconds)
    if (wrong := unread & filled if (~unread).sum() > 1 else unread).any():
        row = int(wrong.argmax())
        found = f"holds {str(table.cell(row, at))[:60]!r}" if filled[row] else "is empty"
        raise _no_time(table, row, at, found)
    notes.add(_EMPTY_TIMES, table.file, count=int(unread.sum()))
    origin = origin if isinstance(origin, pd.Timestamp) else None
    return Times(_filled(seconds) if unread.any() else seconds, origin, clock.unit)


def _no_time(table: Table, row: int, at: int, found: str) -> DataError:
    return DataError(
        f"{table.place(row)}, the time column {table.columns.names[at]!r} {found}. Write seconds "
        "or a date such as 2024-02-01 13:00:00 there, or name another column with --time."
    )


def _likelier_order(
    clock: _Clock, readings: Float[np.ndarray, "order row"], file: str, notes: Notes
) -> int:
    """Choose the order of day and month in which more dates are valid, or else the month first."""
    if len(readings) == 1:
        return 0
    by_month, by_day = readings
    if (invalid := np.isnan(readings).sum(axis=1))[0] != invalid[1]:
        return int(invalid.argmin())
    is_same_date = clock.origins.get(MONTH_FIRST) == clock.origins.get(DAY_FIRST)
    if is_same_date and np.array_equal(by_month, by_day, equal_nan=True):
        return 0
    if np.nanmax(abs(by_month)) > np.nanmax(abs(by_day)):
        raise DataError(
            f"In {file}, dates such as {clock.example!r} could begin with the day or the month. "
            "Add --dayfirst if it is the day; otherwise write them as YYYY-MM-DD."
        )
    notes.add(_MONTH_CAME_FIRST, file)
    return 0


class StreamClock:
    """The clock of a stream, which refuses nothing and cannot wait for later rows."""

    def __init__(self, options: ReadOptions, like: Schema, notes: Notes) -> None:
        self._options, self._like, self._notes = options, like, notes
        self._clock: _Clock | None = None

    def use_column(self, sample: Table, at: int) -> int:
        """Read this column from now on, and return how many cells a row needs for that."""
        self._at, self._sample, date_at = at, sample, _date_column(sample)
        if self._clock is not None:
            self._clock.at, self._clock.date_at = at, date_at
        return max(at, date_at or 0) + 1

    def read(self, batch: Table, rows: Int[np.ndarray, " row"]) -> Float[np.ndarray, " row"]:
        """Return the seconds of the next rows, with NaN where a cell holds no time."""
        batch = replace(batch, columns=self._sample.columns, units=self._sample.units)
        self._clock = self._clock or self._start(self._sample, None) or self._start(batch, 1)
        seconds = np.full(len(batch), np.nan)
        if self._clock is not None:
            seconds = self._shorter_reading(self._clock, self._clock.read(batch))
            seconds = seconds * (self._clock.scale or 1)
        unread = ~np.isfinite(seconds)
        self._notes.add_rows(_EMPTY_TIMES, rows[unread])
        return np.where(unread, np.nan, seconds)

    def _start(self, table: Table, most: int | None) -> _Clock | None:
        """Return a clock for the first cells that could be times, if there are any."""
        codes, names = table.words(self._at)
        is_time = np.array([*map(is_quantity, names)], bool)[codes]
        sample = table.take(np.flatnonzero(is_time)[:most])
        return (
            _Clock(sample, self._at, self._options, self._like, self._notes)
            if len(sample)
            else None
        )

    def _shorter_reading(
        self, clock: _Clock, readings: Float[np.ndarray, "order row"]
    ) -> Float[np.ndarray, " row"]:
        """Both orders of day and month agree until the date changes. One of them then leaps."""
        if len(readings) == 1:
            return readings[0]
        distances = np.nan_to_num(abs(readings), nan=np.inf, posinf=np.inf)
        if not (differs := distances[0] != distances[1]).any():
            return readings[0]
        first = distances[:, differs.argmax()]
        choice = int(first.argmin())
        if np.isfinite(first).all():
            day_first = "Dates were read with the day first, since that makes the shorter step"
            self._notes.add(day_first if choice else _MONTH_CAME_FIRST)
        clock.orders = [clock.orders[choice]]
        return readings[choice]


def _filled(seconds: Float[np.ndarray, " row"]) -> Float[np.ndarray, " row"]:
    rows, known = np.arange(len(seconds)), np.flatnonzero(np.isfinite(seconds))
    step = np.median(np.diff(seconds[known]) / np.diff(known))
    beyond = rows - rows.clip(known[0], known[-1])
    return np.interp(rows, known, seconds[known]) + step * beyond


def _is_run_together(number: float) -> bool:
    """As 20240201130000 is. A count since 1970 has this size in no unit."""
    return 1.9e13 <= number < 2.1e13 and 1 <= number // 1e8 % 100 <= 12


def _is_day_run_together(name: str, numbers: Float[np.ndarray, " row"]) -> bool:
    """As 20240201 is, under a name such as `date`."""
    is_dated = {"date", "day", "yyyymmdd"} & {*words_of(name)}
    if not (is_dated and ((numbers >= 1.9e7) & (numbers < 2.1e7)).all()):
        return False
    return bool(((numbers // 100 % 100 <= 12) & (numbers % 100 <= 31) & (numbers % 1 == 0)).all())
