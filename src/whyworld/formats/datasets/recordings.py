"""From a data set to recordings, by way of one table, so that every column option applies."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from whyworld.core.errors import DataError, SettingError
from whyworld.core.schema import Schema
from whyworld.data import limits
from whyworld.data.columns.matching import check_model_takes
from whyworld.data.columns.names import Columns, tidy
from whyworld.data.columns.roles import action_selector, renames_for
from whyworld.data.columns.unlabelled import AUTO
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions, Selector
from whyworld.data.recording import Recording
from whyworld.data.tables.batches import cells_of
from whyworld.data.tables.cells import Cells
from whyworld.data.tables.episodes import table_recording
from whyworld.data.tables.table import Table
from whyworld.formats.datasets.cameras import chosen_camera, footage_of
from whyworld.formats.datasets.dataset import CLOCK_SUFFIX, DataSet, Request
from whyworld.formats.video.reader import frame_shape

_EPISODE = "episode"


def recordings_of(data: DataSet, request: Request, notes: Notes) -> list[Recording]:
    """Return a data set as one recording of columns, or one per episode of a camera."""
    options = request.options
    if options.transpose:
        raise SettingError(f"--transpose is for tables, not for {data.file}. Leave it out.")
    table, owners = _table(data)
    like = request.expected(table.columns)
    camera = chosen_camera(
        [*data.cameras], bool(data.observations), table.columns, options, like, notes
    )
    if data.clock == f"{options.time}{CLOCK_SUFFIX}":
        options = replace(options, time=None)
    table = replace(table, columns=table.columns.renamed(renames_for(options, like)))
    if camera is not None:
        return _filmed(data, camera, table, owners, options, like, notes)
    check_model_takes(None, like, data.file)
    return [_measured(data, table, owners, options, like, notes)]


def _table(data: DataSet) -> tuple[Table, list[str]]:
    """With rows that count from 0 in each episode; and the signal that each column is from."""
    width = sum(math.prod(values.shape[1:]) for values in data.signals.values())
    limits.check_width(width, data.file)
    # A signal that is broadcast from one value takes no memory.
    size = sum(values.size for values in data.signals.values() if values.strides[0])
    limits.check_size(8 * size, limits.MAX_ARRAY_BYTES, data.file)
    names, owners, cells = [], [], []
    for key, values in data.signals.items():
        block = values.reshape(len(values), -1)
        places = data.places.get(key, range(block.shape[1]))
        names += [key] if values.ndim == 1 else [f"{key}.{place}" for place in places]
        owners += [key] * block.shape[1]
        cells += map(_cells, block.T)
    rows = np.concatenate([np.arange(length) for length in data.lengths])
    table = Table.of(cells, Columns(tuple(map(tidy, names)), data.file))
    units = tuple("s" if owner == data.clock else "" for owner in owners)
    return replace(table, numbering=rows, units=units), owners


def _cells(values: np.ndarray) -> Cells:
    return values if values.dtype.kind in "biuf" else cells_of(pd.Series(values))


def _with_column(table: Table, name: str, values: np.ndarray) -> Table:
    (batch,), columns = table.batches, Columns((*table.columns.names, name), table.file)
    return replace(table, batches=(replace(batch, cells=(*batch.cells, values)),), columns=columns)


def _own_episodes(data: DataSet) -> np.ndarray:
    return np.repeat(np.arange(len(data.lengths)), data.lengths)


def _measured(
    data: DataSet,
    table: Table,
    owners: list[str],
    options: ReadOptions,
    like: Schema | None,
    notes: Notes,
) -> Recording:
    columns, runs = table.columns, _own_episodes(data)
    asked = options.episode or (like and like.episode_column)
    if asked and (options.episode or columns.find(asked) is not None):
        # The user's labels divide episodes further, but never join two.
        at = columns.select_one(asked, "--episode")
        labels = pd.factorize(pd.Series(next(table.cells(at))).ffill())[0]
        runs = runs + np.cumsum(np.diff(labels, prepend=labels[0]) != 0)
        asked = columns.names[at]
    else:
        asked = None
    label = _EPISODE
    while columns.find(label) is not None:
        label += "_"
    table = _in_range(_with_column(table, label, runs), options)
    options = _with_own_roles(data, table.columns, owners, options, like)

    time = options.time
    if time is None and data.clock is not None:
        time = columns.names[owners.index(data.clock)]
    step = data.step if time is None else None
    time = time if step is None else "none"
    # The columns have their new names already.
    options = replace(options, episode=label, time=time, rows=None, rename=None)
    like = like and like.model_copy(update={"renames": {}})
    recording = table_recording(table, data.environment, options, like, notes)
    episodes = recording.episodes
    if step is not None:
        episodes = [replace(episode, times=step * episode.rows) for episode in episodes]
    quaternions = [[columns.names[owners.index(key)] for key in keys] for keys in data.quaternions]
    return replace(
        recording, episodes=episodes, step=step, episode_column=asked, quaternions=quaternions
    )


def _with_own_roles(
    data: DataSet, columns: Columns, owners: list[str], options: ReadOptions, like: Schema | None
) -> ReadOptions:
    """The format's observations and actions, where neither the user nor a model names them."""
    if like is not None and like.layout == "table":
        return options
    taken: set[int] = set()
    for role in ("time", "episode", "environment"):
        if (asked := getattr(options, role)) not in (None, "none", AUTO):
            taken.add(columns.select_one(asked, f"--{role}"))
    taken |= set(columns.select(options.disturbances or (), "--disturbances"))

    def columns_of(keys: Collection[str]) -> Selector:
        free = (at for at, key in enumerate(owners) if key in keys and at not in taken)
        return [columns.names[at] for at in free]

    def models(role: str) -> Selector | None:
        """A model of unnamed arrays takes the format's own, in their order."""
        names = None if like is None else getattr(like, role)
        return None if names is None or None in map(columns.find, names) else names

    actions, observations = action_selector(options, data.file), options.observations
    actions = models("actions") if actions is None else actions
    if actions is None:
        commanded = (at for at, key in enumerate(owners) if key in data.actions)
        taken |= {at for at in commanded if columns.singles_out(observations or (), at)}
        actions = columns_of(data.actions)
    taken |= set(columns.select(actions, "--actions"))
    if observations is None:
        observations = models("observations") or columns_of(data.observations)
    return replace(options, observations=observations, actions=actions)


