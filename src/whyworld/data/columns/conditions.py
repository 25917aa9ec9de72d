"""`--where`: comparisons of a column with a value, parsed and never evaluated as code."""

import operator
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from whyworld.core.errors import SettingError
from whyworld.data.columns.names import Columns
from whyworld.data.tables.cells import SWITCHES, holds_numbers
from whyworld.data.tables.table import Table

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


class Comparison(NamedTuple):
    text: str
    at: int
    compare: Callable[[Any, Any], Any]
    value: str
    threshold: float | None
    """The value as a number, if it is one. Otherwise the comparison is == or !=."""

    @property
    def is_equality(self) -> bool:
        return self.compare in (operator.eq, operator.ne)


def comparisons(columns: Columns, where: str | Sequence[str] | None) -> list[Comparison]:
    return [
        _parse(columns, text)
        for entry in map(str, [where] if isinstance(where, str) else where or ())
        for text in ([entry] if _COMPARISON.fullmatch(entry) else _AND.split(entry))
    ]


def rows_where(table: Table, where: str | Sequence[str] | None) -> Bool[np.ndarray, " row"]:
    """The rows that meet every comparison. An empty cell meets none."""
    kept = np.ones(len(table.cells), bool)
    for one in comparisons(table.columns, where):
        if one.is_equality and not holds_numbers(table.column(one.at), table.decimal):
            labels = table.labels(one.at)
            kept &= one.compare(labels, one.value) & (labels != "")
        elif one.threshold is None:
            raise _refusal(one.text)
        else:
            numbers = table.numbers(one.at)
            kept &= one.compare(numbers, one.threshold) & ~np.isnan(numbers)
    return kept


def _parse(columns: Columns, text: str) -> Comparison:
    match = _COMPARISON.fullmatch(text)
    if match is None:
        raise _refusal(text)
    name, sign, value = (part.strip().strip("'\"`") for part in match.groups())
    try:
        threshold = float(SWITCHES.get(value.lower(), value))
    except ValueError:
        threshold = None
    at = columns.select_one(name, "--where")
    comparison = Comparison(text, at, _OPERATORS[sign], value, threshold)
    if threshold is None and not comparison.is_equality:
        raise _refusal(text)
    return comparison


def _refusal(text: str) -> SettingError:
    return SettingError(
        f'--where takes a column, a comparison and a value, such as "speed > 0" or '
        f'"mode == auto", not {text.strip()!r}. Join several with "and".'
    )


def stretches(kept: Bool[np.ndarray, " row"], *labels: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each run of kept rows within which no label changes."""
    changes = np.any([values[1:] != values[:-1] for values in (kept, *labels)], axis=0)
    edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(kept)]
    return [(start, stop) for start, stop in pairwise(edges) if kept[start]]
