"""What stands below the data: remarks, a spreadsheet's totals, and a line that was cut off."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np

from whyworld.data.options import WHITESPACE
from whyworld.data.tables.cells import is_missing, is_number, is_value
from whyworld.data.tables.table import Table
from whyworld.formats.text.layout import is_rule, split

SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum(me)?|average|avg|mean|median|mittelwert|moyenne|count"
    r"|(min|max)(imum)?|st(d|andard)?[. ]*(dev(iation)?)?|sd)\.?:?",
    re.IGNORECASE,
)
_LINES_COMPARED, _FEWEST_COMPARED = 1000, 20
_WHOLE_PART = re.compile(r"[-+]?(\d{1,20})")
_FEWEST_SUMMED = 10
# A sheet is saved with the digits that it shows.
_ROUNDING = 1e-3


def footer_length(lines: Sequence[str], separator: str) -> int:
    """Count the lines that close the table. The first of those given is data."""
    first, end = split(lines[0], separator), len(lines)
    while end > 1 and len(first) > 1 and _is_footer(lines, end - 1, first, separator):
        end -= 1
    return len(lines) - end


def _is_footer(lines: Sequence[str], at: int, first: list[str], separator: str) -> bool:
    row = split(lines[at], separator)
    place, label = next((pair for pair in enumerate(row) if pair[1].strip()), (0, ""))
    if is_rule(lines[at]):
        return True
    if is_missing(label) or is_value(label):
        return False
    # In a column of words, it may be a label like the others.
    is_stray = any(map(is_value, first[place : place + 1])) or not "".join(first[: place + 1])
    if SUMMARY.fullmatch(label.strip()):
        return is_stray or not any(label in line for line in islice(lines, at))
    if separator == WHITESPACE:
        return len(row) != len(first)
    return is_stray and not any(map(is_number, row))


def is_cut_off(lines: Sequence[str], separator: str) -> bool:
    """Tell whether the last line, which has no break, lacks cells or the end of a number."""
    *before, last = (split(line, separator) for line in lines[-_LINES_COMPARED:])
    if len(last) < min(map(len, before[-2:])):
        return True
    cell, written = last[-1].strip(), [text for cells in before[1:] if (text := cells[-1].strip())]
    if len(written) < _FEWEST_COMPARED or not cell:
        return False
    least = min(int(found[1]) if (found := _WHOLE_PART.match(text)) else 0 for text in written)
    # A lost digit takes a number to a tenth, and one decimal fewer may be an unwritten zero.
    is_tenth = (whole := _WHOLE_PART.fullmatch(cell)) is not None and 2 * int(whole[1]) < least
    return is_tenth or len(cell) < min(map(len, written)) - 1


def ends_in_sums(table: Table) -> bool:
    """Tell whether each number in the last row is the sum of those above it."""
    if len(table) <= _FEWEST_SUMMED:
        return False
    found, body, end = False, table.take(slice(-1)), table.take(slice(-1, None))
    for at in range(len(table.columns.names)):
        (last,), _ = end.read_numbers(at)
        if np.isfinite(last):
            above = body.read_numbers(at)[0]
            with np.errstate(all="ignore"):
                if not abs(np.nansum(above) - last) <= _ROUNDING * abs(last):
                    return False
            found |= abs(last) > 2 * np.nanmax(abs(above), initial=0)
    return bool(found)
