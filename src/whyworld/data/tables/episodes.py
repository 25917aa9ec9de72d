"""From a table's columns and rows to episodes."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from whyworld.core.errors import DataError
from whyworld.core.kinds import Labels
from whyworld.core.schema import Schema
from whyworld.data.columns.conditions import rows_where, stretches
from whyworld.data.columns.matching import column_order
from whyworld.data.columns.names import Columns, numbered
from whyworld.data.columns.roles import SignalColumns, action_selector, choose_signals, renames_for
from whyworld.data.columns.unlabelled import AUTO, UnlabelledError
from whyworld.data.kinds.labels import column_values
from whyworld.data.kinds.settling import asked_kinds
from whyworld.data.notes import Caution, Notes, listed
from whyworld.data.options import ReadOptions
from whyworld.data.recording import Recording
from whyworld.data.spool import Spool
from whyworld.data.tables.table import Table, Words
from whyworld.data.timing.times import guess_time_column, read_times
from whyworld.data.trajectories import Episode

_INDEX_NAME = re.compile(r"c1|unnamed: \d+|index|row|#", re.IGNORECASE)


class Roles(NamedTuple):
    """The roles say which column of a table is for what, by position from 0."""

    signals: SignalColumns
    time: int | None
    episode: int | None
    environment: int | None


def find_roles(table: Table, options: ReadOptions, like: Schema | None, notes: Notes) -> Roles:
    """Return what each column of a table is for, once it has been renamed."""
    episode_at = _label_column(table, "episode", options.episode, like, notes)
    environment_at = _label_column(table, "environment", options.environment, like, notes)
    taken = {at for at in (episode_at, environment_at) if at is not None}
    time_at = time_column(table, options, like, taken, notes)
    if time_at is not None:
        taken.add(time_at)
    if counts_rows(table, options):
        time_at = None
    signals = choose_signals(
        table.columns,
        options,
        like,
        taken=taken,
        usable=lambda free: _usable_columns(table, free, options, notes),
    )
    return Roles(signals, time_at, episode_at, environment_at)


def table_recording(
    table: Table,
    environment: str,
    options: ReadOptions,
    like: Schema | None,
    notes: Notes,
    spool: Spool | None = None,
) -> Recording:
    """Return a table's episodes. With a `spool`, their values go there."""
    table = replace(table, columns=table.columns.renamed(renames_for(options, like)))
    table, names = _in_range(table, options), table.columns.names
    signals, time_at, episode_at, environment_at = find_roles(table, options, like, notes)
    actions = tuple(names[at] for at in signals.actions)

    kept = rows_where(table, options.where)
    # Rows that were left out may hold anything, so they are dropped before cells are checked.
    environments = _labels(table, environment_at, environment)
    runs = _runs(kept, _labels(table, episode_at, "").codes, environments.codes)
    positions = np.cumsum(kept) - 1
    table, episodes, labels = table.take(kept), [], {}
    if runs:
        values, labels = _values(table, signals, options, like, spool)
        order, width = positions[np.concatenate(runs)], len(signals.observations)
        observed, commanded = (
            _side_by_side(columns, order, spool, table.file)
            for columns in (values[:width], values[width:])
        )
        times = origin = None
        if time_at is not None:
            times, origin = read_times(table, time_at, options.dayfirst, notes)
        span = slice(0, 0)
        for run in runs:
            span = slice(span.stop, span.stop + len(run))
            label, rows = environments.names[environments.codes[run[0]]], order[span]
            if times is not None:
                check_order(table, rows, times[rows])
            episodes.append(
                Episode(
                    observed[span],
                    commanded[span],
                    label,
                    table.file,
                    table.rows[rows],
                    None if times is None else times[rows],
                    origin=origin,
                )
            )
    return Recording(
        table.file,
        "table",
        tuple(names[at] for at in signals.observations),
        actions,
        episodes,
        signals.by_position,
        time_column=None if time_at is None else names[time_at],
        episode_column=None if episode_at is None else names[episode_at],
        environment_column=None if environment_at is None else names[environment_at],
        labels=labels,
        disturbances=tuple(names[at] for at in signals.disturbances),
        is_written=True,
    )


