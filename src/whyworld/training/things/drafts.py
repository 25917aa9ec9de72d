"""A first reading of each thing: a few straight blends, and the steps that leave it alone."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from whyworld.training.things.pieces import Steps, Thing, explained

MOST_COORDINATES = 4
_NEARLY_AS_OWN = 0.75
_PREDICTABLE = 0.8
_ROWS = 4000
_NEIGHBOURS = 10


class Draft(NamedTuple):
    weight: Float[np.ndarray, "blend coordinate"]
    """To unit spread."""
    apart: Bool[np.ndarray, " step"]

    @classmethod
    def of(cls, blends: np.ndarray, apart: np.ndarray, steps: Steps) -> Self:
        """Of the blends, the slowest that those before them do not give away."""
        blends = steps.slowest_first(blends)
        blends = blends / np.sqrt(np.sum(blends * (steps.spread @ blends), axis=0))
        values, kept = steps.states[:_ROWS] @ blends, [0]
        for index in range(1, blends.shape[1]):
            if len(kept) < MOST_COORDINATES and not predictable(values[:, kept], values[:, index]):
                kept.append(index)
        return cls(blends[:, kept], apart)


def drafts_of(things: Sequence[Thing], steps: Steps) -> list[Draft]:
    drafts, foreign = [], explained(things, steps)
    for thing in things:
        shares, weight = thing.own_blends(steps, foreign)
        own = weight[:, shares > _NEARLY_AS_OWN * shares[0]]
        drafts.append(Draft.of(own, thing.apart(foreign), steps))
    return drafts


def predictable(known: Float[np.ndarray, "row known"], value: Float[np.ndarray, " row"]) -> bool:
    from sklearn.neighbors import KNeighborsRegressor

    neighbours = KNeighborsRegressor(_NEIGHBOURS).fit(known[::2], value[::2])
    return bool(neighbours.score(known[1::2], value[1::2]) > _PREDICTABLE)
