"""Recognising a table with a row per reading, and the columns that say what each is of."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from whyworld.core.errors import DataError, SettingError
from whyworld.core.schema import Schema
from whyworld.data.columns.conditions import column_names_in
from whyworld.data.columns.names import Columns, words_of
from whyworld.data.columns.roles import action_selector
from whyworld.data.columns.unlabelled import AUTO
from whyworld.data.kinds.labels import is_named_like_a_code
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.data.readings.quality import is_flag_name
from whyworld.data.tables.episodes import label_column, row_labels
from whyworld.data.tables.signals import is_row_counter
from whyworld.data.tables.table import Table
from whyworld.data.timing.times import read_times, time_candidates

NOT_LONG = "none"
_TAG_WORDS = {"tag", "field", "signal", "variable", "channel", "sensor", "metric", "parameter"}
_TAG_WORDS |= {
    "point",
    "item",
    "entity",
    "node",
    "series",
    "measurement",
    "property",
    "topic",
    "var",
}
_NAME_WORDS = {"name", "id", "key", "path"}
_VALUE_WORDS = {"value", "val", "reading", "wert", "messwert", "valeur", "valor", "valore"}
_RUN_WORDS = {"run", "episode", "trial", "batch", "experiment", "test", "session", "cycle", "seed"}
_RUN_WORDS |= {"environment", "env", "condition", "scenario", "subject"}
# A column that parts the readings more finely than this holds remarks or serial numbers.
_FEWEST_READINGS = 2


class Layout(NamedTuple):
    """A layout says which columns of a table of readings are for what, by position from 0."""

    tags: list[int]
    """Together they name a reading's signal."""
    value: int
    time: int
    labels: list[int]
    """The episode's and the environment's, where there are any."""
    flags: list[int]


def find_layout(table: Table, options: ReadOptions, like: Schema | None) -> Layout | None:
    """Return the layout that --long gives or that the table plainly has, or else None."""
    columns, asked = table.columns, options.long
    if asked == NOT_LONG or len(table) == 0:
        return None
    if asked is None and (options.time == "none" or not _may_be_long(table)):
        return None
    labels = [
        label_column(table, role, getattr(options, role), like, Notes())
        for role in ("episode", "environment")
        if getattr(options, role) != AUTO
    ]
    labels = list(dict.fromkeys(at for at in labels if at is not None))
    free = [at for at in range(len(columns.names)) if at not in labels]
    if asked is None:
        return _guess(table, options, like, labels, free)
    *tags, value = columns.select(asked, "--long", labels) or [0]
    if not tags:
        raise SettingError(
            "--long takes the column that names each reading and the one that holds it, such as "
            f"TagName,Value, or else none, not {asked!r}."
        )
    free = [at for at in free if at not in (*tags, value)]
    if (time := _time_column(table, options, free)) is None:
        raise DataError(
            f"--long needs a time for each reading of {table.file}. Name it with --time."
        )
    return Layout(tags, value, time, labels, _flags(columns, free))


def _is_tag_name(name: str) -> bool:
    """As `TagName`, `sensor_id` and `_field` are, and `sensor_3` and `set_point` are not."""
    joined = "".join(words_of(name))
    return any(
        joined.removeprefix(tag) in ("", *_NAME_WORDS)
        for tag in _TAG_WORDS
        if joined.startswith(tag)
    )


def _is_value_name(name: str) -> bool:
    return bool(_VALUE_WORDS & {*words_of(name)[-1:]}) or name.casefold() in ("v", "state")


def _flags(columns: Columns, free: Collection[int]) -> list[int]:
    return [at for at in free if is_flag_name(columns.names[at])]


def _time_column(table: Table, options: ReadOptions, free: list[int]) -> int | None:
    if options.time is not None:
        return table.columns.select_one(options.time, "--time")
    return next(iter(time_candidates(table, free)), None)


def _may_be_long(table: Table) -> bool:
    """Rule out most tables by their names and kinds alone, which takes no pass over the rows."""
    names = table.columns.names
    kinds = [table.kinds(at) for at in range(len(names))]
    is_narrow = (
        any("O" in kind for kind in kinds) and sum(kind <= {"f", "i"} for kind in kinds) <= 2
    )
    return is_narrow or any(_is_tag_name(name) or _is_value_name(name) for name in names)


def _guess(
    table: Table, options: ReadOptions, like: Schema | None, labels: list[int], free: list[int]
) -> Layout | None:
    """It has one column of values, and one that tells readings apart better than their times do."""
    names, time = table.columns.names, _time_column(table, options, free)
    flags = _flags(table.columns, free)
    free = [at for at in free if at not in (time, *flags) and not table.holds_moments(at)]
    numeric = [at for at in free if table.holds_numbers(at) and not _is_tag_name(names[at])]
    valued = [at for at in free if _is_value_name(names[at])]
    valued = [at for at in valued if at in numeric] or valued
    valued = [at for at in valued if len(words_of(names[at])) == 1] or valued
    if len(valued or numeric) != 1:
        return None
    (value,) = valued or numeric
    free = [at for at in free if at != value and not _RUN_WORDS & {*words_of(names[at])}]
    tag = _likeliest_tag(table, [at for at in free if at not in numeric])
    if tag is None or _is_spoken_for(table.columns, [tag, value], options, like):
        return None
    # Without a telling name, times that start again are as likely to be runs as signals.
    is_hinted = valued or _is_tag_name(names[tag]) or names[tag] == f"c{tag + 1}"
    if not (is_hinted or _takes_turns(table.start, tag, value, False)):
        return None
    table = without_repeated_headers(table, value)
    codes = table.words(tag).codes
    others = [at for at in numeric if at != value and _is_measurement(table, at, codes)]
    is_named = bool(valued) and _is_tag_name(names[tag]) and "O" in table.kinds(tag)
    if time is None:
        if is_named and codes.any() and len(others) < 2:
            raise DataError(
                f"{table.file} seems to have a row per reading, but no clock to line them up by. "
                "Name its column with --time, or add --long none if each row is one moment."
            )
        return None
    runs = [row_labels(table, at, "").codes for at in labels]
    times = read_times(table, time, options, like, Notes()).seconds
    series, tagged = series_of(runs, len(table)), series_of([*runs, codes], len(table))
    is_mixed = _disorder(times, series) > _disorder(times, tagged)
    is_plain = not others and (is_named or _takes_turns(table, tag, value, bool(valued)))
    if not (is_mixed or is_plain):
        return None
    if tagged.max() == series.max() and codes.any():
        raise DataError(
            f"{table.file} has a row per reading, and each {names[labels[0]]!r} holds only one "
            f"{names[tag]!r}, so it parts signals and not runs. Leave that option out, to get a "
            "column for each signal."
        )
    further = [at for at in free if at not in (tag, *others) and not _is_fractional(table, at)]
    further.sort(key=lambda at: at in numeric, reverse=True)
    return Layout([tag, *_further_tags(table, further, times, tagged)], value, time, labels, flags)


