"""True scalars of three kinds: what a regression aims at, and how far a guess is from them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy
from jaxtyping import Float

from whyworld.analysis.scores.recovery import correlations

KINDS = ("continuous", "angle", "categorical")
Column = Float[np.ndarray, " row"]


class Scalar(NamedTuple):
    """A scalar is one true quantity: continuous, an angle or a category."""

    kind: str
    values: Float[np.ndarray, " value"]
    """The distinct ones, in order."""

    def targets(self, true: Column) -> Float[np.ndarray, "row target"]:
        """Return regression targets: a scaled value, a sine and a cosine, or one-hot codes."""
        if self.kind == "angle":
            return np.column_stack([np.sin(true), np.cos(true)])
        if self.kind == "categorical":
            return (true[:, None] == self.values).astype(float)
        return (true[:, None] - self.values.mean()) / self._reach

    def guess(self, targets: Float[np.ndarray, "row target"]) -> Column:
        """Return the values that these regression outputs stand for."""
        if self.kind == "angle":
            return np.arctan2(*targets.T)
        if self.kind == "categorical":
            return self.values[targets.argmax(axis=1)]
        guess = self.values.mean() + self._reach * targets[:, 0]
        return guess.clip(self.values[0], self.values[-1])

    def distances(self, guess: Column, true: Column) -> Column:
        """Return each error in half ranges, in half turns, or as 1 for another category."""
        if self.kind == "angle":
            return np.abs(np.angle(np.exp(1j * (guess - true)))) / np.pi
        if self.kind == "categorical":
            return (guess != true).astype(float)
        return np.abs(guess - true) / self._reach

    def r2(self, guess: Column, true: Column) -> float:
        """Return the R² against guessing the mean, the mean direction or the commonest category."""
        usual = self.guess(self.targets(true).mean(axis=0, keepdims=True))
        error, spread = (np.mean(self.distances(values, true) ** 2) for values in (guess, usual))
        return float(1 - error / spread) if spread else 0.0

    def spearman(self, guess: Column, true: Column) -> float:
        """Return the absolute rank correlation, for an angle that of its sine and cosine."""
        parts = (
            self.targets(values) if self.kind == "angle" else values[:, None]
            for values in (guess, true)
        )
        return float(
            np.diag(correlations(*(scipy.stats.rankdata(part, axis=0) for part in parts))).mean()
        )

    @property
    def _reach(self) -> float:
        return float(np.ptp(self.values)) / 2 or 1.0


class Scalars(NamedTuple):
    """Scalars are all the true quantities of a frame, in order."""

    each: tuple[Scalar, ...]

    @classmethod
    def of(cls, true: Float[np.ndarray, "row true"], kinds: Sequence[str]) -> Self:
        """Return the scalars of these kinds, with the values that `true` shows."""
        pairs = zip(kinds, true.T, strict=True)
        return cls(tuple(Scalar(kind, np.unique(column)) for kind, column in pairs))

    def targets(self, true: Float[np.ndarray, "row true"]) -> Float[np.ndarray, "row target"]:
        """Return all the scalars' regression targets, side by side."""
        return np.hstack(
            [scalar.targets(column) for scalar, column in zip(self.each, true.T, strict=True)]
        )

    def guess(self, targets: Float[np.ndarray, "row target"]) -> Float[np.ndarray, "row true"]:
        """Return the values that these regression outputs stand for."""
        ends = np.cumsum([scalar.targets(scalar.values[:1]).shape[1] for scalar in self.each])
        parts = zip(self.each, np.split(targets, ends[:-1], axis=1), strict=True)
        return np.column_stack([scalar.guess(part) for scalar, part in parts])

    def r2(self, guess: np.ndarray, true: np.ndarray) -> Float[np.ndarray, " true"]:
        """Return each scalar's R²."""
        return np.array(list(map(Scalar.r2, self.each, guess.T, true.T)))

    def spearman(self, guess: np.ndarray, true: np.ndarray) -> Float[np.ndarray, " true"]:
        """Return each scalar's rank correlation."""
        return np.array(list(map(Scalar.spearman, self.each, guess.T, true.T)))

    def distance(self, guess: np.ndarray, true: np.ndarray) -> float:
        """Return the mean of `Scalar.distances` over all rows and scalars."""
        return float(np.mean(list(map(Scalar.distances, self.each, guess.T, true.T))))
