"""Random sparse dynamics, and a random invertible mixture, as in BISCUIT's Voronoi world.

A variable is `squash` of its level, and a level has a spread of about 1.
"""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit
from scipy.stats import entropy, ortho_group

NOISE = 0.4
_AMPLITUDE = 7 * np.pi / 8
_EDGE_CHANCE = 0.4
_WIDTH = 32
_ROUNDS = 20
_SAMPLE = 4000
_RESET_CHANCE = 0.15
_LEAST_ENTROPY = 1.9
_MOST_LOG_SCALE = 0.37
_UNITS_PER_VARIABLE = 16

Values = Float[np.ndarray, "*batch variable"]


def squash(levels: Values) -> Values:
    """Return the variables that these unbounded levels stand for."""
    return _AMPLITUDE * np.tanh(levels / 2)


class _Law(NamedTuple):
    """A network whose every layer is normalised on a sample, as batch normalisation leaves it."""

    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    normalisers: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    @classmethod
    def draw(cls, parents: Bool[np.ndarray, " variable"], random: np.random.Generator) -> Self:
        first = random.uniform(-1, 1, (len(parents), _WIDTH))
        first *= parents[:, None] / first.std(axis=1, keepdims=True)
        weights = first, random.uniform(-1, 1, (_WIDTH, _WIDTH)), random.uniform(-1, 1, (_WIDTH, 1))
        return cls(weights, (*random.uniform(-0.2, 0.2, (2, _WIDTH)), np.zeros(1)))

    def calibrated(self, sample: Values) -> Self:
        normalisers, x = [], sample
        for weight, bias in zip(self.weights, self.biases, strict=True):
            x = x @ weight
            normalisers.append((x.mean(axis=0), x.std(axis=0)))
            x = _leaky((x - normalisers[-1][0]) / normalisers[-1][1] + bias)
        return self._replace(normalisers=tuple(normalisers))

    def __call__(self, x: Values) -> Float[np.ndarray, "*batch"]:
        layers = zip(self.weights, self.biases, self.normalisers, strict=True)
        for depth, (weight, bias, (centre, spread)) in enumerate(layers):
            x = ((_leaky(x) if depth else x) @ weight - centre) / spread + bias
        return np.sqrt(1 - NOISE**2) * x[..., 0]

    def is_degenerate(self, sample: Values, random: np.random.Generator) -> bool:
        levels = self(sample) + NOISE * random.standard_normal(len(sample))
        return bool(entropy(np.histogram(levels / 2, 20, (-2, 2))[0]) < _LEAST_ENTROPY)


def _leaky(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0.1 * x)


class Laws(NamedTuple):
    """Laws are random networks from the variables to the mean of their next levels."""

    edges: Bool[np.ndarray, "effect cause"]
    each: tuple[_Law, ...]
    sample: Values
    """Of the variables under these laws."""

    @classmethod
    def draw(cls, count: int, random: np.random.Generator) -> Self:
        """Draw a sparse graph and its laws."""
        edges = random.random((count, count)) < _EDGE_CHANCE
        orphans = np.flatnonzero(~edges.any(axis=1))
        edges[orphans, random.integers(count, size=len(orphans))] = True
        sample = squash(random.standard_normal((_SAMPLE, count)))
        laws = cls(edges, tuple(_Law.draw(parents, random) for parents in edges), sample)
        for _ in range(_ROUNDS):
            each = [
                _lively(law, parents, sample, random)
                for law, parents in zip(laws.each, edges, strict=True)
            ]
            laws = cls(edges, tuple(each), sample)
            fresh, noise = random.standard_normal((2, *sample.shape))
            reset = random.random(sample.shape) < _RESET_CHANCE
            sample = squash(np.where(reset, fresh, laws(sample) + NOISE * noise))
        return laws

    def redrawn(self, variable: int, random: np.random.Generator) -> Self:
        """Return laws in which the same causes act on one variable in another way."""
        parents, each = self.edges[variable], list(self.each)
        old = each[variable](self.sample)
        tries = [
            _lively(_Law.draw(parents, random), parents, self.sample, random) for _ in range(4)
        ]
        each[variable] = max(tries, key=lambda law: np.std(law(self.sample) - old))
        return self._replace(each=tuple(each))

    def __call__(self, variables: Values) -> Values:
        return np.stack([law(variables) for law in self.each], axis=-1)


