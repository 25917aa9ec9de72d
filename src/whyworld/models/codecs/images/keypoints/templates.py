"""Drawing parts from their templates, and refining poses by analysis by synthesis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Int
from scipy import ndimage

from whyworld.models.codecs.images.keypoints.foreground import Backdrop, Pictures
from whyworld.models.codecs.images.keypoints.skeleton import (
    Poses,
    Quadratic,
    Skeleton,
    centres,
    headings,
)

Template = Float[np.ndarray, "channel+1 tall wide"]
"""A part's colour times its opacity, and then its opacity. The sides are odd."""

TEXELS_PER_PIXEL = 2
CORRELATED = 4
"""Errors go together over about so many pixels, which therefore count as one."""
# The spline's value, slope and curvature at a knot, and the derivatives across and down in a table.
_SPLINE = (1 / 8, 3 / 4, 1 / 8), (-1 / 2, 0, 1 / 2), (1, -2, 1)
_ORDERS = (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)
_MOST_STEPS = 20
# In pixels. An edge says nothing of what lies further off than the longest step.
_SETTLED, _LONGEST_STEP = 0.02, 1.5


class Layer(NamedTuple):
    """A layer is the pixels that one part's template covers, in all the frames."""

    frame: Int[np.ndarray, " pixel"]
    pixel: Int[np.ndarray, " pixel"]
    """Flat, over frames, rows and columns."""
    texel: Int[np.ndarray, " pixel"]
    place: Complex[np.ndarray, " pixel"]
    """In the part's own axes."""
    look: Float[np.ndarray, "channel+1 pixel"]
    slopes: Float[np.ndarray, "2 channel+1 pixel"]


class Comparison(NamedTuple):
    """A comparison holds a drawn layer against the frames."""

    layer: Layer
    under: Float[np.ndarray, "channel pixel"]
    visible: Float[np.ndarray, " pixel"]
    """The share that the parts in front let through."""
    residual: Float[np.ndarray, "channel pixel"]


class Fit(NamedTuple):
    """How well drawn parts match their frames, in squared levels."""

    gain: Float[np.ndarray, " frame"]
    """By how much the parts lessen the error of the bare background."""
    support: Float[np.ndarray, "frame part"]
    """By how much the error would grow without each part."""
    misfit: Float[np.ndarray, "frame part"]
    """The error where each part shows."""
    quadratic: Quadratic


