"""All the tests of one environment, with what normal data does to them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from whyworld.diagnosis.residuals import (
    KNEE,
    LOOKBACK_STEPS,
    SURPRISE,
    WINSOR,
    Regression,
    Statistic,
    Test,
    compressed,
    is_one_sided,
)
from whyworld.diagnosis.signals import History, Signals
from whyworld.diagnosis.thresholds import LEAST_FREEDOM, Null

# No two healthy runs are alike, so no spread counts as less than this, however long the window.
# docs/results.md says on which recordings these were chosen.
_TOLERANCE = {
    Statistic.OFFSET: 0.1,
    Statistic.LOSS: 0.25,
    Statistic.GAIN: 0.02,
    Statistic.RATE: 0.3,
}
# The mean influence of an error, which is bounded, is about this share of a small offset.
_INFLUENCE = 0.7
# The lengths that share the false alarms. There are up to 14, and neighbours mostly err together.
_LENGTHS = 12
# A slope or a variance means little over fewer.
_FEWEST_STEPS = 32
# A static law misses every transient, so a brief error is left to the one-step test.
_FEWEST_STATIC_STEPS = 8
# A manoeuvre shifts one moving mean of a command, and a fault shifts several on end.
_FEWEST_MEANS = 4
# Down to this chance of an alarm in as many frames as the normal data has, its tails are believed.
_LEAST_USUAL_CHANCE = 0.01
# A bad row spoils the step to it and the step from it.
_GLITCH_STEPS = 2
# The normal quantile at which nine offsets in ten are caught.
_POWER = 1.28


class Residuals(NamedTuple):
    """What the tests make of some frames. NaN marks what cannot be worked out."""

    sizes: Float[np.ndarray, "time source"]
    """The residual of each mechanism's first test, in standard units."""
    scores: Float[np.ndarray, "time statistic"]
    judged: Bool[np.ndarray, "time source"]
    """Whether each mechanism's first test could be made, and new ground excused none."""
    excused: Bool[np.ndarray, "time source"]

    def cut(self, start: int, stop: int | None = None) -> "Residuals":
        """Return those of a stretch of the frames."""
        return Residuals(*(part[start:stop] for part in self))


