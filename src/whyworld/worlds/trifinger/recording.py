"""The laws of the six surfaces, the episodes and the test sets."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy.special import expit, logit

from whyworld.data.spool import Spool, check_room
from whyworld.formats.archives.causal_world import FARTHEST, FASTEST, GROUPS, KINDS, NAMES
from whyworld.worlds.trifinger.cameras import Cameras
from whyworld.worlds.trifinger.physics import HIGHEST, LOWEST, STEP, Contacts, Robot
from whyworld.worlds.trifinger.scene import FINGERS, SURFACES, HandState
from whyworld.worlds.trifinger.settings import CHANNELS, TrifingerSettings

_GROUP_NAMES = ("fingertip 0", "fingertip 1", "fingertip 2", "floor friction", "wall friction")
_GROUP_NAMES += ("cube friction", "cube state")
_ACTION_NAMES = [
    f"finger{finger}_joint{joint}_{when}"
    for when in ("after", "before")
    for finger in range(FINGERS)
    for joint in range(3)
]
_MEMORY, _NOISE = 0.95, 0.15
_FOLDED, _RAISED = 1.8, 0.15
_SETTLING = 10
_FARTHEST_PLACED, _PLACED_EVERY = 0.15, 10


def record(settings: TrifingerSettings, seed: int) -> dict[str, np.ndarray]:
    """Return episodes in the array format, with their ground truth."""
    check_room(settings.image_bytes, "the simulation", "ask for fewer frames")
    for_episodes, for_independent, for_triplets = np.random.default_rng(seed).spawn(3)
    robot, cameras = Robot(), Cameras(settings.size)

    def seen(states: HandState) -> UInt8[np.ndarray, "*batch size size channel"]:
        shape = *states.speed.shape, settings.size, settings.size, CHANNELS
        return Spool().append(cameras.film(states), shape, "the simulation")

    runs = [
        _episode(robot, settings.length, stream) for stream in for_episodes.spawn(settings.episodes)
    ]
    states = HandState.stack(states for states, _ in runs)
    arrays = {
        "observations": seen(states),
        "actions": np.concatenate([states.joints[:, 1:], states.joints[:, :-1]], axis=-1),
        "action_names": np.array(_ACTION_NAMES),
        "environment": np.full(settings.episodes, "undisturbed"),
        "step": np.array(STEP),
        "true_variables": _variables(states),
        "true_interactions": np.array([touched for _, touched in runs], np.uint8)[..., GROUPS],
        "true_names": np.array(NAMES),
        "true_kinds": np.array(KINDS),
        "true_groups": np.array(GROUPS),
        "true_group_names": np.array(_GROUP_NAMES),
    }
    tests = {}
    if settings.independent:
        tests["independent"] = _independent(settings.independent, for_independent)
    if settings.triplets:
        tests["triplet"], mask = _triplets(settings.triplets, for_triplets)
        arrays["true_triplet_mask"] = mask[:, GROUPS].astype(np.uint8)
    for name, states in tests.items():
        arrays[f"true_{name}_observations"] = seen(states)
        arrays[f"true_{name}_variables"] = _variables(states)
        arrays[f"true_{name}_joints"] = states.joints
    return arrays


def _episode(
    robot: Robot, length: int, random: np.random.Generator
) -> tuple[HandState, Bool[np.ndarray, "step group"]]:
    surfaces = _start(robot, random)
    states, touches = [robot.state(surfaces)], []
    for _ in range(length - 1):
        contacts = robot.step(random.uniform(LOWEST, HIGHEST), surfaces)
        touches.append(touched := _touched(robot.joints, contacts))
        drifted = expit(_MEMORY * logit(surfaces) + random.normal(0, _NOISE, SURFACES))
        surfaces = np.where(touched[:SURFACES], random.random(SURFACES), drifted)
        states.append(robot.state(surfaces))
    return HandState.stack(states), np.array(touches)


def _touched(joints: Float[np.ndarray, " joint"], contacts: Contacts) -> Bool[np.ndarray, " group"]:
    second, third = joints[1::3], joints[2::3]
    tips = contacts.ever[:, -1] & ~contacts.at_first[:, -1]
    cube = (contacts.ever & ~contacts.at_first).any()
    floor, wall, surface = third.min() < -_FOLDED, third.max() > _FOLDED, second.min() > _RAISED
    return np.array([*tips, floor, wall, surface, cube])


def _start(robot: Robot, random: np.random.Generator) -> Float[np.ndarray, " surface"]:
    """Bring the fingers into a typical motion, and put the cube down."""
    robot.reset()
    surfaces = random.random(SURFACES)
    for _ in range(_SETTLING):
        robot.step(random.uniform(LOWEST, HIGHEST), surfaces)
    _place_cube(robot, random)
    return surfaces


def _place_cube(robot: Robot, random: np.random.Generator) -> None:
    while True:
        robot.place_cube(*random.uniform(0, [_FARTHEST_PLACED, 2 * np.pi, np.pi / 2]))
        if not robot.holds_cube():
            return


def _untouched_states(random: np.random.Generator) -> Iterator[HandState]:
    robot = Robot()
    surfaces = _start(robot, random)
    for frame in count(1):
        robot.step(random.uniform(LOWEST, HIGHEST), surfaces)
        surfaces = random.random(SURFACES)
        if not robot.holds_cube():
            yield robot.state(surfaces)
        if frame % _PLACED_EVERY == 0:
            _place_cube(robot, random)


def _independent(frames: int, random: np.random.Generator) -> HandState:
    return HandState.stack(islice(_untouched_states(random), frames))


def _triplets(
    triplets: int, random: np.random.Generator
) -> tuple[HandState, Bool[np.ndarray, "triplet group"]]:
    first, second = (_independent(triplets, stream) for stream in random.spawn(2))
    # Neither frame may give all of the variables.
    sizes = random.integers(1, len(_GROUP_NAMES), (triplets, 1))
    mask = random.permuted(np.arange(len(_GROUP_NAMES)) < sizes, axis=1)
    moved = mask[:, SURFACES]
    mixed = first._replace(
        surfaces=np.where(mask[:, :SURFACES], second.surfaces, first.surfaces),
        cube=np.where(moved[:, None, None], second.cube, first.cube),
        earlier_cube=np.where(moved[:, None, None], second.earlier_cube, first.earlier_cube),
        speed=np.where(moved, second.speed, first.speed),
    )
    frames = zip(first, second, mixed, strict=True)
    return HandState(*(np.stack(parts, axis=1) for parts in frames)), mask


def _variables(states: HandState) -> Float[np.ndarray, "*batch variable"]:
    position, x_axis, y_axis, z_axis = np.moveaxis(states.cube, -2, 0)
    # A cube that has tumbled looks like one that has not, so its yaw is read off a level edge.
    upright = np.abs(x_axis[..., 2]) > np.maximum(np.abs(y_axis[..., 2]), np.abs(z_axis[..., 2]))
    edge = np.where(upright[..., None], y_axis, x_axis)
    cube = [
        np.minimum(np.hypot(position[..., 0], position[..., 1]), FARTHEST),
        np.arctan2(position[..., 1], position[..., 0]),
        4 * np.arctan2(edge[..., 1], edge[..., 0]),
        np.minimum(states.speed, FASTEST),
    ]
    return np.concatenate([states.surfaces, np.stack(cube, axis=-1)], axis=-1)
