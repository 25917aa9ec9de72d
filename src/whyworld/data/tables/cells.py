"""Numbers as people and spreadsheets write them."""

import math
import re
import statistics
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from whyworld.core.errors import DataError

Cells = np.ndarray | pd.Index
"""One column of a batch: an array of numbers, an array of text or None, or an index of moments."""

MISSING = frozenset(
    ["", "nan", "-nan", "na", "n/a", "n.a.", "#n/a", "<na>", "nat", "null", "none", "-", "--", "?"]
) | {"\u2013", "\u2014", "\\n", "---", ".", "#nv", "#n/d", "nan(ind)", "-nan(ind)"}
SPREADSHEET_ERROR = re.compile(
    r"#(N/[AD]|NV\b|[A-Z/0_\u00a1\u00bf\u0410-\u042f]+[!?]|##)|Err:\d{3}$"
)
"""How a formula that failed begins, in any language, and the marks of a column too narrow."""
DECIMAL_COMMAS = "Commas in numbers were read as decimal marks"
SWITCHES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "on": 1.0, "off": 0.0}
_SWITCH = "on or off"
_PLAIN = str.maketrans({"\u2212": "-", "\u2013": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"})
_PLAIN |= {ord(sign) + 0xFEE0: sign for sign in "0123456789+-.,"}  # Their full-width forms.
_NUMBER = re.compile(
    r"[-+]?((\d+([.,' ]\d{3})*([.,]\d+|\.)?|[.,]\d+)((e[-+]?|d[-+])\d+)?|inf(inity)?)"
)
# Accountants put a negative number in brackets, and business software puts its sign last.
_NEGATIVE = re.compile(r"\( ?([.,]?\d[\d.,' ]*(?:e[-+]?\d+)?%?) ?\)|([.,]?\d[\d.,']*) ?-")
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
    cell = (cell if cell.isascii() else cell.translate(_PLAIN)).strip().lstrip("'").lower()
    if cell.endswith((")", "-")) and (found := _NEGATIVE.fullmatch(cell)):
        return f"-{found[1] or found[2]}"
    return cell


def is_missing(cell: str) -> bool:
    """Tell whether a cell is blank, one of the words for that, or a formula that failed."""
    return _plain(cell) in MISSING or SPREADSHEET_ERROR.match(cell.strip()) is not None


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(_plain(cell)) is not None


def may_be_number(cell: str) -> bool:
    """Tell whether a cell has a digit, or is a word that stands for a number."""
    return any(map(str.isdigit, cell)) or not math.isnan(_quantity(cell, ".")[0])


def is_moment(cell: str) -> bool:
    """Tell whether the cell looks like a date or a time of day."""
    return _MOMENT.fullmatch(_plain(cell)) is not None


def is_value(cell: str) -> bool:
    """Tell whether a cell is a number, a percentage or a moment."""
    return is_number(cell.removesuffix("%")) or is_moment(cell)


def is_quantity(cell: str) -> bool:
    """Tell whether a cell is a value, or a number with a unit after it."""
    return is_value(cell) or is_number(without_unit(cell))


def without_unit(cell: str) -> str:
    """Return a cell without the unit after its number."""
    return _split_unit(_plain(cell))[0]


@cache
def _grouped(decimal: str) -> re.Pattern[str]:
    """The pattern of a number whose thousands are set apart."""
    mark = "," if decimal == "." else "."
    return re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}' ]\d{{3}})+(?:[{decimal}]\d*)?")


def guess_decimal(cells: Iterable[str], file: str) -> str:
    """Return the decimal mark, judged by the numbers that can be read in one way only."""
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
    """Return the numbers such as 1.234, unless another shows what their point marks."""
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


def _quantity(cell: str, decimal: str) -> tuple[float, str | None]:
    """Return one cell's number, or NaN, and its unit. A blank cell has None for that."""
    if not decimal and ("," in cell or "." in cell) and is_number(cell):
        return math.nan, ""
    # Most cells are plain, and the full reading takes twenty times as long.
    if "_" not in cell and not (decimal == "," and "." in cell):
        try:
            number = float(cell.replace(",", ".") if decimal == "," else cell)
        except ValueError:
            pass
        else:
            return number, None if math.isnan(number) else ""
    if is_missing(cell):
        return math.nan, None
    cell = _plain(cell)
    if cell in SWITCHES:
        return SWITCHES[cell], _SWITCH
    number, unit = _split_unit(cell)
    return _number(number, decimal or "."), unit


class Quantities(NamedTuple):
    """The number in each cell of a column, or NaN, and the unit that is written after it.

    Words such as on and off count as a unit of their own.
    """

    numbers: Float[np.ndarray, " row"]
    units: Shaped[np.ndarray, " row"] | None = None
    """None for a blank cell. None in all where the cells were plain numbers."""

    @classmethod
    def of(cls, cells: Cells, decimal: str) -> Self:
        """Read cells whose numbers have this decimal mark."""
        if cells.dtype.kind in "biuf":
            return cls(np.asarray(cells, float))
        if cells.dtype.kind in "mM":
            return cls(np.full(len(cells), np.nan), _no_units(pd.isna(cells)))
        if decimal == ".":
            # Most columns hold nothing but plain numbers, which NumPy reads five times as fast.
            with suppress(TypeError, ValueError):
                if "_" not in "".join(cells.tolist()):
                    return cls(np.asarray(cells, float))
        codes, words = pd.factorize(cells)
        return cls.of_words(codes, words.tolist(), decimal)

    @classmethod
    def of_words(
        cls, codes: Int[np.ndarray, " row"], words: list[str | None], decimal: str
    ) -> Self:
        """Read the cells `words[codes]`, where the code -1 is a blank too."""
        read = [_quantity(word or "", decimal) for word in words]
        numbers, units = zip(*read, (math.nan, None), strict=True)
        return cls(np.array(numbers)[codes], np.array(units, object)[codes])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return those of several batches as one."""
        if len(parts) == 1:
            return parts[0]
        numbers = np.concatenate([np.zeros(0), *(part.numbers for part in parts)])
        if all(part.units is None for part in parts):
            return cls(numbers)
        units = [_no_units(np.isnan(read)) if units is None else units for read, units in parts]
        return cls(numbers, np.concatenate(units))

    def shared_unit(self) -> str:
        """Return the unit that every filled cell has, or else no unit."""
        units = set() if self.units is None else {*self.units.tolist()} - {None}
        return units.pop() if len(units) == 1 else ""

    def commonest_unit(self) -> str:
        """Return the unit that most of the finite numbers have."""
        units = [] if self.units is None else self.units[np.isfinite(self.numbers)].tolist()
        return statistics.mode(units or [""])

    def is_switch(self) -> bool:
        """Tell whether the numbers are mostly words such as on and off."""
        return self.commonest_unit() == _SWITCH

    def units_of_numbers(self) -> list[str]:
        """Return the units of the finite numbers, in the order in which they first appear."""
        is_read = np.isfinite(self.numbers)
        if self.units is None:
            return [""] * bool(is_read.any())
        return list(dict.fromkeys(self.units[is_read].tolist()))

    def with_plain_switches(self) -> Self:
        """Return the same with on and off as numbers like any other."""
        if self.units is None:
            return self
        return self._replace(units=np.where(self.units == _SWITCH, "", self.units))

    def in_unit(self, unit: str) -> tuple[Float[np.ndarray, " row"], Bool[np.ndarray, " row"]]:
        """Return the numbers in this unit, and which cells hold something else. Those are NaN."""
        if self.units is None and not unit:
            return self.numbers, np.zeros(len(self.numbers), bool)
        units = _no_units(np.isnan(self.numbers)) if self.units is None else self.units
        numbers = np.where(units == unit, self.numbers, np.nan)
        return numbers, np.isnan(numbers) & np.not_equal(units, None)  # pyright: ignore


def _no_units(is_blank: Bool[np.ndarray, " row"]) -> Shaped[np.ndarray, " row"]:
    return np.array(["", None], object)[is_blank.astype(np.int8)]
