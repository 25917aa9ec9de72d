"""How lines of text divide into cells, and which lines hold none."""

import csv
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from whyworld.data.options import WHITESPACE, ReadOptions
from whyworld.data.tables.cells import SPREADSHEET_ERROR, is_number, is_quantity
from whyworld.formats.text.lines import Lines

PREAMBLE_LINES = 200
FILLED = re.compile(r"""[^\s,;|"]""")
_SURELY_FILLS = np.array([byte < 128 and bool(FILLED.match(chr(byte))) for byte in range(256)])


def split(line: str, separator: str) -> list[str]:
    """Return the cells of one line."""
    if separator == WHITESPACE:
        line = line.replace("\t", " ").strip()
    if '"' not in line:
        return line.split() if separator == WHITESPACE else line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def body_sample(lines: Sequence[str]) -> Sequence[str]:
    """Return lines from all over the file, but past any title."""
    skip = min(len(lines) // 2, PREAMBLE_LINES)
    count = max(3, min(60, 50_000 // len(lines[-1])))
    return lines[skip :: max((len(lines) - skip) // count, 1)]


def separator_of(lines: Sequence[str], options: ReadOptions) -> str:
    """Return the separator that the user named, or else guess it from the lines."""
    sample = body_sample(lines) if len(lines[-1]) < 10**5 else [lines[-1][: 10**4]]
    return options.separator_character() or _guess_separator(sample, options.decimal)


def _guess_separator(sample: Sequence[str], decimal: str | None) -> str:
    """The rarer a character is inside cells, the sooner it is believed."""

    def divides(separator: str) -> bool:
        rows = [split(line, separator) for line in sample]
        valued = sum(len(row) > 1 and any(map(is_quantity, row)) for row in rows)
        return valued >= len(rows) / 2

    def numbers(separator: str) -> int:
        return sum(is_quantity(cell) for line in sample for cell in split(line, separator))

    def widths(separator: str) -> set[int]:
        return {len(split(line, separator)) for line in sample}

    for separator in "\t;|":
        # Between commas, a remark may hold one of these.
        if divides(separator) and numbers(",") < numbers(separator) + len(sample):
            is_aligned = separator == "\t" and len(widths("\t")) > 1 == len(widths(WHITESPACE))
            return WHITESPACE if is_aligned and numbers(WHITESPACE) == numbers("\t") else separator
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


def filled_lines(lines: Lines) -> Bool[np.ndarray, " line"]:
    """Flag the lines that hold more than separators."""
    is_filled = _SURELY_FILLS[lines.first_bytes]
    # A quoted or empty first cell leaves it to the next byte.
    is_open = ~is_filled & (np.diff(lines.edges) > 1)
    is_filled[is_open] = _SURELY_FILLS[lines.content[lines.edges[:-1][is_open] + 1]]
    is_filled[~is_filled] = [bool(FILLED.search(line)) for line in lines.take(~is_filled)]
    return is_filled


def comment_lines(lines: Lines) -> Bool[np.ndarray, " line"]:
    """Flag the lines that are comments."""
    is_marked = lines.first_bytes == ord("#")
    is_marked[is_marked] = [*map(is_comment, lines.take(is_marked))]
    return is_marked


def is_comment(line: str) -> bool:
    """Tell whether a line is a comment. Spreadsheet errors such as #N/A begin alike."""
    return line.startswith("#") and not SPREADSHEET_ERROR.match(line)


def is_rule(line: str) -> bool:
    """Tell whether a line is a rule, such as the dashes under a header."""
    return re.fullmatch(r"[-=_:+|,;\s]+", line) is not None and ("---" in line or "==" in line)
