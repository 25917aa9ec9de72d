"""A first estimate of each thing: a linear readout, and the steps that leave it alone."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse.csgraph import connected_components

from whyworld.methods.auto.things.components import FeatureTransitions, Thing, explained_steps
from whyworld.methods.auto.things.jumps import TWO_LEVELS
from whyworld.methods.auto.things.principal_curves import fit_principal_curve
from whyworld.stats.segmentation import otsu_threshold

BOUND = 0.3
_MOST_COORDINATES = 4
_NEARLY_AS_OWN = 0.75
_TOLD = 0.8
_QUIET = 0.98
_MOSTLY = 0.5
_ALWAYS = 0.9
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


def merge_parts(things: Sequence[Thing], steps: FeatureTransitions) -> list[Thing]:
    """Merge the things that are parts of one another.

    A part hardly moves without the whole, or mostly moves with it and is bound to its state. Single
    components show too little of a thing to tell.
    """
    readouts, rows = readouts_of(things, steps), slice(_ROWS)
    same = np.zeros((len(things),) * 2, bool)
    for index, whole in enumerate(readouts):
        sizes = np.linalg.norm(steps.changes @ whole.weight.astype(np.float32), axis=1)
        moves = sizes > np.quantile(sizes[whole.apart], _QUIET)
        for other, part in enumerate(readouts):
            along = moves[things[other].sure].mean()
            if index != other and along > _MOSTLY:
                known, value = (steps.states[rows] @ d.weight for d in (whole, part))
                same[index, other] = along > _ALWAYS or predictability(known, value[:, 0]) > BOUND
    count, labels = connected_components(same, directed=False)
    return [
        Thing.of(
            [
                component
                for at in np.flatnonzero(labels == n).tolist()
                for component in things[at].components
            ]
        )
        for n in range(count)
    ]


def readouts_of(things: Sequence[Thing], steps: FeatureTransitions) -> list[LinearReadout]:
    """Return each thing's readout, from the features that are most specific to it."""
    readouts, foreign = [], explained_steps(things, steps)
    for thing in things:
        shares, weight = thing.specific_features(steps, foreign)
        specific = weight[:, shares > _NEARLY_AS_OWN * shares[0]]
        readouts.append(
            LinearReadout.of(steps.plainest_first(specific), thing.apart(foreign), steps)
        )
    return readouts


def reduce_to_curves(
    things: Sequence[Thing], steps: FeatureTransitions, *, iterations: int, seed: int
) -> list[LinearReadout]:
    """Return the readouts, with one coordinate where a thing's states lie along a curve."""
    readouts, foreign = readouts_of(things, steps), explained_steps(things, steps)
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
            readouts[index] = LinearReadout(single, readout.apart)
    return readouts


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
