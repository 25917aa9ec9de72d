"""The column and row options, applied to episodes that did not come from a table."""

from dataclasses import replace

import numpy as np

from whyworld.core.errors import DataError, SettingError
from whyworld.core.schema import Schema
from whyworld.data.columns.conditions import rows_where, stretches
from whyworld.data.columns.names import Columns
from whyworld.data.columns.roles import action_selector, choose_actions, choose_signals, renames_for
from whyworld.data.columns.unlabelled import AUTO, UnlabelledError
from whyworld.data.images.frames import is_images
from whyworld.data.images.measurements import with_chosen_measurements
from whyworld.data.options import ReadOptions
from whyworld.data.recording import Recording
from whyworld.data.tables.table import Table
from whyworld.data.trajectories import Episode

_TABLE_OPTIONS = ("transpose", "encoding", "separator", "decimal", "dayfirst", "long", "time_unit")


def select(recording: Recording, options: ReadOptions, like: Schema | None) -> Recording:
    """Return the columns and rows of a recording that the options and the model ask for."""
    file, width = recording.file, len(recording.observations)
    if options.environment == AUTO and (recording.environment_column or "").casefold() != AUTO:
        raise UnlabelledError(file)
    for option in ("time", "episode", "environment"):
        asked = getattr(options, option)
        if asked not in (None, "none", getattr(recording, f"{option}_column")):
            raise SettingError(
                f"--{option} names a column of a table, but {file} is already divided into "
                "episodes. Leave the option out, or give the data as a table."
            )
    if recording.image is not None:
        return _select_images(recording, options, like)
    names = recording.observations + recording.actions
    unnamed = recording.layout == "array" or (like is not None and like.layout == "array")
    if like is not None and unnamed and not options.chooses_signals:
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
    recording = recording.with_kinds_renamed(
        recording.observations + recording.actions, columns.names
    )
    return replace(
        _with_disturbances(recording, columns, signals.disturbances),
        observations=tuple(columns.names[at] for at in signals.observations),
        actions=actions,
        episodes=episodes,
        by_position=signals.by_position,
    )


def _select_images(recording: Recording, options: ReadOptions, like: Schema | None) -> Recording:
    """Frames stay whole, so the only columns are the actions and any measurements."""
    unusable = ("observations",) * (not recording.measurements)
    recording = with_chosen_measurements(recording, options, like)
    file, episodes = recording.file, recording.episodes
    for option in (*unusable, *_TABLE_OPTIONS):
        if (asked := getattr(options, option)) is not None and asked is not False:
            raise SettingError(
                f"--{option.replace('_', '-')} is for columns of measurements, but {file} holds "
                "images. Leave the option out."
            )
    selector = action_selector(options, file)
    naming = {"where": options.where, "actions": selector, "disturbances": options.disturbances}
    for option, asked in naming.items():
        if asked and not (recording.actions or (option == "where" and recording.measurements)):
            raise SettingError(
                f"With images, --{option} names columns of `actions`, but {file} has none. "
                "Add that array, or leave the option out."
            )
    known = like is not None and set(like.actions) <= set(recording.actions)
    columns = Columns(recording.actions, file).renamed(
        renames_for(options, None if known else like)
    )
    chosen = every = [*range(len(columns.names))]
    if selector is not None or options.disturbances is not None:
        chosen, named = choose_actions(columns, options, like, (), lambda _: every)
        recording = _with_disturbances(recording, columns, named)
    elif like is not None:
        found = [at for at in map(columns.find, like.actions) if at is not None]
        if len(found) == len(like.actions):
            chosen = found
        else:
            _check_widths(recording, like)
    for at in chosen:
        columns.find(columns.names[at])  # Refuses a name that two columns share.
    if options.rows is not None or options.where:
        both = Columns(columns.names + recording.measurements, file)
        episodes = [part for episode in episodes for part in _kept(episode, both, options)]
    if chosen != every:
        episodes = [replace(episode, actions=episode.actions[:, chosen]) for episode in episodes]
    return replace(
        recording,
        actions=tuple(columns.names[at] for at in chosen),
        episodes=episodes,
        by_position=selector is not None and columns.by_position(selector),
    )


def _with_disturbances(recording: Recording, columns: Columns, named: list[int]) -> Recording:
    """Data that was read before keeps its disturbances, unless others are named."""
    names = tuple(columns.names[at] for at in named)
    return replace(recording, disturbances=names or recording.disturbances)


def _check_widths(recording: Recording, like: Schema) -> None:
    for role in ("observations", "actions"):
        given, needed = len(getattr(recording, role)), len(getattr(like, role))
        if given != needed and needed:
            raise DataError(
                f"The model takes {needed} columns of {role}, but {recording.file} has "
                f"{given or 'none'}. Give data with the same {role} as the model was fitted on."
            )


def _side_by_side(episode: Episode) -> np.ndarray:
    if is_images(episode.observations):
        beside = episode.measurements
        return episode.actions if beside is None else np.hstack([episode.actions, beside])
    return np.concatenate([episode.observations, episode.actions], axis=1)


def _kept(episode: Episode, columns: Columns, options: ReadOptions) -> list[Episode]:
    start, stop = options.row_range()
    kept = (episode.rows >= start) & (episode.rows < (stop or np.inf))
    if options.where:
        kept &= rows_where(Table.of(_side_by_side(episode).T, columns), options.where)
    return [episode.cut(first, last) for first, last in stretches(kept)]
