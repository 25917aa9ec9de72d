"""Things are found in rounds. What a round explains is set aside, so that fainter things show."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import null_space

from whyworld.methods.auto.things.components import Piece, Steps, Thing, explained, joined
from whyworld.methods.auto.things.jumps import foretell, jumped, jumpy
from whyworld.methods.auto.things.readouts import gathered

_UNITS = 32
_STEPS_A_UNIT = 400
_MOST_ROUNDS = 8
_LEAST_GAIN = 0.1
_LEAST_SHARE = 0.5
_FEWEST_JUMPS = 30
_SEEN_BEFORE = 0.8
_STILLER = 18


def moved_by_actions(steps: Steps, *, octaves: int, effort: int, seed: int) -> list[Thing]:
    pieces: list[Piece] = []
    things: list[Thing] = []
    for attempt in range(_MOST_ROUNDS):
        free, basis = ~explained(things, steps), left_over(things, steps)
        if not basis.shape[1] or free.sum() < 10 * _FEWEST_JUMPS:
            break
        found = _round(steps, free, basis, octaves, effort, seed + attempt)
        if not found:
            break
        pieces += found
        things = joined(pieces, steps)
    return gathered(things, steps)


def left_over(things: Sequence[Thing], steps: Steps) -> Float[np.ndarray, "blend left"]:
    """Blends that go neither with any thing's own nor with the actor's pose, slowest first."""
    taken, foreign = [steps.posed], explained(things, steps)
    for thing in things:
        shares, weight = thing.own_blends(steps, foreign)
        taken.append(weight[:, shares > _LEAST_SHARE])
    nothing = np.zeros((len(steps.noise), 1))
    return steps.slowest_first(null_space(np.hstack([nothing, *taken]).T @ steps.spread))


def _round(
    steps: Steps,
    free: Bool[np.ndarray, " step"],
    basis: Float[np.ndarray, "blend left"],
    octaves: int,
    effort: int,
    seed: int,
) -> list[Piece]:
    changes = steps.changes @ basis.astype(np.float32)
    slowest = jumpy(changes[free, : min(_UNITS, max(len(steps) // _STEPS_A_UNIT, 2))], seed)
    start = np.pad(slowest, ((0, basis.shape[1] - len(slowest)), (0, 0)))
    noise = basis.T @ steps.noise @ basis
    found = foretell(
        changes, steps.actions, free, start, noise, octaves=octaves, steps=effort, seed=seed
    )
    pieces, claimed = [], ~free
    for unit in np.argsort(-found.gains)[: np.sum(found.gains > _LEAST_GAIN)]:
        weight, expected = basis @ found.weight[:, unit], found.expected[:, unit]
        jumps = jumped(changes @ found.weight[:, unit], free)
        piece = Piece(weight, jumps, jumps & expected & free, expected)
        if piece.sure.sum() < _FEWEST_JUMPS or claimed[piece.sure].mean() > _SEEN_BEFORE:
            continue
        shares, own = Thing.of([piece]).own_blends(steps, np.zeros_like(free))
        if shares[0] > _LEAST_SHARE and _lasts(piece, steps):
            # To go with no known thing, it may have taken on some of one whose state goes with its.
            weight = own @ (np.linalg.solve(own, weight) * (shares > _LEAST_SHARE))
            jumps = jumped(steps.changes @ weight.astype(np.float32), free)
            pieces.append(piece._replace(weight=weight, jumps=jumps))
            claimed = claimed | piece.sure
    return pieces


def _lasts(piece: Piece, steps: Steps) -> bool:
    """What an arm hides and shows again jumps too, but it is never quite still."""
    squares = (steps.changes @ piece.weight.astype(np.float32)) ** 2
    return bool(squares[piece.possible].mean() > _STILLER * squares[~piece.possible].mean())
