"""The named tests. Each is a regression whose residuals have mean zero while nothing changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.diagnosis.floors import allowance
from whyworld.diagnosis.signals import History, Term, delayed
from whyworld.stats.regression import FREEDOM


class Test(StrEnum):
    """A test is named after what its regression predicts, and from what."""

    ONE_STEP = "one-step"
    """The mechanism's own error, from what the mechanism reads."""
    LEVEL = "level"
    """The variable, from moving means of its causes and never from its own past."""
    SAME_ROW = "same-row"
    """The variable, from the other columns of its row."""
    COMMAND = "command"
    """The moving mean of an action under feedback, from those of the other columns."""
    CONTROLLER = "controller"
    """The error of an action's learned controller. This one says nothing of the plant."""


DYNAMIC_TESTS = (Test.ONE_STEP, Test.CONTROLLER)
"""The tests whose target is a model's one-step error. The others predict a recorded value."""


class Statistic(StrEnum):
    """A statistic is a function of each residual, which is averaged over windows."""

    OFFSET = "offset"
    """The residual itself."""
    LOSS = "loss"
    """Its log loss, which any large error raises."""
    GAIN = "gain"
    """Its product with one input, which shows a changed slope far below the noise (Chow)."""
    RATE = "rate"
    """Its increment, which shows a step or a drift in a signal that wanders too much for more."""


def is_one_sided(statistics: Sequence[str] | np.ndarray) -> Bool[np.ndarray, " statistic"]:
    """Flag those that only count when high. A run that is calmer than usual is no fault."""
    return np.array(statistics, str) == Statistic.LOSS


SURPRISE = 3.0
"""The customary three sigmas. An ordinary residual lies within them."""
KNEE = 6.0
"""Past this size, a residual counts by its logarithm, which makes heavy tails exponential."""
WINSOR = 2.0
"""About the 90th percentile of normal residuals, whose mean size is 1."""
# One bad row spoils up to three errors of a second-order law, and one residual of a static one.
_DYNAMIC_MEDIAN, _STATIC_MEDIAN = 7, 3
LOOKBACK_STEPS = _DYNAMIC_MEDIAN - 1
# Inputs that are nearly copies of each other share their gain statistics.
_DAMPING = 0.01


class Residual(NamedTuple):
    """One regression's residual in each frame, which is NaN where it cannot be worked out."""

    features: Float[np.ndarray, "time feature"]
    raw: Float[np.ndarray, " time"]
    """In standard units of the target."""
    scale: Float[np.ndarray, " time"]
    standard: Float[np.ndarray, " time"]
    """What new ground cannot account for, over the scale."""

    @property
    def excused(self) -> Bool[np.ndarray, " time"]:
        """The frames that would be surprising but for new ground."""
        return (np.abs(self.raw) > SURPRISE * self.scale) & (np.abs(self.standard) < SURPRISE)


