"""Frames of the kitchen, at any size."""

from functools import lru_cache

import numpy as np
from jaxtyping import Float, UInt8

from whyworld.worlds.kitchen.canvas import Window
from whyworld.worlds.kitchen.room import room
from whyworld.worlds.kitchen.stacking import LayerKey, pieces
from whyworld.worlds.kitchen.state import KitchenState

_ROOM = LayerKey("", room)


def draw(state: KitchenState, size: int = 64) -> UInt8[np.ndarray, "size size 3"]:
    """Return the frame that shows a state."""
    frame = _patch(_ROOM, size)[1] + 0.5
    for piece in pieces(state):
        window, colour, clearness = _patch(piece, size)
        under = frame[window]
        under *= clearness
        under += colour
    return frame.astype(np.uint8)


@lru_cache(maxsize=512)
def _patch(
    piece: LayerKey, size: int
) -> tuple[Window, Float[np.ndarray, "rows columns 3"], Float[np.ndarray, "rows columns 3"]]:
    window, pixels = piece.layer().sampled(size)
    return window, np.stack(list(pixels[:3]), axis=-1), np.stack([1 - pixels[3]] * 3, axis=-1)
