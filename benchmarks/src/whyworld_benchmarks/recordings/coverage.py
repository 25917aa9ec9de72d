"""How often the 90% intervals of `predict` hold what then happened."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

import whyworld
from whyworld.core.errors import DataError
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.peers.rows import spread_evenly
from whyworld_benchmarks.runs import subset
from whyworld_benchmarks.suite import OURS, Columns

_STARTS_PER_RUN = 128


def coverage(held_out: Iterable[tuple[whyworld.Model, Trajectories]], horizon: int) -> Columns:
    """Pooled over columns, start points and runs, each with a model that has not seen it."""
    with showing(False):
        inside = np.concatenate([_inside(model, run, horizon) for model, run in held_out])
    parts = {
        f"1 to {horizon} frames": inside,
        "1 frame": inside[:, 0],
        f"{horizon} frames": inside[:, -1],
    }
    return {
        OURS: {
            f"90% intervals cover (%), {ahead} ahead": 100 * float(np.nanmean(part))
            for ahead, part in parts.items()
        }
    }


def _inside(
    model: whyworld.Model, run: Trajectories, horizon: int
) -> Float[np.ndarray, "start horizon observation"]:
    """1 or 0, and NaN where nothing was recorded."""
    context = model.predict(run, horizon=horizon).context
    length = context + horizon
    places = [(one, start) for one in run.episodes for start in range(len(one) - length + 1)]
    if not places:
        raise DataError(f"{run.episodes[0].file} needs {length} unbroken rows to test intervals.")
    chosen = (places[index] for index in spread_evenly(len(places), _STARTS_PER_RUN))
    windows = [one.cut(start, start + length) for one, start in chosen]
    forecast = model.predict(subset(run, windows), context=context, horizon=horizon)
    actual = np.stack([window.observations for window in windows])
    inside = (forecast.lower <= actual) & (actual <= forecast.upper)
    return np.where(np.isfinite(actual), inside, np.nan)[:, context:]
