"""What stands above the data: titles, names and units."""

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from whyworld.core.errors import DataError
from whyworld.data.options import WHITESPACE
from whyworld.data.tables.cells import (
    SPREADSHEET_ERROR,
    is_missing,
    is_quantity,
    is_value,
    without_unit,
)
from whyworld.formats.text.layout import (
    PREAMBLE_LINES,
    body_sample,
    is_comment,
    is_rule,
    split,
)

_UNIT = re.compile(
    r"[\[(].*[\])]|.*[°%/²³].*|-|[munkµμch]?(s|m|g|v|a|n|w|pa|hz|nm|l|j|bar)|[kcf]|deg ?[cf]?"
    r"|sec(ond)?s?|min(ute)?s?|h(ou)?rs?|h|rad|rpm|ppm|psi|percent|celsius|volts?|units?",
    re.IGNORECASE,
)


class Head(NamedTuple):
    """What stands above the data."""

    start: int
    """The index of the first line of data."""
    names: list[str] | None
    units: list[str]
    titles: int


def find_head(lines: Sequence[str], separator: str, file: str) -> Head:
    """Find the header: a line with words where the lines below it have numbers."""
    body = _Body([split(line, separator) for line in body_sample(lines)])
    rows = [_header_cells(line, separator, body.width) for line in lines[:PREAMBLE_LINES]]
    start = _first_data_line(lines, rows, body)
    if start is None or not any(
        is_quantity(cell) for line in lines[start : start + 50] for cell in split(line, separator)
    ):
        raise DataError(
            f"{file} has no rows of numbers. It should be a table with a column per signal and "
            "a row per moment; if it is one, name what divides its cells with --separator."
        )
    above = [at for at in range(start) if not is_rule(lines[at])]
    while above and is_comment(lines[above[-1]]) and len(rows[above[-1]]) != body.width:
        above.pop()
    if len(above) > 1 and body.is_spoilt(rows[above[-1]]) and body.is_heading(rows[above[-2]]):
        start = above.pop()
    names, units = _names_and_units([rows[at] for at in above], body)
    return Head(start, names, units, start - (names is not None) - bool(units))


