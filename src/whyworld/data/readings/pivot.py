"""From a row per reading to a column per tag."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from whyworld.core.errors import DataError, WhyworldError
from whyworld.core.kinds import shortest
from whyworld.core.schema import Schema
from whyworld.data import limits
from whyworld.data.columns.names import Columns, natural_order, tidy
from whyworld.data.columns.roles import choose_actions, renames_for
from whyworld.data.kinds.angles import guess_angle
from whyworld.data.kinds.labels import MOST_GUESSED_LABELS
from whyworld.data.notes import Caution, Notes, listed
from whyworld.data.options import ReadOptions
from whyworld.data.readings.layout import Layout, find_layout, series_of, without_repeated_headers
from whyworld.data.readings.quality import bad_readings
from whyworld.data.readings.ticks import Sources, shared_ticks, sources
from whyworld.data.spool import Spool
from whyworld.data.tables.batches import Batch
from whyworld.data.tables.cells import Cells, Quantities, is_missing, is_number
from whyworld.data.tables.episodes import row_labels
from whyworld.data.tables.table import Table, Words
from whyworld.data.timing.daylight import across_repeated_hours
from whyworld.data.timing.times import Times, read_times

Rows = Int[np.ndarray, " _reading"]

_BAD = Caution("Readings of bad quality, taken as missing")
_WORDS = Caution("Words among a tag's numbers, taken as missing")
_UNTIMED = Caution("Readings with no time, left out")
_TWICE = Caution("Readings left out, since a later row has the same tag and time")


def with_column_per_tag(
    table: Table, options: ReadOptions, like: Schema | None, notes: Notes, spool: Spool | None
) -> Table:
    """Return a table of readings with a column for its clock and each tag, and others unchanged."""
    written = table.columns
    table = replace(table, columns=written.renamed(renames_for(options, like)))
    if (layout := find_layout(table, options, like)) is None:
        return replace(table, columns=written)
    table = without_repeated_headers(table, layout.value)
    # Rows may come in any order, so a reading's neighbours do not tell its time.
    if (is_timed := table.filled(layout.time)).any():
        notes.add(_UNTIMED, table.file, count=int((table.filled(layout.value) & ~is_timed).sum()))
        table = table.take(is_timed)
    tags, file = _tags(table, layout.tags), table.file
    _note_layout(table, layout, tags, options, notes)
    times = read_times(table, layout.time, options, like, notes)
    labels = [row_labels(table, at, "") for at in layout.labels]
    values = _Values(table, layout, tags, notes)
    commanded = _commanded(Columns((written.names[layout.time], *tags.names), file), options, like)
    batches, made_up = [], dict[str, None]()
    for run in _groups(series_of([label.codes for label in labels], len(table))):
        readings = {
            int(tags.codes[run[rows[0]]]): _in_order(table, run[rows], times, values, notes)
            for rows in _groups(tags.codes[run])
        }
        ticks = shared_ticks([moments for _, moments in readings.values() if len(moments)], file)
        cells, count = [_clock_cells(ticks.times, times.origin)], len(ticks.times)
        for tag, name in enumerate(tags.names):
            rows, moments = readings.get(tag, (run[:0], np.zeros(0)))
            if len(rows) == 0:
                cells.append(np.full(count, np.nan))
                continue
            found = sources(moments, ticks, is_held=tag + 1 in commanded or values.is_discrete[tag])
            made_up |= {name: None} if found.is_made_up else {}
            cells.append(values.at_ticks(tag, rows, found))
        cells += [np.full(count, label.names[label.codes[run[0]]], object) for label in labels]
        batch = Batch(tuple(cells), count)
        batches.append(batch if spool is None else batch.on_disk(spool, file))
    if made_up:
        text = f"Tags that were interpolated or held between their readings: {listed(made_up, 6)}"
        notes.add(Caution(text), file)
    names = written.names[layout.time], *tags.names, *(written.names[at] for at in layout.labels)
    return Table(tuple(batches), Columns(names, file), table.decimal, clock=0)


def _tags(table: Table, places: Sequence[int]) -> Words:
    """Return each row's tag. They are numbered by name, so that every export has one order."""
    parts = [row_labels(table, places[0], ""), *map(table.words, places[1:])]
    series = series_of([part.codes for part in parts], len(table))
    limits.check_width(int(series.max()) + 1, table.file)
    firsts = np.unique(series, return_index=True)[1].tolist()
    names = [tidy(".".join(filter(None, (p.names[p.codes[row]] for p in parts)))) for row in firsts]
    ordered = sorted(set(names), key=natural_order)
    return Words(pd.Index(ordered).get_indexer(pd.Index(names))[series], ordered)


def _note_layout(
    table: Table, layout: Layout, tags: Words, options: ReadOptions, notes: Notes
) -> None:
    names = table.columns.names
    if options.long is None:
        named_by = " and ".join(names[at] for at in layout.tags)
        notes.add(
            f"Each row was taken for one reading of {names[layout.value]}, with a column for each "
            f"{named_by}; --long names other columns, or none"
        )
    used = {*layout.tags, layout.value, layout.time, *layout.labels, *layout.flags}
    # What only describes a tag, such as its unit, is no loss.
    lost = [
        name
        for at, name in enumerate(names)
        if at not in used
        and not table.holds_moments(at)
        and series_of([tags.codes, table.words(at, as_written=False).codes], len(table)).max()
        >= len(tags.names)
    ]
    if lost:
        notes.add(Caution(f"Columns beside the readings were left out: {listed(lost)}"), table.file)


