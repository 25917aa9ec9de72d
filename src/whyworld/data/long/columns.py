"""Whole columns of many episodes, a few at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

from whyworld.core.scaling import Scaling

LONG_FRAMES = 300_000
"""Up to so many, everything is done at once."""
_CELLS_AT_ONCE = 2**24


def column_blocks(
    parts: Sequence[Float[np.ndarray, "_time column"]],
) -> Iterator[tuple[slice, Float[np.ndarray, "row few"]]]:
    """Yield a few columns at a time, with their values in one part after the other."""
    rows, width = sum(map(len, parts)), max(parts[0].shape[1], 1)
    size = width if rows <= LONG_FRAMES else max(_CELLS_AT_ONCE // rows, 1)
    for first in range(0, width, size):
        few = slice(first, first + size)
        yield few, np.concatenate([part[:, few] for part in parts])


def each_column(
    parts: Sequence[Float[np.ndarray, "_time column"]],
) -> Iterator[Float[np.ndarray, " row"]]:
    """Yield each column's values in all the parts, as one contiguous array."""
    if all(part.strides[0] == part.itemsize for part in parts):
        yield from (end_to_end([part[:, at] for part in parts]) for at in range(parts[0].shape[1]))
        return
    for _, block in column_blocks(parts):
        yield from np.ascontiguousarray(block.T)


def end_to_end(parts: Sequence[Float[np.ndarray, " _time"]]) -> Float[np.ndarray, " row"]:
    """Return the parts of a column as one contiguous array, which need not be a copy."""
    return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)


def scaling_of(
    parts: Sequence[Float[np.ndarray, "_time column"]],
    periods: Float[np.ndarray, " column"] | None = None,
) -> Scaling:
    """Return the centre and the spread of each column over all the parts."""
    each = [
        Scaling.around(block, None if periods is None else periods[few])
        for few, block in column_blocks(parts)
    ]
    return Scaling(
        centre=sum((part.centre for part in each), ()),
        spread=sum((part.spread for part in each), ()),
    )