def _in_range(table: Table, options: ReadOptions) -> Table:
    start, stop = options.row_range()
    if start > table.rows.max():
        raise DataError(
            f"--rows starts at {start}, but the longest episode in {table.file} has only "
            f"{table.rows.max() + 1} rows. Start earlier; rows count from 0 in each episode."
        )
    kept = (table.rows >= start) & (table.rows < (stop or np.inf))
    return table.take(kept)


def _filmed(
    data: DataSet,
    camera: str,
    table: Table,
    owners: list[str],
    options: ReadOptions,
    like: Schema | None,
    notes: Notes,
) -> list[Recording]:
    """A recording per episode, whose frames are decoded later."""
    if options.time not in (None, "none"):
        raise SettingError(
            f"--time is for columns of measurements, but the frames of {camera} keep their own "
            "clock. Leave the option out."
        )
    footages = footage_of(data, camera)
    framed = frame_shape(footages[0].shape, data.file, options, like, notes)
    # In the camera's place stands a column that says which episode a row is from.
    table = _with_column(table, camera, _own_episodes(data))
    columns, beside = table.columns, list(like.measurements if like else ())
    if options.observations is not None:
        named = (columns.names[at] for at in columns.select(options.observations, "--observations"))
        beside = [name for name in named if name != camera] or beside
    time = options.time if data.step else "none"
    options = replace(options, observations=[camera, *beside], time=time)
    whole = _measured(data, table, [*owners, camera], options, like, notes)
    if worded := [name for name in beside if name in whole.labels]:
        raise DataError(
            f"Beside a camera only numbers can be observed, and {worded[0]} holds labels. "
            "Leave it out of --observations."
        )
    whole = replace(whole, **framed._asdict(), measurements=whole.observations[1:])
    whole = replace(whole, layout="array", observations=(), camera=camera)
    recordings = [
        replace(
            whole,
            episodes=[
                replace(
                    episode,
                    observations=np.zeros((len(episode), 0, 0, 0), np.uint8),
                    measurements=episode.observations[:, 1:] if beside else None,
                )
            ],
            footage=footages[int(episode.observations[0, 0])],
        )
        for episode in whole.episodes
    ]
    return recordings or [whole]
