"""The actions, and any measurements, in the table beside a video or a folder of frames."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data.columns.roles import action_selector, choose_actions, renames_for
from whyworld.data.images.measurements import measured_columns
from whyworld.data.notes import Notes, listed
from whyworld.data.options import ReadOptions
from whyworld.data.tables.episodes import (
    check_order,
    counts_rows,
    matrix,
    time_column,
)
from whyworld.data.tables.signals import numeric_columns
from whyworld.data.tables.table import Table
from whyworld.data.timing.times import read_times

_COUNTER_NAME = re.compile(
    r"(frame|image|img|(time)?[ _]?step|row)s?[ _.]?(#|n[or]?|num(ber)?|id|idx|index|count(er)?)?"
    r"|index|idx|id|i|n|#",
    re.IGNORECASE,
)


class ActionLog(NamedTuple):
    """An action log is the actions beside a clip, with their times if it has any."""

    file: str
    names: tuple[str, ...]
    values: Float[np.ndarray, "row action"]
    times: Float[np.ndarray, " row"] | None
    time_column: str | None
    by_position: bool
    disturbances: tuple[str, ...]
    measured: tuple[str, ...]
    measurements: Float[np.ndarray, "row measurement"]


def read_actions(
    table: Table, options: ReadOptions, like: Schema | None, notes: Notes
) -> ActionLog:
    """Return the actions in the table beside a clip."""
    columns = table.columns.renamed(renames_for(options, like))
    table, selector = replace(table, columns=columns), action_selector(options, table.file)
    if len(table) == 0:
        raise DataError(f"{table.file} is empty. Give a row of actions per frame, or remove it.")
    clock = time_column(table, options, like, set(), notes)
    timed = () if clock is None else [clock]
    # What is named comes first, and the default actions are whatever is left.
    named_first = selector is not None or like is not None
    taken = {*timed, *(() if named_first else measured_columns(columns, options, like, {*timed}))}
    chosen, named = choose_actions(
        columns, options, like, taken, lambda taken: _default_actions(table, taken, notes)
    )
    measured = measured_columns(columns, options, like, {*timed, *chosen})
    for at in chosen + measured:
        columns.find(columns.names[at])  # Refuses a name that two columns share.
    times = name = None
    if clock is not None and not counts_rows(table, options):
        times, name = (
            read_times(table, clock, options, like, notes).seconds,
            columns.names[clock],
        )
        check_order(table, np.arange(len(times)), times)
    names = tuple(columns.names[at] for at in chosen)
    disturbances = tuple(columns.names[at] for at in named)
    by_position = selector is not None and columns.by_position(selector)
    actions = names, matrix(table, chosen), times, name, by_position, disturbances
    beside = tuple(columns.names[at] for at in measured), matrix(table, measured)
    return ActionLog(table.file, *actions, *beside)


def _default_actions(table: Table, taken: Collection[int], notes: Notes) -> list[int]:
    names = table.columns.names
    numeric = numeric_columns(table, [at for at in range(len(names)) if at not in taken], notes)
    counters = [at for at in numeric if _counts_frames(table, at)]
    if counters:
        left_out = listed(names[at] for at in counters)
        notes.add(f"Columns that only count frames were left out: {left_out}", table.file)
    chosen = [at for at in numeric if at not in counters]
    named = listed(names[at] for at in chosen) or "none"
    notes.add(f"Columns taken as actions, unless --actions names others: {named}", table.file)
    return chosen


def _counts_frames(table: Table, at: int) -> bool:
    if not _COUNTER_NAME.fullmatch(table.columns.names[at]):
        return False
    steps = np.diff(table.numbers(at))
    return bool(steps.any() and (steps >= 0).all() and not (steps % 1).any())
