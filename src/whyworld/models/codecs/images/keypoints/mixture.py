"""Keypoints as a Gaussian mixture over the foreground's places and colours."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Complex, Float

from whyworld.models.codecs.images.keypoints.foreground import Clouds
from whyworld.models.codecs.images.keypoints.skeleton import Poses, Quadratic, centres, headings
from whyworld.models.trees import Part

PER_PART = 3
"""Keypoints: one for each end, and one for the middle."""
# In pixels squared, that of a pixel's own area and of the blur at an edge.
_LEAST_VARIANCE = 1 / 6
# Neighbouring pixels say much the same, so a part's points count as this many.
_POINTS_WORTH = 24


class Keypoints(Part):
    """Keypoints are Gaussian blobs, each of one colour. A rigid part is a row of them.

    Blobs that could lie anywhere in their part would stray across its joints.
    """

    lengths: Float[np.ndarray, " part"]
    """The variance of a part's pixels along its axis."""
    widths: Float[np.ndarray, "part keypoint"]
    """The variance of a keypoint's pixels across it."""
    colours: Float[np.ndarray, "part keypoint channel"]
    colour_variances: Float[np.ndarray, "part keypoint"]
    shares: Float[np.ndarray, " part"]
    """Of the foreground. What they leave is clutter."""

    @property
    def radii(self) -> Float[np.ndarray, " part"]:
        """The root mean square distance of each part's pixels from its centre."""
        return np.sqrt(self.lengths + self.widths.mean(axis=1))

    @property
    def offsets(self) -> Float[np.ndarray, "part keypoint"]:
        """Along the axis: the middles of the equal pieces of a uniform bar."""
        middles = (np.arange(PER_PART, dtype=np.float32) + 0.5) / PER_PART - 0.5
        return np.sqrt(12 * self.lengths)[:, None] * middles


class Evidence(NamedTuple):
    """Evidence is all that the mixture needs of some clouds, whatever the poses."""

    powers: Float[np.ndarray, "frame 6 point"]
    """Of each place z: 1, z, |z|² and z², with real and imaginary parts apart."""
    colour_fit: Float[np.ndarray, "frame blob point"]
    """The log of a keypoint's share and its colour's density, over the density of clutter."""

    @classmethod
    def of(cls, keypoints: Keypoints, clouds: Clouds, area: int) -> Self:
        """Return the evidence of clouds from pictures of `area` pixels."""
        x, y = np.real(clouds.places), np.imag(clouds.places)
        powers = np.stack([np.ones_like(x), x, y, x * x + y * y, x * x - y * y, 2 * x * y], axis=1)
        channels = clouds.colours.shape[1]
        colours = keypoints.colours.reshape(-1, channels)
        variances = keypoints.colour_variances.reshape(-1, 1)
        squares = np.sum(clouds.colours**2, axis=1, keepdims=True) - 2 * colours @ clouds.colours
        squares += np.sum(colours**2, axis=1, keepdims=True)
        # Clutter is uniform over the picture, and over half the range of each channel.
        clutter = max(1 - keypoints.shares.sum(), 0.02) / area / 128.0**channels
        level = np.log(keypoints.shares.repeat(PER_PART)[:, None] / PER_PART / clutter)
        level -= channels / 2 * np.log(2 * np.pi * variances)
        return cls(powers, (level - squares / (2 * variances)).astype(np.float32))

    def at(self, frames: np.ndarray) -> "Evidence":
        """Return the evidence of some of the frames."""
        return Evidence(self.powers[frames], self.colour_fit[frames])

    @property
    def places(self) -> Complex[np.ndarray, "frame point"]:
        return self.powers[:, 1] + 1j * self.powers[:, 2]


class Assignment(NamedTuple):
    """An assignment is the E step of expectation maximisation: whose each point is."""

    odds: Float[np.ndarray, "frame point"]
    """Each point's density over that of clutter alone."""
    responsibilities: Float[np.ndarray, "frame blob point"]
    moments: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    """For each frame, part and keypoint, the sums of 1, d, |d|² and d² over its points."""
    quadratic: Quadratic
    score: Float[np.ndarray, " frame"]
    """The log-likelihood."""


def assign(keypoints: Keypoints, evidence: Evidence, poses: Poses, blur: float = 0.0) -> Assignment:
    """Return the E step at these poses. `blur` widens each blob by that share of its part."""
    along, across = keypoints.lengths[:, None] / PER_PART**2, keypoints.widths
    # The means of |d|² and d², where d leads from a keypoint to one of its pixels.
    spreads = along + across + 2 * _LEAST_VARIANCE + (blur * keypoints.radii[:, None]) ** 2
    stretches, ways = along - across, headings(poses)[..., None]
    determinant = spreads**2 - stretches**2
    # The Mahalanobis distance of d is even |d|² + Re(conj(skew) d²).
    even, skew = 2 * spreads / determinant, -2 * stretches / determinant * ways**2
    arms = ways * keypoints.offsets
    means = centres(poses)[..., None] + arms
    linear = even * means + skew * means.conj()
    level = -np.log(np.pi * np.sqrt(determinant)) - (linear.conj() * means).real / 2
    terms = level, linear.real, linear.imag, -even / 2, -skew.real / 2, -skew.imag / 2
    terms = np.stack(np.broadcast_arrays(*terms), axis=-1, dtype=np.float32)
    weights = terms.reshape(len(poses), -1, 6) @ evidence.powers
    weights += evidence.colour_fit
    # Denormal numbers would slow all that follows.
    np.exp(np.maximum(weights, -30, out=weights), out=weights)
    odds = 1 + weights.sum(axis=1)
    weights /= odds[:, None]

    worth = _POINTS_WORTH * poses.shape[1] / odds.shape[1]
    sums = np.moveaxis((weights @ evidence.powers.mT).reshape(*means.shape, 6), -1, 0) * worth
    count, first = sums[0], sums[1] + 1j * sums[2]
    shift = first - count * means
    square = sums[3] - (means.conj() * (first + shift)).real
    stretch = sums[4] + 1j * sums[5] - means * (first + shift)

    force, swing = even * shift + skew * shift.conj(), 1j * arms
    twist = (force.conj() * swing).real - (skew.conj() * stretch).imag
    resisted = even * swing + skew * swing.conj()
    inertia = (resisted.conj() * swing).real + 4 * stretches**2 / determinant
    entries = even + skew.real, skew.imag, resisted.real, even - skew.real, resisted.imag, inertia
    information = np.einsum("efpk,fpk->fpe", np.stack(entries), count)
    gradient = np.stack([force.real, force.imag, twist]).sum(axis=-1).transpose(1, 2, 0)
    quadratic = Quadratic(gradient, information[..., [[0, 1, 2], [1, 3, 4], [2, 4, 5]]])
    score = worth * np.log(odds).sum(axis=1)
    return Assignment(odds, weights, (count, shift, square, stretch), quadratic, score)


def points_for(parts: int) -> int:
    """Return how many points a cloud needs, for each keypoint to have some ten."""
    return 32 * max(parts, 2)
