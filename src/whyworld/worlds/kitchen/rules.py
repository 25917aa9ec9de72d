"""Which actions the kitchen allows, how often each is chosen, and what it does."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from whyworld.worlds.kitchen.state import (
    BURNERS,
    COUNTER_HEIGHT,
    FULL_FLAME,
    IN_MICROWAVE,
    IN_PAN,
    Egg,
    KitchenState,
    Plate,
    Position,
)

_NEAR, _FAR = 0.65, 1.0
_RIGHT, _LEFT = -0.81, -0.35
_CLEARANCE = 0.22
_LONGEST_SHIFT = 0.2
_STEPS_BEFORE_PAN = 40
_HAND = (0.42, 1.6, -1.03)
_SIDEWAYS = (-0.15, 0.15)
_LIFT = (0.08, 0.15)
_OTHER = {"egg": "plate", "plate": "egg"}


class Action(NamedTuple):
    """An action is a verb, and the thing that is clicked for it."""

    verb: str
    """flip, pick_up, shift, put_on_counter, put_in_microwave, put_in_pan or wait."""
    thing: str = ""
    """The variable whose pixels are clicked."""


WAIT = Action("wait")
_ALWAYS = {WAIT: 3} | {Action("flip", thing): 1 for thing in ("cabinet", *BURNERS, "toaster")}


def start(random: np.random.Generator) -> KitchenState:
    """Return a first state, with the egg and the plate somewhere on the counter."""
    egg = _counter_spot(random)
    return KitchenState(egg=Egg(egg), plate=Plate(_counter_spot(random, egg)))


def allowed(state: KitchenState, visible: Container[str]) -> dict[Action, int]:
    """Return the actions on offer, with their weights."""
    weights = dict(_ALWAYS)
    if not state.microwave_door:
        weights[Action("flip", "microwave_power")] = 1
    if not state.microwave_power:
        weights[Action("flip", "microwave_door")] = 1
    held = "egg" if state.egg.held else "plate" if state.plate.held else ""
    for thing in ("plate",) if state.egg.broken else ("egg", "plate"):
        if thing != held:
            weights[Action("shift" if held else "pick_up", thing)] = 2
    if held == "egg" and state.steps >= _STEPS_BEFORE_PAN:
        weights |= {Action("put_on_counter", held): 1, Action("put_in_pan", held): 5}
    elif held:
        weights[Action("put_on_counter", held)] = 3
    if held == "plate" and state.microwave_door:
        weights[Action("put_in_microwave", held)] = 1
    return {act: weight for act, weight in weights.items() if act == WAIT or act.thing in visible}


def step(state: KitchenState, action: Action, random: np.random.Generator) -> KitchenState:
    """Return the next state. It is for the caller to choose an action that is allowed."""
    changes: dict = {
        name: min(size + 1, FULL_FLAME) for name, size in state.burners.items() if size
    }
    if action.verb == "flip":
        changes[action.thing] = not getattr(state, action.thing)
    elif action != WAIT:
        changes[action.thing] = _moved(state, action, random)
    state = state._replace(steps=state.steps + 1, **changes)
    if state.egg.broken and state.burner_front_left:
        return state._replace(egg=state.egg._replace(cooked=True))
    return state


def touched(before: KitchenState, action: Action, after: KitchenState) -> set[str]:
    """Return the clicked variable, and the egg too if the click cooked it."""
    cooked = {"egg"} if after.egg.cooked != before.egg.cooked else set()
    return cooked if action == WAIT else {action.thing} | cooked


def _moved(state: KitchenState, action: Action, random: np.random.Generator) -> Egg | Plate:
    thing: Egg | Plate = getattr(state, action.thing)
    x, height, z = thing.position
    match action.verb:
        case "pick_up":
            return thing._replace(position=_in_hand(thing.position, random), held=True)
        case "put_in_pan":
            return Egg(IN_PAN, broken=True)
        case "put_in_microwave":
            return Plate(IN_MICROWAVE)
        case "shift" if height == COUNTER_HEIGHT:
            away, left = random.uniform(0, _LONGEST_SHIFT, 2)
            return thing._replace(position=(min(x + away, _FAR), height, min(z + left, _LEFT)))
        case "shift" | "put_on_counter":
            other = getattr(state, _OTHER[action.thing]).position
            return thing._replace(position=_counter_spot(random, other), held=False)
    raise ValueError(f"The kitchen has no action {action.verb!r}")


def _counter_spot(random: np.random.Generator, other: Position | None = None) -> Position:
    while True:
        x, z = random.uniform(_NEAR, _FAR), random.uniform(_RIGHT, _LEFT)
        if other is None or max(abs(x - other[0]), abs(z - other[2])) >= _CLEARANCE:
            return x, COUNTER_HEIGHT, z


def _in_hand(origin: Position, random: np.random.Generator) -> Position:
    x, height, z = origin
    if height == COUNTER_HEIGHT:
        sideways = _SIDEWAYS[1] - 0.3 * (z - _RIGHT) / (_LEFT - _RIGHT) + random.uniform(0, 0.05)
        lift = _LIFT[0] + 0.2 * (x - _NEAR) + random.uniform(0, 0.02)
    else:
        sideways, lift = random.uniform(*_SIDEWAYS), random.uniform(*_LIFT)
    return _HAND[0], _HAND[1] + min(lift, _LIFT[1]), _HAND[2] - min(sideways, _SIDEWAYS[1])
