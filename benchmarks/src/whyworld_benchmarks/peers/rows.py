"""Episodes as the plain, complete arrays that the peers take."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from whyworld.data.trajectories import Episode, Trajectories


def columns_of(data: Trajectories) -> tuple[str, ...]:
    return data.schema.observations + data.schema.actions


def values_of(episode: Episode) -> Float[np.ndarray, "time observation+action"]:
    """With gaps interpolated."""
    values = np.hstack([episode.observations, episode.actions]).astype(float)
    if np.isfinite(values).all():
        return values
    return pd.DataFrame(values).interpolate(limit_direction="both").fillna(0.0).to_numpy()


def spread_evenly(count: int, most: int) -> Int[np.ndarray, " chosen"]:
    return np.linspace(0, count - 1, min(count, most)).astype(int)
