"""From a column's cells to labels, and from one set of labels to another."""

import re
from collections.abc import Iterable
from itertools import chain

import numpy as np
from jaxtyping import Float

from whyworld.core.errors import DataError
from whyworld.core.kinds import Labels
from whyworld.data.columns.names import folded, natural_order, words_of
from whyworld.data.notes import listed
from whyworld.data.tables.cells import MISSING, SWITCHES, is_missing
from whyworld.data.tables.table import Table

MOST_LABELS = 32
MOST_GUESSED_LABELS = 12
_CODE_WORDS = {"action", "category", "code", "gear", "mode", "state", "status"}
_PAIRS = ("false", "true"), ("no", "yes"), ("off", "on")


def is_named_like_a_code(name: str) -> bool:
    """Tell whether a name is like `gear` or `valve_state`, unlike `gear_ratio`."""
    return bool(_CODE_WORDS & {*words_of(name)[-1:]})


def _is_blank(label: str) -> bool:
    # Among words, this one is a choice like the others.
    return is_missing(label) and folded(label) != "none"


def as_label(number: float) -> str:
    """Return a number as the text of a label."""
    return f"{number + 0:.15g}"


def labels_of(names: Iterable[str]) -> Labels:
    """Return the distinct labels in order. Case is ignored, and the first spelling is kept."""
    spelt: dict[str, str] = {}
    for name in names:
        spelt.setdefault(folded(name), name)
    labels = Labels(names=tuple(sorted(spelt.values(), key=natural_order)))
    if labels.codes is None:
        return labels
    return Labels(names=tuple(map(as_label, sorted(labels.codes))))


def value_of(label: str, labels: Labels) -> float | None:
    """Return the number that stands for a label, NaN for a blank, or None for an unknown one."""
    if _is_blank(label):
        return np.nan
    label = folded(label)
    if labels.switch and label in SWITCHES:
        return SWITCHES[label]
    for name, value in zip(labels.names, labels.values.tolist(), strict=True):
        if label == folded(name):
            return value
    if label in MISSING:
        return np.nan
    if re.fullmatch(r"[-+]?\d+\.\d*|[-+]?\d+", label):
        code = as_label(float(label))
        if labels.switch or code in labels.names:
            return float(label) if labels.switch else value_of(code, labels)
    return None


def unseen(place: str, column: str, label: str, labels: Labels) -> DataError:
    """Return the refusal of a label that the model does not know."""
    plain = f" If it is a quantity, fit with --kinds {column}=number." * bool(labels.codes)
    return DataError(
        f"{place}, column {column!r} holds {label!r}, but the model knows only "
        f"{listed(labels.names)}. Correct that cell, leave such rows out with "
        f'--where "{column} != {label}", or fit a new model on data that has it.{plain}'
    )


def column_values(
    table: Table, at: int, known: Labels | None, is_category: bool
) -> tuple[Float[np.ndarray, " row"], Labels | None]:
    """Return a column as numbers, and the labels that they stand for if it has words."""
    name = table.columns.names[at]
    # Parsing takes a column of "None" alone for an empty one.
    if not (table.kinds(at) & set("ObM") or (known and not table.filled(at).any())):
        return table.numbers(at), None
    is_coded = is_category or is_named_like_a_code(name)
    if not (known or is_coded or _is_switch(table, at)) and table.holds_numbers(at):
        return table.numbers(at), None
    places, cells = table.words(at)
    filled = [str(cell) for cell in cells if not _is_blank(cell)]
    labels = known or _switch(filled)
    is_few = len(filled) <= MOST_GUESSED_LABELS
    is_words = is_category or is_few or not table.holds_numbers(at)
    if labels is None and is_words and 0 < len(filled) <= MOST_LABELS:
        labels = labels_of(filled)
    if labels is None and is_category:
        raise too_many(name, len(filled))
    if labels is None or (labels.codes and not known):
        return table.numbers(at), None
    values = [value_of(cell, labels) for cell in cells]
    if None in values:
        first = values.index(None)
        raise unseen(table.place(int((places == first).argmax())), name, str(cells[first]), labels)
    return np.array(values, float)[places], labels


def too_many(name: str, count: int) -> DataError:
    """Return the refusal of a category with too many labels, or none."""
    return DataError(
        f"{name!r} has {count:,} different values, and a category may have from 1 to "
        f"{MOST_LABELS}. Merge some, or leave it out of --kinds."
    )


def _is_switch(table: Table, at: int) -> bool:
    batches = (batch.words(at, as_written=False).names for batch in table.in_batches())
    return _switch(chain.from_iterable(batches)) is not None


def _switch(cells: Iterable[str]) -> Labels | None:
    """Off and on, spelt as these cells have them."""
    spelt: dict[float, str] = {}
    for cell in map(str.strip, cells):
        if cell.casefold() in SWITCHES:
            spelt.setdefault(SWITCHES[cell.casefold()], cell)
        elif not is_missing(cell):
            return None
    if not spelt:
        return None
    example = next(iter(spelt.values()))
    style = str.upper if example.isupper() else str.title if example.istitle() else str.lower
    off, on = next(pair for pair in _PAIRS if example.casefold() in pair)
    return Labels(names=(spelt.get(0, style(off)), spelt.get(1, style(on))), switch=True)
