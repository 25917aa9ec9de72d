"""`--where`: comparisons of a column with a value, parsed and never evaluated as code."""

import operator
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from whyworld.core.errors import SettingError
from whyworld.data.columns.names import Columns, plain_label
from whyworld.data.tables.cells import SWITCHES
from whyworld.data.tables.table import Table, Words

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
_QUOTES = "'\"`"
_AND = re.compile(r"\sand\s|&&?|,(?=[^,]*[<>=])", re.IGNORECASE)


class Comparison(NamedTuple):
    """A comparison holds one column against a number or a word."""

    text: str
    at: int
    compare: Callable[[Any, Any], Any]
    value: str
    threshold: float | None
    """The value as a number, if it is one. Otherwise the comparison is == or !=."""

    @property
    def is_equality(self) -> bool:
        return self.compare in (operator.eq, operator.ne)

    def of_numbers(self, numbers: Float[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
        """Flag the numbers that meet it. NaN does not."""
        return self.compare(numbers, self.threshold) & ~np.isnan(numbers)

    def of_words(self, words: Words) -> Bool[np.ndarray, " row"]:
        """Flag the words that meet it. A blank does not."""
        meets = [name != "" and self.compare(name, plain_label(self.value)) for name in words.names]
        return np.array(meets, bool)[words.codes]


def comparisons(columns: Columns, where: str | Sequence[str] | None) -> list[Comparison]:
    """Parse what --where says into comparisons of these columns."""
    return [_parse(columns, text) for text in _texts(where)]


def column_names_in(where: str | Sequence[str] | None) -> list[str]:
    """Return what --where calls the columns that it compares."""
    found = map(_COMPARISON.fullmatch, _texts(where))
    return [match[1].strip().strip(_QUOTES) for match in found if match]


def _texts(where: str | Sequence[str] | None) -> list[str]:
    return [
        text
        for entry in map(str, [where] if isinstance(where, str) else where or ())
        for text in ([entry] if _COMPARISON.fullmatch(entry) else _AND.split(entry))
    ]


def rows_where(table: Table, where: str | Sequence[str] | None) -> Bool[np.ndarray, " row"]:
    """Flag the rows that meet every comparison. An empty cell meets none."""
    kept = np.ones(len(table), bool)
    for comparison in comparisons(table.columns, where):
        if comparison.is_equality and not table.holds_numbers(comparison.at):
            kept &= comparison.of_words(table.words(comparison.at))
        elif comparison.threshold is None:
            raise _refusal(comparison.text)
        else:
            kept &= comparison.of_numbers(table.numbers(comparison.at))
    return kept


def _parse(columns: Columns, text: str) -> Comparison:
    match = _COMPARISON.fullmatch(text)
    if match is None:
        raise _refusal(text)
    name, sign, value = (part.strip().strip(_QUOTES) for part in match.groups())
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
    """Return the start and stop of each run of kept rows within which no label changes."""
    changes = np.any([values[1:] != values[:-1] for values in (kept, *labels)], axis=0)
    edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(kept)]
    return [(start, stop) for start, stop in pairwise(edges) if kept[start]]
