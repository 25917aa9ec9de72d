"""The shards of a file as one table, whose numbers stay on disk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from whyworld.core.errors import DataError
from whyworld.data.columns.names import Columns
from whyworld.data.kinds.labels import as_label
from whyworld.data.long.cache import Cache, Entry
from whyworld.data.long.columns import LONG_FRAMES
from whyworld.data.long.shards import MOST_WORDS
from whyworld.data.notes import Notes, listed
from whyworld.data.tables.cells import to_number, to_numbers
from whyworld.data.tables.table import Table
from whyworld.data.timing.times import Times, read_times

_SECONDS_APART = 1e-3
_WORDS_FOR_UNITS = 100


class _Shard(NamedTuple):
    entry: Entry
    number: int
    facts: dict[str, Any]

    def row(self, place: int | None, otherwise: float = np.nan) -> np.ndarray:
        if place is None:
            return np.full(self.facts["rows"], otherwise)
        return np.array(self.entry.array(self.number)[place])

    def of_column(self, at: int, name: str, otherwise: float = np.nan) -> np.ndarray:
        return self.row(self.facts["columns"][at].get(name), otherwise)


@dataclass(frozen=True, eq=False)
class StoredTable(Table):
    """A column of words is a categorical one. Among many numbers, a word is infinite."""

    shards: Sequence[_Shard] = ()
    unspelt: frozenset[int] = frozenset()
    """Columns of which only some words were kept."""
    strays: Mapping[int, pd.Series] = field(default_factory=dict)
    """The words that stand among many numbers."""
    mixed: Mapping[int, list[str]] = field(default_factory=dict)
    """The units of such columns, where their cells do not agree on one."""

    def labels(self, at: int) -> np.ndarray:
        column = self.column(at)
        if at in self.unspelt:
            raise DataError(
                f"In {self.file}, column {self.columns.names[at]!r} has too many different values "
                "to compare in so much data. Choose another column, or rows with --rows."
            )
        codes, kinds = pd.factorize(column)
        words = [as_label(one) if isinstance(one, float) else str(one) for one in kinds]
        return np.array([*words, ""], object)[codes]

    def numbers(self, at: int) -> Float[np.ndarray, " row"]:
        if at in self.mixed:
            raise DataError(
                f"In {self.file}, column {self.columns.names[at]!r} has numbers in several units: "
                f"{listed(unit or 'none' for unit in self.mixed[at])}. Convert them to one, or "
                "choose other columns with --observations."
            )
        if at in self.strays and (wrong := np.isinf(self.column(at).to_numpy())).any():
            first = self.take(slice(wrong.argmax(), wrong.argmax() + 1))
            cells = first.cells.astype(object)
            cells.iloc[0, at] = self.strays[at].get(first.rows[0], np.inf)
            Table.numbers(replace(first, cells=cells), at)
        return super().numbers(at)

    def times(self, at: int, dayfirst: bool, notes: Notes) -> Times:
        clocks = [shard.facts["columns"][at].get("clock") for shard in self.shards]
        if not any(clocks):
            return read_times(self, at, dayfirst, notes)
        first_row, known = 0, []
        for shard, clock in zip(self.shards, clocks, strict=True):
            row, fault = (clock or {"fault": (0, self._no_moment(at))}).get("fault", (0, None))
            if fault is not None:
                place = "" if row is None else self._place_of(first_row + row)
                raise DataError(place + fault)
            first_row += shard.facts["rows"]
            # Only the counts: how the dates are written is for all chunks together to say.
            notes.add_entries((one for one in clock["notes"] if one[2]), self.file)
            known.append(clock["seconds"])
        ends = pd.DataFrame([row for clock in clocks for row in clock["rows"]])
        together = read_times(Table(ends, self.columns, units=self.units), at, dayfirst, notes)
        (firsts, lasts), steps = np.transpose(known), np.diff(together.seconds)
        # Times of day do not say how many midnights lie between a chunk's ends, but dates do.
        if together.origin is not None and abs(steps[::2] - lasts + firsts).max() > _SECONDS_APART:
            raise DataError(
                f"In {self.file}, dates such as {ends.iloc[0, at]!r} could begin with the day or "
                "the month. Add --dayfirst if it is the day; otherwise write them as YYYY-MM-DD."
            )
        offsets = np.r_[0, np.cumsum(lasts[:-1] + steps[1::2] - firsts[1:])]
        parts = (s.of_column(at, "numbers") + o for s, o in zip(self.shards, offsets, strict=True))
        seconds = np.concatenate(list(parts))[self.rows]
        start = pd.to_timedelta(round(1e6 * seconds[0]), "us")
        return Times(seconds - seconds[0], together.origin and together.origin + start)

    def _no_moment(self, at: int) -> str:
        name = self.columns.names[at]
        return f", the time column {name!r} holds no date as elsewhere. Correct the rows there."

    def _place_of(self, row: int) -> str:
        return replace(self, cells=pd.DataFrame(index=[row])).place(0)


def stored_table(entries: Sequence[Entry], file: str, notes: Notes, cache: Cache) -> StoredTable:
    every = [_Shard(entry, *one) for entry in entries for one in enumerate(entry.facts)]
    shards, first = [one for one in every if one.facts["rows"]] or every[:1], every[0].facts
    for shard in every:
        notes.add_entries(shard.facts["notes"], file)
        if shard.facts["rows"] and shard.facts["names"] != first["names"]:
            raise DataError(
                f"{file} starts with the columns {listed(first['names'])}, and later has "
                f"{listed(shard.facts['names'])}. Save each layout in a file of its own."
            )
    decimal = "," if any(one.facts["decimal"] == "," for one in shards) else "."
    is_long = sum(one.facts["rows"] for one in shards) > LONG_FRAMES
    spool = cache.spool() if is_long else None
    cells, units, unspelt, strays, mixed = {}, dict(first["units"]), set(), {}, {}
    for at in range(len(first["names"])):
        facts = [shard.facts["columns"][at] for shard in shards]
        numbers = np.concatenate([shard.of_column(at, "numbers") for shard in shards])
        if "dtype" in facts[0]:
            cells[at] = pd.Series(numbers.view(np.int64)).astype(facts[0]["dtype"])
            continue
        if unit := facts[0].get("unit"):
            units[at] = unit
        if not all(one.get("spelt") for one in facts) and len(own := _units(facts, decimal)) > 1:
            mixed[at] = own
        if any(one.get("words") for one in facts):
            words = _words(shards, at)
            if not all(one.get("spelt", "words" not in one) for one in facts):
                unspelt.add(at)
            # Those of a clock are seconds.
            plain = (words.codes < 0) & ~np.isnan(numbers) & ("clock" not in facts[0])
            if len(rest := np.unique(numbers[plain])) <= MOST_WORDS:
                spelt = [as_label(one).replace(".", decimal) for one in rest.tolist()]
                words = words.add_categories([w for w in spelt if w not in words.categories])
                codes = words.codes.astype(np.int32)
                places = words.categories.get_indexer(pd.Index(spelt))
                codes[plain] = places[np.searchsorted(rest, numbers[plain])]
                cells[at] = pd.Categorical.from_codes(codes, words.categories)
                continue
            spoilt = to_numbers(pd.Series(words), decimal)[1]
            numbers[spoilt], strays[at] = np.inf, pd.Series(words)[spoilt]
        elif at == 0 and all(one.get("whole") for one in facts):
            # Only so can it pass for a count of rows.
            numbers = numbers.astype(np.int64)
        cells[at] = numbers if spool is None else spool.kept(numbers, file)
    lines = None
    if first["lines"] is not None:
        starts = np.cumsum([0, *(one.facts["line count"] for one in every[:-1])])
        parts = (one.row(one.facts["lines"]) + at for one, at in zip(every, starts, strict=True))
        lines = np.concatenate(list(parts)).astype(int)
    columns, frame = Columns(tuple(first["names"]), file), pd.DataFrame(cells, copy=False)
    return StoredTable(
        frame, columns, decimal, units, lines, None, shards, frozenset(unspelt), strays, mixed
    )


def _units(facts: Sequence[dict[str, Any]], decimal: str) -> list[str]:
    """Those written after a column's numbers. Each chunk alone may have seen but one."""
    words = {word for one in facts for word in one.get("words", ())[:_WORDS_FOR_UNITS]}
    found = (to_number(word, decimal) for word in words)
    units = {unit for number, unit in found if np.isfinite(number)}
    return sorted(units | {one.get("unit", "") for one in facts if not one.get("spelt")})


def _words(shards: Sequence[_Shard], at: int) -> pd.Categorical:
    """With none where a cell is empty, or is only a number."""
    places, parts = {"": -1}, []
    for shard in shards:
        words = shard.facts["columns"][at].get("words", ())
        own = [places.setdefault(word, len(places) - 1) for word in words]
        parts.append(np.array([*own, -1], np.int32)[shard.of_column(at, "codes", -1).astype(int)])
    return pd.Categorical.from_codes(np.concatenate(parts), pd.Index([*places][1:], dtype=object))
