"""A simulated scene's variables, graph and verdicts, beside its truth."""

from collections.abc import Callable

import numpy as np

import whyworld
from whyworld.core.progress import showing
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures
from whyworld_benchmarks.video.scenes import Clips, Scene
from whyworld_benchmarks.video.scores import own_variables


def simulated(name: str, film: Callable[[np.random.Generator], Scene], trial: Trial) -> Columns:
    scene = film(np.random.default_rng(trial.seed))
    fit = trial.timed_fit(name, scene.training.arrays)
    model, true = fit.model, scene.healthy.states
    with showing(False):
        found = np.array(model.encode(scene.healthy.arrays).variables)
    figures: Figures = {"variables": len(model.variables)}
    if scene.driven:
        owners, r2 = own_variables(np.concatenate(true), np.concatenate(found))
        edges = {(edge["from"], edge["to"]) for edge in model.graph().edges}
        wanted = [(f"a{action + 1}", owners[at]) for action, at in enumerate(scene.driven)]
        drives = sum(at >= 0 and (action, model.variables[at]) in edges for action, at in wanted)
        figures["actions that miss their joint"] = len(wanted) - int(drives)
    else:
        # Nothing says which look-alike is which from one clip to the next.
        r2 = np.mean([own_variables(*clip)[1] for clip in zip(true, found, strict=True)], axis=0)
    figures |= {"lowest R²": float(r2.min()), "share unread": float(np.isnan(found).mean())}
    figures["false alarms in 10"] = _alarms(model, scene.healthy)
    if scene.faulty is not None:
        figures["faults caught in 5"] = _alarms(model, scene.faulty)
    return {OURS: figures | {"CPU seconds": round(fit.cpu_seconds)}}


def _alarms(model: "whyworld.Model", clips: Clips) -> int:
    with showing(False):
        return sum(one["verdict"] == "changed" for one in model.diagnose(clips.arrays).episodes)
