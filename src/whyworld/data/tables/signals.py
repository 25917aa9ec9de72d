"""Which of a table's columns are measurements, and which only count or label its rows."""

import re

import numpy as np

from whyworld.data.columns.names import numbered, words_of
from whyworld.data.kinds.counters import unwrapped_count, wrap_period
from whyworld.data.kinds.labels import MOST_LABELS
from whyworld.data.notes import Caution, Notes, listed
from whyworld.data.tables.table import Table
from whyworld.data.timing.times import is_date_alone

_INDEX_NAME = re.compile(r"c1|unnamed: \d+|index|row|#", re.IGNORECASE)
_COUNTER_NAME = re.compile(
    r"((row|record|rec|sample|scan|line|frame|packet|message|msg|seq|sequence|step|tick|entry) ?)?"
    r"(index|idx|id|no|nr|num|number|count|counter|cnt)?|[ink]"
)
_VERDICT_WORDS = {"label", "labels", "class", "truth", "changepoint", "outlier", "abnormal"}
_VERDICT_WORDS |= {"fault", "faults", "faulty", "failure", "anomaly", "anomalous", "attack"}
# Filtering and joining leave holes and restarts in an index.
_SHARE_COUNTED = 0.75
# A short ramp may be a signal. One that keeps to a step of exactly 1 for so long is none.
_FEWEST_UNNAMED = 100


def numeric_columns(table: Table, free: list[int], notes: Notes) -> list[int]:
    """Return those of the `free` columns that hold measurements, and note the rest."""
    names, file = table.columns.names, table.file
    free = [at for at in free if at not in table.from_path]
    numeric = [at for at in free if table.holds_numbers(at) and not is_date_alone(table, at)]
    if others := [names[at] for at in free if at not in numeric]:
        notes.add(Caution(f"Columns without numbers were left out: {listed(others)}"), file)
    if aside := [at for at in numeric if _is_aside(table, at)]:
        left_out = listed(names[at] for at in aside)
        notes.add(Caution(f"Columns with no name and few cells were left out: {left_out}"), file)
        numeric = [at for at in numeric if at not in aside]
    if len(numeric) > 1 and _is_row_index(table, numeric[0]):
        notes.add("The first column only counts rows, and was left out", file)
        numeric = numeric[1:]
    if 0 < len(counters := [at for at in numeric if is_row_counter(table, at)]) < len(numeric):
        left_out = listed(names[at] for at in counters)
        notes.add(f"Columns that only count rows were left out: {left_out}", file)
        numeric = [at for at in numeric if at not in counters]
    for at in [at for at in numeric if is_verdict(table, at)]:
        text = (
            f"{names[at]!r} seems to label the rows, and was left out; --environment takes it for "
            "conditions, and --observations for a signal"
        )
        notes.add(Caution(text), file)
        numeric.remove(at)
    return numeric


def is_verdict(table: Table, at: int) -> bool:
    """Tell whether a column says which rows are faulty, as `label` or `is_anomaly` does."""
    if not _VERDICT_WORDS & {*words_of(re.sub(r"\d+", " ", table.columns.names[at]))}:
        return False
    numbers = table.read_numbers(at)[0]
    values = np.unique(numbers[np.isfinite(numbers)])
    return len(values) <= MOST_LABELS and not (values % 1).any()


def is_row_counter(table: Table, at: int) -> bool:
    """Tell whether a column goes up by one in each row, but for where it wraps or rows are lost."""
    is_named = _COUNTER_NAME.fullmatch(" ".join(words_of(table.columns.names[at]))) is not None
    start = table.start.read_numbers(at)[0]
    if len(start) < 3 or np.isinf(start).any():
        return False
    if (np.diff(start) == 1).mean() < _SHARE_COUNTED or (start % 1 > 0).any():
        return False
    numbers = table.read_numbers(at)[0]
    period = wrap_period([numbers])
    steps = np.diff(numbers if period is None else unwrapped_count(numbers, period))
    if (steps == 1).mean() < _SHARE_COUNTED:
        return False
    return is_named or bool((steps >= 1).all() and (period or len(steps) >= _FEWEST_UNNAMED))


def _is_aside(table: Table, at: int) -> bool:
    """Such as a sum that somebody worked out beside a sheet's table."""
    names = table.columns.names
    is_unnamed = names[at] == f"c{at + 1}" and names[:at] != numbered("c", at)
    return is_unnamed and table.filled(at).sum() < len(table) / 10


def _is_row_index(table: Table, at: int) -> bool:
    names = table.columns.names[at:]
    is_unnamed = names[0] == f"c{at + 1}"
    if not (is_unnamed or _INDEX_NAME.fullmatch(names[0])) or any(
        table.filled(earlier).any() for earlier in range(at)
    ):
        return False
    numbers = table.read_numbers(at)[0]
    is_whole = np.isfinite(numbers).all() and not (numbers % 1).any()
    if len(numbers) < 2 or "f" in table.kinds(at) or not is_whole:
        return False
    steps = np.diff(numbers)
    if is_unnamed and names[1] == f"c{at + 2}":
        return bool(len(steps) > 8 and (steps == 1).all())
    # Filtering and joining leave holes and restarts in an index.
    return bool((steps > 0).mean() >= 0.75)
