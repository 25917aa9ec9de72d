"""The variables of jointed bodies: the places, turns and joint angles that fix their poses."""

from enum import IntEnum

import numpy as np
from jaxtyping import Float, Int

from whyworld.models.codecs.images.keypoints.skeleton import (
    WORLD,
    Poses,
    Skeleton,
    centres,
    headings,
    posed,
)
from whyworld.models.trees import Part


class Axis(IntEnum):
    """The three coordinates of a part. Only a body's first part has a place of its own."""

    X = 0
    Y = 1
    ANGLE = 2


class Coordinates(Part):
    """Coordinates are those of the parts' places and angles that vary.

    A place is in the frame's own pixels. An angle is from the parent, anticlockwise on the screen.
    """

    chosen: Int[np.ndarray, "value 2"]
    """The part and the axis of each variable."""
    anchors: Float[np.ndarray, "part 2"]
    """The point of each part whose place is given, in its own axes."""
    zeros: Float[np.ndarray, " part"]
    """The turn from its parent at which a part's angle is 0."""
    periods: Float[np.ndarray, " part"]
    """Of the angles: half a turn for a rod whose ends look alike."""
    rests: Float[np.ndarray, "part 3"]
    """The usual value of every coordinate, which those that are not chosen keep."""

    def everything(self, skeleton: Skeleton, poses: Poses, block: int) -> Poses:
        """Return every coordinate of every part, chosen or not."""
        places = centres(poses) + headings(poses) * centres(self.anchors)
        above = np.where(skeleton.parents == WORLD, 0, poses[:, skeleton.parents, 2])
        angles = above + self.zeros - poses[..., 2]
        angles -= self.periods * np.round(angles / self.periods)
        return posed(block * places + (block - 1) * (0.5 + 0.5j), angles)

    def values(
        self, skeleton: Skeleton, poses: Poses, block: int
    ) -> Float[np.ndarray, "frame value"]:
        """Return the variables."""
        return self.everything(skeleton, poses, block)[:, *self.chosen.T]

    def variances(
        self, skeleton: Skeleton, poses: Poses, covariance: np.ndarray, block: int
    ) -> Float[np.ndarray, "frame value"]:
        """Return the variables' variances, by the delta method from the poses' covariance."""
        slopes = np.zeros((len(poses), len(self.chosen), *poses.shape[1:]))
        swings = 1j * headings(poses) * centres(self.anchors)
        for slope, (part, axis) in zip(slopes.swapaxes(0, 1), self.chosen.tolist(), strict=True):
            if axis != Axis.ANGLE:
                swing = swings[:, part].imag if axis == Axis.Y else swings[:, part].real
                slope[:, part, axis], slope[:, part, 2] = block, block * swing
                continue
            slope[:, part, 2] = -1
            if (parent := skeleton.parents[part]) != WORLD:
                slope[:, parent, 2] = 1
        slopes = (slopes * skeleton.free).reshape(*slopes.shape[:2], -1)
        return np.sum(slopes @ covariance * slopes, axis=-1)

    def poses(
        self, skeleton: Skeleton, values: Float[np.ndarray, "frame value"], block: int
    ) -> Poses:
        """Return the poses that have these variables, by forward kinematics."""
        every = np.repeat(self.rests[None], len(values), axis=0)
        every[:, *self.chosen.T] = values
        poses, pivots, sockets = (
            np.empty_like(every),
            *map(centres, (skeleton.pivots, skeleton.sockets)),
        )
        for part in (part for root in skeleton.roots for part in skeleton.subtree(root)):
            turn = self.zeros[part] - every[:, part, 2]
            if (parent := skeleton.parents[part]) == WORLD:
                point = (centres(every[:, part]) - (block - 1) * (0.5 + 0.5j)) / block
                arm = centres(self.anchors)[part]
            else:
                turn = turn + poses[:, parent, 2]
                point = centres(poses[:, parent]) + headings(poses[:, parent]) * sockets[part]
                arm = pivots[part]
            poses[:, part] = posed(point - np.exp(1j * turn) * arm, turn)
        return poses

    def names(self, skeleton: Skeleton) -> tuple[str, ...]:
        """Return `x1`, `y1`, `turn1`, `joint1_1`, ... for the first body, and so on."""
        root_of = {part: root for root in skeleton.roots for part in skeleton.subtree(root)}
        bodies, names = {}, []
        for part, axis in self.chosen.tolist():
            body = bodies.setdefault(root_of[part], len(bodies) + 1)
            if part == root_of[part]:
                names.append(f"{('x', 'y', 'turn')[axis]}{body}")
            else:
                joints = sum(name.startswith(f"joint{body}_") for name in names)
                names.append(f"joint{body}_{joints + 1}")
        return tuple(names)
