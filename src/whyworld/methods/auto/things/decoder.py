"""A picture is a backdrop and one layer for each thing, so states mix in ways never seen."""

from collections.abc import Sequence
from itertools import combinations, islice, product

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import solve

from whyworld.core.mapped_memory import release
from whyworld.models.codecs.images.codec import Frames, pooled
from whyworld.models.codecs.images.things.codec import DRAWN_SIDE
from whyworld.models.codecs.images.things.layer import AppearanceLayer, Landmarks

_ON_A_LINE = 8
_IN_A_SPACE = 256
_MOST_PAIRS = 120
_FRAMES_AT_ONCE = 256
_RIDGE = 1e-2
# Far more, so that a pair adds nothing that its two could add alone.
_PAIR_RIDGE = 10.0
_FAINT = 0.03


def fit_layers(
    frames: Sequence[Frames],
    states: Float[np.ndarray, "frame coordinate"],
    owners: Int[np.ndarray, " coordinate"],
    seed: int,
) -> tuple[Float[np.ndarray, " pixel"], tuple[AppearanceLayer, ...]]:
    """Return a backdrop and a layer for each thing, by ridge regression on their states.

    Two switches get a further layer for what they do only together.
    """
    things = [np.flatnonzero(owners == thing) for thing in range(owners.max() + 1)]
    parts = [(columns, _landmarks(states[:, columns], seed)) for columns in things]
    switches = [(columns, marks) for columns, marks in parts if marks.states.shape == (2, 1)]
    for (axis, first), (other, second) in islice(combinations(switches, 2), _MOST_PAIRS):
        corners = np.array([*product(first.states[:, 0], second.states[:, 0])])
        parts.append((np.append(axis, other), Landmarks(corners, min(first.reach, second.reach))))
    shares = np.hstack([marks(states[:, columns]) for columns, marks in parts])
    usual = shares.mean(axis=0)
    design = np.hstack([shares - usual, np.ones((len(shares), 1), np.float32)])
    ridges = np.full(design.shape[1], _RIDGE)
    ridges[sum(len(marks.states) for _, marks in parts[: len(things)]) : -1] = _PAIR_RIDGE
    gram = design.T.astype(float) @ design + np.diag(ridges)
    looks = solve(gram, _moments(design, frames), assume_a="pos").astype(np.float32)
    layers, start = [], 0
    for columns, marks in parts:
        rows = slice(start, start := start + len(marks.states))
        added = looks[rows] - usual[rows] @ looks[rows]
        pixels = np.flatnonzero(np.abs(added).max(axis=0) > _FAINT)
        layers.append(AppearanceLayer(columns, marks, pixels, added[:, pixels]))
    return looks[-1].copy(), tuple(layer for layer in layers if len(layer.pixels))


def _moments(
    design: Float[np.ndarray, "frame share"], frames: Sequence[Frames]
) -> Float[np.ndarray, "share pixel"]:
    sums = np.zeros((design.shape[1], pooled(frames[0][None], DRAWN_SIDE).size))
    for first in range(0, len(frames), _FRAMES_AT_ONCE):
        few = frames[first : first + _FRAMES_AT_ONCE]
        pixels = pooled(np.array(few), DRAWN_SIDE).reshape(len(few), -1)
        sums += design[first : first + len(few)].T @ pixels
        for frame in few:
            release(frame)
    return sums


def _landmarks(states: Float[np.ndarray, "frame coordinate"], seed: int) -> Landmarks:
    from sklearn.cluster import KMeans

    most = _ON_A_LINE if states.shape[1] == 1 else _IN_A_SPACE
    distinct = np.unique(states.round(2), axis=0)
    count = min(most, len(distinct), max(len(states) // 20, 2))
    # A state in which a thing rests for long needs no more landmarks than any other.
    centres = KMeans(count, random_state=seed).fit(distinct).cluster_centers_
    gaps = np.sort(np.linalg.norm(centres[:, None] - centres, axis=-1))[:, 1:2]
    reach = float(np.median(gaps)) / (2 if count > 2 else 6) if count > 1 else 1.0
    return Landmarks(centres.astype(np.float32), reach)
