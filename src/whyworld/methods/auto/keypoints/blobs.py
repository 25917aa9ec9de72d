"""Learning keypoints and their skeleton by expectation maximisation."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from whyworld.methods.auto.keypoints.joints import fit_skeleton
from whyworld.models.codecs.images.keypoints.foreground import Clouds
from whyworld.models.codecs.images.keypoints.mixture import (
    PER_PART,
    Assignment,
    Evidence,
    Keypoints,
    assign,
)
from whyworld.models.codecs.images.keypoints.search import SLACK, Search
from whyworld.models.codecs.images.keypoints.skeleton import (
    Poses,
    Skeleton,
    headings,
)

LIKE = 30
"""In levels per channel: colours that are nearer are taken for one."""
_SEARCHES, _STEPS_PER_SEARCH = 3, 6
# Times a part's median variance across. A knob may be 1.4 times as wide as its rod, and a blob
# that is any wider has spread over a neighbour.
_THICKEST = 2.0
# In pixels squared. A part of one pixel has no variance, and rounding may make that negative.
_THINNEST = 0.01
# In levels. Wider, and a keypoint would stand for whatever else is near.
_COLOUR_SDS = 12.0, 32.0


class Blobs(NamedTuple):
    """Keypoints in rigid parts, and the parts' poses in the sampled frames."""

    keypoints: Keypoints
    turns: Bool[np.ndarray, " part"]
    poses: Poses

    def skeleton(self, slack: float = SLACK) -> Skeleton:
        """Return the skeleton that these poses suggest."""
        return fit_skeleton(self.poses, self.keypoints.radii, self.turns, slack)

    def is_like(self, part: int, colours: Float[np.ndarray, "keypoint channel"]) -> bool:
        """Return whether any keypoint of a part has about the mean of these colours."""
        unlike = (self.keypoints.colours[part] - colours.mean(axis=0)) ** 2
        return bool(unlike.mean(axis=-1).min() < (1.5 * LIKE) ** 2)


def rod(
    length: float, width: float, colour: Float[np.ndarray, " channel"], share: float
) -> Keypoints:
    """Return one part of three keypoints in a row, with these variances along and across it."""
    same = np.ones((1, PER_PART), np.float32)
    return Keypoints(
        np.array([length], np.float32),
        same * np.float32(width),
        same[..., None] * colour.astype(np.float32),
        same * _COLOUR_SDS[1] ** 2,
        np.array([share], np.float32),
    )


def learn_blobs(blobs: Blobs, clouds: Clouds, area: int, random: np.random.Generator) -> Blobs:
    """Alternate between improving the keypoints, and searching each frame for a better pose."""
    for round_ in range(_SEARCHES + 1):
        skeleton = blobs.skeleton()
        evidence = Evidence.of(blobs.keypoints, clouds, area)
        search = Search(blobs.keypoints, skeleton, evidence, blobs.poses)
        found = search.improve(search.climb(blobs.poses, (0.3, 0.0)), min(round_, 1), random)
        blobs = blobs._replace(poses=found.poses)
        for _ in range(_STEPS_PER_SEARCH):
            evidence = Evidence.of(blobs.keypoints, clouds, area)
            assignment = assign(blobs.keypoints, evidence, blobs.poses)
            step = skeleton.step(blobs.poses, assignment.quadratic)
            blobs = blobs._replace(
                keypoints=_maximised(blobs, assignment, clouds), poses=blobs.poses + step
            )
            skeleton = blobs.skeleton()
    return blobs


def _maximised(blobs: Blobs, assignment: Assignment, clouds: Clouds) -> Keypoints:
    """Return the keypoints after an M step."""
    old, back = blobs.keypoints, headings(blobs.poses).conj()[..., None]
    count, shift, square, stretch = assignment.moments
    count = count.sum(axis=0) + 1e-6
    shift, stretch = np.sum(back * shift, axis=0).real, np.sum(back**2 * stretch, axis=0).real
    along, across = ((square.sum(axis=0) + sign * stretch) / 2 for sign in (1, -1))
    lengths = np.sum(along + 2 * old.offsets * shift + count * old.offsets**2, 1) / count.sum(1)
    widths = across / count
    widths = np.minimum(widths, _THICKEST * np.median(widths, axis=1, keepdims=True))

    weights, colours = assignment.responsibilities, clouds.colours.mT
    mass = weights.sum(axis=(0, 2)) + 1e-6
    means = np.sum(weights @ colours, axis=0) / mass[:, None]
    variances = (np.sum(weights @ colours**2, axis=0) / mass[:, None] - means**2).mean(axis=1)
    return Keypoints(
        lengths.clip(_THINNEST).astype(np.float32),
        widths.clip(_THINNEST).astype(np.float32),
        means.reshape(old.colours.shape),
        variances.clip(*np.square(_COLOUR_SDS)).reshape(count.shape).astype(np.float32),
        (mass / clouds.places.size).reshape(count.shape).sum(axis=1),
    )
