"""Single cells as numbers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from whyworld.core.errors import DataError
from whyworld.data.notes import Notes
from whyworld.data.tables.cells import (
    DECIMAL_COMMAS,
    guess_decimal,
    is_missing,
    is_number,
    to_number,
    without_unit,
)

UNREADABLE = math.inf
"""What a cell becomes that is neither a finite number nor empty."""


def is_blank(cell: Any) -> bool:
    return is_missing(cell) if isinstance(cell, str) else pd.isna(cell) is True


class NumberReader:
    """Without a decimal mark, it takes that of the first row to show one."""

    def __init__(self, decimal: str | None, notes: Notes) -> None:
        self._decimal, self._notes = decimal, notes
        self._units: dict[int, str] = {}
        """What each column's first number had written after it."""

    def read(self, cells: Sequence[Any], at: int) -> float:
        cell = cells[at]
        if not isinstance(cell, str):
            try:
                number = float(cell)
            except (TypeError, ValueError, OverflowError):
                return math.nan if is_blank(cell) else UNREADABLE
            return UNREADABLE if math.isinf(number) else number
        if self._decimal is None and ("," in cell or "." in cell):
            self._find_decimal(cells)
            if self._decimal is None and is_number(cell):
                return UNREADABLE
        # Most cells are plain, and the full reading takes twenty times as long.
        if "_" not in cell and not (self._decimal == "," and "." in cell):
            try:
                number = float(cell.replace(",", ".") if self._decimal == "," else cell)
            except ValueError:
                pass
            else:
                if math.isfinite(number):
                    self._units.setdefault(at, "")
                    return number
        if is_missing(cell):
            return math.nan
        number, unit = to_number(cell, self._decimal or ".")
        is_read = math.isfinite(number) and self._units.setdefault(at, unit) == unit
        return number if is_read else UNREADABLE

    def _find_decimal(self, cells: Sequence[str]) -> None:
        numbers = [without_unit(cell) for cell in cells if "," in cell or "." in cell]
        if any(map(is_number, numbers)):
            with suppress(DataError):
                self._decimal = guess_decimal(numbers, "")
        if self._decimal == ",":
            self._notes.add(DECIMAL_COMMAS)
