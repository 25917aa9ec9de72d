"""A video of Voronoi tiles and one ten times as long, each with a change in its last hundredth."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import whyworld
from whyworld.analysis.truth import truth_by_frame
from whyworld.core.progress import showing
from whyworld.worlds.voronoi import VoronoiSettings, simulate
from whyworld_benchmarks.scale.commands import fit_options, run_verb, scratch
from whyworld_benchmarks.scale.settings import ScaleSettings
from whyworld_benchmarks.suite import Columns, Trial
from whyworld_benchmarks.table import Figures

_TIMES = 10
_LENGTH = 1000
_EPISODES_PER_FILE = 50
_CHANGED_SHARE = 0.01
_TEST_EPISODES = 15
_TEST_SEED = 1_000_000


def frames(own: ScaleSettings, trial: Trial) -> Columns:
    """The fit is not told of the change, and the same video is then diagnosed."""
    sizes = own.frames // _TIMES, own.frames
    short, long = (trial.remembered(f"{n} frames", partial(_measure, trial, n)) for n in sizes)
    ratios = {row: round(long[row] / short[row], 1) for row in long if row.endswith("seconds")}
    return {f"{sizes[0]:,} frames": short, f"{sizes[1]:,} frames": long, "ratio": ratios}


def film(folder: Path, episodes: int, system: int, length: int = _LENGTH) -> int:
    """Write files that hold no label or truth, one at a time. Returns how many of the episodes,
    at the end, have another law for the first variable."""
    changed = max(round(_CHANGED_SHARE * episodes), 1)
    usual = np.diff([*range(0, episodes - changed, _EPISODES_PER_FILE), episodes - changed])
    world = {"system": system, "length": length, "independent": 0, "triplets": 0}
    folder.mkdir()
    for number, count in enumerate([*usual.tolist(), changed]):
        settings = VoronoiSettings(**world, episodes=count, changed=int(number == len(usual)))  # pyright: ignore[reportArgumentType]
        arrays = simulate(settings, number)
        seen = {name: arrays[name] for name in ("observations", "actions", "action_names")}
        np.savez(folder / f"{number:05}.npz", allow_pickle=False, **seen)
    return changed


def _measure(trial: Trial, count: int) -> dict[str, Any]:
    with scratch(trial) as folder:
        video, path = folder / "video", folder / "model.safetensors"
        changed = film(video, count // _LENGTH, trial.seed)
        run = partial(run_verb, cache=folder / "cache")
        figures = run("fit", video, "-o", path, *fit_options(trial)).figures("fit")
        diagnosis = run("diagnose", path, video, "--json")
        accuracy, first = _accuracy(trial, whyworld.load(path))
    found = _found(diagnosis.json()["episodes"], changed, first)
    return figures | diagnosis.figures("diagnose") | accuracy | found


def _accuracy(trial: Trial, model: "whyworld.Model") -> tuple[Figures, str]:
    """With the model's name for the first variable."""
    world = {"system": trial.seed, "episodes": _TEST_EPISODES, "triplets": 0}
    test = trial.simulate("voronoi", _TEST_SEED, **world)
    with showing(False):
        recovery = model.evaluate(test, horizon=1).recovery or {}
        learned = np.concatenate(model.encode(test).variables)
    true = np.concatenate(truth_by_frame(test, "variables"))[:, 0]
    figures = {
        "R² diag": recovery["r2"]["diag"],
        "interaction F1": recovery["interaction_f1"],
        "wrong edges": recovery["graph_distance"],
    }
    return figures, model.variables[int(np.abs(np.corrcoef(true, learned.T)[0, 1:]).argmax())]


def _found(episodes: list[dict[str, Any]], changed: int, variable: str) -> Figures:
    named = [{m["variable"] for m in one["mechanisms"] if m["changed"]} for one in episodes]
    usual, last = named[:-changed], named[-changed:]
    return {
        "changed episodes in which the variable is named": sum(variable in x for x in last)
        / changed,
        "other variables named there": len(set().union(*last) - {variable}),
        "other episodes with an alarm": sum(map(bool, usual)) / len(usual),
    }
