"""The variational codec of VCD and RSSM for images (after Ha and Schmidhuber, 2018)."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.data.columns.names import numbered
from whyworld.models.codecs.codec import AbstractCodec, Code
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames, Shape, enlarged, pooled
from whyworld.models.nn.convolutions import double, halve
from whyworld.models.nn.networks import Dense

_LEVELS = 4
_SHRINK = 2**_LEVELS
_FIRST_LOG_VARIANCE = -4.0


class ConvolutionalCodec(AbstractCodec, eqx.Module):
    """A convolutional codec is a VAE whose frame is its pixels, from -1 to 1, in one row."""

    centre: Float[Array, "height width channel"]
    """The mean frame, without which the decoder must first learn the background."""
    down: tuple[Dense, ...]
    to_code: Dense
    from_code: Dense
    up: tuple[Dense, ...]

    @classmethod
    def create(cls, centre: np.ndarray, latents: int, channels: int, *, key: PRNGKeyArray) -> Self:
        """Return a random codec for frames like `centre`, with `channels` in its first layer."""
        sizes = [centre.shape[-1], *(channels * 2**level for level in range(_LEVELS))]
        flat = math.prod(_grid(centre.shape)) * sizes[-1]
        keys = iter(jax.random.split(key, 2 * _LEVELS + 2))

        def dense(inputs: int, outputs: int, gain: float = 2**0.5) -> Dense:
            return Dense.create(inputs, outputs, key=next(keys), gain=gain)

        return cls(
            jnp.asarray(centre, jnp.float32),
            tuple(dense(16 * fewer, more) for fewer, more in pairwise(sizes)),
            dense(flat, 2 * latents, 1.0),
            dense(latents, flat),
            (
                *(dense(4 * more, 4 * fewer) for more, fewer in pairwise(sizes[:0:-1])),
                dense(4 * sizes[1], 4 * sizes[0], 0.1),
            ),
        )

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
    """This image codec scales frames down, and passes them through a convolutional codec."""

    shape: Shape = eqx.field(static=True)
    side: int = eqx.field(static=True)
    """The most pixels a side that the codec is shown."""
    codec: ConvolutionalCodec

    @property
    def names(self) -> tuple[str, ...]:
        return numbered("code", len(self.codec.from_code.weight))

    def encoder(self) -> Callable[[Frames], Float[np.ndarray, "frame code"]]:
        return lambda few: self.codec.encode_frames(pooled(few, self.side).reshape(len(few), -1))

    def decode_chunk(self, values: Float[np.ndarray, "frame code"]) -> Frames:
        pixels = self.codec.decode_frames(np.nan_to_num(values))
        return enlarged(pixels, self.shape, self.side)
