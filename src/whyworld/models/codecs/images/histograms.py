"""Images as the principal components of their pixels and their colour histograms together."""

from collections.abc import Callable, Sequence
from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from whyworld.data.columns.names import numbered
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames, Shape, some_frames
from whyworld.models.codecs.images.projection import FAINTEST, MOST_COMPONENTS, SAMPLE
from whyworld.models.codecs.images.things.features import ColourFeatures

_SAMPLE_CELLS = 100_000_000
# The spreads given to the pixels, the shades and the colours' places. Only the shades tell a small
# thing's colour, and on a tuning seed an autoencoder kept more with them doubled than even.
_SPREADS = np.array([1, 2, 1])


class HistogramCodec(AbstractImageCodec, eqx.Module):
    """A histogram codec keeps small things that move, which the components of pixels lose."""

    features: ColourFeatures
    centre: Float[np.ndarray, " measurement"]
    weights: Float[np.ndarray, "measurement component"]
    looks: Float[np.ndarray, "component pixel_component"]
    """What each component adds to those of the pixels, by least squares."""

    @classmethod
    def of(cls, episodes: Sequence[Frames], seed: int) -> Self:
        """Fit the components on a sample of frames."""
        from sklearn.utils.extmath import randomized_svd

        frames = some_frames(episodes, min(SAMPLE, _SAMPLE_CELLS // episodes[0][0].size + 1), seed)
        features = ColourFeatures.of(frames, seed)
        sample = features(np.stack(frames))
        centre = sample.mean(axis=0)
        sample -= centre
        pixels, shades = len(features.projection.names), len(features.shades)
        kinds = np.searchsorted([pixels, pixels + shades], np.arange(len(centre)), side="right")
        totals = np.bincount(kinds, sample.var(axis=0))[kinds]
        scales = np.float32(_SPREADS[kinds] / np.sqrt(np.where(totals > 0, totals, np.inf)))
        count = min(MOST_COMPONENTS, *sample.shape)
        _, sizes, axes = randomized_svd(sample * scales, count, random_state=0)
        weights = np.ascontiguousarray((axes[sizes > FAINTEST * sizes[0]] * scales).T)
        looks = np.linalg.lstsq(sample @ weights, sample[:, :pixels])[0]
        return cls(features, centre, weights, looks)

    @property
    def shape(self) -> Shape:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.features.projection.shape

    @property
    def names(self) -> tuple[str, ...]:
        return numbered("component", self.weights.shape[1])

    def encoder(self) -> Callable[[Frames], Float[np.ndarray, "frame component"]]:
        return lambda frames: (self.features(frames) - self.centre) @ self.weights

    def decode_chunk(self, values: Float[np.ndarray, "frame component"]) -> Frames:
        pixels = self.centre[: self.looks.shape[1]] + values @ self.looks
        return self.features.projection.decode_chunk(pixels)
