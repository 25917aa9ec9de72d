"""Single cells as seconds. Numbers keep their origin; dates and times count from the first."""

import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from whyworld.data.notes import Notes
from whyworld.data.stream.numbers import NumberReader, is_blank
from whyworld.data.tables.cells import is_moment, to_numbers
from whyworld.data.tables.table import Table
from whyworld.data.timing.times import (
    DAY,
    DAY_AND_MONTH,
    MONTH_FIRST,
    TIME_OF_DAY,
    as_usually_written,
    date_column,
    has_minutes_first,
    is_run_together,
    iso_date,
    starts_again,
    time_unit,
)

_DAY_FIRST, _MONTH_FIRST = (1, 2), (2, 1)


class TimeReader:
    """A cell that is not of the same kind as the first has no time."""

    def __init__(self, dayfirst: bool, notes: Notes) -> None:
        self._notes = notes
        self._unit: float | None = None
        self._orders = [_DAY_FIRST] if dayfirst else [_MONTH_FIRST, _DAY_FIRST]
        """Where the day and the month could still be in dates such as 01/02/2024."""
        self._origins: dict[object, Any] = {}
        self._has_minutes_first = False
        self._passed, self._time_of_day = 0.0, 0.0

    def use_column(self, sample: Table, at: int, numbers: NumberReader) -> None:
        self._at, self._numbers = at, numbers
        self._name, self._label = sample.columns.names[at], sample.units.get(at, "")
        self._date_at = date_column(sample)
        self._has_minutes_first |= has_minutes_first(self._name, self._label)
        self._sample = to_numbers(sample.column(at), sample.decimal)[0]

    @property
    def cells_needed(self) -> int:
        return max(self._at, self._date_at or 0) + 1

    def read(self, cells: Sequence[Any]) -> float:
        cell = cells[self._at]
        if self._unit is not None:
            return self._number(cells)
        if is_blank(cell):
            return math.nan
        if isinstance(cell, datetime | np.datetime64):
            return self._since_first(None, cast(datetime, pd.Timestamp(cell)))
        if isinstance(cell, timedelta | np.timedelta64):
            length = pd.Timedelta(cell)
            return (length - self._origins.setdefault("duration", length)).total_seconds()
        text = as_usually_written(str(cell))
        clock = re.match(TIME_OF_DAY, text)
        if clock and self._date_at is not None:
            return self._date(f"{str(cells[self._date_at]).strip()} {text}")
        if clock:
            return self._clock(clock)
        seconds = math.nan if self._origins else self._number(cells)
        return self._date(text) if math.isnan(seconds) else seconds

    def _number(self, cells: Sequence[Any]) -> float:
        number = self._numbers.read(cells, self._at)
        if not math.isfinite(number) or (self._unit is None and is_run_together(number)):
            return math.nan
        if self._unit is None:
            numbers = self._sample if number in self._sample else np.array([number])
            self._unit = time_unit(self._name, self._label, cells[self._at], numbers, self._notes)
        return number * self._unit

    def _since_first(self, reading: object, moment: datetime) -> float:
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return (moment - self._origins.setdefault(reading, moment)).total_seconds()

    def _clock(self, clock: re.Match[str]) -> float:
        hours, minutes, seconds = (float(part or 0) for part in clock.groups()[:3])
        self._has_minutes_first |= "." in clock[3]
        if clock[1] is None and not self._has_minutes_first:
            self._notes.add("Times such as 13:05 were read as hours and minutes")
            hours, minutes, seconds = minutes, seconds, 0
        if clock[4]:
            hours = hours % 12 + 12 * (clock[4].lower() == "pm")
        total = 3600 * hours + 60 * minutes + seconds
        cycle = 3600 if clock[1] is None and self._has_minutes_first else DAY
        self._passed += cycle * starts_again(total - self._time_of_day, cycle)
        self._time_of_day = total
        return total + self._passed - self._origins.setdefault("clock", total)

    def _date(self, text: str) -> float:
        if not re.match(DAY_AND_MONTH, text):
            moment = _moment(text)
            return math.nan if moment is None else self._since_first(None, moment)
        readings = {}
        for day, month in [_DAY_FIRST] if re.match(r"\d+\.", text) else self._orders:
            iso = re.sub(DAY_AND_MONTH, partial(iso_date, day=day, month=month), text)
            # The lenient parser would swap an impossible month with the day.
            if int(iso[5:7]) <= 12 and (moment := _moment(iso)) is not None:
                readings[day, month] = self._since_first((day, month), moment)
        if not readings:
            return math.nan
        # Both orders tell the same time until the date changes, and then one of them leaps.
        seconds = min(readings.values(), key=abs)
        orders = [order for order, own in readings.items() if own == seconds]
        if len(readings) == 2 and len(orders) == 1:
            day_first = "Dates were read with the day first, since that makes the shorter step"
            self._notes.add(MONTH_FIRST if orders == [_MONTH_FIRST] else day_first)
        self._orders = orders
        return seconds


def _moment(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if is_moment(text):
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            moment = pd.Timestamp(text)
            return moment if isinstance(moment, pd.Timestamp) else None
    return None
