"""A picture is a backdrop and one layer for each thing, so states mix in ways never seen."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import solve

from whyworld.models.lens import Frames, pooled
from whyworld.models.things.layer import Landmarks, Layer
from whyworld.models.things.lens import DRAWN_SIDE
from whyworld.spec.pages import release

_ON_A_LINE = 8
_IN_A_SPACE = 128
_FRAMES_AT_ONCE = 256
_RIDGE = 1e-2
_FAINT = 0.03


def paint(
    frames: Sequence[Frames],
    states: Float[np.ndarray, "frame coordinate"],
    owners: Int[np.ndarray, " coordinate"],
    seed: int,
) -> tuple[Float[np.ndarray, " pixel"], tuple[Layer, ...]]:
    """By least squares."""
    things = [states[:, owners == thing] for thing in range(owners.max() + 1)]
    marks = [_landmarks(own, seed) for own in things]
    shares = np.hstack([mark(own) for mark, own in zip(marks, things, strict=True)])
    usual = shares.mean(axis=0)
    design = np.hstack([shares - usual, np.ones((len(shares), 1), np.float32)])
    sums = np.zeros((design.shape[1], pooled(frames[0][None], DRAWN_SIDE).size), np.float32)
    for first in range(0, len(frames), _FRAMES_AT_ONCE):
        few = frames[first : first + _FRAMES_AT_ONCE]
        pixels = pooled(np.array(few), DRAWN_SIDE).reshape(len(few), -1)
        sums += design[first : first + len(few)].T @ pixels
        for frame in few:
            release(frame)
    gram = design.T.astype(float) @ design + _RIDGE * np.eye(len(sums))
    looks = solve(gram, np.eye(len(sums)), assume_a="pos").astype(np.float32) @ sums
    backdrop, layers, first = looks[-1], [], 0
    for mark in marks:
        own = slice(first, first := first + len(mark.states))
        added = looks[own] - usual[own] @ looks[own]
        pixels = np.flatnonzero(np.abs(added).max(axis=0) > _FAINT)
        layers.append(Layer(mark, pixels, added[:, pixels]))
    return backdrop.copy(), tuple(layers)


def _landmarks(states: Float[np.ndarray, "frame coordinate"], seed: int) -> Landmarks:
    from sklearn.cluster import KMeans

    most = _ON_A_LINE if states.shape[1] == 1 else _IN_A_SPACE
    distinct = np.unique(states.round(2), axis=0)
    count = min(most, len(distinct), max(len(states) // 20, 2))
    # A state in which a thing rests for long needs no more landmarks than any other.
    centres = KMeans(count, n_init=1, random_state=seed).fit(distinct).cluster_centers_
    gaps = np.sort(np.linalg.norm(centres[:, None] - centres, axis=-1))[:, 1:2]
    reach = float(np.median(gaps)) / (2 if count > 2 else 6) if count > 1 else 1.0
    return Landmarks(centres.astype(np.float32), reach)
