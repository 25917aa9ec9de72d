"""Frames of any depth, as a screen shows them."""

import numpy as np


def as_colours(frame: np.ndarray) -> np.ndarray:
    """Return a frame as RGB: its first three channels, or the first as grey."""
    return frame[..., :3] if frame.shape[-1] >= 3 else frame[..., :1].repeat(3, axis=-1)


def as_views(frame: np.ndarray) -> np.ndarray:
    """Return a frame as one RGB picture per camera. Each has four channels, or else three."""
    channels = frame.shape[-1]
    depth = next((depth for depth in (4, 3) if channels % depth == 0), channels)
    return as_colours(frame.reshape(*frame.shape[:-1], -1, depth))
