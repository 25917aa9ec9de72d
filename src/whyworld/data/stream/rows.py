"""From a stream's batches to the numbers of a model's columns. A bad cell is a missing one."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.core.errors import DataError
from whyworld.core.kinds import Labels, whole_turns
from whyworld.core.schema import Schema
from whyworld.data.actions import among, held_note, lacking_note
from whyworld.data.columns.conditions import Comparison, comparisons
from whyworld.data.columns.matching import check_count, column_order
from whyworld.data.columns.names import Columns
from whyworld.data.columns.roles import renames_for
from whyworld.data.kinds.labels import value_of
from whyworld.data.kinds.parts import split
from whyworld.data.notes import Notes, listed
from whyworld.data.options import ReadOptions
from whyworld.data.readings.layout import find_layout
from whyworld.data.sentinels import patience
from whyworld.data.stream.frames import Framer, Sink
from whyworld.data.tables.episodes import find_roles
from whyworld.data.tables.table import Table, Words
from whyworld.data.timing.times import StreamClock
from whyworld.data.trajectories import Episode

BATCH_ROWS = 4096
"""A source yields no more at once, which bounds the memory of a stream."""


class RowReader:
    """A row reader takes the batches of one stream, once it has been told the columns."""

    def __init__(
        self,
        like: Schema,
        options: ReadOptions,
        file: str,
        notes: Notes,
        sink: Sink,
        usual: Float[np.ndarray, "2 column"],
    ) -> None:
        """`usual` bounds the real values of each observation and action, to tell error codes by."""
        self.like = like = like.in_columns()
        self.options, self.file, self.notes = options, file, notes
        self.count = 0
        self.cells_needed = 0
        """A shorter row does not reach every column in use."""
        self._names, self._width = like.observations + like.actions, len(like.observations)
        self._framer = Framer(like, options.stride, file, notes, sink)
        self._clock = StreamClock(options, like, notes)
        self._run_labels = ["", ""]
        self._is_running = False
        self._actions = np.full(len(like.actions), np.nan)
        self._holds = np.zeros(len(like.actions), int)
        self._longest_holds = np.array([*map(like.longest_trusted_hold, like.actions)], int)
        self._usual, self._coded = usual, np.zeros(len(self._names), int)
        counters = np.array([like.counters.get(name, 0) for name in like.observations], float)
        self._periods = counters + (0 if like.periods is None else like.periods)
        # An angle starts within half a turn of 0, and a counter wherever it is.
        self._latest = np.where(counters > 0, np.nan, 0)

    def recognises(self, columns: Columns) -> bool:
        """Tell whether any of the model's columns is there by name."""
        renamed = columns.renamed(renames_for(self.options, self.like))
        names = self.like.observations or self.like.actions
        return any(renamed.find(name) is not None for name in names)

    def use_columns(self, sample: Table) -> None:
        """Find the model's columns among those of a table's first rows."""
        like, options, notes = self.like, self.options, self.notes
        columns = sample.columns.renamed(renames_for(options, like))
        sample = replace(sample, columns=columns)
        if not self.recognises(sample.columns) and find_layout(sample, options, like):
            raise DataError(
                f"{self.file} has a row per reading, and a stream needs a row per moment, with a "
                "column for each signal. Give it those, or use `diagnose` on the whole file."
            )
        present = like if options.chooses_signals else among(like, columns)
        roles, places = find_roles(sample, options, present, notes), {}
        for role in ("observations", "actions"):
            found, names = getattr(roles.signals, role), getattr(present, role)
            chosen = Columns(tuple(columns.names[at] for at in found), self.file)
            check_count(chosen, names, role)
            order = column_order(chosen, names, role, notes)
            places |= {name: found[at] for name, at in zip(names, order, strict=True)}
        if lacking := [name for name in self._names if name not in places]:
            notes.add(lacking_note(lacking))
        self._use(columns, places, [roles.episode, roles.environment], roles.time is not None)
        self._is_array = False
        if roles.time is not None:
            self.cells_needed = max(self.cells_needed, self._clock.use_column(sample, roles.time))

    def use_model_order(self) -> None:
        """Expect rows that hold the observations, then the actions, and nothing else."""
        places = {name: at for at, name in enumerate(self._names)}
        self._use(Columns(self._names, self.file), places, [None, None], False)
        self._is_array = True

    def _use(
        self, columns: Columns, places: dict[str, int], labels: list[int | None], is_timed: bool
    ) -> None:
        self._columns, self._where = columns, comparisons(columns, self.options.where)
        self._places, self._label_columns, self._is_timed = places, labels, is_timed
        self._units: dict[int, str] = {}
        """What each column's first number had written after it."""
        used = [*places.values(), *labels, *(comparison.at for comparison in self._where)]
        self.cells_needed = max(at or 0 for at in used) + 1
        if not is_timed and (step := self.like.step) is not None:
            self.notes.add(f"With no times given, frames were taken to be {step:.4g} s apart")

    def add(self, batch: Table) -> None:
        """Read the next rows, and pass on the frames that they complete."""
        rows, self.count = self.count + np.arange(len(batch)), self.count + len(batch)
        begins, kept = self._has_new_label(batch), np.ones(len(batch), bool)
        for comparison in self._where:
            kept &= self._meets(comparison, batch)
        self.notes.add_rows("Rows left out by --where", rows[~kept])
        batch, rows = batch.take(kept), rows[kept]
        if len(batch):
            values = self._values(batch, rows)
            times = self._clock.read(batch, rows) if self._is_timed else np.full(len(rows), np.nan)
            runs = np.cumsum(begins | ~kept)[kept]
            starts = np.flatnonzero(runs != np.concatenate([[0], runs[:-1]])).tolist()
            for start, stop in pairwise(sorted({0, *starts, len(rows)})):
                if start or runs[0]:
                    self.end_run()
                self._pass_on(values[start:stop], rows[start:stop], times[start:stop])
                self._is_running = True
        if not kept[-1]:
            self.end_run()

    def add_garbled(self) -> None:
        """Take a line that cannot be split into the table's cells for one missing row."""
        rows, self.count = np.array([self.count]), self.count + 1
        self.notes.add_rows("Garbled lines, taken as missing rows", rows)
        # A run does not begin with one, since it has no time.
        if self._is_running:
            self._pass_on(np.full((1, len(self._names)), np.nan), rows, np.full(1, np.nan))

    def end_run(self) -> None:
        """Pass on all that waits. Any later row begins a new run."""
        self._framer.end_run()
        self._is_running = False
        self._actions = np.full(len(self._actions), np.nan)
        self._latest[[name in self.like.counters for name in self.like.observations]] = np.nan

    def _has_new_label(self, batch: Table) -> Bool[np.ndarray, " row"]:
        """A label that is written only where it changes holds until the next."""
        is_new = np.zeros(len(batch), bool)
        for role, at in enumerate(self._label_columns):
            if at is not None:
                codes, names = _words(batch, at)
                labels = np.array(names, object)[codes]
                written = np.flatnonzero(labels != "")
                labels = np.concatenate([[self._run_labels[role]], labels[written]], dtype=object)
                is_new[written] |= labels[1:] != labels[:-1]
                self._run_labels[role] = labels[-1]
        return is_new

    def _meets(self, comparison: Comparison, batch: Table) -> Bool[np.ndarray, " row"]:
        numbers, is_word = self._numbers(batch, comparison.at)
        if comparison.threshold is None:
            return comparison.of_words(_words(batch, comparison.at))
        meets = comparison.of_numbers(numbers)
        if comparison.is_equality and is_word.any():
            meets |= is_word & comparison.of_words(_words(batch, comparison.at))
        return meets

    def _numbers(
        self, batch: Table, at: int
    ) -> tuple[Float[np.ndarray, " row"], Bool[np.ndarray, " row"]]:
        """Return a column's finite numbers, and which cells hold something else. Those are NaN."""
        quantities = batch.quantities(at).with_plain_switches()
        if at not in self._units and (units := quantities.units_of_numbers()):
            self._units[at] = units[0]
        numbers, spoilt = quantities.in_unit(self._units.get(at, ""))
        spoilt = spoilt | np.isinf(numbers)
        return np.where(spoilt, np.nan, numbers), spoilt

    def _coded_labels(
        self, batch: Table, at: int, labels: Labels
    ) -> tuple[Float[np.ndarray, " row"], Bool[np.ndarray, " row"]]:
        """Return the values of a column's labels, and which cells hold an unknown one."""
        codes, names = _words(batch, at)
        found = [value_of(name, labels) for name in names]
        values = np.array(found, float)[codes]
        unknown = np.array([value is None for value in found])[codes]
        if self._is_array:
            numbers = self._numbers(batch, at)[0]
            is_value = np.isin(numbers, labels.values)
            return np.where(is_value, numbers, values), unknown & ~is_value
        return values, unknown

    def _values(
        self, batch: Table, rows: Int[np.ndarray, " row"]
    ) -> Float[np.ndarray, "row column"]:
        values = np.full((len(rows), len(self._names)), np.nan)
        for place, name in enumerate(self._names):
            at, labels = self._places.get(name), self.like.labels.get(name)
            blank = np.ones(len(rows), bool) if at is None else np.zeros(len(rows), bool)
            if at is not None:
                values[:, place], spoilt = (
                    self._coded_labels(batch, at, labels) if labels else self._numbers(batch, at)
                )
                if not (blank := np.isnan(values[:, place])).any():
                    continue
                what = f"none of {listed(labels.names)}" if labels else "not numbers"
                text = f"Cells of {self._columns.names[at]!r} that are {what}, taken as missing"
                self.notes.add_rows(text, rows[spoilt])
                blank &= ~spoilt
            text = "Missing values" if place < self._width else held_note(name)
            self.notes.add_rows(text, rows[blank])
        self._blank_codes(values, rows)
        return values

    def _blank_codes(
        self, values: Float[np.ndarray, "row column"], rows: Int[np.ndarray, " row"]
    ) -> None:
        """Take error codes for missing values, until one has lasted long enough to be a fault."""
        if not ((values < self._usual[0]) | (values > self._usual[1])).any():
            self._coded[:] = 0
            return
        allowed = patience(values, self._usual, np.arange(len(self._names)) < self._width)
        lasted = _streaks(allowed > 0, self._coded)
        self._coded, is_code = lasted[-1], (allowed > 0) & (lasted <= allowed)
        for place in np.flatnonzero(is_code.any(axis=0)).tolist():
            text = f"Error codes in {self._names[place]}, taken as missing"
            self.notes.add_rows(text, rows[is_code[:, place]])
        values[is_code] = np.nan

    def _pass_on(
        self,
        values: Float[np.ndarray, "row column"],
        rows: Int[np.ndarray, " row"],
        times: Float[np.ndarray, " row"],
    ) -> None:
        like, observations = self.like, self._unwrapped(values[:, : self._width])
        observations = split(observations, like.observations, like.labels)
        actions = split(self._held(values[:, self._width :]), like.actions, like.labels)
        self._framer.add(Episode(observations, actions, "", self.file, rows, times))

    def _held(self, actions: Float[np.ndarray, "row action"]) -> Float[np.ndarray, "row action"]:
        """Fill each missing action from the row before, for as long as that can be trusted."""
        holds = _streaks(np.isnan(actions), self._holds)
        sources = np.maximum(np.arange(1, len(actions) + 1)[:, None] - holds, 0)
        held = np.concatenate([self._actions[None], actions])[sources, np.arange(actions.shape[1])]
        self._actions, self._holds = held[-1], holds[-1]
        return np.where(holds > self._longest_holds, np.nan, held)

    def _unwrapped(
        self, observations: Float[np.ndarray, "row observation"]
    ) -> Float[np.ndarray, "row observation"]:
        if self._periods.any():
            for row in observations:
                row -= whole_turns(np.nan_to_num(row - self._latest), self._periods)
                self._latest = np.where(np.isnan(row), self._latest, row)
        return observations


def _streaks(
    flags: Bool[np.ndarray, "row column"], before: Int[np.ndarray, " column"]
) -> Int[np.ndarray, "row column"]:
    """Return for how many rows on end each flag has been set, counting on from `before`."""
    counts = np.arange(1, len(flags) + 1)[:, None]
    return counts - np.maximum.accumulate(np.where(flags, -before, counts), axis=0)


def _words(batch: Table, at: int) -> Words:
    """A row of floats turns the label 1 into 1.0, which is undone."""
    codes, names = batch.words(at)
    return Words(codes, [name.removesuffix(".0") for name in names])
