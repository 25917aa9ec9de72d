"""Frames in files, measured but not yet decoded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from PIL.Image import Image

from whyworld.core.schema import ImageShape


@dataclass(frozen=True, eq=False)
class Footage:
    """Footage is a clip's frames in their files, to be decoded once it is known which are kept."""

    file: str
    count: int
    shape: ImageShape
    """As a viewer shows it."""
    pictures: Callable[[Int[np.ndarray, " wanted"]], Iterator[Image]]
    """Decodes the frames at these increasing positions, upright and one at a time."""
    times: Float[np.ndarray, " frame"] | None = None
    """Seconds since the first frame."""
    stated_step: float | None = None
    """From the frame rate that the file states, which is exact where its times are rounded."""
