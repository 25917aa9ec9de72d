"""For CITRIS and iCITRIS, Voronoi worlds that meet their assumptions, seen as the tiles' hues.

The seed draws the world and the episodes.
"""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

import whyworld
from whyworld.benchmarks.table import Figures
from whyworld.scores.disentanglement import disentanglement
from whyworld.scores.scalars import KINDS, Scalars
from whyworld.spec.progress import showing
from whyworld.spec.settings import Effort

_SHARED = {"observation": "hues", "targets": True, "length": 100, "triplets": 0}
_TRAINING = {"episodes": 400, "independent": 0}
_TEST = {"episodes": 20, "independent": 2000}
_TEST_SEED = 1_000_000
_WIDE = {"variables": 3, "wide": 1}
_INSTANT = {"variables": 4, "instant": 0.7}


def citris(seed: int, effort: Effort) -> Figures:
    """Three variables, of which the first has two dimensions."""
    return _measure("citris", _WIDE, seed, effort)


def icitris(seed: int, effort: Effort) -> Figures:
    """Four variables, where each pair has an effect within the step with a chance of 0.7."""
    return _measure("icitris", _INSTANT, seed, effort)


def citris_on_instant_effects(seed: int, effort: Effort) -> Figures:
    """The same data, which CITRIS's theory does not cover."""
    return _measure("citris", _INSTANT, seed, effort)


def _measure(method: str, world: Mapping[str, Any], seed: int, effort: Effort) -> Figures:
    world = {**_SHARED, **world, "system": seed}
    training = whyworld.simulate("voronoi", seed=seed, settings=world | _TRAINING)
    test = whyworld.simulate("voronoi", seed=seed + _TEST_SEED, settings=world | _TEST)
    started = time.process_time()
    model = whyworld.fit(training, method=method, effort=effort, seed=seed, progress=False)
    seconds = round(time.process_time() - started)
    with showing(False):
        recovery = model.evaluate(test, horizon=1).recovery or {}
    figures: Figures = {
        "R² diag": recovery["r2"]["diag"],
        "R² sep": recovery["r2"]["sep"],
        "latents given to a wrong target": _misassigned(model, test),
    }
    if instant := recovery["instant_edges"]:
        figures["true edges within a step"] = instant["right"] + instant["missed"]
        figures["wrong edges within a step"] = instant["missed"] + instant["false"]
        figures["wrong edges between steps"] = recovery["graph_distance"]
    return figures | {"CPU seconds to fit": seconds}


def _misassigned(model: whyworld.Model, test: whyworld.Trajectories) -> int:
    """R² groups the latents by the truth, so it cannot show whether the model grouped them well."""
    true = test.truth["independent_variables"].astype(float)
    groups = test.truth.get("groups", np.arange(true.shape[1]))
    frames = test.truth["independent_observations"]
    actions = np.zeros((len(frames), 2))
    learned = model.encode({"observations": frames, "actions": actions}).variables[0]
    scalars = Scalars.of(true, [KINDS[0]] * len(groups))
    owners = disentanglement(true, learned, scalars, groups).owners
    edges = {(edge["from"], edge["to"]) for edge in model.graph().edges}
    return sum(
        (f"do_{owner + 1}", name) not in edges
        for owner, name in zip(owners, model.variables, strict=True)
    )
