"""The stretches of held-out data that are forecast, and what a model says of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

import whyworld
from whyworld.core.errors import DataError
from whyworld.core.progress import showing
from whyworld.data.trajectories import Episode, Trajectories
from whyworld_benchmarks.peers.rows import spread_evenly
from whyworld_benchmarks.runs import episodes_of, subset

Ahead = Float[np.ndarray, "window step observation"]


class Forecast(NamedTuple):
    """A forecast has the steps after the context, with the bounds of their 90% intervals."""

    centre: Ahead
    lower: Ahead
    upper: Ahead


def windows_of(runs: Sequence[Trajectories], length: int, most: int) -> Trajectories:
    """Return stretches of `length` frames that start evenly over the runs, each as an episode."""
    episodes = episodes_of(runs)
    places = [(one, start) for one in episodes for start in range(len(one) - length + 1)]
    if not places:
        raise DataError(f"{episodes[0].file} needs {length} unbroken rows to test forecasts.")
    chosen = (places[index] for index in spread_evenly(len(places), most))
    return subset(runs[0], (one.cut(start, start + length) for one, start in chosen))


def outcomes(windows: Trajectories, context: int) -> Ahead:
    """Return what was recorded after the context."""
    return np.stack([one.observations[context:] for one in windows.episodes]).astype(float)


def blinded(windows: Trajectories, context: int) -> Trajectories:
    """Return the windows with blanks for the observations after the context."""

    def blank(episode: Episode) -> Episode:
        given = np.arange(len(episode))[:, None] < context
        return replace(episode, observations=np.where(given, episode.observations, np.nan))

    return subset(windows, map(blank, windows.episodes))


def predicted(model: "whyworld.Model", windows: Trajectories, context: int) -> Forecast:
    """Return the model's forecast of each window. It never sees what it is to forecast."""
    with showing(False):
        found = model.predict(blinded(windows, context), context=context)
    assert found.lower is not None and found.upper is not None
    columns = [found.names.index(name) for name in windows.schema.observations]
    parts = found.observations, found.lower, found.upper
    return Forecast(*(part[:, context:, columns] for part in parts))
