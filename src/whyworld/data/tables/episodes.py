"""From a table's columns and rows to episodes."""

from collections.abc import Iterator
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
from whyworld.data.columns.names import Columns, plain_label
from whyworld.data.columns.roles import SignalColumns, action_selector, choose_signals, renames_for
from whyworld.data.columns.unlabelled import AUTO, UnlabelledError
from whyworld.data.kinds.labels import column_values
from whyworld.data.kinds.settling import asked_kinds
from whyworld.data.notes import Caution, Notes
from whyworld.data.options import ReadOptions
from whyworld.data.recording import Recording
from whyworld.data.spool import Spool
from whyworld.data.tables.signals import is_verdict, numeric_columns
from whyworld.data.tables.table import Table, Words
from whyworld.data.timing.daylight import across_repeated_hours
from whyworld.data.timing.spacing import LONGEST_HICCUP
from whyworld.data.timing.times import guess_time_column, read_times
from whyworld.data.trajectories import Episode

_SORT = "Its rows are out of order: sort them by time, oldest first."
_UNMIX = (
    "If the file holds several runs, name the column that tells them apart with --episode, or save "
    "each as a file. If each row is one reading of one signal, add --long TAG,VALUE. If it is one "
    "run in the right order, and its clock is too coarse or was reset, count rows with --time none."
)


class Roles(NamedTuple):
    """The roles say which column of a table is for what, by position from 0."""

    signals: SignalColumns
    time: int | None
    episode: int | None
    environment: int | None


def find_roles(table: Table, options: ReadOptions, like: Schema | None, notes: Notes) -> Roles:
    """Return what each column of a table is for, once it has been renamed."""
    episode_at = label_column(table, "episode", options.episode, like, notes)
    environment_at = label_column(table, "environment", options.environment, like, notes)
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
    if like is None and options.observations is not None:
        _note_verdicts(table, signals.observations, notes)

    kept = rows_where(table, options.where)
    # Rows that were left out may hold anything, so they are dropped before cells are checked.
    environments = row_labels(table, environment_at, plain_label(environment))
    runs = _runs(kept, row_labels(table, episode_at, "").codes, environments.codes)
    positions = np.cumsum(kept) - 1
    table, episodes, labels = table.take(kept), [], {}
    conditions, times, origin, unit = environments.codes[kept], None, None, None
    runs = [positions[run] for run in runs]
    if runs and time_at is not None:
        times, origin, unit = read_times(table, time_at, options, like, notes)
        for rows in runs if origin is not None else ():
            times[rows] = across_repeated_hours(times[rows], origin, notes, table.file)
        if np.isnan(times).any():
            runs = [timed for rows in runs if len(timed := rows[~np.isnan(times[rows])])]
    if runs:
        order = np.concatenate(runs)
        observed, commanded, labels = _values(table, signals, options, like, order, spool)
        span = slice(0, 0)
        for run in runs:
            span = slice(span.stop, span.stop + len(run))
            label, rows = environments.names[conditions[run[0]]], order[span]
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
        time_unit=unit,
        episode_column=None if episode_at is None else names[episode_at],
        environment_column=None if environment_at is None else names[environment_at],
        labels=labels,
        disturbances=tuple(names[at] for at in signals.disturbances),
        is_written=True,
    )


def _note_verdicts(table: Table, observed: list[int], notes: Notes) -> None:
    """A glob or a range of positions may take in a label that nobody meant."""
    for name in (table.columns.names[at] for at in observed if is_verdict(table, at)):
        text = f"{name!r} seems to label the rows, so observing it may give the answer away"
        notes.add(Caution(text), table.file)


def _categories(table: Table, options: ReadOptions) -> set[str]:
    return {
        name for name, kind in asked_kinds(table.columns, options).items() if kind == "category"
    }


