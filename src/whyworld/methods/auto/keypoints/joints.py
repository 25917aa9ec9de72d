"""Learning which parts are hinged to which, and where, from their poses."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from whyworld.models.codecs.images.keypoints.skeleton import (
    WORLD,
    Poses,
    Skeleton,
    centres,
    headings,
    pairs,
    relative_headings,
)

# A rod's ends are 1.7 root-mean-square radii from its centre, and a pivot may lie a little beyond.
_FURTHEST_PIVOT = 2.2
# Of the two parts' radii. A hinge's gap stays below it in most frames.
_WIDEST_GAP = 0.3
_ROUNDS = 12
# The search has the part the wrong way round in some of the other frames.
_MOSTLY = 0.7
# In pixels squared per pixel squared of offset. It decides only where a joint never bends.
_RIDGE = 1e-4
# Enough to choose between two ends that look alike, and too little to overrule the picture.
_STRONGEST_BEND = 1.5


class _Spring(NamedTuple):
    pivot: complex
    socket: complex
    covariance: Float[np.ndarray, "2 2"]
    gap: float
    cost: float


def fit_skeleton(
    poses: Poses, radii: Float[np.ndarray, " part"], turns: Bool[np.ndarray, " part"], slack: float
) -> Skeleton:
    """Return the minimum spanning forest of the hinges, each tree rooted at its steadiest part.

    No spring is tighter than `slack` pixels.
    """
    places, ways, parts = centres(poses), headings(poses), len(radii)
    reaches = _FURTHEST_PIVOT * radii * turns
    hinges, gaps = {}, np.zeros((parts, parts))
    for part, other in zip(*np.triu_indices(parts, 1), strict=True):
        arms = np.column_stack([ways[:, part], -ways[:, other]])
        apart = places[:, part] - places[:, other]
        # A part that does not turn may hold a hinge anywhere on it too.
        hinge = _spring(apart, arms, _FURTHEST_PIVOT * radii[[part, other]], slack, None)
        if hinge.gap < _WIDEST_GAP * (radii[part] + radii[other]):
            hinges[part, other] = hinge
            hinges[other, part] = hinge._replace(pivot=hinge.socket, socket=hinge.pivot)
            gaps[part, other] = 1 + hinge.gap
    springs = [_anchor(places[:, at], ways[:, at], reaches[at], slack) for at in range(parts)]
    # A cart is steadier than its pole, though both keep to a line.
    costs = [spring.cost for spring in springs] + np.log(1.001 - np.abs(ways.mean(axis=0))) / 4
    forest, parents = minimum_spanning_tree(gaps), np.full(parts, WORLD)
    bodies, body_of = connected_components(forest, directed=False)
    for body in range(bodies):
        root = np.where(body_of == body, costs, np.inf).argmin()
        below, above = breadth_first_order(forest, root, directed=False)
        for part in below[1:]:
            parents[part], springs[part] = above[part], hinges[part, above[part]]
    pinned = [
        _is_pin(*each, radii[at])
        for at, each in enumerate(zip(springs, places.T, ways.T, strict=True))
    ]
    usual = relative_headings(poses, parents).mean(axis=0)
    return Skeleton(
        parents,
        pairs(np.array([spring.pivot for spring in springs])),
        pairs(np.array([spring.socket for spring in springs])),
        np.linalg.inv([spring.covariance for spring in springs]).astype(np.float32),
        (parents != WORLD) | pinned,
        pairs(_STRONGEST_BEND * usual),
        turns,
    )


def _is_pin(
    spring: _Spring,
    places: Complex[np.ndarray, " frame"],
    ways: Complex[np.ndarray, " frame"],
    radius: float,
) -> bool:
    """Return whether a part swings about a point of the world, and does not merely rest there."""
    held = np.abs(places + spring.pivot * ways - spring.socket) < _WIDEST_GAP * radius
    return bool(
        held.mean() > _MOSTLY and np.median(np.abs(ways[held] - ways[held].mean())) * radius > 1
    )


def _anchor(
    places: Complex[np.ndarray, " frame"],
    ways: Complex[np.ndarray, " frame"],
    reach: float,
    slack: float,
) -> _Spring:
    """Return the likeliest spring to the world, from the part's middle or from either end."""
    arms, found = np.column_stack([ways, -np.ones_like(ways)]), []
    for pivot in {0.0, 0.7 * reach, -0.7 * reach}:
        ends = places + pivot * ways
        # The densest point, since half of the frames may have the part the wrong way round.
        densest = ends[np.quantile(np.abs(ends[:60, None] - ends), 0.3, axis=1).argmin()]
        found.append(_spring(places, arms, np.array([reach, np.inf]), slack, ends - densest))
    return min(found, key=lambda spring: spring.cost)


def _spring(
    apart: Complex[np.ndarray, " frame"],
    arms: Complex[np.ndarray, "frame 2"],
    reaches: Float[np.ndarray, "2"],
    slack: float,
    first_gaps: Complex[np.ndarray, " frame"] | None,
) -> _Spring:
    """Fit the ends that make `apart + arms @ ends` least, by maximum likelihood of a Cauchy law."""
    weights, ends = np.ones(len(apart)), np.zeros(2, complex)
    if first_gaps is not None:
        weights = 1 / (
            1 + np.abs(first_gaps) ** 2 / (np.quantile(np.abs(first_gaps), 0.3) ** 2 + 1)
        )
    gaps, covariance, squares = apart, np.eye(2), weights
    for _ in range(_ROUNDS):
        weighted = arms.conj().T * weights / weights.sum()
        gram, moment = weighted @ arms + _RIDGE * np.diag(np.isfinite(reaches)), -weighted @ apart
        ends = np.linalg.solve(gram, moment)
        for end in (0, 1):
            ends[end] *= min(1, reaches[end] / (abs(ends[end]) + 1e-9))
            if end == 0:
                ends[1] = (moment[1] - gram[1, 0] * ends[0]) / gram[1, 1]
        gaps = pairs(apart + arms @ ends).astype(float)
        covariance = gaps.T * weights @ gaps / weights.sum()
        # A hinge is round, since it turns with its parts.
        covariance = covariance if first_gaps is not None else np.trace(covariance) / 2 * np.eye(2)
        covariance = covariance + slack**2 * np.eye(2)
        squares = np.sum(gaps @ np.linalg.inv(covariance) * gaps, axis=1)
        weights = 1 / (1 + squares)
    cost = np.log(np.linalg.det(covariance)) / 2 + 1.5 * np.log1p(squares).mean()
    return _Spring(ends[0], ends[1], covariance, np.median(np.hypot(*gaps.T)), cost)
