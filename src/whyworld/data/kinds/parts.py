"""A column of several labels as one part per label, which is 1 while it holds, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from whyworld.core.kinds import Labels
from whyworld.core.schema import Schema
from whyworld.data.trajectories import Episode, Trajectories


def split(
    values: Float[np.ndarray, "*batch column"], names: Sequence[str], labels: Mapping[str, Labels]
) -> Float[np.ndarray, "*batch part"]:
    """Return the columns with each category one-hot encoded."""
    if not any(labels[name].is_split for name in names if name in labels):
        return values
    parts = [
        labels[name].shares(column) if name in labels else column[..., None]
        for name, column in zip(names, np.moveaxis(values, -1, 0), strict=True)
    ]
    return np.concatenate(parts, axis=-1)


def joined(
    values: Float[np.ndarray, "*batch part"], parts: Sequence[str], schema: Schema
) -> Float[np.ndarray, "*batch column"]:
    """Undo `split`.

    Each category as its likeliest label. An on/off column may stay between its ends.
    """
    places = schema.places(parts)
    categories = {name for name in places if name in schema.labels}
    categories -= {name for name in categories if schema.labels[name].switch}
    if not categories:
        return values
    columns = [
        schema.labels[name].likeliest(values[..., positions])
        if name in categories
        else values[..., positions[0]]
        for name, positions in places.items()
    ]
    return np.stack(columns, axis=-1)


def episode_in_parts(
    episode: Episode,
    observations: Sequence[str],
    actions: Sequence[str],
    labels: Mapping[str, Labels],
) -> Episode:
    """Return an episode with its categories one-hot encoded."""
    return replace(
        episode,
        observations=split(episode.observations, observations, labels),
        actions=split(episode.actions, actions, labels),
    )


def in_parts(data: Trajectories) -> Trajectories:
    """Return the data as a model takes it, with its categories one-hot encoded."""
    schema = data.schema
    if not schema.labels:
        return data
    names = schema.observations, schema.actions
    episodes = tuple(episode_in_parts(episode, *names, schema.labels) for episode in data.episodes)
    return replace(data, episodes=episodes, schema=schema.in_parts())


def in_columns(data: Trajectories) -> Trajectories:
    """Return the data as the user has it, with a column for each category."""
    schema = data.schema
    if not schema.labels:
        return data

    def whole(episode: Episode) -> Episode:
        return replace(
            episode,
            observations=joined(episode.observations, schema.observations, schema),
            actions=joined(episode.actions, schema.actions, schema),
        )

    return replace(data, episodes=tuple(map(whole, data.episodes)), schema=schema.in_columns())