class _Body:
    """What rows of data look like, by a sample of them."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.rows, self.width = rows, statistics.mode(map(len, rows))
        words = [(at, cell) for row in rows for at, cell in enumerate(row) if _is_word(cell)]
        self._with_units = self._mostly(at for at, cell in words if is_quantity(cell))
        self.worded = self._mostly(at for at, _ in words) - self._with_units
        # Lines that ran together must not make every other one look half empty.
        self._used = max(len(_filled(row[: self.width])) for row in rows)

    def _mostly(self, columns: Iterable[int]) -> set[int]:
        return {at for at, count in Counter(columns).items() if count > len(self.rows) / 2}

    def _measured(self, row: list[str]) -> list[str]:
        """The cells in columns of values."""
        cells = (without_unit(c) if at in self._with_units else c for at, c in enumerate(row))
        return [cell for at, cell in enumerate(cells) if at not in self.worded]

    def is_full(self, row: list[str]) -> bool:
        return len(_filled(row)) > self._used / 2

    def is_data(self, row: list[str]) -> bool:
        cells = self._measured(row)
        values, words = sum(map(is_value, cells)), sum(map(_is_word, cells))
        return values > words if values else not (words or _is_units(row))

    def is_heading(self, row: list[str]) -> bool:
        return self.is_full(row) and not self.is_data(row) and not any(map(is_value, row))

    def is_labelled(self, row: list[str]) -> bool:
        """Whether it starts with a word where the data has a value."""
        return 0 not in self.worded and any(map(_is_word, self._measured(row)[:1]))

    def is_spoilt(self, row: list[str]) -> bool:
        """Whether it is a row of data after all, with errors in most of its cells."""
        cells = self._measured(row)
        starts_well = any(map(is_value, cells[:1])) and not _is_units(row[1:])
        return len(row) == self.width and (starts_well or any(map(SPREADSHEET_ERROR.match, cells)))


def _first_data_line(lines: Sequence[str], rows: list[list[str]], body: _Body) -> int | None:
    def is_data(at: int) -> bool:
        return not is_comment(lines[at]) and not is_rule(lines[at]) and body.is_data(rows[at])

    # Settings above the header may have a label, and then a number for each column.
    heading = 0
    for at, row in enumerate(rows):
        if is_data(at) and body.is_full(row) and not body.is_labelled(row):
            break
        heading = at if body.is_heading(row) and not is_comment(lines[at]) else heading
    start, is_first = None, True
    for at, row in enumerate(rows):
        if at < heading or not is_data(at) or (is_first and _is_numbered_header(row, body)):
            start = None
        elif start is None and (body.is_full(row) or not is_first):
            start = at
        # A lone line of numbers may be part of the title; a few in a row are the data.
        if start is not None and (at >= start + 2 or (not is_first and body.is_full(row))):
            break
        is_first = is_first and not body.is_full(row)
    return start


def _names_and_units(above: list[list[str]], body: _Body) -> tuple[list[str] | None, list[str]]:
    """Under the names may stand units, or lines that say the same of several columns."""
    at = len(above) - 1
    while at > 0 and body.is_full(names := above[at - 1]):
        under = above[at]
        describes = _repeats(under) and body.is_heading(names)
        is_units = at == len(above) - 1 and _is_units(under, names)
        if len(names) < min(body.width, len(under)) or not (describes or is_units):
            break
        at -= 1
    if not above or not (body.is_full(above[at]) or _lacks_only_an_index(above[at], body)):
        return None, []
    return above[at], above[at + 1] if at + 1 < len(above) else []


def _lacks_only_an_index(row: list[str], body: _Body) -> bool:
    """As `,x` does, which is only half full."""
    return len(row) == body.width and not row[0].strip() and all(map(_is_word, row[1:]))


def _header_cells(line: str, separator: str, width: int) -> list[str]:
    """The names may be set apart in another way than the numbers, as `numpy.savetxt` has it."""
    bare = line.lstrip("# ") if is_comment(line) else line
    row = split(bare, separator)
    if len(row) == width:
        return row
    others = [split(bare, other) for other in ",;\t"] if len(row) < width else []
    if separator == "\t":
        others.append(_filled(row))
    others = [cells for cells in others if all(map(_is_word, cells))]
    if separator == WHITESPACE:
        bare = re.sub(r"^(%|//) ", "", bare).strip()
        # In aligned columns, a single space is part of a name.
        others += [re.split(gap, bare) for gap in (r"\s{2,}|\t", r"\s+(?![\[(\s])")]
    return next((cells for cells in others if len(cells) == width), row)


def _filled(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _repeats(row: list[str]) -> bool:
    return len(set(_filled(row))) < len(_filled(row))


def _is_word(cell: str) -> bool:
    return not (is_value(cell) or is_missing(cell))


def _is_units(row: list[str], names: list[str] | None = None) -> bool:
    cells = _filled(row)
    known = sum(bool(_UNIT.fullmatch(c)) and not SPREADSHEET_ERROR.match(c) for c in cells)
    if names is None:
        return known == len(cells) > 0
    return known >= len(cells) / 2 and len(cells) <= len(_filled(names))


def _is_numbered_header(row: list[str], body: _Body) -> bool:
    """Such as `time,1,2,3`, or the `0,1,2` that pandas writes above unnamed columns."""
    if not all(re.fullmatch(r"\s*\d*\s*", cell) or _is_word(cell) for cell in row):
        return False
    if body.is_labelled(row):
        return True
    counted = row[1:] if row[0] == "" else row
    has_fractions = any(re.search(r"[.,]\d", cell) for cell in body.rows[-1][1:])
    return len(counted) > 1 and has_fractions and counted == list(map(str, range(len(counted))))
