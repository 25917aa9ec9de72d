"""A first estimate of each thing: a linear readout, and the steps that leave it alone."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from whyworld.methods.auto.things.components import FeatureTransitions, Thing, explained_steps
from whyworld.methods.auto.things.jumps import TWO_LEVELS
from whyworld.methods.auto.things.principal_curves import fit_principal_curve
from whyworld.stats.segmentation import otsu_threshold

_MOST_COORDINATES = 4
_NEARLY_AS_OWN = 0.75
_TOLD = 0.8
_ROWS = 4000
_FAIRLY_OWN = 0.3
_CURVE_TARGETS = 12
_CURVE_INPUTS = 32
_ON_CURVE = 0.8
_UNROLLED = 1000
_NEIGHBOURS = 10


class LinearReadout(NamedTuple):
    """A linear readout gives a thing's coordinates from the slow features."""

    weight: Float[np.ndarray, "feature coordinate"]
    """To unit spread."""
    apart: Bool[np.ndarray, " step"]
    placed: int = 0
    """So many of the first coordinates are its place in the picture."""
    borrowed: Sequence[int] = ()
    """The coordinates that also show another thing's state, as one that is read off its colour."""

    @classmethod
    def of(cls, features: np.ndarray, apart: np.ndarray, steps: FeatureTransitions) -> Self:
        """Return the readout of the first few features that those before them do not predict."""
        features = steps.of_unit_spread(features)
        values, kept = steps.states[:_ROWS] @ features, [0]
        for index in range(1, features.shape[1]):
            if (
                len(kept) < _MOST_COORDINATES
                and predictability(values[:, kept], values[:, index]) < _TOLD
            ):
                kept.append(index)
        return cls(features[:, kept], apart)


def readout_of(
    thing: Thing, steps: FeatureTransitions, foreign: Bool[np.ndarray, " step"]
) -> LinearReadout:
    """Return a thing's readout, from the features that are most specific to it."""
    shares, weight = thing.specific_features(steps, foreign)
    specific = weight[:, shares > _NEARLY_AS_OWN * shares[0]]
    return LinearReadout.of(steps.plainest_first(specific), thing.apart(foreign), steps)


def reduce_to_curves(
    things: Sequence[Thing], steps: FeatureTransitions, *, iterations: int, seed: int
) -> list[LinearReadout]:
    """Return the readouts, with one coordinate where a thing's states lie along a curve."""
    foreign = explained_steps(things, steps)
    readouts = [readout_of(thing, steps, foreign) for thing in things]
    for index, (thing, readout) in enumerate(zip(things, readouts, strict=True)):
        shares, weight = thing.specific_features(steps, foreign)
        specific = steps.plainest_first(weight[:, shares > _FAIRLY_OWN])[:, :_CURVE_TARGETS]
        values = steps.states[:_ROWS] @ readout.weight
        if values.shape[1] < 2 or otsu_threshold(values[:, 0])[1] > TWO_LEVELS:
            continue
        inputs = weight[:, :_CURVE_INPUTS]
        start = np.column_stack(
            [specific, inputs @ _spectral_direction(thing, specific, inputs, steps)]
        )
        single = fit_principal_curve(
            steps, inputs, specific, start, iterations=iterations, seed=seed
        )[0]
        if all(
            predictability(steps.states[:_ROWS] @ single, value) > _ON_CURVE for value in values.T
        ):
            # The curve counts all features alike, and may fold to reach one of a rare state.
            best = max(single, readout.weight[:, :1], key=partial(_foretold, specific, steps))
            readouts[index] = LinearReadout(best, readout.apart)
    return readouts


def _foretold(
    features: Float[np.ndarray, "feature some"],
    steps: FeatureTransitions,
    weight: Float[np.ndarray, "feature 1"],
) -> float:
    """Return how much of the features' variance in the next frame one coordinate predicts."""
    states = steps.states[:_ROWS]
    later = (states + steps.changes[:_ROWS]) @ features
    return sum(value.var() * predictability(states @ weight, value) for value in later.T)


def _spectral_direction(
    thing: Thing, specific: np.ndarray, inputs: np.ndarray, steps: FeatureTransitions
) -> Float[np.ndarray, " input"]:
    """Return the direction that best follows the states' Laplacian eigenmap."""
    from sklearn.manifold import SpectralEmbedding

    states = steps.states[thing.sure][:_UNROLLED]
    embedding = SpectralEmbedding(1, n_neighbors=_NEIGHBOURS, random_state=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Graph is not fully connected")
        way = embedding.fit_transform(states @ specific)[:, 0]
    return np.linalg.lstsq((states - states.mean(axis=0)) @ inputs, way)[0]


def predictability(
    known: Float[np.ndarray, "row known"], value: Float[np.ndarray, " row"]
) -> float:
    """Return the held-out R² of a nearest-neighbour regression of the value on what is known."""
    from sklearn.neighbors import KNeighborsRegressor

    neighbours = KNeighborsRegressor(_NEIGHBOURS).fit(known[::2], value[::2])
    return float(neighbours.score(known[1::2], value[1::2]))
