"""Two statistics of a stretch, and how high normal data takes them.

One is the mean surprise, which any large change raises. The other is Chow's test of whether the
errors follow the readings, which sees a changed gain or offset far below the noise.
"""

from functools import cache
from typing import Self

import equinox as eqx
import numpy as np
import scipy
from jaxtyping import Bool, Float

from whyworld.diagnosis.baseline import Residuals, pull, surprise
from whyworld.diagnosis.stretches import LENGTHS, Stretches, scan

_TAIL = 0.1
_FEWEST_STRETCHES = 8
# A normal distribution's top tenth starts this many sd up, and lies this far beyond on average.
_NORMAL_EDGE, _NORMAL_EXCESS = 1.28, 0.47
_SMALLEST_RISE = 0.15
_GLITCH = 8.0
_PAST_THE_PEAK = 1.25
_LEAST_PERSISTENCE = 0.1
_LEAST_POWER = 0.8
_UNSURE_STEPS = 200
_MOST_UNSURE = 0.5
_PER_LOG_LONGER = 0.06
_RIDGE = 0.5
_FREEDOMS = np.arange(1, 200)
_WOBBLE = 0.05
"""No two healthy runs are alike: the sd of each effect between them, in typical errors."""


class Limits(eqx.Module):
    usual: Float[np.ndarray, "latent"]
    """The mean surprise."""
    power: Float[np.ndarray, "latent"]
    """The mean squared pull."""
    persistence: Float[np.ndarray, "length latent"]
    """The variance of a stretch's summed pull, as a multiple of that of independent steps."""
    tails: Float[np.ndarray, "3 2 length latent"]
    """Per statistic: where the top tenth begins, how far past that it lies, and its peak."""
    steps: Float[np.ndarray, ""]
    """How many the limits rest on."""
    allowance: Float[np.ndarray, "latent"]
    """Divides each score, for what lasts a whole run and differs between normal ones."""

    @classmethod
    def of(cls, residuals: Residuals, fitted: Bool[np.ndarray, " time"], clock: int) -> Self:
        """From normal data, of which the model was fitted to the frames marked."""
        scored = np.isfinite(residuals.noise)
        kept = np.count_nonzero(scored, axis=1) > 0
        residuals, scored, fitted = residuals.take(kept), scored[kept], fitted[kept]
        pulls, surprises = pull(residuals.noise), surprise(residuals.noise)
        usual, power, persistence, rises = [], [], [], []
        for latent, rows in enumerate(scored.T):
            own = pulls[rows, latent] if rows.any() else np.ones(1)
            # Errors far inside a mechanism's tolerance say nothing, however regular they are.
            power.append(max(np.mean(own**2), _LEAST_POWER))
            persistence.append(_persistence(own / np.sqrt(power[-1]), clock))
            values, seen = surprises[rows, latent], fitted[rows]
            if seen.any() and not seen.all():
                # Fitted rows show how runs differ, but are predicted better than new ones will be.
                values = values + seen * max(values[~seen].mean() - values[seen].mean(), 0)
            values = values if rows.any() else np.ones(1)
            usual.append(values.mean())
            rises.append(_by_length(values - usual[-1], clock))

        tails = np.zeros((3, 2, len(LENGTHS), len(usual)))
        tails[:, 0] = np.transpose(rises)
        steps = np.array(len(scored) / clock)
        measured = np.array(usual), np.array(power), np.transpose(persistence), tails, steps
        limits = cls(*measured, np.ones(len(usual)))
        found = [(limits.statistics(one)[1], one.levels) for one in scan(residuals, scored, clock)]
        if found:
            shifts, levels = map(np.concatenate, zip(*found, strict=True))
            for latent, level in np.ndindex(len(usual), len(LENGTHS)):
                own = shifts[levels[:, latent] == level, latent]
                enough = len(own) >= 2 * _FEWEST_STRETCHES - 1
                tails[:, 1, level, latent] = (
                    _tail(own) if enough else tails[:, 1, level - 1, latent]
                )
        return limits

    def longer(self, steps: float) -> float:
        """Than the normal data, and at least 1."""
        return max(steps / max(float(self.steps), 1), 1)

    def offset_variance(self, steps: Float[np.ndarray, " latent"]) -> Float[np.ndarray, " latent"]:
        """Of the mean error over so many normal steps, in typical errors."""
        levels = np.maximum(np.searchsorted(LENGTHS, steps, side="right") - 1, 0)
        persistence = self.persistence[levels, np.arange(len(steps))]
        return _WOBBLE**2 + persistence / (steps + 1) + persistence / (self.steps + 1)

    def statistics(self, stretches: Stretches) -> Float[np.ndarray, "2 stretch latent"]:
        """The rise in mean surprise, and the chi-squared of a shift in the readings' effects,
        scaled to one degree of freedom."""
        gram, pulls = stretches.sums[..., :-2], stretches.sums[..., -2:-1]
        steps = stretches.steps
        rise = stretches.sums[..., 0, -1] / np.maximum(steps, 1e-9) - self.usual
        persistence = np.take_along_axis(self.persistence, stretches.levels, axis=0)
        # The fit's own error and the wobble last for a whole run, so length cannot reduce them.
        lasting = _WOBBLE**2 + persistence / (self.steps + 1)
        spread = persistence[..., None, None] * gram + lasting[..., None, None] * (gram @ gram)
        size = np.trace(spread, axis1=-2, axis2=-1)[..., None, None]
        # Directions in which the readings hardly move could only add noise to the test.
        ridge = _RIDGE * persistence[..., None, None] + 1e-12 * size
        inverse = np.linalg.inv(spread + ridge * np.eye(gram.shape[-1]))
        freedom = np.sum(inverse * spread, axis=(-2, -1))
        shift = np.sum(pulls * (inverse @ pulls), axis=(-2, -1)) / self.power
        far = _far_out()
        shift *= far[0] / np.interp(freedom, _FREEDOMS, far)
        return np.array([rise, shift]) * (steps >= 0.75 * LENGTHS[0])

    def scores(
        self, stretches: Stretches, steps: float, false_alarm: float
    ) -> Float[np.ndarray, "stretch latent"]:
        """1 is the most that chance allows anywhere in `steps` steps, in any mechanism."""
        limits = self.bounds(steps, false_alarm)
        rise, shift = self.statistics(stretches) / np.take_along_axis(
            limits, stretches.levels[None], axis=1
        )
        return np.maximum(rise, np.sqrt(np.abs(shift))) / self.allowance

    def bounds(self, steps: float, false_alarm: float) -> Float[np.ndarray, "2 length latent"]:
        """Of the two statistics."""
        # Overlapping stretches and neighbouring lengths mostly err together.
        lengths = max(np.count_nonzero(steps >= LENGTHS), 1)
        tests = len(self.usual) * lengths * np.maximum(2 * steps / LENGTHS - 1, 1)[:, None]
        edge, excess, peak = self.tails
        limits = edge + excess * np.log(np.maximum(_TAIL * tests / false_alarm, 1))
        # A glitch of a step or two is not a changed mechanism.
        least = np.maximum(_SMALLEST_RISE, _GLITCH / LENGTHS[:, None])
        limits[0] = np.maximum(limits[0], np.maximum(_PAST_THE_PEAK * peak[0], least))
        limits[1] = np.maximum(limits[1], scipy.special.chdtri(1, false_alarm / tests))
        # Limits that rest on few steps are themselves unsure, and more so for a far longer run.
        known = max(float(self.steps), 1)
        limits *= 1 + min(_UNSURE_STEPS / known, _MOST_UNSURE)
        limits *= 1 + _PER_LOG_LONGER * np.log(self.longer(steps))
        return limits


