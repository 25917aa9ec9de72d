"""One object's look, and where it fits a frame best. Places are (row, column), in pixels."""

import equinox as eqx
import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

Places = Float[np.ndarray, "frame 2"]
Corners = Int[np.ndarray, "frame 2"]

_STEP = 1 / 3
_TICKS = _STEP * np.arange(-4, 5)
_OFFSETS = np.stack(np.meshgrid(_TICKS, _TICKS, indexing="ij"), axis=-1).reshape(-1, 2)
_FAINT = 0.04


class Sprite(eqx.Module):
    """A sprite is an object's appearance, at one place or at several."""

    looks: Float[np.ndarray, "look side side channel+1"]
    """Colour times opacity, then opacity. The side is odd. A rigid object has one look."""
    places: Float[np.ndarray, "look 2"]
    """Where each look was seen."""
    area: float
    """How many pixels usually show its colours."""

    @property
    def radius(self) -> int:
        return self.looks.shape[1] // 2

    def at(self, places: Places) -> Float[np.ndarray, "frame side side channel+1"]:
        """Return the look seen nearest to each place, in the window of the pixel above left."""
        looks = self.looks[np.linalg.norm(places[:, None] - self.places, axis=-1).argmin(axis=1)]
        for axis, share in enumerate((places % 1).T[..., None, None, None], 1):
            looks = looks + share * (np.roll(looks, 1, axis) - looks)
        return looks

    def search(self, votes: Float[np.ndarray, "frame wide wide"]) -> Corners:
        """Return the pixels from each window's middle to where its shape covers most votes."""
        shape, size = self.looks[0, ..., -1], [scipy.fft.next_fast_len(votes.shape[1], True)] * 2
        spectra = scipy.fft.rfft2(votes, size) * scipy.fft.rfft2(shape, size).conj()
        valid = votes.shape[1] - len(shape) + 1
        scores = scipy.fft.irfft2(spectra, size)[:, :valid, :valid]
        best = scores.reshape(len(votes), -1).argmax(axis=1)
        return np.column_stack(np.unravel_index(best, scores.shape[1:])) - scores.shape[1] // 2


class Matcher:
    """A matcher places a rigid sprite by least-squares template matching at all small shifts.

    The error is linear in a few numbers per pixel, so one matrix product tries every shift.
    """

    def __init__(self, sprite: Sprite) -> None:
        planes = np.moveaxis(sprite.looks[0], -1, 0)
        shifted = np.array(
            [[scipy.ndimage.shift(plane, by) for plane in planes] for by in _OFFSETS]
        )
        shifted = shifted.reshape(len(_OFFSETS), len(planes), -1)
        contrast = np.ptp(shifted, axis=0) / np.r_[[255] * (len(planes) - 1), 1][:, None]
        self.pixels = np.flatnonzero(contrast.max(axis=0) >= min(_FAINT, contrast.max()))
        """Those of the window that a shift changes."""
        colour, opacity = np.split(shifted[..., self.pixels].astype(float), [-1], axis=1)
        square = np.sum(colour**2, axis=1, keepdims=True)
        terms = np.hstack([-2 * colour, 2 * opacity, square, -2 * opacity * colour, opacity**2])
        self._terms = np.float32(terms - terms.mean(axis=0)).reshape(len(_OFFSETS), -1).T

    def shifts(
        self,
        seen: Float[np.ndarray, "frame channel pixel"],
        behind: Float[np.ndarray, "frame channel pixel"],
        usable: Bool[np.ndarray, "frame 1 pixel"],
    ) -> Places:
        """Return the shift of least error in each window, to a fraction of a pixel."""
        usable = usable.astype(np.float32)
        change, behind = usable * (seen - behind), usable * behind
        products = (np.einsum("fcp,fcp->fp", image, behind)[:, None] for image in (change, behind))
        features = np.hstack([change, next(products), usable, behind, next(products)])
        costs = features.reshape(len(seen), -1) @ self._terms
        return _lowest(costs.reshape(len(seen), len(_TICKS), len(_TICKS)).astype(float))


def _lowest(costs: Float[np.ndarray, "frame tick tick"]) -> Places:
    """Return the minimum, by a Newton step from the best tick that has neighbours all round."""
    inner = costs[:, 1:-1, 1:-1]
    best = np.unravel_index(inner.reshape(len(costs), -1).argmin(axis=1), inner.shape[1:])
    around = np.lib.stride_tricks.sliding_window_view(costs, (3, 3), axis=(1, 2))
    near = around[np.arange(len(costs)), *best]
    slope, curve, middle = np.array([[-0.5, 0, 0.5], [1, -2, 1], [0, 1, 0]])
    gradient = np.stack([slope @ near @ middle, middle @ near @ slope], axis=-1)
    twist = slope @ near @ slope
    hessian = np.array([[curve @ near @ middle, twist], [twist, middle @ near @ curve]]).T
    # Damped, since the costs are flat along an edge, and wholly so for a hidden object.
    square = hessian @ hessian
    square += (1e-12 * np.trace(square, axis1=1, axis2=2) + 1e-30)[:, None, None] * np.eye(2)
    step = -np.linalg.solve(square, hessian @ gradient[..., None])[..., 0]
    return _TICKS[1:][np.column_stack(best)] + _STEP * step.clip(-1, 1)
