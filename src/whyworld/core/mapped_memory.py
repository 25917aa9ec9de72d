"""Pages of a mapped file count as a program's memory until it hands them back."""

import mmap

import numpy as np


def release(values: object) -> None:
    """Hand back the pages of the map that `values` is a view of. They are read again at need."""
    while isinstance(values, np.ndarray) and not isinstance(values.base, mmap.mmap):
        values = values.base
    # A copy-on-write map would lose its changes with its pages.
    if isinstance(values, np.memmap) and values.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
        values.base.madvise(mmap.MADV_DONTNEED)  # pyright: ignore
