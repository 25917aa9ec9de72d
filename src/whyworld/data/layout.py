"""Where the cells, the header and the data are in lines of text."""

import csv
import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from whyworld.data.cells import is_missing, is_number, is_value
from whyworld.data.options import WHITESPACE
from whyworld.spec.errors import DataError

PREAMBLE_LINES = 200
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


def split(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        line = line.replace("\t", " ").strip()
    if '"' not in line:
        return line.split() if separator == WHITESPACE else line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def body_sample(lines: Sequence[str]) -> Sequence[str]:
    """Lines from all over the file, but past any title."""
    skip = min(len(lines) // 2, PREAMBLE_LINES)
    count = max(3, min(60, 50_000 // len(lines[-1])))
    return lines[skip :: max((len(lines) - skip) // count, 1)]


def guess_separator(sample: Sequence[str], decimal: str | None) -> str:
    """The rarer a character is inside cells, the sooner it is believed."""

    def divides(separator: str) -> bool:
        rows = [split(line, separator) for line in sample]
        return sum(len(row) > 1 and any(map(is_value, row)) for row in rows) >= len(rows) / 2

    for separator in "\t;|":
        if divides(separator):
            return separator
    if all(is_number(cell) for line in sample for cell in line.split()) and (
        decimal == "," or any(len(line.split()) > 1 for line in sample)
    ):
        return WHITESPACE
    if divides(","):
        return ","
    if all(is_number(line.removesuffix("%")) for line in sample):
        return "\t"
    if divides(WHITESPACE) and sum(", " in line for line in sample) < len(sample) / 4:
        return WHITESPACE
    # With no number to go by, as when all but the first rows are blank.
    return max(",;\t", key=lambda separator: sum(line.count(separator) for line in sample))


def find_head(lines: Sequence[str], separator: str, file: str) -> Head:
    """The header is a line with words where the lines below it have numbers."""
    body = [split(line, separator) for line in body_sample(lines)]
    width = statistics.mode(len(row) for row in body)
    worded = {
        at
        for at in range(width)
        if sum(_is_word(row[at]) for row in body if at < len(row)) > len(body) / 2
    }
    # Lines that ran together must not make every other one look half empty.
    used = max(sum(bool(cell.strip()) for cell in row[:width]) for row in body)

    def is_full(row: list[str]) -> bool:
        return sum(bool(cell.strip()) for cell in row) > used / 2

    def is_data(line: str, row: list[str]) -> bool:
        cells = [cell for at, cell in enumerate(row) if at not in worded]
        values, words = sum(map(is_value, cells)), sum(map(_is_word, cells))
        return not is_comment(line) and (values > words or not words) and not _is_units(row)

    above: list[list[str]] = []
    start = None
    for index, line in enumerate(lines[:PREAMBLE_LINES]):
        row = _header_cells(line, separator, width)
        is_first = not any(map(is_full, above))
        if not is_data(line, row) or (is_first and _is_numbered_header(row, body, worded)):
            start = None
        elif start is None and (is_full(row) or not is_first):
            start = index
        # A lone line of numbers may be part of the title; a few in a row are the data.
        if start is not None and (index >= start + 2 or (not is_first and is_full(row))):
            break
        above.append(row)
    if start is None or not any(
        is_value(c) for line in lines[start:][:50] for c in split(line, separator)
    ):
        raise DataError(
            f"{file} has no rows of numbers. It should be a table with a column per signal and "
            "a row per moment; if it is one, name what divides its cells with --separator."
        )
    above, units = above[:start], []
    if len(above) > 1 and is_full(above[-2]) and len(above[-2]) >= min(width, len(above[-1])):
        units = above.pop() if _is_units(above[-1], above[-2]) else []
    while above and is_comment(lines[len(above) - 1]) and len(above[-1]) != width:
        above.pop()
    names = above.pop() if above and is_full(above[-1]) else None
    return Head(start, names, units, len(above))


def is_comment(line: str) -> bool:
    """Spreadsheet errors such as #N/A begin with the same sign."""
    return line.startswith("#") and not re.match(r"#(N/A|[A-Z/0]+[!?]|##)", line)


def _header_cells(line: str, separator: str, width: int) -> list[str]:
    bare = line.lstrip("# ") if is_comment(line) else line
    row = split(bare, separator)
    if separator == WHITESPACE and len(row) != width:
        # In aligned columns, a single space is part of a name.
        for pattern in (r"\s{2,}|\t", r"\s+(?![\[(\s])"):
            if len(wide := re.split(pattern, bare.strip())) == width:
                return wide
    return row


def _is_word(cell: str) -> bool:
    return not (is_missing(cell) or is_value(cell))


def _is_units(row: list[str], names: list[str] | None = None) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    known = sum(_UNIT.fullmatch(cell) is not None for cell in cells)
    if names is None:
        return known == len(cells) > 0
    return known >= len(cells) / 2 and len(cells) <= sum(bool(name.strip()) for name in names)


def _is_numbered_header(row: list[str], body: list[list[str]], worded: set[int]) -> bool:
    """Such as `time,1,2,3`, or the `0,1,2` that pandas writes above unnamed columns."""
    if not all(re.fullmatch(r"\s*\d*\s*", cell) or _is_word(cell) for cell in row):
        return False
    if _is_word(row[0]) and 0 not in worded:
        return True
    counted = row[1:] if row[0] == "" else row
    has_fractions = any(re.search(r"[.,]\d", cell) for cell in body[-1][1:])
    return len(counted) > 1 and has_fractions and counted == list(map(str, range(len(counted))))
