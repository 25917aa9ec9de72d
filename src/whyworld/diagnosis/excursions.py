"""Where imagined episodes leave the ground that the fitted data covers, in any environment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.data.windows import Series
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.residuals import Regression, Test
from whyworld.diagnosis.signals import History, Signals, Term

# Of a range, and of the largest squared distance. A new sample often goes a little past either.
_MARGIN, _FURTHER = 0.1, 2.0


class Excursions(NamedTuple):
    """Excursions are where imagined episodes are out of the distribution of the fitted data."""

    range: Float[np.ndarray, "2 source"]
    """Of the fitted data. NaN for an action that no mechanism reads."""
    episodes: Int[np.ndarray, " source"]
    """How many go well outside it."""
    furthest: Float[np.ndarray, " source"]
    strange: Bool[np.ndarray, " latent"]
    """Mechanisms whose inputs are each in range, but together are like nothing in that data."""


def excursions(
    calibrations: Sequence[Calibration], series: Sequence[Series], start: int
) -> Excursions:
    """Hold encoded series, from the frame `start` on, against every environment's data."""
    clock, periods = calibrations[0].clock, calibrations[0].periods
    tests: dict[int, list[Regression]] = {}
    lowest, highest = bounds = np.full((2, len(periods)), np.nan)
    is_read = np.zeros((calibrations[0].variables, len(periods)), bool)
    for regression in (
        regression for calibration in calibrations for regression in calibration.regressions
    ):
        if regression.test == Test.ONE_STEP:
            tests.setdefault(regression.subject, []).append(regression)
            sources, (low, high) = (
                regression.terms[1:, 0][regression.levels],
                regression.extent[:, regression.levels],
            )
            np.fmin.at(lowest, sources, low)
            np.fmax.at(highest, sources, high)
            is_read[regression.subject, sources] = True

    extremes, strange = [], np.zeros(len(is_read), bool)
    # The range is one of steps, whose means vary less than single frames do.
    steps = [Term(source, 0, clock) for source in range(len(periods))]
    for values in (np.hstack([episode.values, episode.actions]) for episode in series):
        history = History(
            Signals(values, values, values, np.arange(len(values)), values[:, :0]), periods
        )
        if len(table := history.read(steps)[start + clock - 1 :]):
            extremes.append([np.fmin.reduce(table), np.fmax.reduce(table)])
            for variable, regressions in tests.items():
                strange[variable] |= np.all(
                    [_far(regression, history) for regression in regressions], axis=0
                )[start:].any()
    reached = np.array(extremes or [bounds])
    beyond = np.nan_to_num(np.stack([lowest - reached[:, 0], reached[:, 1] - highest], axis=1))
    episodes = (beyond.max(axis=1) > _MARGIN * (highest - lowest) + 1e-5).sum(axis=0)
    worst = beyond.reshape(-1, len(periods)).argmax(axis=0)
    furthest = reached.reshape(-1, len(periods))[worst, np.arange(len(periods))]
    return Excursions(bounds, episodes, furthest, strange & ~(is_read & (episodes > 0)).any(axis=1))


def _far(regression: Regression, history: History) -> Bool[np.ndarray, " time"]:
    return regression.distance(history.read(regression.features)) > _FURTHER * regression.furthest