@dataclass(frozen=True, eq=False)
class Regression:
    """A regression is one test of one mechanism, as fitted to normal data."""

    test: str
    subject: int
    """The source whose mechanism it tests. For a command, the variable that the action holds."""
    terms: Int[np.ndarray, "1+feature 4"]
    """The fields of the target, and then of each feature."""
    centre: Float[np.ndarray, " feature"]
    covariance: Float[np.ndarray, "feature feature"]
    coefficients: Float[np.ndarray, " 1+feature"]
    curves: Float[np.ndarray, "feature 2 knot"]
    """The knots and heights of what each feature adds beyond its line. There may be no knots."""
    slopes: Float[np.ndarray, " feature"]
    """What a lasting shift of each feature does to the target. Of its own past, to its change."""
    scale: float
    """The mean size of a residual. For a model's errors, as a multiple of the expected size."""
    widening: Float[np.ndarray, " 2*feature"]
    """The slopes of the log scale on each standardised feature, and then on each one's size."""
    ceiling: float
    """The largest error that the model expected in normal data."""
    unit: float
    """The typical scale in standard units, or NaN where that is not known."""
    usual_loss: float
    usual_rate: float
    """The mean size of an increment of the standard residuals."""
    bulk: Float[np.ndarray, "2 feature"]
    """Past these bounds the regression extrapolates."""
    familiar: Float[np.ndarray, "2 feature"]
    """The range that two folds reached, and so the one that cross-fitting has tried."""
    extent: Float[np.ndarray, "2 feature"]
    furthest: float
    """The largest squared Mahalanobis distance in normal data."""

    @cached_property
    def target(self) -> Term:
        return Term(*self.terms[0].tolist())

    @cached_property
    def features(self) -> list[Term]:
        return [Term(*row) for row in self.terms[1:].tolist()]

    @cached_property
    def reach(self) -> int:
        """The number of earlier frames that a residual reads."""
        return max(term.reach for term in (self.target, *self.features))

    @property
    def is_dynamic(self) -> bool:
        """Whether its target is the one-step error of a model."""
        return self.test in DYNAMIC_TESTS

    @cached_property
    def inputs(self) -> set[int]:
        """The other sources that it reads."""
        return {feature.source for feature in self.features} - {self.target.source}

    @cached_property
    def own(self) -> Bool[np.ndarray, " feature"]:
        """Which features are the target's own past."""
        return self.terms[1:, 0] == self.target.source

    @cached_property
    def levels(self) -> Bool[np.ndarray, " feature"]:
        """Which features are values, as opposed to their differences."""
        return self.terms[1:, 3] == 0

    @cached_property
    def spreads(self) -> Float[np.ndarray, " feature"]:
        return np.sqrt(np.diag(self.covariance)) + 1e-9

    @cached_property
    def statistics(self) -> list[Statistic]:
        """The columns of `scores`."""
        gains = [Statistic.GAIN] * int(self.levels.sum())
        if self.test == Test.ONE_STEP:
            return [Statistic.OFFSET, Statistic.LOSS, *gains]
        # More noise on a command, or a set point that jumps, leaves the controller's law as it was.
        if self.test == Test.CONTROLLER:
            return gains
        return [Statistic.OFFSET, *[Statistic.RATE] * (self.test == Test.LEVEL)]

    @cached_property
    def whitening(self) -> Float[np.ndarray, "level level"]:
        """The symmetric map from the centred `levels` to uncorrelated ones of unit size."""
        spreads = self.spreads[self.levels]
        correlation = self.covariance[np.ix_(self.levels, self.levels)] / np.outer(spreads, spreads)
        variances, axes = np.linalg.eigh(correlation)
        return (axes / np.sqrt(np.abs(variances) + _DAMPING)) @ axes.T / spreads[:, None]

    def distance(self, features: Float[np.ndarray, "time feature"]) -> Float[np.ndarray, " time"]:
        """Return each frame's squared Mahalanobis distance from the normal data."""
        standard = (features - self.centre) / self.spreads
        correlation = self.covariance / np.outer(self.spreads, self.spreads)
        precision = np.linalg.inv(correlation + _DAMPING**2 * np.eye(len(correlation)))
        return np.sum(standard @ precision * standard, axis=1)

    def residual(self, history: History) -> Residual:
        """Return the residual of each frame, before and after the allowance for new ground."""
        features = history.read(self.features)
        target, expected = outcome(history, self.target, self.is_dynamic)
        within = features.clip(*self.extent)
        centred, is_past = features - self.centre, self.own & self.levels
        # The correction of a mechanism's small misfit must not follow its variable out of range.
        centred[:, is_past] = within[:, is_past] - self.centre[is_past]
        raw = target - self.coefficients[0] - centred @ self.coefficients[1:]
        if self.curves.size:
            raw -= sum(map(np.interp, features.T, *self.curves.swapaxes(0, 1)))
        # The model's own doubt grows without bound, and would hide the largest faults.
        expected = np.minimum(expected, self.ceiling)
        # Nor is its confidence worth anything once a cause is a spread past all normal values.
        beyond = np.abs(features - within)
        beyond *= ~self.own / self.spreads
        novelty = beyond.max(axis=1, initial=0)
        expected = expected + np.fmin(novelty, 1) * (self.ceiling - expected)
        scale = expected * self.scale * self.widened(within)
        # A command's shift counts only for the same motion, even where that hardly predicts it.
        is_held = (self.terms[1:, 0] == self.subject) & (self.test == Test.COMMAND)
        slopes = np.maximum(np.abs(self.slopes), is_held)
        # A spike may be a real pulse or a glitch, and a moving mean makes either one last.
        doubtful = np.abs(features - features.clip(*self.bulk))
        doubtful += history.spikes(self.features)
        excess = np.abs(raw) - doubtful @ slopes
        if (floors := history.signals.floors).any():
            scale, bias, is_blind = allowance(
                floors, self.terms, slopes, scale, self.unit, self.is_dynamic
            )
            raw[is_blind], excess = np.nan, excess - bias
        standard = np.sign(raw) * np.maximum(excess, 0) / scale
        return Residual(features, raw, scale, standard)

    def widened(self, features: Float[np.ndarray, "time feature"]) -> Float[np.ndarray, " time"]:
        """Return the factor by which the noise at these inputs exceeds the average, or 1."""
        return np.exp(
            np.maximum(noise_terms(features, self.centre, self.spreads) @ self.widening, 0)
        )

    def scores(
        self,
        standard: Float[np.ndarray, " time"],
        features: Float[np.ndarray, "time feature"],
        age: Int[np.ndarray, " time"],
        clock: int,
    ) -> Float[np.ndarray, "time statistic"]:
        """Return the `statistics` of each standard residual."""
        clipped = self.winsorised(standard, age, clock)
        if self.test == Test.LEVEL:
            rates = increments(standard, age, clock) / self.usual_rate
            return compressed(np.vstack([clipped, rates])).T
        if not self.is_dynamic:
            return compressed(clipped)[:, None]
        # Bounded, so that a rough run, which the loss judges, does not pass for a shifted one.
        influence = np.tanh(clipped)
        # Time comes last here, since NumPy is several times quicker along a long axis.
        levels, (lowest, highest) = features.T[self.levels], self.familiar[:, self.levels, None]
        # Close to the input's sign, so that a run at full load varies little more than others.
        gains = influence * np.tanh(
            2 * self.whitening.T @ (levels - self.centre[self.levels, None])
        )
        gains[:, ((levels < lowest) | (levels > highest)).any(axis=0)] = np.nan
        if self.test == Test.CONTROLLER:
            return gains.T
        return np.vstack([influence, log_loss(clipped) - self.usual_loss, gains]).T

    def winsorised(
        self, standard: Float[np.ndarray, " time"], age: Int[np.ndarray, " time"], clock: int
    ) -> Float[np.ndarray, " time"]:
        """Clip each residual to twice the running median of their sizes, or else to `WINSOR`.

        So a bounce or a glitch counts for little, and a lasting error counts in full.
        """
        sizes, result = np.fmax(np.abs(standard), 0), standard.copy()
        large = np.flatnonzero(sizes > WINSOR)
        lags = clock * np.arange(_DYNAMIC_MEDIAN if self.is_dynamic else _STATIC_MEDIAN)
        recent = sizes.take(large[:, None] - lags, mode="clip") * (lags <= age[large, None])
        limits = np.maximum(2 * np.sort(recent, axis=1)[:, len(lags) // 2], WINSOR)
        result[large] = standard[large].clip(-limits, limits)
        return result


def increments(
    standard: Float[np.ndarray, " time"], age: Int[np.ndarray, " time"], clock: int
) -> Float[np.ndarray, " time"]:
    """Return each step's change of the residuals' running median, which a glitch does not move."""
    now, before, earlier = (delayed(standard, back * clock) for back in range(3))
    median = np.maximum(np.minimum(now, before), np.minimum(np.maximum(now, before), earlier))
    return np.where(age >= 3 * clock, median - delayed(median, clock), np.nan)


def outcome(
    history: History, target: Term, is_dynamic: bool
) -> tuple[Float[np.ndarray, " time"], Float[np.ndarray, " time"]]:
    """Return what a regression predicts, and the relative size of error to expect in each frame."""
    if is_dynamic:
        return history.signals.errors[:, target.source], history.signals.scales[:, target.source]
    return history.column(target), np.ones(len(history))


def noise_terms(
    features: Float[np.ndarray, "time feature"],
    centre: Float[np.ndarray, " feature"],
    spreads: Float[np.ndarray, " feature"],
) -> Float[np.ndarray, "time 2*feature"]:
    """Return the terms that the log of a scale is linear in. Each has a mean of about zero."""
    standard = (features - centre) / spreads
    return np.hstack([standard, np.abs(standard) - np.sqrt(2 / np.pi)])


def log_loss(standard: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch"]:
    """Return the Student-t log loss of standardised residuals, up to a constant and a factor."""
    return np.log1p(standard**2 / FREEDOM)


def compressed(standard: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch"]:
    """Leave ordinary residuals as they are, and let those past `KNEE` grow like their logarithm."""
    return KNEE * np.arcsinh(standard / KNEE)
