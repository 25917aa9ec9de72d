"""How parts hang together: a tree of springs, as in pictorial structures.

See Felzenszwalb and Huttenlocher (2005). Points of the plane are complex: column + row * 1j.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float, Int

from whyworld.models.trees import Part

Poses = Float[np.ndarray, "frame part 3"]
"""Each part's column, row and turn, which is clockwise on the screen and in radians."""

WORLD = -1


class Quadratic(NamedTuple):
    """A quadratic is a log-likelihood of each part's pose, expanded to second order."""

    gradient: Float[np.ndarray, "frame part 3"]
    information: Float[np.ndarray, "frame part 3 3"]


def centres(poses: Poses) -> Complex[np.ndarray, "frame part"]:
    """Return where the parts are."""
    return poses[..., 0] + 1j * poses[..., 1]


def headings(poses: Poses) -> Complex[np.ndarray, "frame part"]:
    """Return the parts' turns as numbers of modulus 1."""
    return np.cos(poses[..., 2]) + 1j * np.sin(poses[..., 2])


def relative_headings(
    poses: Poses, parents: Int[np.ndarray, " part"]
) -> Complex[np.ndarray, "frame part"]:
    """Return each part's heading in its parent's axes."""
    ways = headings(poses)
    return ways * np.where(parents == WORLD, 1, ways[:, parents].conj())


def pairs(points: Complex[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch 2"]:
    """Return complex numbers as real pairs, which a model file can hold. `centres` undoes it."""
    return np.stack([np.real(points), np.imag(points)], axis=-1).astype(np.float32)


def posed(
    places: Complex[np.ndarray, "*#batch"], turns: Float[np.ndarray, "*#batch"]
) -> np.ndarray:
    """Return the poses with these centres and turns."""
    return np.stack(np.broadcast_arrays(np.real(places), np.imag(places), turns), -1).astype(
        np.float32
    )


class Skeleton(Part):
    """A skeleton ties a point of each part to a point of its parent, or of the world.

    The gap of a hinge is Gaussian. That of a free body is Cauchy, since it may rest in one place
    and yet leave it.
    """

    parents: Int[np.ndarray, " part"]
    pivots: Float[np.ndarray, "part 2"]
    """In the part's own axes."""
    sockets: Float[np.ndarray, "part 2"]
    """In the parent's axes."""
    stiffness: Float[np.ndarray, "part 2 2"]
    """The inverse covariance of the gap between the two."""
    hinged: Bool[np.ndarray, " part"]
    """Whether a part turns about its pivot, on its parent or on a pin in the world."""
    bends: Float[np.ndarray, "part 2"]
    """The natural parameter of a von Mises prior on the turn from the parent. It only breaks ties,
    as between the two ends of a rod, and pulls on nothing."""
    turns: Bool[np.ndarray, " part"]
    """Whether a part may turn. A plain disc shows no turn."""

    def subtree(self, part: int) -> list[int]:
        """Return a part and all that hangs on it, parents first."""
        children = np.flatnonzero(self.parents == part).tolist()
        return [part, *(below for child in children for below in self.subtree(child))]

    @property
    def roots(self) -> list[int]:
        """The first part of each body."""
        return np.flatnonzero(self.parents == WORLD).tolist()

    @property
    def free(self) -> Float[np.ndarray, "part 3"]:
        """1 for each coordinate of a pose that may change, and 0 for a turn that is held."""
        return np.column_stack([np.ones((len(self.turns), 2)), self.turns]).astype(np.float32)

    def loosened(self, slack: float) -> "Skeleton":
        """Return the skeleton with so many more pixels of play in every spring."""
        covariance = np.linalg.inv(self.stiffness) + np.float32(slack**2) * np.eye(2, dtype="f4")
        return replace(self, stiffness=np.linalg.inv(covariance))

    def joints(self, poses: Poses) -> Complex[np.ndarray, "frame part"]:
        """Return where each part's pivot is."""
        return centres(poses) + headings(poses) * centres(self.pivots)

    def cost(self, poses: Poses) -> Float[np.ndarray, " frame"]:
        """Return the negative log-prior of the poses, up to a constant."""
        squares = self._gaps(poses)[-1]
        springs = np.where(self.hinged, squares / 2, 1.5 * np.log1p(squares))
        usual = np.real(centres(self.bends).conj() * relative_headings(poses, self.parents))
        return np.sum(springs - usual, axis=1)

    def posterior(
        self, poses: Poses, data: Quadratic
    ) -> tuple[Float[np.ndarray, "frame pose"], Float[np.ndarray, "frame pose pose"]]:
        """Return the gradient and information of all the poses, from the data and the springs."""
        count, parts = poses.shape[:2]
        own, other, pull, squares = self._gaps(poses)
        weights = np.where(self.hinged, 1, 3 / (1 + squares)).astype(np.float32)
        slopes = np.zeros((count, parts, 2, parts, 3), np.float32)
        information = np.zeros((count, parts, 3, parts, 3), np.float32)
        for part, parent in enumerate(self.parents.tolist()):
            information[:, part, :, part] = data.information[:, part]
            for end, arm, sign in ((part, own, 1), (parent, other, -1))[: 1 + (parent != WORLD)]:
                slopes[:, part, 0, end, 0] = slopes[:, part, 1, end, 1] = sign
                slopes[:, part, 0, end, 2] = -sign * np.imag(arm[:, part])
                slopes[:, part, 1, end, 2] = sign * np.real(arm[:, part])
        slopes = slopes.reshape(count, parts, 2, -1)
        stiff = (weights[..., None, None] * self.stiffness) @ slopes
        slopes, stiff = (array.reshape(count, 2 * parts, -1) for array in (slopes, stiff))
        force = (weights[..., None] * pull).reshape(count, 1, -1) @ slopes
        free = self.free.ravel()
        information = information.reshape(count, 3 * parts, -1) + slopes.mT @ stiff
        # A faint prior, of a radian or a pixel a step, holds whatever nothing else does.
        information = information * np.outer(free, free) + np.eye(3 * parts, dtype=np.float32)
        return (data.gradient.reshape(count, -1) - force[:, 0]) * free, information

    def step(self, poses: Poses, data: Quadratic) -> Poses:
        """Return the Gauss-Newton step of the poses."""
        gradient, information = self.posterior(poses, data)
        return np.linalg.solve(information, gradient[..., None]).reshape(poses.shape)

    def _gaps(self, poses: Poses) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the arms to each spring's two ends, its pull, and its squared length in sd."""
        is_root, places, ways = self.parents == WORLD, centres(poses), headings(poses)
        own = ways * centres(self.pivots)
        other = np.where(is_root, 1, ways[:, self.parents]) * centres(self.sockets)
        gap = places + own - other - np.where(is_root, 0, places[:, self.parents])
        pull = (
            self.stiffness[..., 0] * np.real(gap)[..., None]
            + self.stiffness[..., 1] * np.imag(gap)[..., None]
        )
        return own, other, pull, pull[..., 0] * np.real(gap) + pull[..., 1] * np.imag(gap)
