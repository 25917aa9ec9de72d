"""Frames of any depth, as a screen shows them."""

import numpy as np


def as_colours(frame: np.ndarray) -> np.ndarray:
    """Return a frame as RGB: its first three channels, or the first as grey."""
    return frame[..., :3] if frame.shape[-1] >= 3 else frame[..., :1].repeat(3, axis=-1)
