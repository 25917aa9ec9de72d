"""The image codec of VCD and RSSM, and the VAE that it has in models of earlier releases."""

import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from whyworld.data.columns.names import numbered
from whyworld.models.codecs.broadcast import BroadcastCodec
from whyworld.models.codecs.codec import AbstractCodec, Code
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames, Shape, enlarged, pooled
from whyworld.models.nn.convolutions import double, halve
from whyworld.models.nn.networks import Dense

# Each of four convolutions halves the picture.
_SHRINK = 2**4
_FIRST_LOG_VARIANCE = -4.0


class ConvolutionalCodec(AbstractCodec, eqx.Module):
    """This VAE (Ha and Schmidhuber, 2018) is read from saved models, and never fitted."""

    centre: Float[Array, "height width channel"]
    """The mean frame, without which the decoder must first learn the background."""
    down: tuple[Dense, ...]
    to_code: Dense
    from_code: Dense
    up: tuple[Dense, ...]

    def encode(self, frame: Float[Array, "*batch observation"]) -> Code:
        margins = ((0, 0), *((0, -side % _SHRINK) for side in self.centre.shape[:2]), (0, 0))
        maps = jnp.pad(frame.reshape(-1, *self.centre.shape) - self.centre, margins)
        for layer in self.down:
            maps = jax.nn.relu(halve(layer, maps))
        mean, raw = jnp.split(self.to_code(maps.reshape(*frame.shape[:-1], -1)), 2, axis=-1)
        return Code(mean, jnp.exp(_FIRST_LOG_VARIANCE + 5 * jnp.tanh(raw / 5)))

    def decode(self, z: Float[Array, "*batch latent"]) -> Float[Array, "*batch observation"]:
        height, width, _ = self.centre.shape
        maps = self.from_code(z).reshape(math.prod(z.shape[:-1]), *_grid(self.centre.shape), -1)
        for layer in self.up:
            maps = double(layer, jax.nn.relu(maps))
        return (maps[:, :height, :width] + self.centre).reshape(*z.shape[:-1], -1)


def _grid(shape: tuple[int, ...]) -> tuple[int, int]:
    return -(-shape[0] // _SHRINK), -(-shape[1] // _SHRINK)


class ConvolutionalImageCodec(AbstractImageCodec, eqx.Module):
    """This image codec scales frames down, and passes their pixels through a VAE."""

    shape: Shape = eqx.field(static=True)
    side: int = eqx.field(static=True)
    """The most pixels a side that the codec is shown."""
    codec: BroadcastCodec | ConvolutionalCodec

    @property
    def names(self) -> tuple[str, ...]:
        return numbered("code", len(self.codec.from_code.weight))

    def encoder(self) -> Callable[[Frames], Float[np.ndarray, "frame code"]]:
        return lambda few: self.codec.encode_frames(pooled(few, self.side).reshape(len(few), -1))

    def decode_chunk(self, values: Float[np.ndarray, "frame code"]) -> Frames:
        pixels = self.codec.decode_frames(np.nan_to_num(values))
        return enlarged(pixels, self.shape, self.side)
