"""The variational codec of VCD and RSSM for images.

It reads a frame by a spatial softmax (Finn et al., 2016), and draws one with a spatial broadcast
decoder (Watters et al., 2019). Both treat every place alike, so what they learn of a thing in one
place holds in all, and a CPU's few frames are enough.
"""

import math
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.models.codecs.codec import AbstractCodec, Code
from whyworld.models.nn.networks import MLP, Dense

# Pixels a side of the patches that are read, and of those that are drawn. Drawing takes the wider
# network, so it has a quarter as many.
_READ, _DRAWN = 4, 8
_PAINTER_WIDTH = 128
# Places run to three times the sd of the latents' first prior, so a latent can stand for one.
_REACH = 3.0
# Codes start nearly free of noise, so that the decoder has reason to read them.
_FIRST_LOG_VARIANCE = -4.0


class BroadcastCodec(AbstractCodec, eqx.Module):
    """A broadcast codec is a VAE whose frame is its pixels, from -1 to 1, in one row."""

    centre: Float[Array, "height width channel"]
    """The mean frame, without which the decoder must first learn the background."""
    detector: MLP
    """From a patch to each keypoint's logit of being there, and then a value that it reads."""
    to_code: Dense
    log_variance: Float[Array, " latent"]
    from_code: Dense
    from_place: Dense
    painter: MLP
    """From the sum of `from_code` and `from_place` to a patch."""

    @classmethod
    def create(cls, centre: np.ndarray, latents: int, channels: int, *, key: PRNGKeyArray) -> Self:
        """Return a random codec for frames like `centre`, with a keypoint for each latent."""
        keys, colours, width = jax.random.split(key, 5), centre.shape[-1], _PAINTER_WIDTH
        sizes = width, width, _DRAWN**2 * colours
        return cls(
            jnp.asarray(centre, jnp.float32),
            MLP.create((_READ**2 * colours, channels, 2 * latents), key=keys[0]),
            Dense.create(3 * latents, latents, key=keys[1]),
            jnp.full(latents, _FIRST_LOG_VARIANCE, jnp.float32),
            Dense.create(latents, width, key=keys[2]),
            Dense.create(2, width, key=keys[3]),
            MLP.create(sizes, key=keys[4], last_gain=0.1, smooth=True),
        )

    def recoded(self, into: Dense, back: Dense, log_variance: Float[Array, " new"]) -> Self:
        """Return the codec whose latents are an affine map of these, with this variance."""
        return eqx.tree_at(
            lambda codec: (codec.to_code, codec.from_code, codec.log_variance),
            self,
            (self.to_code.then(into), back.then(self.from_code), log_variance),
        )

    def encode(self, frame: Float[Array, "*batch observation"]) -> Code:
        margins = ((0, 0), *((0, -side % _READ) for side in self.centre.shape[:2]), (0, 0))
        pixels = jnp.pad(frame.reshape(-1, *self.centre.shape) - self.centre, margins)
        places = self._places(_READ)
        rows, columns, _ = places.shape
        patches = pixels.reshape(len(pixels), rows, _READ, columns, -1).swapaxes(2, 3)
        found = self.detector(patches.reshape(len(pixels), rows * columns, -1))
        logits, values = jnp.split(found, 2, axis=-1)
        weights = jax.nn.softmax(logits, axis=1)
        where = jnp.einsum("bpk,pd->bkd", weights, places.reshape(-1, 2))
        keypoints = jnp.concatenate([where, (weights * values).sum(axis=1)[..., None]], axis=-1)
        mean = self.to_code(keypoints.reshape(*frame.shape[:-1], -1))
        return Code(mean, jnp.broadcast_to(jnp.exp(self.log_variance), mean.shape))

    def decode(self, z: Float[Array, "*batch latent"]) -> Float[Array, "*batch observation"]:
        (height, width, colours), count = self.centre.shape, math.prod(z.shape[:-1])
        places = self._places(_DRAWN)
        rows, columns, _ = places.shape
        hidden = self.from_code(z).reshape(count, 1, -1) + self.from_place(places.reshape(-1, 2))
        patches = self.painter(jax.nn.silu(hidden)).reshape(count, rows, columns, _DRAWN, -1)
        pixels = patches.swapaxes(2, 3).reshape(count, rows * _DRAWN, -1, colours)
        return (pixels[:, :height, :width] + self.centre).reshape(*z.shape[:-1], -1)

    def _places(self, patch: int) -> Float[Array, "row column 2"]:
        """Return the middle of each patch of this side."""
        sides = self.centre.shape[:2]
        axes = ((np.arange(0, side, patch) + (patch - side) / 2) / max(sides) for side in sides)
        return jnp.asarray(2 * _REACH * np.stack(np.meshgrid(*axes, indexing="ij"), -1), "float32")
