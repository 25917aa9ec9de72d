"""Whether a change of the camera passes for a change of the plant, and whether it hides one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np

import whyworld
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.camera import scenes
from whyworld_benchmarks.camera.effects import EFFECTS, Effect
from whyworld_benchmarks.suite import (
    Columns,
    SuiteSettings,
    Trial,
    chosen_parts,
    split_settings,
    tabulate,
)
from whyworld_benchmarks.table import Plan, Table

_SWINGS = {"apple": "redapple_480p.mov", "leaf": "leaf_480p.mov", "star": "star_480p.mov"}


def camera(plan: Plan) -> Table:
    """The path, if there is one, is a folder with the videos of swings."""
    own, settings = split_settings(plan, SuiteSettings)
    every = {"reacher": scenes.reacher, "particles": scenes.particles, "kitchen": scenes.kitchen}
    parts, notes = {}, []
    for name in chosen_parts(own, [*_SWINGS, *every]):
        video = plan.path and name in _SWINGS and plan.path / _SWINGS[name]
        if video and video.is_file():
            parts[name] = partial(_measure, name, partial(scenes.swing, video))
        elif name in _SWINGS:
            notes.append(f"Skipped {name}: give the folder that holds {_SWINGS[name]}.")
        elif name == "reacher" and find_spec("mujoco") is None:
            notes.append("Skipped reacher. It needs pip install 'whyworld[mujoco]'.")
        else:
            parts[name] = partial(_measure, name, every[name])
    if not parts:
        raise whyworld.SettingError(" ".join(notes))
    folders = [plan.path] if plan.path else []
    return tabulate("Clips under a changed camera", plan, own, settings, parts, notes, folders)


def _measure(name: str, film: Callable[[Trial], scenes.Scene], trial: Trial) -> Columns:
    scene, random = film(trial), np.random.default_rng(trial.seed)
    model = trial.fit(name, scene.training)
    columns: Columns = {}
    for effect, alter in EFFECTS.items():
        verdicts = _verdicts(model, _altered(scene.healthy, alter, random))
        counts = {
            "healthy clips": len(verdicts),
            "changed": verdicts.count("changed"),
            "cannot tell": verdicts.count("cannot tell"),
        }
        if scene.faulty is not None:
            with showing(False):
                whole = model.diagnose(_altered(scene.faulty, alter, random))
            counts |= {
                "faulty clips": len(whole.episodes),
                "caught": sum(clip["verdict"] == "changed" for clip in whole.episodes),
                "caught together": int(whole.verdict == "changed"),
            }
        for column, count in counts.items():
            columns.setdefault(column, {})[effect] = count
    return columns


def _altered(data: Trajectories, alter: Effect, random: np.random.Generator) -> Trajectories:
    episodes = (
        replace(e, observations=alter(np.array(e.observations), random)) for e in data.episodes
    )
    return replace(data, episodes=tuple(episodes)).without_truth()


def _verdicts(model: "whyworld.Model", data: Trajectories) -> list[str]:
    """Each clip is diagnosed alone, so that none learns of the camera from another."""
    with showing(False):
        return [model.diagnose(replace(data, episodes=(clip,))).verdict for clip in data.episodes]