def _commanded(columns: Columns, options: ReadOptions, like: Schema | None) -> list[int]:
    with suppress(WhyworldError):  # Choosing among the finished columns says what is wrong.
        renamed = columns.renamed(renames_for(options, like))
        return choose_actions(renamed, options, like, (0,), lambda _: ())[0]
    return []


def _groups(codes: Int[np.ndarray, " row"]) -> list[Rows]:
    """Return the rows of each code that occurs."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


class _Values:
    """The value of each reading. A tag's are numbers, or else words such as on and off."""

    def __init__(self, table: Table, layout: Layout, tags: Words, notes: Notes) -> None:
        is_bad = np.zeros(len(table), bool)
        for at in layout.flags:
            is_bad |= bad_readings(table, at, notes)
        notes.add(_BAD, table.file, count=int(is_bad.sum()))
        read = table.quantities(layout.value)
        self.numbers = np.full(len(table), np.nan)
        """For a tag of words, each one's place in `_words`."""
        self.is_discrete: list[bool] = []
        self._is_worded: list[bool] = []
        self._words = Words(np.zeros(0, int), [])
        for every in _groups(tags.codes):
            rows = every[~is_bad[every]]
            own = Quantities(read.numbers[rows], None if read.units is None else read.units[rows])
            numbers, is_word = own.in_unit(own.commonest_unit())
            is_worded = own.is_switch() or is_word.sum() > np.isfinite(numbers).sum()
            _check_marks(table, layout.value, rows[is_word])
            if is_worded:
                numbers = self._places(table, layout.value, rows)
            else:
                notes.add(_WORDS, table.file, count=int(is_word.sum()))
            self.numbers[rows] = np.where(np.isinf(numbers), np.nan, numbers)
            known = numbers[np.isfinite(numbers)]
            is_coded = not (known % 1).any() and len(pd.unique(known)) <= MOST_GUESSED_LABELS
            self._is_worded.append(bool(is_worded))
            self.is_discrete.append(bool(is_worded or is_coded))

    def _places(self, table: Table, at: int, rows: Rows) -> Float[np.ndarray, " reading"]:
        if not self._words.names:
            self._words = table.words(at)
        codes, names = self._words
        places, used = pd.factorize(codes[rows])
        is_blank = np.array([is_missing(names[code]) for code in used.tolist()])
        return np.where(is_blank[places], np.nan, codes[rows])

    def at_ticks(self, tag: int, rows: Rows, found: Sources) -> Cells:
        """Return a tag's cells, from the readings in these rows."""
        own = np.append(self.numbers[rows], np.nan)
        values, change = own[found.earlier], own[found.later] - own[found.earlier]
        if self._is_worded[tag]:
            places, used = pd.factorize(values)
            return np.array([*(self._words.names[int(code)] for code in used), None], object)[
                places
            ]
        if not found.share.any():
            return values
        angle = guess_angle([own])
        change = change if angle is None else shortest(change, np.array(angle.period))
        between = values + found.share * change
        return np.where(
            found.share > 0, between if angle is None else angle.wrapped(between), values
        )


def _check_marks(table: Table, at: int, unread: Rows) -> None:
    """Refuse a number in the other decimal mark, which must not pass for a word."""
    if len(unread) and any(map(is_number, (cells := table.take(unread)).words(at).names)):
        codes, words = cells.words(at)
        cells.take(np.array([*map(is_number, words)])[codes]).numbers(at)


def _in_order(
    table: Table, rows: Rows, times: Times, values: _Values, notes: Notes
) -> tuple[Rows, Float[np.ndarray, " reading"]]:
    """Return one tag's rows and times by time, with the last of any that share one."""
    steps = np.diff(times.seconds[rows])
    is_reversed = (steps < 0).sum() > (steps > 0).sum()
    rows = rows[::-1] if is_reversed else rows
    seconds = across_repeated_hours(times.seconds[rows], times.origin, notes, table.file)
    order = np.argsort(seconds, kind="stable")[: np.isfinite(seconds).sum()]
    rows, seconds = rows[order], seconds[order]
    is_last = np.diff(seconds, append=np.inf) > 0
    differs = ~is_last & (abs(np.diff(values.numbers[rows], append=np.nan)) > 0)
    # One tag in several runs or on several devices, as against a few readings sent again.
    if differs.sum() > max(len(rows) / 4, 1):
        raise DataError(
            f"{table.place(int(rows[differs.argmax()]))}, a tag has several values at one time, as "
            f"it does in {differs.sum():,} rows. Name the column that tells runs apart with "
            "--episode, or every column that names a signal, as in --long DEVICE,TAG,VALUE."
        )
    notes.add(_TWICE, table.file, count=int(differs.sum()))
    return rows[is_last], seconds[is_last]


def _clock_cells(seconds: Float[np.ndarray, " tick"], origin: pd.Timestamp | None) -> Cells:
    if origin is None:
        return seconds
    return origin + pd.to_timedelta(np.rint(seconds * 1e6).astype(np.int64), "us")
