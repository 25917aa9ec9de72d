"""Whether rows were taken at uneven times, or only stamped unevenly."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from whyworld.data.long.columns import LONG_FRAMES
from whyworld.data.recording import Recording
from whyworld.data.trajectories import Episode

# Of a step. With less, rows are as good as frames.
_LEAST_JITTER = 0.04
_SURE = 4.0
# In standard deviations. A signal that is sampled far faster than it moves hardly feels jitter.
_LEAST_BEND = 1e-3


def jitters(steps: Float[np.ndarray, " step"]) -> bool:
    """Tell whether steps between rows vary enough to matter."""
    if not (steps > 0).any():
        return False
    return bool(np.median(abs(steps / np.median(steps[steps > 0]) - 1)) > _LEAST_JITTER)


def shows_jitter(recordings: Sequence[Recording]) -> bool:
    """Tell whether some column moved further wherever the clock says that a step was longer."""
    episodes = [
        episode
        for recording in recordings
        if recording.step is None and recording.image is None
        for episode in recording.episodes
        if episode.times is not None and len(episode) > 2 and jitters(np.diff(episode.times))
    ]
    if not episodes:
        return False
    if (share := LONG_FRAMES / sum(map(len, episodes))) < 1:
        episodes = [episode.cut(0, max(int(share * len(episode)), 3)) for episode in episodes]
    expected, found = np.nan_to_num(np.concatenate([*map(_bends, episodes)], axis=1))
    spreads = (
        pd.DataFrame(np.concatenate([episode.observations for episode in episodes]))
        .std()
        .to_numpy()
    )
    matters = np.abs(expected).mean(axis=0) > _LEAST_BEND * spreads
    with np.errstate(invalid="ignore", divide="ignore"):
        slopes = np.sum(expected * found, axis=0) / np.sum(expected**2, axis=0)
        certainty = np.sum(expected * found, axis=0) / np.linalg.norm(expected * found, axis=0)
    # From a slope of a half, the times tell more than the count of rows does.
    return bool(((slopes > 0.5) & (certainty > _SURE) & matters).any())


def _bends(episode: Episode) -> Float[np.ndarray, "2 row observation"]:
    """How far each row should lie off the middle of its neighbours by its time, and does."""
    assert episode.times is not None
    times, values = episode.times[:, None], episode.observations
    early = (times[1:-1] - times[:-2]) / np.maximum(times[2:] - times[:-2], 1e-300) - 0.5
    middles = (values[2:] + values[:-2]) / 2
    return np.stack([early * (values[2:] - values[:-2]), values[1:-1] - middles])
