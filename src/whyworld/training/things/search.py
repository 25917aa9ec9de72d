"""Things are found in rounds. What a round explains is set aside, so that fainter things show."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import eigh, null_space

from whyworld.training.things.jumps import foretell, jumped, jumpy
from whyworld.training.things.pieces import Piece, Steps, Thing, joined

_UNITS = 32
_MOST_ROUNDS = 8
_OCTAVES = 6
_LEAST_GAIN = 0.1
_LEAST_SHARE = 0.5
_FEWEST_JUMPS = 30
_SEEN_BEFORE = 0.8
LOG = lambda *a: None


def moved_by_actions(steps: Steps, effort: int, seed: int) -> list[Thing]:
    pieces: list[Piece] = []
    things: list[Thing] = []
    for attempt in range(_MOST_ROUNDS):
        free = ~_explained(things, steps)
        basis = _left_over(things, steps, free)
        changes = steps.changes @ basis.astype(np.float32)
        slowest = jumpy(changes[free, :_UNITS], seed + attempt)
        start = np.pad(slowest, ((0, basis.shape[1] - len(slowest)), (0, 0)))
        found = foretell(
            changes, steps.actions, free, start, basis.T @ steps.noise @ basis,
            octaves=_OCTAVES, steps=effort, seed=seed + attempt,
        )
        known, claimed = len(pieces), ~free
        for unit in np.argsort(-found.gains)[: np.sum(found.gains > _LEAST_GAIN)]:
            weight, expected = basis @ found.weight[:, unit], found.expected[:, unit]
            jumps = jumped(changes @ found.weight[:, unit], free)
            piece = Piece(weight, jumps, jumps & expected & free, expected)
            if piece.sure.sum() < _FEWEST_JUMPS or claimed[piece.sure].mean() > _SEEN_BEFORE:
                continue
            shares, weights = Thing.of([piece]).own_blends(steps, np.zeros_like(free))
            LOG(attempt, found.gains[unit], piece, shares)
            if shares[0] > _LEAST_SHARE:
                pieces.append(piece)
                claimed = claimed | piece.sure
        if len(pieces) == known:
            break
        things = joined(pieces, steps)
    return things


def _explained(things: Sequence[Thing], steps: Steps) -> Bool[np.ndarray, " step"]:
    return np.any([np.zeros(len(steps), bool), *(thing.sure for thing in things)], axis=0)


def _left_over(
    things: Sequence[Thing], steps: Steps, free: Bool[np.ndarray, " step"]
) -> Float[np.ndarray, "blend left"]:
    """Blends that do not go with any thing's own, slowest first."""
    taken = [np.zeros((len(steps.noise), 1))]
    for thing in things:
        shares, weight = thing.own_blends(steps, ~free)
        taken.append(weight[:, shares > _LEAST_SHARE])
    basis = null_space(np.hstack(taken).T @ steps.spread)
    change = steps.change(np.ones_like(free)) + 2 * steps.noise
    pair = (basis.T @ one @ basis for one in (change, steps.spread + steps.noise))
    return basis @ eigh(*pair)[1]
