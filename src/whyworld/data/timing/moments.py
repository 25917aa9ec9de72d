"""Dates and times of day as people write them. pandas parses them, once they are respelt."""

import re
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Float

from whyworld.data.tables.batches import in_utc

Order = tuple[int, int]
"""Which groups of `DAY_AND_MONTH` are the day and the month."""

DAY_FIRST, MONTH_FIRST = (1, 2), (2, 1)
DAY_AND_MONTH = re.compile(r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})\b,?")
TIME_OF_DAY = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?) ?([AaPp][Mm])?$")
_USUAL = re.compile(r"([\d/.-]{8,10}[T ])?\d\d?:\d\d(:\d\d)?(\.\d+)?(Z|[+-]\d\d:\d\d)?")
_SPELLINGS = [
    (re.compile(pattern), usual)
    for pattern, usual in [
        (r"(:\d\d),(\d)", r"\1.\2"),
        (r"(\d:\d\d:\d\d):(\d{3})$", r"\1.\2"),
        (r"^(\d{4}-\d\d-\d\d)[_ T](\d\d)[-:](\d\d)-(\d\d)", r"\1 \2:\3:\4"),
        (r"^((?:19|20)\d\d)(\d\d)(\d\d)[T_ -]?(\d\d)(\d\d)(\d\d)(?!\d)", r"\1-\2-\3 \4:\5:\6"),
        (r"^(\d+) days?,? (\d+)", lambda found: str(24 * int(found[1]) + int(found[2]))),
    ]
]
"""Rarer ways to write a moment, and how each is usually written."""


def as_usually_written(text: str) -> str:
    """Return a moment in a spelling that pandas or `TIME_OF_DAY` reads."""
    if _USUAL.fullmatch(text):
        return text
    text = " ".join(text.split())
    for pattern, usual in _SPELLINGS:
        text = pattern.sub(usual, text)
    return text


def parse_times_of_day(texts: Sequence[str]) -> Float[np.ndarray, "3 text"]:
    """Return hours from 0 to 24, minutes and seconds. 13:05 has no hours; other text has none."""

    def parts(text: str) -> tuple[float, float, float]:
        if (found := TIME_OF_DAY.match(text)) is None:
            return np.nan, np.nan, np.nan
        numbers = [float(part or "nan") for part in found.groups()[:3]]
        if found[4] is None:
            return numbers[0], numbers[1], numbers[2]
        hours, minutes, seconds = numbers if found[1] else (*numbers[1:], 0)
        return hours % 12 + 12 * (found[4].lower() == "pm"), minutes, seconds

    return np.array([*map(parts, texts)], float).reshape(-1, 3).T


def in_iso_order(texts: Sequence[str], order: Order) -> list[str]:
    """Rewrite dates such as 01/02/2024 as YYYY-MM-DD. One with no such month becomes blank."""

    def iso(date: re.Match[str], day: int, month: int) -> str:
        year = date[3] if len(date[3]) == 4 else f"20{date[3]}"
        return f"{year}-{date[month]:0>2}-{date[day]:0>2}"

    rewritten = map(partial(DAY_AND_MONTH.sub, partial(iso, day=order[0], month=order[1])), texts)
    # The lenient parser would swap an impossible month with the day.
    return [text if text[5:7] <= "12" else "" for text in rewritten]


def parse_dates(texts: Sequence[str]) -> pd.DatetimeIndex:
    """Return dates in UTC, or NaT. What is not ISO 8601 goes to pandas's lenient parser."""
    written = np.array(texts, object)
    dates = pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True, cache=False)
    unread = np.flatnonzero(dates.isna()).tolist()
    if retry := [at for at in unread if re.search(r"\d{4}|\d-[A-Za-z]{3}-\d", texts[at])]:
        with warnings.catch_warnings(action="ignore"):
            lenient = pd.to_datetime(written[retry], format="mixed", errors="coerce", utc=True)
        values = in_utc(dates).astype("M8[us]")
        values[retry] = in_utc(lenient)
        return pd.DatetimeIndex(values, tz="UTC")
    return dates


def in_zone_of(date: pd.Timestamp, text: str) -> pd.Timestamp:
    """Return a date in UTC in the zone that the text names, or in none."""
    with warnings.catch_warnings(action="ignore"):
        return date.tz_convert(pd.to_datetime(text, format="mixed", errors="coerce").tzinfo)
