"""Padding to a few sizes, since JAX compiles a function anew for each shape."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Shaped

from whyworld.models.deferred import Array


def padded_size(count: int, most: int | None = None) -> int:
    """Return the next power of two from `count` on, or `most` if that is less."""
    size = 1 << max(count - 1, 0).bit_length()
    return size if most is None else min(size, most)


def in_chunks(
    function: Callable[[np.ndarray], Array], rows: Shaped[np.ndarray, "row ..."], most: int
) -> Shaped[np.ndarray, "row ..."]:
    """Apply a compiled function of independent rows to zero-padded chunks of at most `most`."""
    size = padded_size(len(rows), most)
    padded = np.pad(rows, [(0, -len(rows) % size), *[(0, 0)] * (rows.ndim - 1)])
    chunks = np.split(padded, len(padded) // size)
    return np.concatenate([function(chunk) for chunk in chunks])[: len(rows)]
