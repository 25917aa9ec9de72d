"""Keeping quaternions on the unit sphere when rows are interpolated."""

from dataclasses import replace

import numpy as np

from whyworld.data.recording import Recording
from whyworld.data.trajectories import Episode


def with_unit_quaternions(episode: Episode, recording: Recording) -> Episode:
    """Return the episode with each quaternion normalised, unless its frames are recorded rows."""
    names = recording.observations
    groups = [group for group in recording.quaternions if {*group} <= {*names}]
    if not groups or episode.reclocked is None:
        return episode
    values = episode.observations.copy()
    for group in groups:
        columns = [*map(names.index, group)]
        values[:, columns] /= np.linalg.norm(values[:, columns], axis=1, keepdims=True)
    return replace(episode, observations=values)
