"""A step of ours, timed in turns with the machine's best rate and with any baselines."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from statistics import median

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from whyworld_benchmarks.speed.machine import cores, multiplying_rate, on_cpu
from whyworld_benchmarks.speed.pytorch import Baseline, NoBaselineError, baseline
from whyworld_benchmarks.speed.settings import SpeedSettings
from whyworld_benchmarks.speed.stages import Steps
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures

_PEER = "PyTorch"
_TIME = "ms a step"
_LOSSES = "loss at first", "loss after the steps"


def alone(own: SpeedSettings, steps: Steps) -> Figures:
    steps.take()
    return _in_turns(own, steps, {})[OURS]


def race(
    own: SpeedSettings,
    trial: Trial,
    steps: Steps,
    models: Mapping[str, str],
    constants: Mapping[str, float],
    noise: Callable[[PRNGKeyArray], PyTree],
) -> Columns:
    """`models` names each column's baseline. `noise` is what our loss draws from a step's key."""
    stage = steps.stage
    moved = [(stage.moving, 0), (steps.take(), 1)]
    losses = [stage.loss(weights, steps.batches, calls, batch=0) for weights, calls in moved]
    weights = sum(part.size for part in jax.tree.leaves(stage.moving))
    ours = {
        "weights": weights - constants.get("fixed", 0),
        **dict(zip(_LOSSES, losses, strict=True)),
    }
    given = _given(steps, constants, noise)
    with ExitStack() as running:
        try:
            rivals = {
                column: running.enter_context(baseline(own, model, given))
                for column, model in models.items()
            }
            columns = _in_turns(own, steps, rivals)
        except NoBaselineError as error:
            trial.outside.recall([], {_PEER: str(error)})
            rivals, columns = {}, _in_turns(own, steps, {})
    columns[OURS] |= ours
    for column, rival in rivals.items():
        columns[column]["weights"] = rival.first["weights"]
        columns[column] |= zip(_LOSSES, rival.first["losses"], strict=True)
    return columns


def spread(row: str, rounds: Sequence[float]) -> Figures:
    return {row: median(rounds), f"{row}, lowest": min(rounds), f"{row}, highest": max(rounds)}


def _given(
    steps: Steps, constants: Mapping[str, float], noise: Callable[[PRNGKeyArray], PyTree]
) -> PyTree:
    stage, key = steps.stage, jax.random.key(steps.stage.seed)
    keys = [*(jax.random.fold_in(key, step) for step in range(steps.count)), key]
    machine = {"device": "cpu" if on_cpu() else "cuda", "threads": cores()}
    return {
        "weights": eqx.combine(stage.moving, stage.frozen),
        "batches": steps.batches,
        "noise": jax.tree.map(lambda *parts: np.stack(parts), *map(jax.jit(noise), keys)),
        "constants": {**constants, **stage.budget._asdict(), **machine},
    }


def _in_turns(own: SpeedSettings, steps: Steps, rivals: Mapping[str, Baseline]) -> Columns:
    """Each ratio is the median of those within a round, so that a busy spell cancels out."""
    ours, rates, theirs = [], [], {column: [] for column in rivals}
    # A baseline has no cost per call to spread, so a fifth as many steps will do. SOAP needs them
    # all, to have its share of the rare steps that find new axes.
    count = steps.count if steps.stage.budget.optimiser == "soap" else math.ceil(steps.count / 5)
    for _ in range(own.rounds):
        rates.append(multiplying_rate())
        ours.append(steps.seconds())
        for column, rival in rivals.items():
            theirs[column].append(rival.seconds(count))
    reached = steps.operations() / np.array(ours)
    columns: Columns = {
        OURS: {
            _TIME: 1000 * median(ours),
            "GFLOP/s in matrix products": median(reached) / 1e9,
            "the machine's GFLOP/s": median(rates) / 1e9,
            **spread("share of the machine's rate", (reached / rates).tolist()),
        }
    }
    for column, seconds in theirs.items():
        ratios = np.divide(seconds, ours).tolist()
        columns[column] = {_TIME: 1000 * median(seconds), **spread("times as long as ours", ratios)}
    return columns
