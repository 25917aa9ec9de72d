"""Where imagined episodes leave the ground that the fitted data covers, in any environment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.data.clock import coarsen
from whyworld.data.windows import Series
from whyworld.diagnosis.baseline import RANGE_MARGIN
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.readings import Kind, Steps
from whyworld.spec.kinds import shortest


class Excursions(NamedTuple):
    range: Float[np.ndarray, "2 source"]
    """Of the fitted data. NaN for an action that no mechanism reads."""
    episodes: Int[np.ndarray, " source"]
    """How many go well outside it."""
    furthest: Float[np.ndarray, " source"]
    strange: Bool[np.ndarray, " latent"]
    """Mechanisms whose inputs are each in range, but together are like nothing in that data."""


def excursions(
    calibration: Calibration, series: Sequence[Series], start: int, clock: int
) -> Excursions:
    """Of encoded series, from the frame `start` on."""
    readers = calibration.readers
    values = readers.kind == Kind.VALUE
    latents, sources = len(values), len(values) + series[0].actions.shape[1]
    lowest, highest = bounds = np.full((2, sources), np.nan)
    for one in calibration.baselines:
        np.fmin.at(lowest, readers.source[values], (one.centre + one.lowest)[values])
        np.fmax.at(highest, readers.source[values], (one.centre + one.highest)[values])

    extremes, strange = [], np.zeros(latents, bool)
    for one in series:
        # The range is one of steps, whose means vary less than single frames do.
        steps = coarsen(one, clock)
        if len(table := np.hstack([steps.values, steps.actions])[start:]):
            table = shortest(table, readers.periods)
            extremes.append([np.fmin.reduce(table), np.fmax.reduce(table)])
            strange |= _unfamiliar(calibration, readers.read(steps, clock)[start + clock - 1 :])
    reached = np.array(extremes or [bounds])
    beyond = np.nan_to_num(np.stack([lowest - reached[:, 0], reached[:, 1] - highest], axis=1))
    episodes = (beyond.max(axis=1) > RANGE_MARGIN * (highest - lowest) + 1e-5).sum(axis=0)
    worst = beyond.reshape(-1, sources).argmax(axis=0)
    explained = (values & (episodes > 0)[readers.source]).any(axis=1)
    furthest = reached.reshape(-1, sources)[worst, np.arange(sources)]
    return Excursions(bounds, episodes, furthest, strange & ~explained)


def _unfamiliar(
    calibration: Calibration, readings: Float[np.ndarray, "time latent reading"]
) -> Bool[np.ndarray, " latent"]:
    ones = np.ones(readings.shape[:2])
    steps = Steps(ones, ones, ones, np.nan_to_num(readings))
    familiar = np.any([one.residuals(steps).familiar for one in calibration.baselines], axis=0)
    return (~familiar & np.isfinite(readings).all(axis=-1)).any(axis=0)
