"""Whether the variables of a video are its joints and bodies, in scenes that others made."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import whyworld
from whyworld_benchmarks.suite import (
    Columns,
    SuiteSettings,
    Trial,
    chosen_parts,
    split_settings,
    tabulate,
)
from whyworld_benchmarks.table import Plan, Table
from whyworld_benchmarks.video import costs, scenes
from whyworld_benchmarks.video.filmed import SWINGS, robot, swing
from whyworld_benchmarks.video.simulated import simulated

_SCENES = {
    "reacher": (scenes.reacher, "mujoco"),
    "cartpole": (scenes.cartpole, "gymnasium"),
    "three links": (scenes.three_links, "mujoco"),
    "five links": (scenes.five_links, "mujoco"),
    "twins": (scenes.twins, "numpy"),
}


def video(plan: Plan) -> Table:
    """The path, if there is one, holds the folders `swings` and `g1`."""
    own, settings = split_settings(plan, SuiteSettings)
    filmed = {
        name: (f"swings/{file}", partial(swing, mask)) for name, (file, mask) in SWINGS.items()
    }
    filmed |= {"g1": ("g1", partial(robot, True)), "g1 offline": ("g1", partial(robot, False))}
    filmed |= {"cost of g1": ("g1", costs.of_robot)}
    drawn: dict[str, tuple[Callable[[Trial], Columns], str]] = {}
    for name, (film, needs) in _SCENES.items():
        drawn[name] = partial(simulated, name, film), needs
        drawn[f"cost of {name}"] = partial(costs.of_scene, film), needs
    for world in costs.WORLDS:
        drawn[f"cost of {world}"] = partial(costs.of_world, world), "numpy"
    parts: dict[str, Callable[[Trial], Columns]] = {}
    notes = []
    for name in chosen_parts(own, [*drawn, *filmed]):
        if name in drawn and find_spec(drawn[name][1]):
            parts[name] = drawn[name][0]
        elif name in drawn:
            notes.append(f"Skipped {name}. It needs pip install 'whyworld[gym,mujoco]'.")
        elif plan.path and (plan.path / filmed[name][0]).exists():
            parts[name] = partial(filmed[name][1], plan.path / filmed[name][0])
        else:
            notes.append(f"Skipped {name}: give the folder that holds {filmed[name][0]}.")
    if not parts:
        raise whyworld.SettingError(" ".join(notes))
    folders = [plan.path] if plan.path else []
    return tabulate("Joints and bodies in video", plan, own, settings, parts, notes, folders)