def _categories(table: Table, options: ReadOptions) -> set[str]:
    return {
        name for name, kind in asked_kinds(table.columns, options).items() if kind == "category"
    }


def _usable_columns(table: Table, free: list[int], options: ReadOptions, notes: Notes) -> list[int]:
    asked = _categories(table, options)
    worded = [at for at in free if table.columns.names[at] in asked]
    return sorted(worded + numeric_columns(table, [at for at in free if at not in worded], notes))


def _values(
    table: Table,
    signals: SignalColumns,
    options: ReadOptions,
    like: Schema | None,
    spool: Spool | None,
) -> tuple[list[Float[np.ndarray, " row"]], dict[str, Labels]]:
    """The observations and then the actions, and the labels of those that are written in words."""
    names, chosen = table.columns.names, signals.observations + signals.actions
    asked, known = _categories(table, options) if like is None else (), {}
    remembered = like.labels if like else {}
    for role in ("observations", "actions") if remembered else ():
        given, wanted = getattr(signals, role), getattr(like, role)
        if len(given) == len(wanted):
            columns = Columns(tuple(names[at] for at in given), table.file)
            order = column_order(columns, wanted, role, Notes())
            known |= {given[at]: remembered.get(n) for at, n in zip(order, wanted, strict=True)}
    values, labels = [], {}
    for at in chosen:
        if like is not None and known.get(at) is None:
            column, found = table.numbers(at), None
        else:
            column, found = column_values(table, at, known.get(at), names[at] in asked)
        values.append(column if spool is None else spool.kept(column, table.file))
        if found is not None:
            labels[names[at]] = found
    return values, labels


def _side_by_side(
    columns: list[Float[np.ndarray, " row"]],
    order: Int[np.ndarray, " kept"],
    spool: Spool | None,
    file: str,
) -> Float[np.ndarray, "kept column"]:
    if not columns:
        return np.empty((len(order), 0))
    is_whole = len(order) == len(columns[0]) and (order[1:] > order[:-1]).all()
    ordered = (column if is_whole else column[order] for column in columns)
    if spool is None:
        return np.stack([*ordered], axis=1, dtype=float)
    # Column after column, since each check that follows goes through one at a time.
    return spool.array(ordered, (len(columns), len(order)), float, file).T


def _in_range(table: Table, options: ReadOptions) -> Table:
    start, stop = options.row_range()
    if len(table) == 0:
        raise DataError(f"{table.file} is empty. Give a table with a row per moment in time.")
    if start >= len(table):
        raise DataError(
            f"--rows starts at {start}, but {table.file} has only {len(table)} rows. "
            "Start earlier; rows count from 0."
        )
    return table.take(slice(start, stop))


def _label_column(
    table: Table, role: str, asked: str | int | None, like: Schema | None, notes: Notes
) -> int | None:
    if role == "environment" and asked == AUTO and table.columns.find(AUTO) is None:
        raise UnlabelledError(table.file)
    if asked is not None:
        return table.columns.select_one(asked, f"--{role}")
    name = getattr(like, f"{role}_column", None)
    at = None if name is None else table.columns.find(name)
    if name is not None and at is None:
        notes.add(f"There is no column {name!r}, so a file is one {role}", table.file)
    return at


def counts_rows(table: Table, options: ReadOptions) -> bool:
    """Tell whether the user has set the clock aside. It is then still not an observation."""
    return options.time == "none" and table.columns.find("none") is None


