"""Recordings cut into short stretches, each summed up so that any law is quick to fit and score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.data.clock import coarsen
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.equation import columns
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.methods.auto.regimes.equations import RegimeEquation
from whyworld.stats.regression import solve

STRETCH = 32
_OUTLIER = 5.0
_SHRINKAGE = 0.1
_ROUNDS = 2


@dataclass(frozen=True, eq=False)
class SegmentedSteps:
    """Segmented steps are every step of some recordings, in order and cut into stretches."""

    table: Transitions
    frame: Int[np.ndarray, " row"]
    """The frame that each step leaves from."""
    stretch: Int[np.ndarray, " row"]

    @classmethod
    def of(cls, series: Sequence[Series], equations: Sequence[RegimeEquation], clock: int) -> Self:
        """Return the recordings' steps, with as much past as the equations read."""
        reaches = [f.reach for equation in equations for term in equation.terms for f in term]
        depth = max([2, *reaches])
        coarse = [
            np.hstack(coarsen(episode, clock)[:2], dtype=float)[::clock] for episode in series
        ]
        counts = [max(len(episode) - depth, 0) for episode in coarse]
        episode = np.repeat(np.arange(len(series)), counts)
        place = np.concatenate([np.arange(count) for count in counts])
        ends = np.cumsum([0, *map(len, coarse)])[episode] + place + depth
        whole, latents = np.concatenate(coarse), series[0].values.shape[1]
        history = whole[ends[:, None] - np.arange(1, depth + 1)]
        outcomes, intervals = whole[ends, :latents], np.ones(whole.shape[1], int)
        about = place + depth, np.nan * place, np.isfinite(outcomes), intervals
        table = Transitions(history, outcomes, 0 * episode, episode, *about, 1.0)
        sizes = np.array(counts)[episode]
        part = place * np.maximum(sizes // STRETCH, 1) // sizes
        starts = (place == 0) | (np.diff(part, prepend=0) != 0)
        return cls(table, (place + depth - 1) * clock + clock // 2, np.cumsum(starts) - 1)

    @property
    def starts(self) -> Int[np.ndarray, " stretch"]:
        """The first row of each stretch."""
        return np.flatnonzero(np.diff(self.stretch, prepend=-1))

    @property
    def recording(self) -> Int[np.ndarray, " stretch"]:
        """The recording of each stretch."""
        return self.table.episode[self.starts]

    def by_stretch(self, rows: Float[np.ndarray, "row *rest"]) -> np.ndarray:
        """Return the rows with the shape (stretch, step, *rest), padded with zeros."""
        starts = self.starts
        place = np.arange(len(rows)) - starts[self.stretch]
        result = np.zeros((len(starts), place.max() + 1, *rows.shape[1:]))
        result[self.stretch, place] = rows
        return result


class RegressionRows(NamedTuple):
    """These rows hold one variable's terms, and last what the pooled law leaves of it."""

    table: Float[np.ndarray, "row term+1"]
    recorded: Bool[np.ndarray, " row"]

    @classmethod
    def of(cls, steps: SegmentedSteps, equation: RegimeEquation) -> Self:
        """Return the equation's rows, with outliers shrunk."""
        inputs = columns(steps.table, equation.terms)
        errors = steps.table.outcomes[:, equation.latent] - inputs @ equation.pooled
        recorded = np.isfinite(errors)
        table = np.where(recorded[:, None], np.column_stack([inputs, errors]), 0)
        # By each stretch's own errors, or a rare regime would be all outliers.
        sizes = np.sort(steps.by_stretch(np.abs(table[:, -1])), axis=1)[:, ::-1]
        middle = np.bincount(steps.stretch, recorded).astype(int) // 2
        typical = sizes[np.arange(len(sizes)), middle][steps.stretch] + equation.floor
        return cls(table / (1 + (table[:, -1:] / (_OUTLIER * typical[:, None])) ** 2), recorded)


class StretchMoments(NamedTuple):
    """These moments are the Gram matrix of one variable's rows in each stretch."""

    moments: Float[np.ndarray, "stretch term+1 term+1"]
    size: Float[np.ndarray, " stretch"]
    still: Bool[np.ndarray, " stretch"]
    equation: RegimeEquation

    @classmethod
    def of(
        cls,
        steps: SegmentedSteps,
        rows: RegressionRows,
        equation: RegimeEquation,
        weights: np.ndarray | float = 1.0,
    ) -> Self:
        """Return the weighted moments of the rows."""
        weights = rows.recorded * weights
        table = steps.by_stretch(rows.table * np.sqrt(weights)[:, None])
        moves = (
            steps.table.outcomes[:, equation.latent] - steps.table.history[:, 0, equation.latent]
        )
        moving = np.bincount(steps.stretch, np.abs(moves) >= equation.least_move)
        still = moving < np.bincount(steps.stretch, rows.recorded) / 4
        return cls(table.mT @ table, np.bincount(steps.stretch, weights), still, equation)

    def take(self, chosen: np.ndarray) -> "StretchMoments":
        """Return the moments of the chosen stretches."""
        return StretchMoments(
            self.moments[chosen], self.size[chosen], self.still[chosen], self.equation
        )

    def variances(self, laws: Float[np.ndarray, "law term"]) -> Float[np.ndarray, "stretch law"]:
        """Return each stretch's mean squared error under each law."""
        vectors = np.column_stack([laws, -np.ones(len(laws))])
        squares = (vectors[:, :, None] * vectors[:, None]).reshape(len(laws), -1)
        errors = np.maximum(self.moments.reshape(len(self.size), -1) @ squares.T, 0)
        return errors / (self.size[:, None] + 1e-9) + self.equation.floor**2

    def costs(self, laws: Float[np.ndarray, "law term"]) -> Float[np.ndarray, "stretch law"]:
        """Return each stretch's cost in nats, at its own scale, so that noise is no regime."""
        return self.size[:, None] * np.log(self.variances(laws)) / 2

    def totals(
        self, weights: Float[np.ndarray, "stretch group"]
    ) -> Float[np.ndarray, "group term+1 term+1"]:
        """Return the weighted sum of the moments in each group."""
        flat = weights.T @ self.moments.reshape(len(weights), -1)
        return flat.reshape(-1, *self.moments.shape[1:])

    def weights(
        self, laws: Float[np.ndarray, "law term"], members: Float[np.ndarray, "stretch law"]
    ) -> Float[np.ndarray, "stretch law"]:
        """Return each stretch's weight in each law.

        Wild stretches count less, but quiet ones not much more: they show little of a law.
        """
        variances = self.variances(laws)
        usual = np.exp(np.sum(members * np.log(variances), axis=0) / members.sum(axis=0))
        return 2 * members / (variances + usual)

    def fit(self, members: Float[np.ndarray, "stretch law"]) -> Float[np.ndarray, "law term"]:
        """Return each law's departure from the pooled one, fitted to its members."""
        laws = np.zeros((members.shape[1], len(self.equation.terms)))
        for _ in range(_ROUNDS):
            weights = self.weights(laws, members)
            totals = self.totals(weights * members.sum(axis=0) / weights.sum(axis=0))
            gram = totals[:, :-1, :-1] + _SHRINKAGE * self.equation.prior
            laws = solve(gram, totals[:, :-1, -1:])[..., 0]
        return laws


class RegimeModels(NamedTuple):
    """The regimes' models say what each variable does in each regime."""

    coefficients: list[Float[np.ndarray, "regime _term"]]
    stillness: list[Float[np.ndarray, " regime"]]
    """The share of stretches in which it stands still."""

    @classmethod
    def of(cls, scatters: Sequence[StretchMoments], labels: Int[np.ndarray, " stretch"]) -> Self:
        """Fit each regime to the stretches that have its label."""
        members = np.eye(labels.max() + 1)[labels]
        stillness = [scatter.still @ members / members.sum(axis=0) for scatter in scatters]
        return cls([scatter.fit(members) for scatter in scatters], stillness)

    def costs(self, scatters: Sequence[StretchMoments]) -> Float[np.ndarray, "stretch regime"]:
        """Return each stretch's cost in each regime, in nats.

        Most laws keep a resting variable at rest, so stillness is counted apart.
        """
        costs = [
            scatter.costs(law) + scatter.size[:, None] * (scatter.still[:, None] - share) ** 2
            for scatter, law, share in zip(scatters, *self, strict=True)
        ]
        return np.sum(costs, axis=0)