def _means(values: Float[np.ndarray, " time"], length: int) -> Float[np.ndarray, " start"]:
    totals = np.concatenate([[0], np.cumsum(values)])
    length = min(length, len(values))
    return (totals[length:] - totals[:-length]) / length


def _measured(frames: int, clock: int) -> list[int]:
    """The lengths, in frames, that fit often enough into so many."""
    lengths = (clock * LENGTHS).tolist()
    return lengths[:1] + [one for one in lengths[1:] if frames >= _FEWEST_STRETCHES * one]


def _by_length(values: Float[np.ndarray, " time"], clock: int) -> Float[np.ndarray, "length 3"]:
    """Lengths that the data cannot measure take the spread of the longest that it can."""
    tails = [_tail(_means(values, length)) for length in _measured(len(values), clock)]
    return np.take(tails, range(len(LENGTHS)), axis=0, mode="clip")


def _tail(values: Float[np.ndarray, " stretch"]) -> Float[np.ndarray, " 3"]:
    """The tail is taken to be exponential."""
    edge = np.quantile(values, 1 - _TAIL)
    excess = np.mean(values[values >= edge] - edge)
    # With few stretches the measured tail is often too light, and a normal one is the least.
    least = values.mean() + _NORMAL_EDGE * values.std(), _NORMAL_EXCESS * values.std()
    return np.r_[np.maximum((edge, excess), least), values.max()]


def _persistence(pulls: Float[np.ndarray, " time"], clock: int) -> Float[np.ndarray, " length"]:
    """Past the measured lengths, what it still gained at the last is taken to be a run's offset."""
    lengths = _measured(len(pulls), clock)
    measured = np.array([np.mean(_means(pulls, one) ** 2) * one / clock for one in lengths])
    measured = np.maximum(measured, _LEAST_PERSISTENCE)
    last = len(lengths) - 1
    earlier = max(last - 2, 0)
    offset = max(measured[last] - 1.5 * measured[earlier], 0) / LENGTHS[last]
    beyond = measured[earlier:].max() + offset * (LENGTHS[last + 1 :] - LENGTHS[last])
    return np.concatenate([measured, beyond])


@cache
def _far_out() -> Float[np.ndarray, " freedom"]:
    """Worked out on use, since a forecast should not wait for SciPy."""
    return scipy.special.chdtri(_FREEDOMS, 1e-4)
