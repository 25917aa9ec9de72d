"""The column and row options, applied to episodes that did not come from a table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from whyworld.data.columns import Columns
from whyworld.data.conditions import rows_where, stretches
from whyworld.data.options import ReadOptions
from whyworld.data.recording import Recording
from whyworld.data.roles import choose_signals, renames_for
from whyworld.data.table import Table
from whyworld.data.trajectories import Episode
from whyworld.spec.errors import DataError, SettingError
from whyworld.spec.schema import Schema


def select(recording: Recording, options: ReadOptions, like: Schema | None) -> Recording:
    file, width = recording.file, len(recording.observations)
    for option in ("time", "episode", "environment"):
        asked = getattr(options, option)
        if asked not in (None, "none", getattr(recording, f"{option}_column")):
            raise SettingError(
                f"--{option} names a column of a table, but {file} is already divided into "
                "episodes. Leave the option out, or give the data as a table."
            )
    names = recording.observations + recording.actions
    unnamed = recording.layout == "array" or (like is not None and like.layout == "array")
    if like is not None and unnamed and options.observations is None and options.actions is None:
        if not {*like.observations, *like.actions} <= set(names) or like.layout == "array":
            _check_widths(recording, like)
            names = like.observations + (like.actions or recording.actions)
        columns = Columns(names, file)
    else:
        # Renaming data that a model's renames have already been through could swap names back.
        known = like is not None and {*like.observations, *like.actions} <= set(names)
        columns = Columns(names, file).renamed(renames_for(options, None if known else like))
    signals = choose_signals(
        columns,
        options,
        like,
        taken=(),
        usable=lambda free: [at for at in free if at < width],
        own_actions=range(width, len(names)),
    )
    actions = tuple(columns.names[at] for at in signals.actions)
    episodes = recording.episodes
    if options.rows is not None or options.where:
        episodes = [part for episode in episodes for part in _kept(episode, columns, options)]
    if (signals.observations, signals.actions) != ([*range(width)], [*range(width, len(names))]):
        episodes = [
            replace(
                episode,
                observations=(both := _side_by_side(episode))[:, signals.observations],
                actions=both[:, signals.actions],
            )
            for episode in episodes
        ]
    return replace(
        recording,
        observations=tuple(columns.names[at] for at in signals.observations),
        actions=actions,
        episodes=episodes,
        by_position=signals.by_position,
    )


def _check_widths(recording: Recording, like: Schema) -> None:
    for role in ("observations", "actions"):
        given, needed = len(getattr(recording, role)), len(getattr(like, role))
        if given != needed and needed:
            raise DataError(
                f"The model takes {needed} columns of {role}, but {recording.file} has "
                f"{given or 'none'}. Give data with the same {role} as the model was fitted on."
            )


def _side_by_side(episode: Episode) -> np.ndarray:
    return np.concatenate([episode.observations, episode.actions], axis=1)


def _kept(episode: Episode, columns: Columns, options: ReadOptions) -> list[Episode]:
    start, stop = options.row_range()
    kept = (episode.rows >= start) & (episode.rows < (stop or np.inf))
    if options.where:
        kept &= rows_where(Table(pd.DataFrame(_side_by_side(episode)), columns), options.where)
    return [episode.cut(first, last) for first, last in stretches(kept)]
