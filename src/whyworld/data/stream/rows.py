"""From cells to the numbers of a model's columns, and from rows to runs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from jaxtyping import Float

from whyworld.core.kinds import Labels, whole_turns
from whyworld.core.schema import Schema
from whyworld.data.actions import among, held_note, lacking_note
from whyworld.data.columns.conditions import Comparison, comparisons
from whyworld.data.columns.matching import check_count, column_order
from whyworld.data.columns.names import Columns
from whyworld.data.columns.roles import renames_for
from whyworld.data.kinds.labels import value_of
from whyworld.data.kinds.parts import split
from whyworld.data.notes import listed
from whyworld.data.options import ReadOptions
from whyworld.data.sentinels import patience
from whyworld.data.stream.frames import Framer
from whyworld.data.stream.grids import Row, Sink
from whyworld.data.stream.moments import TimeReader
from whyworld.data.stream.notes import LiveNotes
from whyworld.data.stream.numbers import UNREADABLE, NumberReader, is_blank
from whyworld.data.tables.cells import DECIMAL_COMMAS
from whyworld.data.tables.episodes import find_roles
from whyworld.data.tables.table import Table
from whyworld.data.timing.times import EMPTY_TIMES


class RowReader:
    """Takes the data rows of one table, once it has been told the columns."""

    def __init__(
        self,
        like: Schema,
        options: ReadOptions,
        file: str,
        notes: LiveNotes,
        sink: Sink,
        usual: Float[np.ndarray, "2 column"],
    ) -> None:
        """`usual` bounds the real values of each observation and action, to tell error codes by."""
        self.like = like = like.in_columns()
        self.options, self.file, self.notes = options, file, notes
        self.count = 0
        self.cells_needed = 0
        self._framer = Framer(like, options.stride, file, notes, sink)
        self._times = TimeReader(options.dayfirst, notes)
        self._labels: list[str] = ["", ""]
        self._is_kept, self._is_running = True, False
        self._actions = np.full(len(like.actions), np.nan)
        self._holds = np.zeros(len(like.actions), int)
        self._longest_holds = np.array([*map(like.longest_trusted_hold, like.actions)], int)
        self._usual, self._coded = usual, np.zeros(usual.shape[1], int)
        self._kinds = [like.labels.get(name) for name in like.observations + like.actions]
        self._periods, self._latest = like.periods, np.zeros(len(like.observations))

    def recognises(self, columns: Columns) -> bool:
        """Whether any of the model's columns is there by name."""
        renamed = columns.renamed(renames_for(self.options, self.like))
        return any(renamed.find(name) is not None for name in self.like.observations)

    def use_columns(self, sample: Table, decimal: str | None) -> None:
        """Find the model's columns among those of a table's first rows."""
        like, options, notes = self.like, self.options, self.notes
        columns = sample.columns.renamed(renames_for(options, like))
        sample = replace(sample, columns=columns, decimal=decimal or ".")
        is_chosen = options.observations is not None or options.actions is not None
        present = like if is_chosen else among(like, columns)
        roles, places = find_roles(sample, options, present, notes), {}
        for role in ("observations", "actions"):
            found, names = getattr(roles.signals, role), getattr(present, role)
            own = Columns(tuple(columns.names[at] for at in found), self.file)
            check_count(own, names, role)
            order = column_order(own, names, role, notes)
            places |= {name: found[at] for name, at in zip(names, order, strict=True)}
        signals = [places.get(name) for name in like.observations + like.actions]
        if lacking := [name for name in like.observations + like.actions if name not in places]:
            notes.add(lacking_note(lacking))
        if decimal == "," and options.decimal is None:
            notes.add(DECIMAL_COMMAS)
        self._use(columns, signals, [roles.episode, roles.environment], roles.time, decimal)
        self._is_array = False
        if roles.time is not None:
            self._times.use_column(sample, roles.time, self._numbers)
            self.cells_needed = max(self.cells_needed, self._times.cells_needed)

    def use_model_order(self) -> None:
        """Rows will hold the observations, then the actions, and nothing else."""
        names = self.like.observations + self.like.actions
        self._use(Columns(names, self.file), [*range(len(names))], [None, None], None, ".")
        self._is_array = True

    def _use(
        self,
        columns: Columns,
        signals: Sequence[int | None],
        labels: list[int | None],
        time: int | None,
        decimal: str | None,
    ) -> None:
        self._where = comparisons(columns, self.options.where)
        self._signals, self._label_columns, self._is_timed = signals, labels, time is not None
        self._numbers = NumberReader(decimal, self.notes)
        self._names = columns.names
        used = [*signals, *labels, *(comparison.at for comparison in self._where)]
        self.cells_needed = max(at or 0 for at in used) + 1
        if time is None and self.like.step is not None:
            step = self.like.step
            self.notes.add(f"With no times given, frames were taken to be {step:.4g} s apart")

    def add(self, cells: Sequence[Any]) -> None:
        self._begin_row()
        if self._has_new_label(cells):
            self.end_run()
        was_kept, self._is_kept = self._is_kept, all(self._meets(one, cells) for one in self._where)
        if not self._is_kept:
            self.notes.add("Rows left out by --where", count=1)
            if was_kept:
                self.end_run()
            return
        values = np.array([*map(partial(self._value, cells), self._signals, self._kinds)])
        if not np.isfinite(values).all():
            self._note_holes(values)
        self._blank_codes(values)
        time = self._times.read(cells) if self._is_timed else math.nan
        if self._is_timed and math.isnan(time):
            self.notes.add(EMPTY_TIMES, count=1)
        self._pass_on(values, time)
        self._is_running = True

    def _value(self, cells: Sequence[Any], at: int | None, labels: Labels | None) -> float:
        """Read one signal's cell. An unknown label must not stop a monitor."""
        if at is None or labels is None:
            return math.nan if at is None else self._numbers.read(cells, at)
        cell = cells[at]
        if self._is_array and not isinstance(cell, str) and cell in labels.values:
            return cell
        if (value := value_of(_label(cell), labels)) is None:
            name, known = self._names[at], listed(labels.names)
            self.notes.add(f"Cells of {name!r} that are none of {known}, taken as missing", count=1)
        return math.nan if value is None else value

    def add_garbled(self) -> None:
        self._begin_row()
        self.notes.add("Garbled lines, taken as missing rows", count=1)
        # A run does not begin with one, since it has no time.
        if self._is_kept and self._is_running:
            self._pass_on(np.full(len(self._signals), np.nan), math.nan)

    def end_run(self) -> None:
        self._framer.end_run()
        self._is_running = False
        self._actions = np.full(len(self._actions), np.nan)

    def _begin_row(self) -> None:
        self.notes.row = self.count
        self.count += 1

    def _has_new_label(self, cells: Sequence[Any]) -> bool:
        """A label that is written only where it changes holds until the next."""
        before = self._labels
        self._labels = [
            old if at is None else _label(cells[at]) or old
            for at, old in zip(self._label_columns, before, strict=True)
        ]
        return self._labels != before

    def _meets(self, comparison: Comparison, cells: Sequence[Any]) -> bool:
        number = self._numbers.read(cells, comparison.at)
        if comparison.threshold is not None and number != UNREADABLE:
            return not math.isnan(number) and comparison.compare(number, comparison.threshold)
        label = _label(cells[comparison.at])
        return (
            comparison.is_equality and label != "" and comparison.compare(label, comparison.value)
        )

    def _note_holes(self, values: np.ndarray) -> None:
        width, missing = len(self.like.observations), np.isnan(values)
        self.notes.add("Missing values", count=int(missing[:width].sum()))
        for name in compress(self.like.actions, missing[width:]):
            self.notes.add(held_note(name), count=1)
        for at in np.flatnonzero(values == UNREADABLE).tolist():
            name, values[at] = self._names[self._signals[at] or 0], np.nan
            self.notes.add(f"Cells of {name!r} that are not numbers, taken as missing", count=1)

    def _blank_codes(self, values: np.ndarray) -> None:
        """Take error codes for missing values, until one has lasted long enough to be a fault."""
        is_unusual = (values < self._usual[0]) | (values > self._usual[1])
        if not is_unusual.any():
            self._coded[:] = 0
            return
        rows = patience(values, self._usual, np.arange(len(values)) < len(self.like.observations))
        self._coded = (self._coded + 1) * (rows > 0)
        for at in np.flatnonzero((rows > 0) & (self._coded <= rows)).tolist():
            name = (self.like.observations + self.like.actions)[at]
            self.notes.add(f"Error codes in {name}, taken as missing", count=1)
            values[at] = np.nan

    def _pass_on(self, values: np.ndarray, time: float) -> None:
        width = len(self.like.observations)
        missing = np.isnan(values[width:])
        self._holds = (self._holds + 1) * missing
        self._actions = np.where(missing, self._actions, values[width:])
        actions = np.where(self._holds > self._longest_holds, np.nan, self._actions)
        like, observations = self.like, self._unwrapped(values[:width])
        if like.labels:
            observations = split(observations, like.observations, like.labels)
            actions = split(actions, like.actions, like.labels)
        self._framer.add(Row(self.count - 1, time, observations, actions))

    def _unwrapped(self, observations: np.ndarray) -> np.ndarray:
        if self._periods is not None:
            observations = observations - whole_turns(observations - self._latest, self._periods)
            self._latest = np.where(np.isnan(observations), self._latest, observations)
        return observations


def _label(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    # A row of floats turns the label 1 into 1.0.
    return "" if is_blank(cell) else str(cell).removesuffix(".0")
