"""A bounded sample of stretches from all over a long input, for the costly work."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.data.long.columns import LONG_FRAMES, column_blocks
from whyworld.data.long.stretches import (
    PIECE_FRAMES,
    Stretch,
    by_environment,
    frames_in,
    spread_over,
    taken,
)
from whyworld.data.trajectories import Trajectories

_MOST_FRAMES = 640_000
_MOST_CELLS = 16_000_000
_FEWEST_STRETCHES = 4
_SHORTEST_STRETCH = 256
_MOST_EXTREMES = 16
_BEYOND = 0.1


class Sample(NamedTuple):
    """A sample is the part of a long input that is fitted, and where it was drawn from."""

    data: Trajectories
    stretches: Sequence[Stretch]
    """Of the whole input, with those of one environment together."""
    origins: Sequence[int]
    """The stretch that each episode of `data` is from."""


def most_frames(data: Trajectories) -> int:
    """Return how many frames of this data a sample may hold."""
    if data.schema.image:
        return LONG_FRAMES
    columns = len(data.schema.observations) + len(data.schema.actions)
    return min(max(_MOST_CELLS // columns, LONG_FRAMES), _MOST_FRAMES)


def to_learn_from(data: Trajectories, seed: int) -> Sample | None:
    """Return a stratified sample, or None if all will do. Environments get equal shares."""
    if data.frames <= (most := most_frames(data)):
        return None
    length = most // len(data.schema.environments) // _FEWEST_STRETCHES
    groups = list(by_environment(data, min(max(length, _SHORTEST_STRETCH), PIECE_FRAMES)).values())
    sizes = np.array([sum(map(frames_in, group)) for group in groups])
    random, stretches, chosen = np.random.default_rng(seed), [], []
    for group, share in zip(groups, _equal_shares(sizes, most) / sizes, strict=True):
        wanted = max(round(share * len(group)), _FEWEST_STRETCHES)
        chosen += [len(stretches) + at for at in spread_over(len(group), wanted, random)]
        stretches += group
    chosen += _beyond(_extents(data, stretches), chosen)
    # Stages thin the sample out evenly, and would always keep its first and last stretch.
    random.shuffle(chosen)
    pieces = [piece for at in chosen for piece in stretches[at]]
    return Sample(taken(data, pieces), stretches, [at for at in chosen for _ in stretches[at]])


def to_score_on(data: Trajectories, shortest: int, seed: int = 0) -> Trajectories:
    """Return a sample of each environment in proportion, cut no shorter than `shortest`."""
    if (share := most_frames(data) / data.frames) >= 1:
        return data
    random, pieces = np.random.default_rng(seed), []
    for group in by_environment(data, max(2 * shortest, PIECE_FRAMES)).values():
        chosen = spread_over(len(group), max(round(share * len(group)), 1), random)
        pieces += [piece for at in chosen for piece in group[at]]
    return taken(data, sorted(pieces))


def _equal_shares(sizes: np.ndarray, total: int) -> Float[np.ndarray, " environment"]:
    """What the small ones cannot use goes to the others."""
    rising = np.sort(sizes)
    levels = (total - np.cumsum(rising) + rising) / np.arange(len(sizes), 0, -1)
    return np.minimum(sizes, levels.max())


def _extents(
    data: Trajectories, stretches: Sequence[Stretch]
) -> Float[np.ndarray, "stretch 2 column"]:
    """How far up and how far down each stretch goes. Minus infinity where it has no value."""
    pieces = [piece for stretch in stretches for piece in stretch]
    firsts = np.cumsum([0, *map(frames_in, stretches[:-1])])
    extents = []
    for role in ("actions",) if data.schema.image else ("observations", "actions"):
        parts = [getattr(data.episodes[at], role)[start:stop] for at, start, stop in pieces]
        for _, block in column_blocks(parts):
            both = np.fmax.reduceat(block, firsts), -np.fmin.reduceat(block, firsts)
            extents.append(np.stack(both, axis=1))
    return np.nan_to_num(np.dstack(extents).astype(float), nan=-np.inf)


def _beyond(extents: Float[np.ndarray, "stretch 2 column"], chosen: Sequence[int]) -> list[int]:
    """Stretches that go well past those chosen, as when a valve is opened just once."""
    reached, added = extents[chosen].max(axis=0), []
    margin = _BEYOND * np.maximum(reached.sum(axis=0), 0)
    while len(added) < _MOST_EXTREMES and (further := extents > reached + margin).any():
        added.append(int(further.sum(axis=(1, 2)).argmax()))
        reached = np.maximum(reached, extents[added[-1]])
    return added
