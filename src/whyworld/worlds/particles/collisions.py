"""Discs that push each other apart while they overlap, and lose no energy."""

from functools import cache
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float, Int


@cache
def pairs(particles: int) -> Int[np.ndarray, "pair 2"]:
    """Return every unordered pair of particles."""
    return np.array(list(combinations(range(particles), 2)))


def repulsion(
    positions: Float[np.ndarray, "run particle 2"], radius: float, stiffness: float
) -> tuple[Float[np.ndarray, "run particle 2"], Bool[np.ndarray, "run pair"]]:
    """Return the forces, which are proportional to the overlap, and the pairs that touch."""
    first, second = pairs(positions.shape[1]).T
    apart = positions[:, first] - positions[:, second]
    distance = np.sqrt(apart[..., 0] ** 2 + apart[..., 1] ** 2)
    touching = distance < 2 * radius
    run, pair = np.nonzero(touching)
    push = stiffness * (2 * radius / distance[run, pair, None] - 1) * apart[run, pair]
    forces = np.zeros_like(positions)
    np.add.at(forces, (run, first[pair]), push)
    np.add.at(forces, (run, second[pair]), -push)
    return forces, touching


def separated(
    positions: Float[np.ndarray, "run particle 2"],
    radius: float,
    wall: float,
    random: np.random.Generator,
) -> Float[np.ndarray, "run particle 2"]:
    """Return starting positions in which no disc overlaps an earlier one, lest it fly off."""
    positions = positions.copy(order="K")
    for later in range(1, positions.shape[1]):
        while True:
            distances = np.linalg.norm(positions[:, :later] - positions[:, later, None], axis=-1)
            crowded = (distances < 2 * radius).any(axis=1)
            if not crowded.any():
                break
            positions[crowded, later] = random.uniform(-wall, wall, (crowded.sum(), 2))
    return positions