class Painter:
    """A painter composites the parts over the backdrop. A part whose pose is NaN is left out."""

    def __init__(
        self, backdrop: Backdrop, templates: Sequence[Template], order: Sequence[int], zoom: int = 1
    ) -> None:
        """Take the parts in `order`, from back to front. `zoom` enlarges them, for drawing."""
        self._fineness = TEXELS_PER_PIXEL / zoom
        self._backdrop, self._templates, self._order = backdrop, templates, list(order)
        self._tables = [*map(_spline_table, templates)]
        halves = [max(look.shape[1:]) // 2 for look in templates]
        self.reaches = np.array(halves, np.float32) / TEXELS_PER_PIXEL
        """Half the length of each template, in pixels."""
        self.areas = np.array([look[-1].sum() for look in templates]) / TEXELS_PER_PIXEL**2 + 1e-6

    def draw(self, poses: Poses) -> Pictures:
        """Return the pictures that show these poses."""
        pictures = np.repeat(self._backdrop.picture[:, None], len(poses), axis=1)
        for part in self._order:
            _paint(pictures.reshape(len(pictures), -1), self._layer(part, poses))
        return pictures

    def compare(
        self, pictures: Pictures, frames: Int[np.ndarray, " frame"], poses: Poses
    ) -> tuple[list[Comparison], Float[np.ndarray, " frame"]]:
        """Return each part's comparison with some frames of the pictures, and `Fit.gain`."""
        channels, area = len(pictures), pictures[0, 0].size
        layers = [self._layer(part, poses) for part in range(poses.shape[1])]
        # Only the covered pixels are ever written or read.
        canvas = np.empty((channels + 1, len(poses) * area), np.float32)
        drawn, clear, seen = canvas[:-1], canvas[-1], []
        for layer in layers:
            within = layer.pixel - area * layer.frame
            _put(drawn, layer.pixel, self._backdrop.picture.reshape(channels, -1).take(within, 1))
            clear[layer.pixel] = 1
            seen.append(pictures.reshape(channels, -1).take(within + area * frames[layer.frame], 1))
        gain, under, compared = np.zeros(len(poses)), {}, {}
        for part in self._order:
            under[part], over = _paint(drawn, layers[part])
            lessened = _dot(over - under[part], 2 * seen[part] - over - under[part])
            gain += np.bincount(layers[part].frame, lessened, len(poses))
        for part in self._order[::-1]:
            layer = layers[part]
            visible = clear[layer.pixel]
            clear[layer.pixel] = visible * (1 - layer.look[-1])
            residual = seen[part] - drawn.take(layer.pixel, 1)
            compared[part] = Comparison(layer, under[part], visible, residual)
        return [compared[part] for part in range(len(layers))], gain

    def fit(self, pictures: Pictures, frames: Int[np.ndarray, " frame"], poses: Poses) -> Fit:
        """Return how well the poses match some frames, and how they could match better."""
        comparisons, gain = self.compare(pictures, frames, poses)
        sums = np.stack([_sums(comparison, len(poses)) for comparison in comparisons], axis=1)
        ways = np.nan_to_num(headings(poses))
        axes = np.zeros((*ways.shape, 3, 3), np.float32)
        axes[..., 0, 0] = axes[..., 1, 1] = np.real(ways)
        axes[..., 1, 0], axes[..., 0, 1], axes[..., 2, 2] = np.imag(ways), -np.imag(ways), 1
        information = axes @ sums[..., [[5, 6, 7], [6, 8, 9], [7, 9, 10]]] @ axes.mT
        gradient = (axes @ sums[..., 2:5, None])[..., 0]
        return Fit(gain, sums[..., 0], sums[..., 1], Quadratic(gradient, information))

    def refine(
        self,
        pictures: Pictures,
        frames: Int[np.ndarray, " frame"],
        poses: Poses,
        skeleton: Skeleton,
        noise: float,
        steps: int = _MOST_STEPS,
    ) -> Poses:
        """Return the poses after Gauss-Newton steps. `noise` is the variance of a pixel's error."""
        poses, active = poses.copy(), np.arange(len(poses))
        levers = np.column_stack([np.ones((len(self.reaches), 2), np.float32), self.reaches])
        pace, last = np.ones((*poses.shape[:2], 1), np.float32), np.zeros_like(poses)
        for _ in range(steps):
            gradient, information = self.fit(pictures, frames[active], poses[active]).quadratic
            data = Quadratic(gradient / (CORRELATED * noise), information / (CORRELATED * noise))
            step = levers * skeleton.step(np.nan_to_num(poses[active]), data)
            # The pace halves where a part overshoots, and grows while it crawls from afar.
            kept = np.sum(step * last[active], -1, keepdims=True)
            square = np.sum(last[active] ** 2, -1, keepdims=True)
            pace[active] *= np.where(kept < -square / 4, 0.5, np.where(kept > square / 2, 1.5, 1))
            last[active] = step
            step *= pace[active]
            lengths = np.abs(step).max(axis=-1, keepdims=True)
            poses[active] += step / np.maximum(lengths / _LONGEST_STEP, 1) / levers
            moving = (lengths > _SETTLED) & np.isfinite(poses[active, :, :1])
            if not len(active := active[moving.any(axis=(1, 2))]):
                break
        return poses

    def _layer(self, part: int, poses: Poses) -> Layer:
        (planes, tall, wide), (height, width) = (
            self._templates[part].shape,
            self._backdrop.picture.shape[1:],
        )
        pose = poses[:, part]
        pose = np.where(np.isfinite(pose).all(axis=1, keepdims=True), pose, -1e4)
        pose[:, :2] = pose[:, :2].clip(-1e4, 1e4)
        middle, back = centres(pose), headings(pose).conj()
        half = np.array([wide // 2, tall // 2]) / self._fineness
        sides = np.abs([np.real(back), np.imag(back)]).T
        across, down = (
            np.arange(-(reach := int((sides @ extent).max() + 0.5)), reach + 1, dtype=np.float32)
            for extent in (half, half[::-1])
        )
        columns, rows = np.rint(pose[:, :1]) + across, np.rint(pose[:, 1:2]) + down
        along = np.where(
            (columns >= 0) & (columns < width), columns - np.real(middle)[:, None], 1e6
        )
        below = np.where((rows >= 0) & (rows < height), rows - np.imag(middle)[:, None], 1e7)
        places = (back[:, None] * along)[:, None] + (1j * back[:, None] * below)[:, :, None]
        inside = (np.abs(places.real) <= half[0]) & (np.abs(places.imag) <= half[1])
        frame = np.repeat(np.arange(len(poses)), inside.sum(axis=(1, 2)))
        lines = (np.arange(len(poses))[:, None] * height + rows.astype(int)) * width
        pixel = (lines[:, :, None] + columns.astype(int)[:, None])[inside]
        place = places[inside]
        x, y = self._fineness * place.real, self._fineness * place.imag
        near_x, near_y = np.rint(x), np.rint(y)
        texel = (near_y * wide + near_x).astype(int) + tall * wide // 2
        table = self._tables[part].take(texel, 1).reshape(len(_ORDERS), planes, -1)
        x, y, first = x - near_x, y - near_y, table[1:3]
        slopes = first + x * table[3:5] + y * table[4:6]
        first += slopes
        look = table[0] + x / 2 * first[0] + y / 2 * first[1]
        return Layer(frame, pixel, texel, place, look, slopes)


def _spline_table(template: Template) -> Float[np.ndarray, "term texel"]:
    """Return the Taylor terms, at each texel, of the quadratic B-spline that a template weights.

    A look or a slope that jumped between texels would pull each reading towards their grid.
    """
    across = [ndimage.correlate1d(template, taps, 2) for taps in _SPLINE]
    terms = [ndimage.correlate1d(across[x], _SPLINE[y], 1) for x, y in _ORDERS]
    return np.reshape(terms, (len(_ORDERS) * len(template), -1))


def _put(planes: np.ndarray, pixel: np.ndarray, values: np.ndarray) -> None:
    for plane, own in zip(planes, values, strict=True):
        plane[pixel] = own


def _paint(canvas: np.ndarray, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """Paint a layer on the canvas, and return its pixels before and after."""
    under = canvas.take(layer.pixel, 1)
    over = layer.look[:-1] + (1 - layer.look[-1]) * under
    _put(canvas, layer.pixel, over)
    return under, over


def _dot(first: np.ndarray, second: np.ndarray) -> Float[np.ndarray, " pixel"]:
    return np.einsum("cp,cp->p", first, second)


def _sums(comparison: Comparison, frames: int) -> Float[np.ndarray, "frame 11"]:
    """Return support, misfit, gradient and information, in the part's own axes."""
    layer, under, visible, residual = comparison
    shown = visible * (layer.look[:-1] - layer.look[-1] * under)
    x, y = -TEXELS_PER_PIXEL * visible * (layer.slopes[:, :-1] - layer.slopes[:, -1:] * under)
    turn = np.real(layer.place) * y - np.imag(layer.place) * x
    pairs = [(shown, shown + 2 * residual), (residual, visible * layer.look[-1] * residual)]
    pairs += [(x, residual), (y, residual), (turn, residual)]
    pairs += [(x, x), (x, y), (x, turn), (y, y), (y, turn), (turn, turn)]
    products = np.zeros((len(pairs), len(visible) + 1), np.float32)
    for row, pair in zip(products, pairs, strict=True):
        row[:-1] = _dot(*pair)
    starts = np.searchsorted(layer.frame, np.arange(frames + 1))
    return (np.add.reduceat(products, starts[:-1], axis=1) * (np.diff(starts) > 0)).T
