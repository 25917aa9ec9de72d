"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from whyworld.core.errors import DataError

MISSING = frozenset(
    ["", "nan", "-nan", "na", "n/a", "n.a.", "#n/a", "<na>", "nat", "null", "none", "-", "--", "?"]
) | {"\u2013", "\u2014", "\\n", "---", ".", "#nv", "#n/d", "nan(ind)", "-nan(ind)"}
DECIMAL_COMMAS = "Commas in numbers were read as decimal marks"
SWITCHES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "on": 1.0, "off": 0.0}
_PLAIN = str.maketrans({"\u2212": "-", "\u2013": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"})
_PLAIN |= {ord(sign) + 0xFEE0: sign for sign in "0123456789+-.,"}  # Their full-width forms.
_NUMBER = re.compile(
    r"[-+]?((\d+([.,' ]\d{3})*([.,]\d+|\.)?|[.,]\d+)((e[-+]?|d[-+])\d+)?|inf(inity)?)"
)
_FORTRAN = re.compile(r"(?<=[\d.])d(?=[-+]\d+$)")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
# What may follow the start of a moment. A comma may stand before the time and its fraction.
_REST = r"[^,;|\t\"]*((?<=:\d\d),\d+[^,.;|\t\"]*)?"
_MOMENT = re.compile(
    rf"\d{{1,4}}[-/.]\w{{1,3}}[-/.]\d{{1,4}}([ t,_]{_REST})?|(\d+ days?,? )?\d+:\d\d{_REST}"
    r"|(19|20)\d{6}[t_ -]\d{6}(\.\d+)?z?"
    rf"|([a-z]{{3,9}},? )?(\d\d? {_MONTH},? |{_MONTH} +\d\d?,? ([\d:]+ )?)\d{{4}}([ ,]{_REST})?"
)
_WITH_UNIT = re.compile(r"([-+]?[\d.,' ]*\d) ?([^\d\s.,:+-][^\d\s]{0,7})")
_SCIENTIFIC = re.compile(r"[-+]?\d\.\d+e[-+]?\d+")
_SWAPPED_MARKS = str.maketrans(",.", ".,")
_THOUSANDS_MARKS = {".": str.maketrans("", "", ",' "), ",": str.maketrans("", "", ".' ")}


def _plain(cell: str) -> str:
    return cell.translate(_PLAIN).strip().lstrip("'").lower()


def is_missing(cell: str) -> bool:
    return _plain(cell) in MISSING


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(_plain(cell)) is not None


def is_moment(cell: str) -> bool:
    """Whether the cell looks like a date or a time of day."""
    return _MOMENT.fullmatch(_plain(cell)) is not None


def is_value(cell: str) -> bool:
    return is_number(cell.removesuffix("%")) or is_moment(cell)


def without_unit(cell: str) -> str:
    return _split_unit(_plain(cell))[0]


@cache
def _grouped(decimal: str) -> re.Pattern[str]:
    """The pattern of a number whose thousands are set apart."""
    mark = "," if decimal == "." else "."
    return re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}' ]\d{{3}})+(?:[{decimal}]\d*)?")


def guess_decimal(cells: Iterable[str], file: str) -> str:
    """The decimal mark, judged by the numbers that can be read in one way only."""
    marked = [cell for cell in map(without_unit, cells) if _NUMBER.fullmatch(cell)]
    commas = [cell for cell in marked if cell.rfind(",") > cell.rfind(".")]
    if not commas:
        return "."
    points = [cell for cell in marked if cell.rfind(".") > cell.rfind(",")]
    for_comma = sum(not re.fullmatch(_grouped("."), cell) for cell in commas)
    for_point = sum(not re.fullmatch(_grouped(","), cell) for cell in points)
    if for_comma == for_point == 0:
        raise DataError(
            f"In {file}, the comma in {commas[0]!r} could mark decimals or thousands. "
            "Add --decimal , for decimals or --decimal . for thousands."
        )
    return "," if for_comma > for_point else "."


def doubtful_points(cells: Iterable[str]) -> list[str]:
    """The numbers such as 1.234, unless another shows that points mark decimals or thousands."""
    numbers = [cell for cell in map(without_unit, cells) if "." in cell and _NUMBER.fullmatch(cell)]
    doubtful = (re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", cell) for cell in numbers)
    return numbers if all(doubtful) else []


def _split_unit(cell: str) -> tuple[str, str]:
    match = _WITH_UNIT.fullmatch(cell)
    return (match[1], match[2]) if match else (cell, "")


def _number(cell: str, decimal: str) -> float:
    if _grouped(decimal).fullmatch(cell):
        cell = cell.translate(_THOUSANDS_MARKS[decimal])
    # Swapped, so that a stray point is refused rather than read in the other convention.
    # Before an exponent, though, a point can only be a decimal one.
    if decimal == "," and not _SCIENTIFIC.fullmatch(cell):
        cell = cell.translate(_SWAPPED_MARKS)
    try:
        return math.nan if "_" in cell else float(cell)
    except ValueError:
        return _number(_FORTRAN.sub("e", cell), ".") if _FORTRAN.search(cell) else math.nan


def to_number(cell: str, decimal: str) -> tuple[float, str]:
    """One cell's number, or NaN, and the unit that is written after it."""
    cell = _plain(cell)
    if cell in SWITCHES:
        return SWITCHES[cell], ""
    number, unit = _split_unit(cell)
    return _number(number, decimal), unit


def to_numbers(
    column: pd.Series, decimal: str
) -> tuple[Float[np.ndarray, " row"], Bool[np.ndarray, " row"]]:
    """The column's numbers, and which cells hold something else. Those and blanks are NaN."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan), np.zeros(len(column), bool)
    if column.dtype.kind in "mM":
        return np.full(len(column), np.nan), column.notna().to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, kinds = pd.factorize(column)
        numbers, spoilt = to_numbers(pd.Series(kinds.astype(object), dtype=object), decimal)
        return np.append(numbers, np.nan)[codes], np.append(spoilt, False)[codes]
    cells = [_plain(cell) for cell in column.astype("string").fillna("").tolist()]
    filled = np.array([cell not in MISSING for cell in cells], bool)
    if set(cells) - MISSING <= SWITCHES.keys():
        return np.array([SWITCHES.get(cell, np.nan) for cell in cells], float), np.zeros_like(
            filled
        )
    parts = [_split_unit(cell) for cell in cells]
    if len({unit for (_, unit), is_filled in zip(parts, filled, strict=True) if is_filled}) == 1:
        cells = [number for number, _ in parts]
    numbers = np.array([_number(cell, decimal) for cell in cells], float)
    return numbers, filled & np.isnan(numbers)


def holds_numbers(column: pd.Series, decimal: str) -> bool:
    """Whether the column is meant as numbers, even if some cells are spoilt."""
    if column.dtype.kind in "biuf":
        return bool(column.notna().any())
    numbers, spoilt = to_numbers(column, decimal)
    nearly = sum(is_number(str(cell).strip("$€£%() ")) for cell in column.to_numpy()[spoilt][:1000])
    count = np.count_nonzero(~np.isnan(numbers)) + nearly * max(spoilt.sum() / 1000, 1)
    return bool(count and count >= spoilt.sum() / 4)
