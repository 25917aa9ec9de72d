"""Episodes of random clicks in the kitchen, and the frames on which a model is scored."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8
from pydantic import Field

from whyworld.data.spool import Spool, check_room
from whyworld.worlds.kitchen import rules
from whyworld.worlds.kitchen.canvas import FINEST
from whyworld.worlds.kitchen.clicks import Visible
from whyworld.worlds.kitchen.frames import draw
from whyworld.worlds.kitchen.state import GROUPS, KINDS, NAMES, VARIABLES, KitchenState, mixture
from whyworld.worlds.limits import SceneSettings

_FEWEST_DONORS = 500


class KitchenSettings(SceneSettings):
    """These are the settings of the kitchen world."""

    channels = 3
    most_frames = 2_000_000

    size: int = Field(default=64, ge=16, le=FINEST, description="pixels a side")
    episodes: int = Field(default=1500, ge=1, description="how many")
    length: int = Field(default=100, ge=2, description="frames per episode")


class Moment(NamedTuple):
    """A moment is a state, and the action that leads on from it."""

    state: KitchenState
    action: rules.Action
    click: tuple[float, float]


def play(random: np.random.Generator) -> Iterator[Moment]:
    """Yield the moments of an episode without end."""
    state = rules.start(random)
    while True:
        visible = Visible(state)
        weights = rules.allowed(state, visible)
        lots = [action for action, weight in weights.items() for _ in range(weight)]
        action = lots[random.integers(len(lots))]
        yield Moment(state, action, visible.click(action, random))
        state = rules.step(state, action, random)


def independent_states(count: int, length: int, random: np.random.Generator) -> list[KitchenState]:
    """Return states whose variables each come from a frame of their own, in fresh episodes."""
    episodes = -(-max(2 * count, _FEWEST_DONORS) // length) if count else 0
    donors = [moment.state for _ in range(episodes) for moment in islice(play(random), length)]
    choices = (random.integers(len(donors), size=len(VARIABLES)) for _ in range(count))
    return [mixture([donors[donor] for donor in choice]) for choice in choices]


def simulate(settings: KitchenSettings, seed: int) -> dict[str, np.ndarray]:
    """Return episodes in the array format. The action is a click, from -1 to 1, with y up."""
    check_room(settings.image_bytes, "the simulation", "ask for fewer episodes or a smaller size")
    episodes, independent, triplets = np.random.default_rng(seed).spawn(3)
    arrays = _episodes(settings, episodes) | {
        "action_names": np.array(["click_x", "click_y"]),
        "true_names": np.array(NAMES),
        "true_kinds": np.array(KINDS),
        "true_groups": GROUPS.copy(),
        "true_group_names": np.array([name.replace("_", " ") for name in VARIABLES]),
    }
    if settings.independent:
        states = independent_states(settings.independent, settings.length, independent)
        arrays["true_independent_observations"] = _film(states, settings.size, len(states))
        arrays["true_independent_variables"] = _scalars(states, len(states))
    return arrays | (_triplets(settings, triplets) if settings.triplets else {})


def _episodes(settings: KitchenSettings, random: np.random.Generator) -> dict[str, np.ndarray]:
    count, length = settings.episodes, settings.length
    clicks = np.empty((count, length - 1, 2), np.float32)
    touched = np.zeros((count, length - 1, len(VARIABLES)), np.uint8)
    states: list[KitchenState] = []
    for episode in range(count):
        moments = list(islice(play(random), length))
        states += (moment.state for moment in moments)
        for time, (state, action, click) in enumerate(moments[:-1]):
            clicks[episode, time] = click
            for name in rules.touched(state, action, moments[time + 1].state):
                touched[episode, time, VARIABLES.index(name)] = 1
    return {
        "observations": _film(states, settings.size, count, length),
        "actions": clicks,
        "true_variables": _scalars(states, count, length),
        "true_interactions": touched[..., GROUPS],
    }


def _triplets(settings: KitchenSettings, random: np.random.Generator) -> dict[str, np.ndarray]:
    count = settings.triplets
    ends = independent_states(2 * count, settings.length, random)
    # Neither frame may give all of the variables.
    sizes = random.integers(1, len(VARIABLES), (count, 1))
    masks = random.permuted(np.arange(len(VARIABLES)) < sizes, axis=1)
    states: list[KitchenState] = []
    for first, second, mask in zip(ends[:count], ends[count:], masks, strict=True):
        states += first, second, mixture([second if taken else first for taken in mask])
    return {
        "true_triplet_observations": _film(states, settings.size, count, 3),
        "true_triplet_variables": _scalars(states, count, 3),
        "true_triplet_mask": masks[:, GROUPS].astype(np.uint8),
    }


def _film(
    states: Sequence[KitchenState], size: int, *shape: int
) -> UInt8[np.ndarray, "*shape h w 3"]:
    """A read-only map of a temporary file."""
    frames = (draw(state, size) for state in states)
    return Spool().append(frames, (*shape, size, size, 3), "the simulation")


def _scalars(states: Sequence[KitchenState], *shape: int) -> Float[np.ndarray, "*shape scalar"]:
    rows = np.fromiter(map(KitchenState.scalars, states), np.dtype((np.float32, len(NAMES))))
    return rows.reshape(*shape, -1)
