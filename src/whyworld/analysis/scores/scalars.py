"""True scalars of three kinds: what a regression aims at, and how far a guess is from them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.stats import rankdata

from whyworld.analysis.scores.recovery import correlations

KINDS = ("continuous", "angle", "categorical")
Column = Float[np.ndarray, " row"]


class Scalar(NamedTuple):
    kind: str
    values: Float[np.ndarray, " value"]
    """The distinct ones, in order."""

    def targets(self, true: Column) -> Float[np.ndarray, "row target"]:
        if self.kind == "angle":
            return np.column_stack([np.sin(true), np.cos(true)])
        if self.kind == "categorical":
            return (true[:, None] == self.values).astype(float)
        return (true[:, None] - self.values.mean()) / self._reach

    def guess(self, targets: Float[np.ndarray, "row target"]) -> Column:
        if self.kind == "angle":
            return np.arctan2(*targets.T)
        if self.kind == "categorical":
            return self.values[targets.argmax(axis=1)]
        guess = self.values.mean() + self._reach * targets[:, 0]
        return guess.clip(self.values[0], self.values[-1])

    def distances(self, guess: Column, true: Column) -> Column:
        """In half ranges, in half turns, or 1 for another category."""
        if self.kind == "angle":
            return np.abs(np.angle(np.exp(1j * (guess - true)))) / np.pi
        if self.kind == "categorical":
            return (guess != true).astype(float)
        return np.abs(guess - true) / self._reach

    def r2(self, guess: Column, true: Column) -> float:
        """Against always guessing the mean, the mean direction or the commonest category."""
        usual = self.guess(self.targets(true).mean(axis=0, keepdims=True))
        error, spread = (np.mean(self.distances(one, true) ** 2) for one in (guess, usual))
        return float(1 - error / spread) if spread else 0.0

    def spearman(self, guess: Column, true: Column) -> float:
        parts = (
            self.targets(one) if self.kind == "angle" else one[:, None] for one in (guess, true)
        )
        return float(np.diag(correlations(*(rankdata(one, axis=0) for one in parts))).mean())

    @property
    def _reach(self) -> float:
        return float(np.ptp(self.values)) / 2 or 1.0


class Scalars(NamedTuple):
    each: tuple[Scalar, ...]

    @classmethod
    def of(cls, true: Float[np.ndarray, "row true"], kinds: Sequence[str]) -> Self:
        pairs = zip(kinds, true.T, strict=True)
        return cls(tuple(Scalar(kind, np.unique(column)) for kind, column in pairs))

    def targets(self, true: Float[np.ndarray, "row true"]) -> Float[np.ndarray, "row target"]:
        return np.hstack([one.targets(own) for one, own in zip(self.each, true.T, strict=True)])

    def guess(self, targets: Float[np.ndarray, "row target"]) -> Float[np.ndarray, "row true"]:
        ends = np.cumsum([one.targets(one.values[:1]).shape[1] for one in self.each])
        parts = zip(self.each, np.split(targets, ends[:-1], axis=1), strict=True)
        return np.column_stack([one.guess(part) for one, part in parts])

    def r2(self, guess: np.ndarray, true: np.ndarray) -> Float[np.ndarray, " true"]:
        return np.array(list(map(Scalar.r2, self.each, guess.T, true.T)))

    def spearman(self, guess: np.ndarray, true: np.ndarray) -> Float[np.ndarray, " true"]:
        return np.array(list(map(Scalar.spearman, self.each, guess.T, true.T)))

    def distance(self, guess: np.ndarray, true: np.ndarray) -> float:
        return float(np.mean(list(map(Scalar.distances, self.each, guess.T, true.T))))
