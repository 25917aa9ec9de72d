"""Which pixels show which thing, and where an action is clicked.

Clicks lie on a grid of their own, so that a seed gives the same episodes at every size of frame.
"""

from functools import lru_cache

import numpy as np
from jaxtyping import Bool

from whyworld.worlds.kitchen.canvas import Window
from whyworld.worlds.kitchen.rules import WAIT, Action
from whyworld.worlds.kitchen.stacking import LayerKey, pieces
from whyworld.worlds.kitchen.state import VARIABLES, KitchenState

_GRID = 256
_MARGIN = 2
_SWITCH_SHARE, _CLOSING_SHARE = 0.2, 0.3
_LABELS = {"": 0} | {name: number + 1 for number, name in enumerate(VARIABLES)}
_LABELS["microwave_power"] = _LABELS["microwave_door"]


class Visible:
    """These are the visible pixels of one state. `thing in visible` says if a thing has any."""

    def __init__(self, state: KitchenState) -> None:
        self._door_is_open = state.microwave_door
        self._labels = np.zeros((_GRID, _GRID), np.uint8, order="F")
        for piece in pieces(state):
            window, solid = _solid(piece)
            np.copyto(self._labels[window], _LABELS[piece.owner], where=solid)
        self._bytes = self._labels.tobytes("F")

    def __contains__(self, thing: object) -> bool:
        return _LABELS[str(thing)] in self._bytes

    def mask(self, thing: str, size: int) -> Bool[np.ndarray, "size size"]:
        """Flag the pixels of a frame whose middles lie where a click concerns this variable."""
        mask = np.zeros(_GRID**2, bool)
        mask[self._pixels(thing)] = True
        middles = ((np.arange(size) + 0.5) * _GRID / size).astype(int)
        return mask.reshape(_GRID, _GRID).T[np.ix_(middles, middles)]

    def click(self, action: Action, random: np.random.Generator) -> tuple[float, float]:
        """Return one of the action's pixels, with x to the right and y up, each from -1 to 1."""
        if action == WAIT:
            column, row = self._idle(random)
        else:
            pixels = self._pixels(action.thing)
            column, row = divmod(int(pixels[random.integers(len(pixels))]), _GRID)
        return (2 * column + 1) / _GRID - 1, 1 - (2 * row + 1) / _GRID

    def _pixels(self, thing: str) -> np.ndarray:
        """Numbered column by column, so from left to right."""
        pixels = np.flatnonzero((self._labels == _LABELS[thing]).T)
        switch = round((1 - _SWITCH_SHARE) * len(pixels))
        if thing == "microwave_power":
            return pixels[switch:]
        if thing == "microwave_door":
            return pixels[: round(_CLOSING_SHARE * len(pixels)) if self._door_is_open else switch]
        return pixels

    def _idle(self, random: np.random.Generator) -> tuple[int, int]:
        while True:
            column, row = divmod(int(random.integers(_GRID**2)), _GRID)
            around = tuple(slice(max(at - _MARGIN, 0), at + _MARGIN + 1) for at in (row, column))
            if not self._labels[around].any():
                return column, row


@lru_cache(maxsize=512)
def _solid(piece: LayerKey) -> tuple[Window, Bool[np.ndarray, "rows columns"]]:
    layer = piece.layer()
    window, cover = layer._replace(pixels=layer.pixels[4:]).sampled(_GRID)
    return window, np.asfortranarray(cover[0] >= 0.5)
