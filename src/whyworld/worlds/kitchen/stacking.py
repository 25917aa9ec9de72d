"""The layers that show a state, from back to front."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from whyworld.worlds.kitchen import appliances, tableware
from whyworld.worlds.kitchen.camera import view
from whyworld.worlds.kitchen.canvas import Layer
from whyworld.worlds.kitchen.state import COUNTER_HEIGHT, IN_MICROWAVE, KitchenState, Position

# Widths and heights, in metres.
_EGG = (0.054, 0.07)
_POTATO = (0.1, 0.068)
_DISH = 0.215
# A blurred shadow needs a margin in its picture.
_SHADOW_SPREAD = 1.45


class LayerKey(NamedTuple):
    """A layer key names a layer, so that what is made from it can be kept and found again."""

    owner: str
    """The variable that a click on it concerns, if any. The microwave's is its door."""
    painter: Callable[..., Layer]
    arguments: tuple = ()
    place: tuple[float, float, float, float] | None = None

    def layer(self) -> Layer:
        """Return the painted layer in its place."""
        layer = _painted(self.painter, self.arguments)
        return layer if self.place is None else layer.placed(*self.place)


@cache
def _painted(painter: Callable[..., Layer], arguments: tuple) -> Layer:
    return painter(*arguments)


def pieces(state: KitchenState) -> Iterator[LayerKey]:
    """Yield the keys of the layers that show a state, from back to front."""
    egg, plate = state.egg, state.plate
    yield LayerKey("cabinet", appliances.cabinet, (state.cabinet,))
    yield LayerKey(
        "microwave_door", appliances.microwave, (state.microwave_door, state.microwave_power)
    )
    for burner, size in state.burners.items():
        yield LayerKey(burner, appliances.knob, (burner, size > 0))
        if size:
            yield LayerKey("", appliances.flame, (burner, size))
    yield LayerKey("toaster", appliances.toaster, (state.toaster,))
    yield LayerKey("", tableware.pan)
    shut_in = plate.position == IN_MICROWAVE and not state.microwave_door
    behind = [] if shut_in else _plate(plate.position)
    before = (
        [LayerKey("egg", tableware.broken_egg, (egg.cooked,))] if egg.broken else _egg(egg.position)
    )
    # An egg that is nearer than the plate's far rim lies before it or on it.
    if egg.position[0] > plate.position[0] + _DISH / 2:
        behind, before = before, behind
    yield from behind + before


def _egg(position: Position) -> list[LayerKey]:
    column, row, scale, _ = view(position)
    width, height = scale * _EGG[0], scale * _EGG[1]
    shell = LayerKey("egg", tableware.egg, place=(column, row - 0.35 * height, width, height))
    return [*_shadow(position, _EGG[0]), shell]


def _plate(position: Position) -> list[LayerKey]:
    column, row, scale, flatness = view(position)
    width, height = scale * _POTATO[0], scale * _POTATO[1]
    return [
        *_shadow(position, _DISH),
        LayerKey(
            "plate", tableware.dish, place=(column, row, scale * _DISH, scale * _DISH * flatness)
        ),
        LayerKey("plate", tableware.potato, place=(column, row - 0.25 * height, width, height)),
    ]


def _shadow(position: Position, diameter: float) -> list[LayerKey]:
    if position[1] != COUNTER_HEIGHT:
        return []
    column, row, scale, flatness = view(position)
    width = _SHADOW_SPREAD * scale * diameter
    return [
        LayerKey("", tableware.shadow, place=(column + 0.006, row + 0.006, width, width * flatness))
    ]
