"""`--where`: comparisons of a column with a value, parsed and never evaluated as code."""

import operator
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Bool

from whyworld.data.cells import holds_numbers
from whyworld.data.table import Table
from whyworld.spec.errors import SettingError

_OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_COMPARISON = re.compile(rf"([^<>=]+?)({'|'.join(_OPERATORS)})([^<>=]+)")
_AND = re.compile(r"\sand\s|&&?|,(?=[^,]*[<>=])", re.IGNORECASE)


def rows_where(table: Table, where: str | Sequence[str] | None) -> Bool[np.ndarray, " row"]:
    """The rows that meet every comparison. An empty cell meets none."""
    kept = np.ones(len(table.cells), bool)
    for entry in map(str, [where] if isinstance(where, str) else where or ()):
        for text in [entry] if _COMPARISON.fullmatch(entry) else _AND.split(entry):
            kept &= _compare(table, text)
    return kept


def _compare(table: Table, text: str) -> Bool[np.ndarray, " row"]:
    refusal = SettingError(
        f'--where takes a column, a comparison and a value, such as "speed > 0" or '
        f'"mode == auto", not {text.strip()!r}. Join several with "and".'
    )
    match = _COMPARISON.fullmatch(text)
    if match is None:
        raise refusal
    name, sign, value = (part.strip().strip("'\"`") for part in match.groups())
    compare, at = _OPERATORS[sign], table.columns.select_one(name, "--where")
    is_equality = compare in (operator.eq, operator.ne)
    if is_equality and not holds_numbers(table.column(at), table.decimal):
        labels = table.labels(at)
        return compare(labels, value) & (labels != "")
    switches = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}
    try:
        threshold = float(switches.get(value.lower(), value))
    except ValueError:
        raise refusal from None
    numbers = table.numbers(at)
    return compare(numbers, threshold) & ~np.isnan(numbers)


def stretches(kept: Bool[np.ndarray, " row"], *labels: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each run of kept rows within which no label changes."""
    changes = np.any([values[1:] != values[:-1] for values in (kept, *labels)], axis=0)
    edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(kept)]
    return [(start, stop) for start, stop in pairwise(edges) if kept[start]]