def _usable_columns(table: Table, free: list[int], options: ReadOptions, notes: Notes) -> list[int]:
    asked = _categories(table, options)
    worded = [at for at in free if table.columns.names[at] in asked]
    return sorted(worded + numeric_columns(table, [at for at in free if at not in worded], notes))


def _known_labels(table: Table, signals: SignalColumns, like: Schema) -> dict[int, Labels | None]:
    """Return the labels that the model has for each column, by its position."""
    names, known = table.columns.names, {}
    for role in ("observations", "actions") if like.labels else ():
        given, wanted = getattr(signals, role), getattr(like, role)
        if len(given) == len(wanted):
            columns = Columns(tuple(names[at] for at in given), table.file)
            order = column_order(columns, wanted, role, Notes())
            known |= {given[at]: like.labels.get(n) for at, n in zip(order, wanted, strict=True)}
    return known


def _values(
    table: Table,
    signals: SignalColumns,
    options: ReadOptions,
    like: Schema | None,
    order: Int[np.ndarray, " kept"],
    spool: Spool | None,
) -> tuple[
    Float[np.ndarray, "kept observation"], Float[np.ndarray, "kept action"], dict[str, Labels]
]:
    """Return the observations and the actions in these rows, and the labels of columns in words."""
    names, labels = table.columns.names, {}
    asked = _categories(table, options) if like is None else ()
    known = {} if like is None else _known_labels(table, signals, like)

    def read(at: int) -> Float[np.ndarray, " row"]:
        if like is not None and known.get(at) is None:
            return table.numbers(at)
        column, found = column_values(table, at, known.get(at), names[at] in asked)
        if found is not None:
            labels[names[at]] = found
        return column

    observed, commanded = (
        _side_by_side(map(read, columns), len(columns), order, spool, table.file)
        for columns in (signals.observations, signals.actions)
    )
    return observed, commanded, labels


def _side_by_side(
    columns: Iterator[Float[np.ndarray, " row"]],
    count: int,
    order: Int[np.ndarray, " kept"],
    spool: Spool | None,
    file: str,
) -> Float[np.ndarray, "kept column"]:
    """Stack these `count` columns, of which a spool has only one in memory at a time."""
    if not count:
        return np.empty((len(order), 0))
    rises = (order[1:] > order[:-1]).all()
    ordered = (
        column if rises and len(column) == len(order) else column[order] for column in columns
    )
    if spool is None:
        return np.stack([*ordered], axis=1, dtype=float)
    # Column after column, since each check that follows goes through one at a time.
    return spool.array(ordered, (count, len(order)), float, file).T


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


def label_column(
    table: Table, role: str, asked: str | int | None, like: Schema | None, notes: Notes
) -> int | None:
    """Return the column that labels episodes or environments: the user's, or else the model's."""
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
    if at not in (None, table.clock) and options.time is None:
        notes.add(f"The column {columns.names[at]!r} was taken as the clock; --time sets another")
    return at


def row_labels(table: Table, at: int | None, otherwise: str) -> Words:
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
            f"{times[at + 1]:.12g} s. {_SORT if _is_one_run(times) else _UNMIX}"
        )
    repeats = steps == 0
    if repeats.sum() >= max(len(steps) / 3, 1):
        raise DataError(
            f"{table.place(int(rows[repeats.argmax() + 1]))}, the time repeats, as it does in "
            f"{repeats.sum():,} rows. {_UNMIX}"
        )


def _is_one_run(times: Float[np.ndarray, " time"]) -> bool:
    """Whether sorting would mend the order. It would shuffle two runs, or two tags, together."""
    steps = np.diff(times)
    if (steps < 0).all():
        return True
    # Runs that start again go back far and seldom. Rows that are out of order do not.
    usual = np.median(in_order := np.diff(np.sort(times)))
    is_shuffled = (steps < 0).mean() > 1 / 3 or -steps.min() <= LONGEST_HICCUP * usual
    return bool(is_shuffled and in_order.min() > usual / 2)
