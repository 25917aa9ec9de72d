"""Actions that were not recorded."""

from dataclasses import replace

import numpy as np

from whyworld.data.notes import Notes, listed
from whyworld.data.recording import Recording
from whyworld.data.trajectories import Episode
from whyworld.spec.errors import DataError

HELD_ACTIONS = "Missing actions, held from the row before"


def with_blank_actions(recording: Recording, names: tuple[str, ...]) -> Recording:
    """The recording, with an empty column for each name if it has no actions at all."""
    if recording.actions or not names:
        return recording
    episodes = [
        replace(episode, actions=np.full((len(episode), len(names)), np.nan))
        for episode in recording.episodes
    ]
    return replace(recording, actions=names, episodes=episodes)


def with_held_actions(recording: Recording, notes: Notes, *, optional: bool) -> Recording:
    """Fill each missing action from the row before or, at the start, from the first known."""
    episodes = [_held(episode, recording, notes, optional) for episode in recording.episodes]
    return replace(recording, episodes=episodes)


def _held(episode: Episode, recording: Recording, notes: Notes, optional: bool) -> Episode:
    names, file = recording.actions, recording.file
    missing = np.isnan(episode.actions)
    if not missing.any():
        return episode if names or episode.commanded is None else replace(episode, commanded=None)
    if optional and missing.all():
        notes.add(f"No actions were found for {listed(names)}", file)
        return episode.commanded_for(0)
    if missing.all(axis=0).any():
        raise DataError(
            f"In {file}, the action {names[missing.all(axis=0).argmax()]!r} has no value in a "
            "whole episode. Fill it in, or leave it out of --actions."
        )
    notes.add(HELD_ACTIONS, file, count=int(missing.sum()))
    source = np.where(missing, missing.argmin(axis=0), np.arange(len(missing))[:, None])
    source = np.maximum.accumulate(source)
    held = replace(episode, actions=np.take_along_axis(episode.actions, source, axis=0))
    return held.commanded_for(int(source.max()) + 1)
