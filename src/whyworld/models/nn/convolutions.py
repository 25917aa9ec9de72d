"""4 x 4 convolutions of stride 2, as matrix products, which a CPU does far faster."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from whyworld.models.nn.networks import Dense

Maps = Float[Array, "batch height width channel"]


def halve(layer: Dense, maps: Maps) -> Maps:
    """Return the strided convolution of the maps. `layer` takes 16 times their channels."""
    count, height, width, channels = maps.shape
    blocks = _padded(maps).reshape(count, height // 2 + 1, 2, width // 2 + 1, 2 * channels)
    return layer(
        _neighbours(blocks.swapaxes(2, 3).reshape(count, height // 2 + 1, -1, 4 * channels))
    )


def double(layer: Dense, maps: Maps) -> Maps:
    """Return the transposed convolution. `layer` takes 4 times the channels, and gives 4 times."""
    count, height, width, _ = maps.shape
    blocks = layer(_neighbours(_padded(maps))).reshape(count, height + 1, width + 1, 2, -1)
    return blocks.swapaxes(2, 3).reshape(count, 2 * height + 2, 2 * width + 2, -1)[:, 1:-1, 1:-1]


def _padded(maps: Maps) -> Maps:
    return jnp.pad(maps, ((0, 0), (1, 1), (1, 1), (0, 0)))


def _neighbours(maps: Maps) -> Maps:
    """Return each 2 x 2 square's channels, side by side."""
    sides = slice(-1), slice(1, None)
    return jnp.concatenate([maps[:, rows, columns] for rows in sides for columns in sides], axis=-1)