class InstantLaws(NamedTuple):
    """These are effects within a step. Where a variable has any, they weigh as much as its past."""

    edges: Bool[np.ndarray, "effect cause"]
    each: dict[int, _Law]
    """Of the variables with such causes, each after those of its causes."""

    @classmethod
    def draw(
        cls,
        groups: Int[np.ndarray, " variable"],
        chance: float,
        sample: Values,
        random: np.random.Generator,
    ) -> Self:
        """Draw an acyclic graph among the groups, which holds for all the variables in them."""
        count = groups.max() + 1
        places = random.permutation(count)
        edges = (random.random((count, count)) < chance) & (places < places[:, None])
        edges, each = edges[np.ix_(groups, groups)], {}
        for variable in np.argsort(places[groups]).tolist():
            if (parents := edges[variable]).any():
                each[variable] = _lively(_Law.draw(parents, random), parents, sample, random)
        return cls(edges, each)

    def added(
        self, means: Values, noise: Values, free: Bool[np.ndarray, "*batch variable"]
    ) -> Values:
        """Return the levels, given their means by the past. Those not `free` are noise alone."""
        levels = noise + means * free
        for variable, law in self.each.items():
            column = np.s_[..., variable]
            levels[column] = noise[column] + free[column] * (
                means[column] + law(squash(levels))
            ) / np.sqrt(2)
        return levels


def _lively(
    law: _Law, parents: Bool[np.ndarray, " variable"], sample: Values, random: np.random.Generator
) -> _Law:
    while (law := law.calibrated(sample)).is_degenerate(sample, random):
        law = _Law.draw(parents, random)
    return law


class Entangler(NamedTuple):
    """An entangler is two autoregressive affine maps with a rotation between them.

    Each ends in unit spreads.
    """

    networks: tuple[tuple[np.ndarray, ...], ...]
    rotation: Float[np.ndarray, "variable variable"]
    normalisers: tuple[tuple[np.ndarray, np.ndarray], ...]

    @classmethod
    def draw(cls, count: int, random: np.random.Generator) -> Self:
        """Draw a random entangler of so many variables."""
        order = np.arange(count)
        ranks = np.repeat(order, _UNITS_PER_VARIABLE)
        masks = order[:, None] < ranks, ranks[:, None] <= ranks, ranks[:, None] == np.tile(order, 2)
        networks = tuple(
            tuple(
                mask * random.uniform(-1, 1, mask.shape) * np.sqrt(3 / np.maximum(mask.sum(0), 1))
                for mask in masks
            )
            for _ in range(2)
        )
        rotation = ortho_group.rvs(count, random_state=random)
        normalisers, x = [], random.standard_normal((_SAMPLE, count))
        for network, turn in zip(networks, (rotation, np.eye(count)), strict=True):
            x = _bend(x, network) @ turn
            normalisers.append((x.mean(axis=0), x.std(axis=0)))
            x = (x - normalisers[-1][0]) / normalisers[-1][1]
        return cls(networks, rotation, tuple(normalisers))

    def __call__(self, levels: Values) -> Values:
        limit = 2 * np.arctanh(0.99)
        rows = np.clip(levels, -limit, limit).reshape(-1, levels.shape[-1])
        parts = np.array_split(rows, len(rows) // _SAMPLE + 1)
        return np.concatenate([self._mix(part) for part in parts]).reshape(levels.shape)

    def _mix(self, x: Values) -> Values:
        turns = self.rotation, np.eye(len(self.rotation))
        for network, turn, (centre, spread) in zip(
            self.networks, turns, self.normalisers, strict=True
        ):
            x = (_bend(x, network) @ turn - centre) / spread
        return x


def _bend(x: Values, network: tuple[np.ndarray, ...]) -> Values:
    hidden = x.astype(np.float32)
    for weight in network[:-1]:
        hidden = hidden @ weight.astype(np.float32)
        hidden *= expit(hidden)
    shift, scale = np.split(hidden @ network[-1], 2, axis=-1)
    return (x + shift) * np.exp(_MOST_LOG_SCALE * np.tanh(scale))