def _likeliest_tag(table: Table, free: list[int]) -> int | None:
    """Prefer a column that is named like one, then one that varies, and then words to numbers."""
    names, rows = table.columns.names, np.arange(len(table))
    spread = (rows < len(table.start)) | (rows % (len(table) // len(table.start) + 1) == 0)

    def rank(at: int) -> tuple[bool, bool, bool]:
        is_constant = len(table.take(spread).words(at, as_written=False).names) == 1
        return not _is_tag_name(names[at]), is_constant, table.holds_numbers(at)

    return min(
        (at for at in free if _is_tag_name(names[at]) or table.filled(at).all()),
        key=rank,
        default=None,
    )


def _takes_turns(table: Table, tag: int, value: int, is_value_named: bool) -> bool:
    """Whether the label changes in most rows, as a tag does and a state of the system does not.

    Unless the names speak for it, each label's values must also be much closer to each other.
    """
    codes, name = table.words(tag).codes, table.columns.names[tag]
    is_turn = np.diff(codes) != 0
    if 2 * is_turn.sum() <= len(is_turn) or _FEWEST_READINGS * codes.max() >= len(codes):
        return False
    if is_value_named and not (table.holds_numbers(tag) or is_named_like_a_code(name)):
        return True
    values = pd.Series(table.read_numbers(value)[0])
    return bool(values.groupby(codes).diff().abs().median() < values.diff().abs().median() / 2)


def _is_spoken_for(
    columns: Columns, places: list[int], options: ReadOptions, like: Schema | None
) -> bool:
    """Whether the user or the model takes one of these columns as it stands."""
    selectors = [options.observations, action_selector(options, columns.file), options.disturbances]
    wanted = [*(like.observations + like.actions if like else ()), *column_names_in(options.where)]
    wanted += options.column_kinds()
    for selector in selectors:
        wanted += columns.terms(selector) if selector is not None else []
    return any(columns.find(name) in places for name in wanted)


def _is_measurement(table: Table, at: int, tags: Int[np.ndarray, " row"]) -> bool:
    """Whether a column of numbers varies within most tags, and does more than count."""
    kinds = pd.Series(table.read_numbers(at)[0]).groupby(tags).nunique()
    sizes = np.bincount(tags)
    varies = (kinds > np.minimum(sizes / _FEWEST_READINGS, np.sqrt(sizes))).mean() > 0.5
    return bool(varies) and not is_row_counter(table, at)


def _is_fractional(table: Table, at: int) -> bool:
    return "f" in table.kinds(at) or not table.filled(at).any()


def _further_tags(
    table: Table, free: list[int], times: Float[np.ndarray, " row"], tagged: Int[np.ndarray, " row"]
) -> list[int]:
    """Return the fewest columns that untangle a tag's times, as a device's name may.

    The earlier of two that would both do is dropped.
    """
    if not (before := _disorder(times, tagged)):
        return []
    codes = {at: table.words(at).codes for at in free}
    kept = [
        at
        for at in free
        if _FEWEST_READINGS * series_of([tagged, codes[at]], len(times)).max() < len(times)
    ]

    def disorder(places: list[int]) -> int:
        return _disorder(times, series_of([tagged, *(codes[at] for at in places)], len(times)))

    if 2 * (least := disorder(kept)) > before:
        return []
    for at in [*kept]:
        if disorder(rest := [other for other in kept if other != at]) <= least:
            kept = rest
    return sorted(kept)


def series_of(codes: Sequence[Int[np.ndarray, " row"]], rows: int) -> Int[np.ndarray, " row"]:
    """Number the combinations of several columns' codes, in the order in which they appear."""
    series = np.zeros(rows, np.int64)
    for column in codes:
        series = pd.factorize(series * (int(column.max()) + 1) + column)[0]
    return series


def _disorder(times: Float[np.ndarray, " row"], series: Int[np.ndarray, " row"]) -> int:
    """Count the steps within a series that stand still, or go against its usual direction."""
    order = np.argsort(series, kind="stable")
    steps = np.diff(times[order])[np.diff(series[order]) == 0]
    return int((steps == 0).sum() + min((steps < 0).sum(), (steps > 0).sum()))


def without_repeated_headers(table: Table, value: int) -> Table:
    """Return the table without the header that a database writes again above each block."""
    if "O" not in table.kinds(value):
        return table
    codes, words = table.words(value, as_written=False)
    name = table.columns.names[value]
    return table.take(codes != words.index(name)) if name in words else table