def time_column(
    table: Table, options: ReadOptions, like: Schema | None, taken: set[int], notes: Notes
) -> int | None:
    """Return the clock's column: the user's, the model's, or else a guess."""
    columns = table.columns
    if options.time is not None and not counts_rows(table, options):
        return columns.select_one(options.time, "--time")
    if like is not None:
        if like.step is None and like.time_column is None:
            return None
        if like.time_column is not None and (at := columns.find(like.time_column)) is not None:
            return at
    free = [at for at in range(len(columns.names)) if at not in taken]
    at = guess_time_column(table, free, notes)
    for selector in (
        options.observations,
        action_selector(options, table.file),
        options.disturbances,
    ):
        if at is not None and selector is not None and columns.singles_out(selector, at):
            return None
    if at is not None and options.time is None:
        notes.add(f"The column {columns.names[at]!r} was taken as the clock; --time sets another")
    return at


def numeric_columns(table: Table, free: list[int], notes: Notes) -> list[int]:
    """Return those of the `free` columns that hold measurements, and note the rest."""
    names = table.columns.names
    numeric = [at for at in free if table.holds_numbers(at)]
    if others := [names[at] for at in free if at not in numeric]:
        notes.add(Caution(f"Columns without numbers were left out: {listed(others)}"), table.file)
    if aside := [at for at in numeric if _is_aside(table, at)]:
        left_out = listed(names[at] for at in aside)
        notes.add(
            Caution(f"Columns with no name and few cells were left out: {left_out}"), table.file
        )
        numeric = [at for at in numeric if at not in aside]
    if len(numeric) > 1 and _is_row_index(table, numeric[0]):
        notes.add("The first column only counts rows, and was left out", table.file)
        return numeric[1:]
    return numeric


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


def _labels(table: Table, at: int | None, otherwise: str) -> Words:
    """Return each row's label. One that is written only where it changes holds until the next."""
    if at is None:
        return Words(np.broadcast_to(0, len(table)), [otherwise])
    codes, names = table.words(at)
    if names[0] == "":
        raise DataError(
            f"{table.place(0)}, column {table.columns.names[at]!r} is empty. Give that row a label."
        )
    if "" in names:
        is_blank = codes == names.index("")
        codes = codes[np.maximum.accumulate(np.where(is_blank, 0, np.arange(len(codes))))]
    return Words(codes, names)


def _runs(
    kept: Bool[np.ndarray, " row"],
    episodes: Int[np.ndarray, " row"],
    environments: Int[np.ndarray, " row"],
) -> list[Int[np.ndarray, " _time"]]:
    """The rows of each episode."""
    order = np.arange(len(kept))
    changes = (episodes[1:] != episodes[:-1]) | (environments[1:] != environments[:-1])
    if 1 + np.count_nonzero(changes) > len(kept) / 2:
        # The runs take turns, row by row, as in a table sorted by time.
        keys = pd.DataFrame({"episode": episodes, "environment": environments})
        groups = keys.groupby(["episode", "environment"], sort=False).ngroup()
        order = np.argsort(groups.to_numpy(), kind="stable")
    spans = stretches(kept[order], episodes[order], environments[order])
    return [order[start:stop] for start, stop in spans]


def matrix(table: Table, columns: list[int]) -> Float[np.ndarray, "row column"]:
    """Return these columns as finite numbers, side by side."""
    values = np.empty((len(table), len(columns)))
    for place, at in enumerate(columns):
        values[:, place] = table.numbers(at)
    return values


def check_order(
    table: Table, rows: Int[np.ndarray, " time"], times: Float[np.ndarray, " time"]
) -> None:
    """Refuse a run whose time runs backwards or often repeats."""
    steps = np.diff(times)
    if (steps < 0).any():
        at = int((steps < 0).argmax())
        raise DataError(
            f"{table.place(int(rows[at + 1]))}, time runs backwards, from {times[at]:.12g} s to "
            f"{times[at + 1]:.12g} s. If the file holds several runs, name the column that tells "
            "them apart with --episode; otherwise sort its rows by time."
        )
    repeats = steps == 0
    if repeats.sum() >= max(len(steps) / 3, 1):
        raise DataError(
            f"{table.place(int(rows[repeats.argmax() + 1]))}, the time repeats, as it does in "
            f"{repeats.sum():,} rows. If the file holds several runs, name the column that tells "
            "them apart with --episode; if the clock is too coarse, count rows with --time none."
        )
