"""Which of the jumps that were found belong to one thing."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components

from whyworld.methods.auto.things.components import FeatureTransitions, Thing, explained_steps
from whyworld.methods.auto.things.readouts import LinearReadout, predictability, readout_of

FEWEST_JUMPS = 30
LEAST_SHARE = 0.5
"""A feature is a thing's own if the thing causes more than this share of its change."""
_QUIET = 0.98
_MOSTLY = 0.5
_ALWAYS = 0.9
_BOUND = 0.3
_ROWS = 4000
# The cut costs the cube of its rows.
_CUT_ROWS = 1500
# The second eigenvalue is 1 for jumps in two orthogonal spaces, and 1/2 for ones all round a plane.
_SEPARATE = 0.5
# In the kitchen and the hand, two things had up to 0.003, and the halves of one from 0.03.
_HARDLY = 0.01


def regroup(things: Sequence[Thing], steps: FeatureTransitions) -> list[Thing]:
    """Return whole things, given some that are parts of one and some that are two.

    Two things pass for one where the same actions touch either, as on one shelf.
    """
    foreign = explained_steps(things, steps)
    things = _merged(things, steps, foreign)
    parts = [part for thing in things for part in _divided(thing, steps, foreign)]
    return things if len(parts) == len(things) else _merged(parts, steps, foreign)


def clearest_jumps(
    things: Sequence[Thing], steps: FeatureTransitions
) -> Bool[np.ndarray, "thing step"]:
    """Flag the half of each thing's jumps in which it moves most, compared with any other.

    Among the rest are steps in which another thing merely hides it.
    """
    foreign, relative = explained_steps(things, steps), []
    for thing in things:
        sizes = _sizes(readout_of(thing, steps, foreign), steps) + 1e-9
        relative.append(sizes / np.median(sizes[thing.sure]))
    flags = []
    for at, thing in enumerate(things):
        lead = relative[at] / np.delete(relative, at, axis=0).max(axis=0, initial=1e-9)
        flags.append(thing.sure & (lead >= np.median(lead[thing.sure])))
    return np.array(flags)


def _sizes(readout: LinearReadout, steps: FeatureTransitions) -> Float[np.ndarray, " step"]:
    return np.linalg.norm(steps.changes @ readout.weight.astype(np.float32), axis=1)


def _merged(
    things: Sequence[Thing], steps: FeatureTransitions, foreign: Bool[np.ndarray, " step"]
) -> list[Thing]:
    """Merge the things that are parts of one another.

    A part hardly moves without the whole, or mostly moves with it and is bound to its state. Single
    components show too little of a thing to tell.
    """
    readouts, moves = [readout_of(thing, steps, foreign) for thing in things], []
    for readout in readouts:
        sizes = _sizes(readout, steps)
        moves.append(sizes > np.quantile(sizes[readout.apart], _QUIET))
    states = [steps.states[:_ROWS] @ readout.weight for readout in readouts]
    same = np.zeros((len(things),) * 2, bool)
    for whole, part in permutations(range(len(things)), 2):
        along = moves[whole][things[part].sure].mean()
        same[whole, part] = along > _ALWAYS or (
            along > _MOSTLY and predictability(states[whole], states[part][:, 0]) > _BOUND
        )
    count, labels = connected_components(same, directed=False)
    return [
        Thing.of([things[at] for at in np.flatnonzero(labels == n).tolist()]) for n in range(count)
    ]


def _divided(
    thing: Thing, steps: FeatureTransitions, foreign: Bool[np.ndarray, " step"]
) -> list[Thing]:
    """Cut a thing in two if its jumps go two ways, and each leaves the other's best feature alone.

    The jumps of one state along a curve go separate ways too, but they move the same features.
    """
    halves = _cut(thing, steps, foreign)
    if halves is None or min(half.sure.sum() for half in halves) < FEWEST_JUMPS:
        return [thing]
    for half, other in permutations(halves):
        best = half.specific_features(steps, foreign)[1][:, 0]
        squares = (steps.changes @ best.astype(np.float32)) ** 2
        if squares[other.sure].mean() > _HARDLY * squares[half.sure].mean():
            return [thing]
    return halves


def _cut(
    thing: Thing, steps: FeatureTransitions, foreign: Bool[np.ndarray, " step"]
) -> list[Thing] | None:
    """Return the normalised cut (Shi and Malik, 2000) of the jumps by their squared cosines."""
    shares, weight = thing.specific_features(steps, foreign)
    own = shares > LEAST_SHARE
    if own.sum() < 2:
        return None
    # This whitens the jumps, whose mean squares along the weights go as the shares.
    jumps = steps.changes[thing.sure] @ (weight[:, own] / np.sqrt(shares[own]))
    jumps /= np.linalg.norm(jumps, axis=1, keepdims=True) + 1e-12
    some = jumps[:_CUT_ROWS]
    affinity = (some @ some.T) ** 2
    degrees = np.diag(affinity.sum(axis=1) + 1e-12)
    kept, side = eigh(affinity, degrees, subset_by_index=(len(some) - 2,) * 2)
    if kept[0] <= _SEPARATE:
        return None
    first = thing.sure.copy()
    first[thing.sure] = np.sum(jumps @ (some.T @ (side * some)) * jumps, axis=1) > 0
    second = thing.sure & ~first
    return [Thing(first, thing.possible & ~second), Thing(second, thing.possible & ~first)]
