"""Independent components are known by the steps at which they jump, and are joined into things."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components
from scipy.stats.contingency import crosstab

from whyworld.training.pairs import Pairs

_TOGETHER = 1.5
_BOUND = 0.5
_BINS = 12
_POSED = 0.5
_POSE_SPEED = 3


class FeatureTransitions:
    """These are a video's steps as slow features, with the covariances that rank them."""

    def __init__(
        self,
        pairs: Pairs,
        noise: Float[np.ndarray, "feature feature"],
        pose: Float[np.ndarray, "feature feature"],
        picture: Float[np.ndarray, "feature component"],
    ) -> None:
        """Take the pairs, and the covariances of noise, of the pose and with the picture."""
        self.picture = picture
        self.states, self.actions, self.noise, self.pose = pairs.before, pairs.action, noise, pose
        self.changes = pairs.after - pairs.before

    def __len__(self) -> int:
        return len(self.changes)

    @cached_property
    def spread(self) -> Float[np.ndarray, "feature feature"]:
        """The covariance of the features."""
        return np.atleast_2d(np.cov(self.states.T, dtype=np.float32)).astype(float)

    @cached_property
    def motion(self) -> Float[np.ndarray, "feature feature"]:
        """The second moments of their changes."""
        return self.change(np.ones(len(self), bool))

    @cached_property
    def posed(self) -> Float[np.ndarray, "feature posed"]:
        """The directions that mostly show the actor's pose."""
        shares, weight = eigh(self.pose, self.spread + self.noise)
        return weight[:, shares > _POSED]

    def speeds(self, features: Float[np.ndarray, "feature some"]) -> Float[np.ndarray, " some"]:
        """Return each direction's mean square change over its variance: 2 for noise."""
        motion, spread = (
            np.sum(features * (m @ features), axis=0) for m in (self.motion, self.spread)
        )
        return motion / spread

    def of_unit_spread(
        self, features: Float[np.ndarray, "feature some"]
    ) -> Float[np.ndarray, "feature some"]:
        """Return the directions scaled to unit variance."""
        # Rounding can leave a direction that never varies with a variance just below zero.
        variances = np.sum(features * (self.spread @ features), axis=0).clip(0)
        return features / np.sqrt(variances + 1e-12)

    def plainest_first(
        self, features: Float[np.ndarray, "feature some"]
    ) -> Float[np.ndarray, "feature some"]:
        """Return a basis of the same space, scaled by how much of the picture goes with it."""
        pair = self.picture @ self.picture.T, self.spread + self.noise
        sizes, turned = eigh(*(features.T @ matrix @ features for matrix in pair))
        return (features @ turned * np.sqrt(sizes.clip(1e-9)))[:, ::-1]

    def slowest_first(
        self, features: Float[np.ndarray, "feature some"]
    ) -> Float[np.ndarray, "feature some"]:
        """Return a basis of the same space by slowness. The pose counts as quick."""
        if not features.shape[1]:
            return features
        pair = self.motion + 2 * self.noise + _POSE_SPEED * self.pose, self.spread + self.noise
        return features @ eigh(*(features.T @ matrix @ features for matrix in pair))[1]

    def change(self, where: Bool[np.ndarray, " step"]) -> Float[np.ndarray, "feature feature"]:
        """Return the second moments of the changes in these steps."""
        chosen = self.changes[where]
        return (chosen.T @ chosen).astype(float) / max(len(chosen), 1)


class JumpComponent(NamedTuple):
    """A jump component is a direction among the features that is still but for jumps."""

    weight: Float[np.ndarray, " feature"]
    jumps: Bool[np.ndarray, " step"]
    sure: Bool[np.ndarray, " step"]
    """Those of the jumps that nothing else can have caused."""
    possible: Bool[np.ndarray, " step"]
    """Where it may have been touched without a jump that shows."""


class Thing(NamedTuple):
    """A thing is an object with a state, which is known by the steps in which it jumps."""

    sure: Bool[np.ndarray, " step"]
    possible: Bool[np.ndarray, " step"]

    @classmethod
    def of(cls, parts: Sequence["JumpComponent | Thing"]) -> Self:
        """Return the thing that these parts make up."""
        sure = np.any([part.sure for part in parts], axis=0)
        return cls(sure, sure | np.any([part.possible for part in parts], axis=0))

    def apart(self, foreign: Bool[np.ndarray, " step"]) -> Bool[np.ndarray, " step"]:
        """Flag the steps that leave it alone, given those at which anything is touched."""
        return ~self.sure & (foreign | ~self.possible)

    def specific_features(
        self, steps: FeatureTransitions, foreign: Bool[np.ndarray, " step"]
    ) -> tuple[Float[np.ndarray, " feature"], Float[np.ndarray, "feature feature"]]:
        """Return the features whose change is most this thing's doing, with each one's share."""
        specific = self.sure.mean() * steps.change(self.sure)
        other = (1 - self.sure.mean()) * steps.change(self.apart(foreign)) + steps.noise
        shares, weight = eigh(specific, specific + other)
        return shares[::-1], weight[:, ::-1]


def explained_steps(
    things: Sequence[Thing], steps: FeatureTransitions
) -> Bool[np.ndarray, " step"]:
    """Flag the steps in which some known thing surely jumps."""
    return np.any([np.zeros(len(steps), bool), *(thing.sure for thing in things)], axis=0)


def join_components(components: Sequence[JumpComponent], steps: FeatureTransitions) -> list[Thing]:
    """Join the components that jump together, and whose states depend on each other.

    Neither is enough. One blow may move two things, and a door may lock a switch.
    """
    bins = [_binned(steps.states @ component.weight.astype(np.float32)) for component in components]
    same = np.zeros((len(components),) * 2, bool)
    for index, other in combinations(range(len(components)), 2):
        first, second = components[index].jumps, components[other].jumps
        together = np.mean(first & second) > _TOGETHER * first.mean() * second.mean()
        same[index, other] = together and _maximal_correlation(bins[index], bins[other]) > _BOUND
    count, labels = connected_components(same, directed=False)
    return [
        Thing.of([components[at] for at in np.flatnonzero(labels == n).tolist()])
        for n in range(count)
    ]


def _binned(values: Float[np.ndarray, " step"]) -> np.ndarray:
    low, high = np.quantile(values, (0.01, 0.99))
    return np.digitize(values, np.linspace(low, high, _BINS + 1)[1:-1])


def _maximal_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the highest correlation of any function of one with any of the other."""
    table = np.asarray(crosstab(first, second)[1])
    scaled = table / np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0)))
    return float(np.linalg.svd(scaled, compute_uv=False)[1:2].sum())
