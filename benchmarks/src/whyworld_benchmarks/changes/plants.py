"""Small plants that break a detector's usual assumptions, each with faults whose place is known."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float

import whyworld
from whyworld.core.progress import showing
from whyworld_benchmarks.suite import OURS, Columns, Trial

ACTIONS = "u*"
_MODELS = {"quick": 1, "normal": 10, "thorough": 30}
_NORMAL_ROWS, _RUN_ROWS, _ONSET, _HOLD = 1500, 600, 300, 20

Signal = Float[np.ndarray, " time"]


class Log:
    """A log is one run of a plant in the making, with the parts that plants are built from."""

    def __init__(self, random: np.random.Generator, rows: int) -> None:
        self._random, self._rows = random, rows
        self.after = np.arange(rows) >= _ONSET

    def command(self, low: float, high: float) -> Signal:
        return self._random.uniform(low, high, self._rows // _HOLD).repeat(_HOLD)

    def noise(self, size: Signal | float) -> Signal:
        return size * self._random.normal(size=self._rows)

    def lag(self, drive: Signal, noise: Signal | float, kept: float = 0.8) -> Signal:
        """Return a first-order lag with a gain of 1, which starts at rest."""
        pushes = (1 - kept) * (drive - drive[0]) + self.noise(noise)
        return drive[0] + scipy.signal.lfilter([0, 1], [1, -kept], pushes)


def totalled(
    log: Log, *, adds_up: bool = False, slip: float = 0, bias: float = 0, loss: float = 0
) -> pd.DataFrame:
    """Return two branches and a main meter, which shows their sum or else keeps adding it up."""
    u1, u2 = log.command(0.2, 1), log.command(0.2, 1)
    first, second = log.lag(10 * u1 * (1 - loss * log.after), 0.1), log.lag(6 * u2, 0.1)
    main = (first + second) * (1 - slip * log.after) + log.noise(0.05)
    main = 40_000 + np.cumsum(main) if adds_up else main
    flows = {"first": first, "second": second + bias * log.after, "main": main}
    return pd.DataFrame({**flows, "u1": u1, "u2": u2})


def actuated(
    response: Callable[[Signal], Signal], log: Log, *, span: tuple = (-1, 1), loss: float = 0
) -> pd.DataFrame:
    """Return a drive whose speed follows this `response` to its command, and warms a bearing."""
    u = log.command(*span)
    speed = log.lag(5 * response(u) * (1 - loss * log.after), 0.05)
    return pd.DataFrame({"speed": speed, "bearing": log.lag(speed, 0.05, 0.9), "u": u})


def loaded(log: Log, *, span: tuple = (0, 1), loss: float = 0) -> pd.DataFrame:
    """Return a pump that is ten times as noisy at full load as when idle."""
    u = log.command(*span)
    flow = log.lag(10 * u * (1 - loss * log.after), 0.03 + 0.27 * u)
    return pd.DataFrame({"flow": flow, "level": log.lag(flow, 0.1, 0.9), "u": u})


class Plant(NamedTuple):
    """A plant has runs to test, each of which is its arguments and the culprit, if it has one."""

    record: Callable[..., pd.DataFrame]
    runs: Mapping[str, tuple[dict[str, Any], str | None]]

    def normal(self, random: np.random.Generator) -> pd.DataFrame:
        return self.record(Log(random, _NORMAL_ROWS))

    def outcomes(
        self, model: "whyworld.Model", random: np.random.Generator
    ) -> Iterator[tuple[str, bool]]:
        """Yield for each run whether it is `unchanged` or has the culprit first, as it should."""
        for name, (arguments, culprit) in {"healthy": ({}, None), **self.runs}.items():
            with showing(False):
                found = model.diagnose(self.record(Log(random, _RUN_ROWS), **arguments))
            yield name, found.changed[:1] == [culprit] if culprit else found.verdict == "unchanged"


_METER_RUNS = {
    "main meter 10% low": ({"slip": 0.1}, "main"),
    "branch sensor biased": ({"bias": 1.5}, "second"),
    "branch 30% weaker": ({"loss": 0.3}, "first"),
}
_WEAKER = {"30% weaker": ({"loss": 0.3}, "speed")}
PLANTS = {
    "sum": Plant(totalled, _METER_RUNS),
    "running total": Plant(partial(totalled, adds_up=True), _METER_RUNS),
    "dead band": Plant(
        partial(actuated, lambda u: u - u.clip(-0.3, 0.3)),
        {"healthy, near the band": ({"span": (-0.4, 0.4)}, None), **_WEAKER},
    ),
    "limit": Plant(
        partial(actuated, lambda u: u.clip(-0.6, 0.6)),
        {"healthy, at the limit": ({"span": (0.5, 1)}, None), **_WEAKER},
    ),
    "noise with load": Plant(
        loaded,
        {
            "healthy, at high load": ({"span": (0.7, 1)}, None),
            "30% weaker": ({"loss": 0.3}, "flow"),
        },
    ),
}


def plants(trial: Trial) -> Columns:
    """Count the runs that are judged rightly, each by a model of its own normal data."""
    right, models = Counter[str](), _MODELS[trial.effort]
    for (name, plant), number in product(PLANTS.items(), range(models)):
        random = np.random.default_rng([trial.seed, number])
        model = trial.fit(f"{name} {number + 1}", plant.normal(random), actions=ACTIONS)
        for run, is_right in plant.outcomes(model, random):
            right[f"{name}, {run}, right of {models}"] += is_right
    return {OURS: dict(right)}
