"""Recorded intervention targets: in the array format, and as the actions of a model told them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data.columns.names import numbered
from whyworld.data.notes import Notes
from whyworld.data.trajectories import Episode, Trajectories

_PREFIX = "do_"


def per_frame(
    values: Any, lengths: Int[np.ndarray, " episode"], frames: int, file: str, notes: Notes
) -> Bool[np.ndarray, "episode time target"] | None:
    """Return the array `targets` with a row for each frame, or None if it does not fit.

    An array of that name may be something else, which most methods need not mind.
    """
    count = len(lengths)
    try:
        given = np.asarray(values)
    except ValueError:
        given = np.asarray([])
    if given.ndim == 2:
        given = given[:, None].repeat(frames, axis=1) if len(given) == count else given[None]
        whole = len(values) == count
    else:
        whole = frames == 1
    if given.ndim == 3 and given.shape[:2] == (count, frames - (not whole)) and given.shape[2]:
        first = frames - given.shape[1]
        inside = np.arange(first, frames) < lengths[:, None]
        if given.dtype.kind in "biuf" and np.isin(given[inside], (0, 1)).all():
            return np.pad(given == 1, ((0, 0), (first, 0), (0, 0)))
    per_step = f"({count}, {frames - 1}, variables) or " * (frames > 1)
    notes.add(
        f"`targets` was not used. It must be 0 or 1, with the shape {per_step}({count}, variables)",
        file,
    )
    return None


def stacked(episodes: Sequence[Episode]) -> np.ndarray | None:
    """Return the targets as the array format has them. An episode without any had none."""
    if not (count := count_targets(episodes)):
        return None
    block = np.zeros((len(episodes), max(map(len, episodes)), count), np.uint8)
    each = [of_episode(episode, count) for episode in episodes]
    for row, flags in zip(block, each, strict=True):
        row[: len(flags)] = flags
    return block[:, 0] if all((flags == flags[0]).all() for flags in each) else block[:, 1:]


def count_targets(episodes: Sequence[Episode]) -> int:
    """Count the variables that can be targets, which is 0 if none was recorded."""
    return next(
        (episode.targets.shape[1] for episode in episodes if episode.targets is not None), 0
    )


def of_episode(episode: Episode, count: int) -> Bool[np.ndarray, "time target"]:
    """Return an episode's targets, which are all false if none was recorded."""
    if episode.targets is None:
        return np.zeros((len(episode), count), bool)
    if episode.targets.shape[1] != count:
        raise DataError(
            f"In {episode.file}, `targets` has {episode.targets.shape[1]} columns, and {count} "
            "are needed. Give every recording a column for each variable that can be a target."
        )
    return episode.targets


def as_actions(data: Trajectories, count: int) -> Trajectories:
    """Return the data with its targets as further actions, so that every verb passes them on."""
    names = numbered(_PREFIX, count)
    if taken := [name for name in names if name in data.schema.actions + data.schema.observations]:
        raise DataError(
            f"The name {taken[0]} is needed for a column of `targets`. Give its column another "
            f"with --rename {taken[0]}=NEW."
        )

    def told(episode: Episode) -> Episode:
        # An action leads out of a frame, and a target into one.
        coming = np.pad(of_episode(episode, count)[1:], ((0, 1), (0, 0)))
        return replace(episode, actions=np.hstack([episode.actions, coming]))

    update = {"actions": data.schema.actions + names, "targets": count}
    return replace(
        data, episodes=tuple(map(told, data.episodes)), schema=data.schema.model_copy(update=update)
    )


def apart(data: Trajectories) -> Trajectories:
    """Undo `as_actions`."""
    if not (count := data.schema.targets):
        return data
    episodes = tuple(
        replace(
            episode,
            actions=episode.actions[:, :-count],
            targets=np.pad(episode.actions[:-1, -count:] > 0.5, ((1, 0), (0, 0))),
        )
        for episode in data.episodes
    )
    return replace(data, episodes=episodes, schema=without_targets(data.schema))


def without_targets(schema: Schema) -> Schema:
    """Return the schema without the actions that stand for targets."""
    actions = schema.actions[: len(schema.actions) - schema.targets]
    return schema.model_copy(update={"actions": actions, "targets": 0})
