"""Actions and whole columns that were not recorded."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data.columns.names import Columns
from whyworld.data.notes import Caution, Notes, listed
from whyworld.data.recording import Recording
from whyworld.data.trajectories import Episode


def held_note(action: str) -> Caution:
    """Return the note that an action's blanks were filled from the row before."""
    return Caution(f"Missing values of the action {action}, held from the row before")


def lacking_note(names: Iterable[str]) -> Caution:
    """Return the note that a model's columns are absent."""
    return Caution(f"There is no column for {listed(names)}, so the rest is judged without")


def among(like: Schema, columns: Columns) -> Schema:
    """Return the schema with only the columns that are there, if those are most of them.

    With fewer, the file is likelier another system's, or to call them by other names.
    """
    kept = {
        role: tuple(name for name in getattr(like, role) if columns.find(name) is not None)
        for role in ("observations", "actions")
    }
    is_most = 2 * sum(map(len, kept.values())) > len(like.observations + like.actions)
    return like.model_copy(update=kept) if is_most and kept["observations"] else like


def with_blank_columns(
    recording: Recording, role: str, names: tuple[str, ...], notes: Notes | None
) -> Recording:
    """Give the recording an empty column for each of these names that it lacks in this role."""
    present = Columns(getattr(recording, role), recording.file)
    lacking = tuple(name for name in names if present.find(name) is None)
    if not lacking or len(present.names) + len(lacking) != len(names):
        return recording
    if notes is not None:
        notes.add(lacking_note(lacking), recording.file)
    episodes = [
        replace(
            episode,
            **{role: np.c_[getattr(episode, role), np.full((len(episode), len(lacking)), np.nan)]},
        )
        for episode in recording.episodes
    ]
    return replace(recording, episodes=episodes, **{role: present.names + lacking})


def with_held_actions(recording: Recording, notes: Notes, *, optional: bool) -> Recording:
    """Fill each missing action from the row before or, at the start, from the first known.

    An `optional` action may have no value at all, and then stays NaN.
    """
    episodes = [_held(episode, recording, notes, optional) for episode in recording.episodes]
    return replace(recording, episodes=episodes)


def longest_holds(episodes: Iterable[Episode]) -> dict[str, int]:
    """Return the most rows for which each action was held over blanks."""
    longest: dict[str, int] = {}
    for name, (_, ages) in (pair for episode in episodes for pair in episode.holds.items()):
        longest[name] = max(longest.get(name, 0), int(ages.max()))
    return longest


def _held(episode: Episode, recording: Recording, notes: Notes, optional: bool) -> Episode:
    names, file = recording.actions, recording.file
    missing = np.isnan(episode.actions)
    if not missing.any():
        return episode if names or episode.commanded is None else replace(episode, commanded=None)
    is_empty = missing.all(axis=0)
    if is_empty.any() and not optional:
        raise DataError(
            f"In {file}, the action {names[is_empty.argmax()]!r} has no value in a "
            "whole episode. Fill it in, or leave it out of --actions."
        )
    if is_empty.any():
        empty = listed(names[at] for at in np.flatnonzero(is_empty).tolist())
        notes.add(f"No actions were found for {empty}", file)
    if is_empty.all():
        return episode.commanded_for(0)
    frames, holds = np.arange(len(missing))[:, None], dict(episode.holds)
    source = np.maximum.accumulate(np.where(missing, missing.argmin(axis=0), frames))
    for at in np.flatnonzero(missing.any(axis=0) & ~is_empty).tolist():
        blank = missing[:, at]
        notes.add(held_note(names[at]), file, count=int(blank.sum()))
        holds[names[at]] = np.array([episode.rows[blank], np.abs(frames - source)[blank, at]])
    actions = np.take_along_axis(episode.actions, source, axis=0)
    return replace(episode, actions=actions, holds=holds).commanded_for(int(source.max()) + 1)