@dataclass(frozen=True, eq=False)
class Calibration:
    """A calibration holds the tests of one environment's mechanisms, and their thresholds."""

    regressions: tuple[Regression, ...]
    nulls: tuple[Null, ...]
    """One for each regression."""
    lengths: Int[np.ndarray, " length"]
    """Of the windows, in frames."""
    clock: int
    periods: Float[np.ndarray, " source"]
    """Of the angles, and 0 for the rest."""
    causes: Bool[np.ndarray, "variable source"]
    twins: Bool[np.ndarray, "variable variable"]
    """Pairs whose surprises go together with no direction, as two sensors of one quantity do."""
    zeros: Float[np.ndarray, " source"]
    """Where each source is 0 in the user's units."""
    gaps: Int[np.ndarray, " source"]
    """The longest run of frames in which normal data could not judge each mechanism."""
    frames: int
    """Of the normal data."""
    converted: bool = False
    """Whether it comes from a file of format 1, which had fewer tests."""
    uncalibrated: int = 0
    """So many of the first variables are known to fit later recordings worse than the normal data.

    A test that reads one may pass, but its threshold is too low to raise an alarm.
    """

    @property
    def variables(self) -> int:
        return len(self.causes)

    @cached_property
    def context(self) -> int:
        """The number of earlier frames that a frame's residuals depend on."""
        reach = max((regression.reach for regression in self.regressions), default=0)
        return reach + LOOKBACK_STEPS * self.clock

    @cached_property
    def ancestors(self) -> Bool[np.ndarray, "source source"]:
        """Indexed [effect, cause]. Each source counts as its own."""
        edges = np.pad(self.causes, ((0, len(self.periods) - self.variables), (0, 0)))
        return np.isfinite(scipy.sparse.csgraph.shortest_path(edges, unweighted=True))

    @cached_property
    def columns(self) -> list[slice]:
        """Where each regression's statistics are among them all."""
        edges = np.cumsum([0, *(len(test.statistics) for test in self.regressions)]).tolist()
        return [slice(*span) for span in pairwise(edges)]

    @cached_property
    def owners(self) -> Int[np.ndarray, " statistic"]:
        """The regression that each statistic is of."""
        return np.array(
            [at for at, test in enumerate(self.regressions) for _ in test.statistics], int
        )

    @cached_property
    def kinds(self) -> np.ndarray:
        """What each statistic is."""
        return np.array([kind for test in self.regressions for kind in test.statistics], object)

    @cached_property
    def one_sided(self) -> Bool[np.ndarray, " statistic"]:
        return is_one_sided(self.kinds)

    @cached_property
    def null(self) -> Null:
        empty = Null(np.zeros(0), *np.zeros((4, len(self.lengths), 0)))
        return Null.joined([empty, *self.nulls])

    @cached_property
    def first_tests(self) -> dict[int, int]:
        """Per mechanism, the regression without which it does not count as tested."""
        first: dict[int, int] = {}
        for at, test in enumerate(self.regressions):
            if test.is_dynamic or test.test == Test.LEVEL:
                first.setdefault(test.subject, at)
        return first

    @cached_property
    def can_alarm(self) -> list[bool]:
        """Whether each regression's threshold holds for later recordings."""
        return [min([test.subject, *test.inputs]) >= self.uncalibrated for test in self.regressions]

    @cached_property
    def is_dynamic(self) -> Bool[np.ndarray, " statistic"]:
        return np.array([test.is_dynamic for test in self.regressions], bool)[self.owners]

    @cached_property
    def spreads(self) -> Float[np.ndarray, "length statistic"]:
        """The standard deviation of a window's mean in a healthy run that was not fitted."""
        tolerance = np.array([_TOLERANCE[kind] for kind in self.kinds])
        tolerance[self.is_dynamic & (self.kinds == Statistic.OFFSET)] *= _INFLUENCE
        return np.hypot(self.null.spread, tolerance)

    def thresholds(self, rate: float, frames: float) -> Float[np.ndarray, "length statistic"]:
        """Return the thresholds for `rate` false alarms per frame, by Bonferroni's bound.

        The rate is shared evenly among the plant's tests, and then among each one's statistics.
        The controller, which has a verdict of its own, gets as much as one of those tests.
        `frames` is the length of the recording, which matters only if that is very short.
        """
        tests = np.array([regression.test for regression in self.regressions], str)[self.owners]
        names, places, counts = np.unique(tests, return_inverse=True, return_counts=True)
        shares = 1 / (counts[places] * max(np.count_nonzero(names != Test.CONTROLLER), 1))
        is_short = self.lengths[:, None] < self._shortest.clip(
            max=min(self.lengths[-1], frames / 4)
        )
        shares /= np.maximum(_LENGTHS - is_short.sum(axis=0), 1)
        # Windows of a slow signal err together, so each may take the chance of all that do.
        spans = np.maximum(self.lengths[:, None], self.null.memory(self.frames).clip(max=frames))
        chances = np.minimum(rate * spans, 1) * shares
        student, tail = self.null.bounds(chances, self.spreads, self.one_sided)
        # A static law is an approximation, whose misfit outgrows noise as ever rarer inputs come.
        rarity = max(_LEAST_USUAL_CHANCE / (rate * self.frames), 1)
        student[:, ~self.is_dynamic] *= rarity ** (1 / LEAST_FREEDOM)
        # Student's bound is one on the residuals themselves, and the tail was fitted to scores.
        quantiles = np.maximum(np.where(self.is_dynamic, student, compressed(student)), tail)
        # Where normal data has no error at all, as with labels, one miss must still be no alarm.
        glitch = np.where(self.is_dynamic, 1, WINSOR) * _GLITCH_STEPS * self.clock
        quantiles = np.maximum(quantiles, glitch / self.lengths[:, None])
        return np.where(is_short, np.inf, quantiles)

    @cached_property
    def _shortest(self) -> Int[np.ndarray, " statistic"]:
        """The frames in the shortest window that each statistic is averaged over."""
        shortest = [
            max(
                _FEWEST_MEANS * regression.target.width * (regression.test == Test.COMMAND),
                _FEWEST_STATIC_STEPS * self.clock * (not regression.is_dynamic),
            )
            for regression in self.regressions
        ]
        needs_rows = (self.kinds == Statistic.GAIN) | (self.kinds == Statistic.LOSS)
        return np.where(
            needs_rows, _FEWEST_STEPS * self.clock, np.array(shortest, int)[self.owners]
        )

    def residuals(self, signals: Signals) -> Residuals:
        """Apply every test to these signals."""
        history, frames = History(signals, self.periods), len(signals.age)
        scores = np.empty((len(self.owners), frames), np.float32)
        sizes = np.full((len(self.periods), frames), np.nan, np.float32)
        excused = np.zeros(sizes.shape, bool)
        for at, regression in enumerate(self.regressions):
            features, raw, _, standard = residual = regression.residual(history)
            scores[self.columns[at]] = regression.scores(
                standard, features, signals.age, self.clock
            ).T
            if self.first_tests.get(regression.subject) == at:
                sizes[regression.subject] = raw
            if regression.is_dynamic or regression.test == Test.LEVEL:
                excused[regression.subject] |= residual.excused
        if signals.floors.any():
            # A variable that the picture hides from its first test is not judged by the others.
            subjects = np.array([test.subject for test in self.regressions], int)[self.owners]
            scores[(np.isnan(sizes) & (signals.floors.T > 0))[subjects]] = np.nan
        return Residuals(sizes.T, scores.T, (np.isfinite(sizes) & ~excused).T, excused.T)

    def detectable(self, frames: int, false_alarm: float) -> Float[np.ndarray, " variable"]:
        """Return the smallest offset of each reading that is caught nine times in ten.

        The offset lasts for a recording of `frames`. It is infinite where no test would see it.
        """
        needed = self.thresholds(false_alarm / frames, frames) + _POWER * self.null.spread
        needed = needed[self.lengths <= max(frames, self.lengths[0])].min(axis=0)
        offsets = np.full(self.variables, np.inf)
        tests = zip(self.regressions, self.columns, strict=True)
        for regression, columns in compress(tests, self.can_alarm):
            mean, size = needed[columns.start], np.inf
            if regression.test in (Test.LEVEL, Test.SAME_ROW):
                with np.errstate(over="ignore"):
                    size = KNEE * np.sinh(mean / KNEE)
            elif regression.test == Test.ONE_STEP:
                size = _one_step_offset(regression, mean)
            if np.isfinite(size):
                subject = regression.subject
                offsets[subject] = min(offsets[subject], size * regression.unit)
        return offsets


def _one_step_offset(regression: Regression, mean: float) -> float:
    """Return the offset of a reading, in scales, that takes the mean influence to `mean`."""
    # Equally likely Gaussian residuals whose mean size is 1.
    noise = scipy.special.ndtri(np.linspace(0.005, 0.995, 100)) * np.sqrt(np.pi / 2)
    shifts = np.linspace(0, 2 * SURPRISE, 100)
    shift = np.interp(mean, np.tanh(shifts[:, None] + noise).mean(axis=1), shifts, right=np.inf)
    # The prediction follows an offset, all but for the variable's pull back to its level.
    past = regression.own & regression.levels
    offset = shift / max(abs(regression.slopes[past].sum()), 1e-12)
    # Past the normal range, that pull is excused.
    return offset if offset * regression.unit < np.ptp(regression.bulk[:, past]) / 2 else np.inf
