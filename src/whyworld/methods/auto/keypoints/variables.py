"""Choosing the places, turns and joint angles that are worth a variable."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from whyworld.methods.auto.keypoints.appearance import Scene, polish
from whyworld.models.codecs.images.keypoints.coordinates import Axis, Coordinates
from whyworld.models.codecs.images.keypoints.foreground import Pictures
from whyworld.models.codecs.images.keypoints.skeleton import (
    WORLD,
    Poses,
    centres,
    headings,
    relative_headings,
)
from whyworld.models.codecs.images.keypoints.tracker import Tracker

# A turn must lessen its part's error by this factor. Fitting noise gains a tenth or so.
_TURN_GAIN = 1.5
# In pixels. Whatever moves less is the play of a reading.
_LEAST_TRAVEL = 1.0
# A rod whose two ends differ by less of its squared contrast has no head.
_SYMMETRIC = 0.02


def without_idle_turns(scene: Scene, pictures: Pictures) -> Scene:
    """Hold the turn of each body that matches the frames about as well without one."""
    frames = np.arange(pictures.shape[1])

    def misfit(scene: Scene, part: int) -> float:
        return np.median(scene.painter.fit(pictures, frames, scene.blobs.poses).misfit[:, part])

    for root in scene.blobs.skeleton().roots:
        if not scene.blobs.turns[root]:
            continue
        turns, poses = scene.blobs.turns.copy(), scene.blobs.poses.copy()
        ways = headings(poses[:, root])
        # An axis has two directions, so its mean is taken of the doubled angle.
        axis = np.sqrt(np.mean(ways**2))
        turns[root], poses[:, root, 2] = False, np.angle(axis * np.sign((ways.mean() / axis).real))
        held = polish(
            scene._replace(blobs=scene.blobs._replace(turns=turns, poses=poses)), pictures, 2, 4
        )
        if misfit(held, root) < _TURN_GAIN * misfit(scene, root):
            scene = held
    return scene


def choose_coordinates(tracker: Tracker, poses: Poses) -> Coordinates | None:
    """Return the coordinates that vary over these poses, or None if none does."""
    skeleton, block, parts = tracker.skeleton, tracker.backdrop.block, len(tracker.order)
    if not np.isfinite(poses).all(axis=(1, 2)).any():
        return None
    # A body's pivot is worth following where it keeps to a point or a line.
    is_held = np.linalg.eigvalsh(skeleton.stiffness)[:, 1] > (4 / _LEAST_TRAVEL) ** 2
    anchors = skeleton.pivots * (is_held & skeleton.turns)[:, None]
    periods = np.array([_period(tracker, part, anchors[part]) for part in range(parts)])
    zeros = _zeros(tracker, poses, periods)
    unchosen = Coordinates(np.zeros((0, 2), int), anchors, zeros, periods, np.zeros((parts, 3)))
    every = unchosen.everything(skeleton, poses, block)
    low, rests, high = np.nanquantile(every, [0.02, 0.5, 0.98], axis=0)
    levers = 2 * np.sqrt(3) * tracker.keypoints.radii * skeleton.turns
    travel = (high - low) * np.column_stack([np.full((parts, 2), 1 / block), levers])
    travel[skeleton.parents != WORLD, :2] = 0
    # Beside a large body, a pixel of play is nothing.
    varies = travel > np.maximum(_LEAST_TRAVEL, 0.2 * tracker.keypoints.radii)[:, None]
    chosen = [
        (part, axis)
        for root in sorted(skeleton.roots, key=tracker.order.index)
        for part in skeleton.subtree(root)
        for axis in Axis
        if varies[part, axis]
    ]
    return replace(unchosen, chosen=np.array(chosen), rests=np.float32(rests)) if chosen else None


def _period(tracker: Tracker, part: int, anchor: Float[np.ndarray, "2"]) -> float:
    """Return half a turn for a lone rod that looks the same both ways round, or else a whole."""
    skeleton, template = tracker.skeleton, tracker.templates[part]
    is_lone = skeleton.parents[part] == WORLD and len(skeleton.subtree(part)) == 1
    behind = tracker.backdrop.picture.mean(axis=(1, 2), keepdims=True)
    shown = template[:-1] - template[-1] * behind
    is_symmetric = np.sum((shown - shown[:, ::-1, ::-1]) ** 2) < _SYMMETRIC * np.sum(shown**2)
    return np.pi if is_lone and is_symmetric and np.hypot(*anchor) < 1 else 2 * np.pi


def _zeros(tracker: Tracker, poses: Poses, periods: np.ndarray) -> Float[np.ndarray, " part"]:
    """Return the turns at which the angles are 0: straight on, or the usual right angle to that."""
    skeleton = tracker.skeleton
    pivots, sockets, parents = centres(skeleton.pivots), centres(skeleton.sockets), skeleton.parents
    own = np.where(np.abs(pivots) > 1, -pivots, 1)
    onward = np.where(
        (parents != WORLD) & skeleton.turns[parents],
        sockets - pivots[parents] * (parents[parents] != WORLD),
        1,
    )
    straight = np.angle(onward * own.conj())
    ways = relative_headings(poses, parents) * np.exp(-1j * straight)
    folds = np.round(2 * np.pi / periods)
    usual = np.nanmean(ways**folds, axis=0)
    quarters = np.round(np.angle(usual) / folds / (np.pi / 2)) * (np.abs(usual) > 0.5)
    return (straight + quarters * np.pi / 2).astype(np.float32)
