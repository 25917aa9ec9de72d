"""The gradient stages of a real fit, taken out of it to be timed."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import jax

import whyworld
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.speed.machine import clock
from whyworld_benchmarks.speed.operations import multiplying_operations
from whyworld_benchmarks.suite import Trial

if TYPE_CHECKING:
    from whyworld.training.loop import _Descent


class _EnoughError(Exception):
    pass


class Steps:
    """One compiled call of a stage, on batches that are drawn beforehand."""

    def __init__(self, stage: "_Descent") -> None:
        self.stage, self.count, self.batches = stage, stage.per_call, stage.draw(0)
        self._start = stage.start(None)

    def take(self) -> Any:
        """The weights afterwards."""
        return jax.block_until_ready(self.stage.step(self._start, self.batches).moving)

    def seconds(self) -> float:
        """Of one step."""
        started = clock()
        self.take()
        return (clock() - started) / self.count

    def operations(self) -> float:
        """Of one step."""
        traced = jax.make_jaxpr(lambda: self.stage.step(self._start, self.batches).moving)()
        return multiplying_operations(traced.jaxpr) / self.count


def stages_of(
    trial: Trial,
    data: Trajectories,
    method: str,
    settings: Mapping[str, Any],
    labels: Collection[str],
) -> dict[str, Steps]:
    """The first of each label that takes a step. The fit stops once it has shown them all."""
    from whyworld.training import loop

    found: dict[str, Steps] = {}
    run = loop._run

    def observe(stage: "_Descent", *rest: Any) -> Any:
        if stage.label in labels and stage.label not in found and stage.budget.steps:
            found[stage.label] = Steps(stage)
        if len(found) == len(labels):
            raise _EnoughError
        return run(stage, *rest)

    with suppress(_EnoughError), patch.object(loop, "_run", observe), showing(False):
        whyworld.fit(data, method=method, settings=settings, seed=trial.seed, progress=False)
    return found
