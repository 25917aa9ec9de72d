"""For CITRIS and iCITRIS, Voronoi worlds that meet their assumptions, seen as the tiles' hues.

The seed draws the world and the episodes.
"""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

import whyworld
from whyworld.analysis.scores.disentanglement import disentanglement
from whyworld.analysis.scores.scalars import KINDS, Scalars
from whyworld.core.progress import showing
from whyworld.core.settings import Effort
from whyworld_benchmarks.table import Figures

_SHARED = {"observation": "hues", "targets": True, "length": 100, "triplets": 0}
_TRAINING = {"episodes": 400, "independent": 0}
_TEST = {"episodes": 20, "independent": 2000}
_TEST_SEED = 1_000_000
_WIDE = {"variables": 3, "wide": 1}
_INSTANT = {"variables": 4, "instant": 0.7}


def citris(seed: int, effort: Effort) -> Figures:
    """Three variables, of which the first has two dimensions."""
    return _measure("citris", _WIDE, seed, effort)[2]


def icitris(seed: int, effort: Effort) -> Figures:
    """Four variables, where each pair has an effect within the step with a chance of 0.7."""
    model, test, figures = _measure("icitris", _INSTANT, seed, effort)
    with showing(False):
        recovery = model.evaluate(test, horizon=1).recovery or {}
    instant = recovery["instant_edges"]
    return figures | {
        "wrong edges": recovery["graph_distance"],
        "true edges within a step": instant["right"] + instant["missed"],
        "wrong edges within a step": instant["missed"] + instant["false"],
    }


def _measure(
    method: str, world: Mapping[str, Any], seed: int, effort: Effort
) -> tuple["whyworld.Model", "whyworld.Trajectories", Figures]:
    world = {**_SHARED, **world, "system": seed}
    training = whyworld.simulate("voronoi", seed=seed, settings=world | _TRAINING)
    test = whyworld.simulate("voronoi", seed=seed + _TEST_SEED, settings=world | _TEST)
    started = time.process_time()
    model = whyworld.fit(training, method=method, effort=effort, seed=seed, progress=False)
    seconds = round(time.process_time() - started)
    return model, test, _identification(model, test.truth) | {"CPU seconds to fit": seconds}


def _identification(model: "whyworld.Model", truth: Mapping[str, np.ndarray]) -> Figures:
    true, frames = truth["independent_variables"].astype(float), truth["independent_observations"]
    groups = truth.get("groups", np.arange(true.shape[1]))
    with showing(False):
        encoding = model.encode({"observations": frames, "actions": np.zeros((len(frames), 2))})
    scalars = Scalars.of(true, [KINDS[0]] * len(groups))
    found, unlearned = (
        disentanglement(true, one, scalars, groups) for one in (encoding.variables[0], frames)
    )
    edges = {(edge["from"], edge["to"]) for edge in model.graph().edges}
    owned = zip(found.owners, model.variables, strict=True)
    return {
        "R² diag": found.r2.diag,
        "R² sep": found.r2.sep,
        "R² diag of the observations": unlearned.r2.diag,
        # R² groups the latents by the truth, so it cannot show whether the model grouped them well.
        "latents given to a wrong target": sum(
            (f"do_{owner + 1}", name) not in edges for owner, name in owned
        ),
    }
