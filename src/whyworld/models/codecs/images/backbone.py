"""The first two stages of a frozen ResNet-18 (He et al., 2016), as features of a frame."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from whyworld.models.codecs.images.codec import Frames, pooled
from whyworld.models.trees import Part

# The cost grows with the area, and at this side a cell of the output covers a finger.
_SIDE = 160
# One size of batch is one compilation.
_BATCH = 8
# Of ImageNet's pixels, from 0 to 1.
_MEAN, _SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Convolution(Part):
    """A convolution has its batch normalisation folded in."""

    kernel: Float[np.ndarray, "tall wide inputs outputs"]
    bias: Float[np.ndarray, " outputs"]

    def __call__(self, x: Float[Array, "frame height width inputs"], stride: int) -> Array:
        half = len(self.kernel) // 2
        padding, layout = [(half, half)] * 2, ("NHWC", "HWIO", "NHWC")
        kernel = jnp.asarray(self.kernel, jnp.float32)
        y = jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, layout)
        return y + self.bias[None, None, None]


class Block(Part):
    """A residual block. One with a `shortcut` halves the picture."""

    first: Convolution
    second: Convolution
    shortcut: Convolution | None

    def __call__(self, x: Float[Array, "frame height width channel"]) -> Array:
        y = self.second(jax.nn.relu(self.first(x, 1 if self.shortcut is None else 2)), 1)
        return jax.nn.relu(y + (x if self.shortcut is None else self.shortcut(x, 2)))


class Backbone(Part):
    """A backbone maps grey or RGB frames to a grid of features, one cell for 8 pixels a side."""

    stem: Convolution
    blocks: tuple[Block, ...]

    def __call__(self, frames: Frames) -> Float[np.ndarray, "frame row column feature"]:
        pictures = np.float32((pooled(frames, _SIDE) / 2 + 0.5 - _MEAN) / _SD)
        pictures = np.pad(pictures, ((0, -len(frames) % _BATCH), (0, 0), (0, 0), (0, 0)))
        network, batches = jax.device_put(self), np.split(pictures, len(pictures) // _BATCH)
        return np.concatenate([_features(network, batch) for batch in batches])[: len(frames)]


@jax.jit
def _features(backbone: Backbone, pictures: Float[Array, "frame height width 3"]) -> Array:
    x = jax.nn.relu(backbone.stem(pictures, 2))
    padding = (0, 0), (1, 1), (1, 1), (0, 0)
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
    for block in backbone.blocks:
        x = block(x)
    return x
