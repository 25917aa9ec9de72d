"""Reading the parts' poses in frames: a search by keypoints, and then analysis by synthesis."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.models.codecs.images.keypoints.centroids import centroids
from whyworld.models.codecs.images.keypoints.foreground import Backdrop, Pictures
from whyworld.models.codecs.images.keypoints.mixture import Evidence, Keypoints, points_for
from whyworld.models.codecs.images.keypoints.search import SLACK, Search
from whyworld.models.codecs.images.keypoints.skeleton import (
    WORLD,
    Poses,
    Quadratic,
    Skeleton,
    centres,
    pairs,
)
from whyworld.models.codecs.images.keypoints.templates import CORRELATED, Fit, Painter, Template
from whyworld.models.trees import Part

_RETRIES = 3
# Of a part's usual support. A thinner sliver could be the rim of its neighbour.
_HIDDEN = 0.05
# Likewise. Folded links can change places, and draw nearly the same picture.
_OVERLAPPING, _FOLDED = 0.8, 0.5
# In pixels, at a part's far end. A vaguer reading is no better than a guess from the last frame.
_VAGUEST = 0.5


class Usual(Part):
    """What was usual in training, in squared levels."""

    noise: float
    """The variance of a pixel's error."""
    unexplained: float
    """A frame with more is searched again."""
    support: Float[np.ndarray, " part"]
    misfit: Float[np.ndarray, " part"]
    """A part with more is misplaced, or something unknown is in front of it."""


class Reading(NamedTuple):
    """A reading is each frame's poses, which are NaN for parts that cannot be made out."""

    poses: Poses
    covariance: Float[np.ndarray, "frame pose pose"]
    """Laplace's approximation, over the flattened poses."""
    unexplained: Float[np.ndarray, " frame"]
    fit: Fit


class Tracker(Part):
    """A tracker holds all that is known of a scene, and reads each frame on its own."""

    backdrop: Backdrop
    keypoints: Keypoints
    skeleton: Skeleton
    templates: tuple[Template, ...]
    order: tuple[int, ...]
    """From back to front."""
    examples: Poses
    sweeps: int
    """Of the search, in every frame."""
    usual: Usual
    supple: tuple[int, ...] = ()
    """The parts that change their shape, and are placed by their centroids."""

    @property
    def painter(self) -> Painter:
        return Painter(self.backdrop, self.templates, self.order)

    def search(self, pictures: Pictures) -> Search:
        """Return the search for the keypoints in these pictures."""
        clouds = self.backdrop.clouds(pictures, points_for(len(self.order)))
        evidence = Evidence.of(self.keypoints, clouds, pictures[0, 0].size)
        return Search(self.keypoints, self.skeleton.loosened(SLACK), evidence, self.examples)

    def read(self, pictures: Pictures) -> Reading:
        """Return the poses that draw these pictures best."""
        painter, search, random = self.painter, self.search(pictures), np.random.default_rng(0)
        frames = np.arange(pictures.shape[1])
        contrast = self.backdrop.contrast(pictures)
        energy = np.sum(contrast, axis=(1, 2), where=contrast > self.backdrop.threshold**2)
        start = search.improve(search.start(random), self.sweeps, random).poses
        poses, fit = self._refined(painter, pictures, frames, start)
        gain, is_doubtful = fit.gain, self._is_doubtful(fit, energy)
        for retry in range(_RETRIES):
            for move in search.moves():
                doubtful = np.flatnonzero(is_doubtful)
                if not len(doubtful):
                    break
                few = search._replace(evidence=search.evidence.at(doubtful))
                # Blobs take an overlap for a crowd, so they may lead away from the right pose.
                moved = move(few, few.climb(poses[doubtful], ()), random)
                start = few.climb(moved).poses if retry != 1 else moved
                rival, fit = self._refined(painter, pictures, doubtful, start)
                wins = self._score(rival, fit.gain) > self._score(poses[doubtful], gain[doubtful])
                poses[doubtful[wins]], gain[doubtful[wins]] = rival[wins], fit.gain[wins]
                is_doubtful[doubtful[wins]] = self._is_doubtful(fit, energy[doubtful])[wins]
        return self.centred(self._judged(painter, pictures, poses, energy), pictures)

    def centred(self, reading: Reading, pictures: Pictures) -> Reading:
        """Return the reading with the supple parts moved to their centroids."""
        poses, covariance = reading.poses.copy(), reading.covariance.copy()
        for part in self.supple:
            colours, reach = self.keypoints.colours[part], self.painter.reaches[part]
            starts, own = centres(poses[:, part]), 3 * part + np.arange(2)
            places, variances = centroids(self.backdrop, pictures, colours, starts, reach)
            poses[:, part, :2] = pairs(places)
            covariance[:, own, own] += CORRELATED * variances[:, None]
        return reading._replace(poses=poses, covariance=covariance)

    def _refined(
        self, painter: Painter, pictures: Pictures, frames: Int[np.ndarray, " frame"], start: Poses
    ) -> tuple[Poses, Fit]:
        poses = painter.refine(pictures, frames, start, self.skeleton, self.usual.noise)
        return poses, painter.fit(pictures, frames, poses)

    def _is_doubtful(self, fit: Fit, energy: np.ndarray) -> Bool[np.ndarray, " frame"]:
        """Flag the frames that are badly drawn, or in which links overlap and may be confused."""
        overlap = self._is_link & (fit.support < _OVERLAPPING * self.usual.support)
        return (energy - fit.gain > self.usual.unexplained) | overlap.any(axis=1)

    @property
    def _is_link(self) -> Bool[np.ndarray, " part"]:
        parents = self.skeleton.parents
        return (parents != WORLD) | np.isin(np.arange(len(parents)), parents)

    def _score(self, poses: Poses, gain: Float[np.ndarray, " frame"]) -> np.ndarray:
        prior = self.skeleton.loosened(SLACK).cost(poses)
        return gain / (2 * CORRELATED * self.usual.noise) - prior

    def _judged(
        self, painter: Painter, pictures: Pictures, poses: Poses, energy: np.ndarray
    ) -> Reading:
        """Add the uncertainty, and take out the parts that are hidden, vague or misplaced."""
        usual, fit = self.usual, painter.fit(pictures, np.arange(len(poses)), poses)
        # A frame that fits worse than is usual is read less surely.
        noise = np.maximum(fit.misfit / painter.areas, usual.noise)[..., None].astype(np.float32)
        data = Quadratic(fit.quadratic.gradient, fit.quadratic.information / noise[..., None])
        covariance = CORRELATED * np.linalg.inv(self.skeleton.posterior(poses, data)[1])
        variances = np.diagonal(covariance, axis1=1, axis2=2).reshape(poses.shape)
        at_end = variances[..., 2] * self.skeleton.turns * painter.reaches**2
        vague = np.maximum(variances[..., :2].max(axis=-1), at_end) > _VAGUEST**2
        lost = (
            (fit.support < np.where(self._is_link, _FOLDED, _HIDDEN) * usual.support)
            | (fit.misfit > usual.misfit)
            | vague
        )
        return Reading(np.where(lost[..., None], np.nan, poses), covariance, energy - fit.gain, fit)
