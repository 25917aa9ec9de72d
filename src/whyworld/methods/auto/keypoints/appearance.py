"""Learning what each part looks like, and which is in front, by alternating least squares."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from whyworld.methods.auto.keypoints.blobs import Blobs
from whyworld.models.codecs.images.keypoints.foreground import Backdrop, Pictures
from whyworld.models.codecs.images.keypoints.mixture import Keypoints
from whyworld.models.codecs.images.keypoints.skeleton import centres
from whyworld.models.codecs.images.keypoints.templates import (
    TEXELS_PER_PIXEL,
    Comparison,
    Painter,
    Template,
)

# In pixels, around a part's blobs.
_MARGIN = 1.5
# In texels. It fills those that no pixel's centre fell on.
_SMOOTHING = 0.8
# In levels. What lies under a texel must vary by more than this to tell its opacity.
_TELLING = 25.0
_FRAMES_FOR_DEPTH = 100
# In pixels, the play of a hinge while the scene is still rough.
_SLACK = 0.3


class Scene(NamedTuple):
    """A scene is a backdrop with parts before it, and their poses in the sampled frames."""

    backdrop: Backdrop
    blobs: Blobs
    templates: tuple[Template, ...]
    order: tuple[int, ...]
    """From back to front."""

    @property
    def painter(self) -> Painter:
        return Painter(self.backdrop, self.templates, self.order)


def dress(backdrop: Backdrop, blobs: Blobs, pictures: Pictures) -> Scene:
    """Return the scene with a first template for each part."""
    parts = range(len(blobs.turns))
    templates = tuple(_outline(blobs.keypoints, part) for part in parts)
    return _repainted(
        _in_depth(Scene(backdrop, blobs, templates, tuple(parts)), pictures), pictures
    )


def polish(
    scene: Scene, pictures: Pictures, rounds: int, steps: int, slack: float = _SLACK
) -> Scene:
    """Refine the poses by so many steps and then the templates, so many times."""
    frames = np.arange(pictures.shape[1])
    for _ in range(rounds):
        skeleton, noise = scene.blobs.skeleton(slack), pixel_noise(scene, pictures)
        poses = scene.painter.refine(pictures, frames, scene.blobs.poses, skeleton, noise, steps)
        scene = _repainted(scene._replace(blobs=scene.blobs._replace(poses=poses)), pictures)
    return _in_depth(scene, pictures)


def pixel_noise(scene: Scene, pictures: Pictures) -> float:
    """Return the variance of a pixel's error where the parts are, in a typical frame."""
    poses = scene.blobs.poses[:_FRAMES_FOR_DEPTH]
    misfit = scene.painter.fit(pictures, np.arange(len(poses)), poses).misfit.sum(axis=1)
    # Errors go together in the channels, so these are not averaged. Rounding sets the floor.
    return float(np.median(misfit) / scene.painter.areas.sum() + 1)


def _outline(keypoints: Keypoints, part: int) -> Template:
    """Return a template that fills each of a part's blobs with its colour."""
    # A uniform bar ends at √3 sd, and a disc at 2.
    length, widths = np.sqrt(3.5 * keypoints.lengths[part]), np.sqrt(3.5 * keypoints.widths[part])
    halves = (int(TEXELS_PER_PIXEL * (1.1 * reach + _MARGIN)) for reach in (length, widths.max()))
    x, y = (np.arange(-half, half + 1) / TEXELS_PER_PIXEL for half in halves)
    nearest = np.abs(x[:, None] - keypoints.offsets[part]).argmin(axis=1)
    inside = (x / (length + 0.1)) ** 4 + (y[:, None] / (widths[nearest] + 0.1)) ** 2 <= 1
    opacity = ndimage.gaussian_filter(inside.astype(np.float32), 1)
    return np.concatenate([keypoints.colours[part, nearest].T[:, None] * opacity, opacity[None]])


def _in_depth(scene: Scene, pictures: Pictures) -> Scene:
    """Order the parts, by asking of each pair which in front matches the frames better."""
    poses, parts = scene.blobs.poses, len(scene.order)
    reaches, wins = scene.painter.reaches, np.zeros((parts, parts))
    for pair in zip(*np.triu_indices(parts, 1), strict=True):
        pair = list(pair)
        apart = np.abs(np.diff(centres(poses[:, pair]))[:, 0])
        frames = np.flatnonzero(apart < reaches[pair].sum())[:_FRAMES_FOR_DEPTH]
        if len(frames):
            looks = [scene.templates[part] for part in pair]
            first, second = (
                Painter(scene.backdrop, looks, order).compare(
                    pictures, frames, poses[frames][:, pair]
                )[1]
                for order in ((1, 0), (0, 1))
            )
            wins[*pair] = np.tanh(np.sum(first - second) / np.sum(np.abs(first - second) + 1))
    order = np.argsort(np.sign(wins - wins.T).sum(axis=1) + (wins - wins.T).mean(axis=1))
    return scene._replace(order=tuple(order.tolist()))


def _repainted(scene: Scene, pictures: Pictures, rounds: int = 2) -> Scene:
    """Move each template towards the frames, by its share of each pixel's error."""
    frames = np.arange(pictures.shape[1])
    for _ in range(rounds):
        comparisons, _ = scene.painter.compare(pictures, frames, scene.blobs.poses)
        # Even where it is clear, a part has some claim, or it could never grow.
        claims = [each.visible * (each.layer.look[-1].clip(0) + 0.02) for each in comparisons]
        pixels = np.concatenate([each.layer.pixel for each in comparisons])
        totals = np.bincount(pixels, np.concatenate(claims)) + 1e-6
        templates = tuple(
            _updated(template, each, claim / totals[each.layer.pixel], scene.backdrop.threshold)
            for template, each, claim in zip(scene.templates, comparisons, claims, strict=True)
        )
        scene = scene._replace(templates=templates)
    return scene


def _updated(
    template: Template, comparison: Comparison, share: Float[np.ndarray, " pixel"], threshold: float
) -> Template:
    """Regress each texel's error on what lies under it, for its colour and its opacity."""
    layer, under, visible, residual = comparison

    def total(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(layer.texel, values, template[0].size).reshape(template.shape[1:])
        return ndimage.gaussian_filter(sums, _SMOOTHING)

    weight, error = visible**2, visible * share * residual
    count = total(weight) + 0.1
    mean_under = np.array([total(weight * plane) for plane in under]) / count
    mean_error = np.array([total(plane) for plane in error]) / count
    variance = total(weight * np.sum(under**2, axis=0)) / count - np.sum(mean_under**2, axis=0)
    covariance = total(np.sum(error * under, axis=0)) / count - np.sum(mean_error * mean_under, 0)

    colour, opacity = template[:-1], template[-1]
    shown = colour - opacity * mean_under + mean_error
    # Before a plain background, an edge is as opaque as its contrast is near the part's own.
    contrast = np.linalg.norm(shown, axis=0)
    guess = contrast / np.maximum(
        ndimage.maximum_filter(contrast, 2 * TEXELS_PER_PIXEL + 1), 2 * threshold
    )
    change = (_TELLING**2 * (guess - opacity) - covariance) / (variance.clip(0) + _TELLING**2)
    opacity = (opacity + change).clip(0, 1)
    return np.concatenate([shown + opacity * mean_under, opacity[None]], dtype=np.float32)
