"""How often a healthy machine is called changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

import whyworld
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.changes.systems import SYSTEMS, Pattern, System, record, steps, waves
from whyworld_benchmarks.peers.detectors import examine
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures

_RATES = (0.01, 0.1)
_TRAINING_RUNS = 4
_RUN_ROWS = 250
_FAULT_GAIN = 0.7


class _Size(NamedTuple):
    models: int
    """For each system and kind of sensor."""
    runs: int
    long_runs: int


_SIZES = {"quick": _Size(1, 10, 1), "normal": _Size(3, 100, 10), "thorough": _Size(10, 200, 20)}


class _Condition(NamedTuple):
    rows: int = _RUN_ROWS
    coarse: bool = False
    pattern: Pattern = steps
    gain: float = 1.0


_CONDITIONS = {
    "ordinary runs": _Condition(),
    "runs 100 times the training length": _Condition(rows=100 * _TRAINING_RUNS * _RUN_ROWS),
    "coarse sensors": _Condition(coarse=True),
    "a new pattern of inputs": _Condition(pattern=waves),
    # A detector that never speaks would do well in all the others.
    f"a fault (inputs {100 * (1 - _FAULT_GAIN):.0f}% weaker)": _Condition(gain=_FAULT_GAIN),
}
_Verdicts = Mapping[tuple[str, float], Mapping[str, Counter[str]]]
"""By condition and nominal rate, then by system."""


def healthy(trial: Trial) -> Columns:
    verdicts = defaultdict(lambda: defaultdict(lambda: defaultdict(Counter)))
    random = np.random.default_rng(trial.seed)
    for name in SYSTEMS:
        for coarse in (False, True):
            for _ in range(_SIZES[trial.effort].models):
                for column, condition, rate, verdict in _judge(name, coarse, trial, random):
                    verdicts[column][condition, rate][name][verdict] += 1
    return {column: rate_figures(own) for column, own in verdicts.items()}


def rate_figures(verdicts: _Verdicts) -> Figures:
    figures: Figures = {}
    for name, condition in _CONDITIONS.items():
        for rate in _RATES:
            by_system = verdicts[name, rate].values()
            every = sum(by_system, Counter[str]())
            figures[f"{name}, alarm rate at {rate:g}, of {every.total()}"] = _share(every)
            if condition.gain == 1 and rate == max(_RATES):
                figures[f"{name}, at {rate:g} in the worst system"] = max(map(_share, by_system))
        every = sum(verdicts[name, min(_RATES)].values(), Counter[str]())
        figures[f"{name}, share of cannot tell"] = _share(every, "cannot tell")
    return figures


def _share(verdicts: Counter[str], verdict: str = "changed") -> float:
    return verdicts[verdict] / verdicts.total()


def _judge(
    name: str, coarse: bool, trial: Trial, random: np.random.Generator
) -> Iterator[tuple[str, str, float, str]]:
    """Fit one model, and yield each column's verdict on each run of a condition at each rate."""
    system, size = SYSTEMS[name], _SIZES[trial.effort]
    normal = _runs(system, _Condition(coarse=coarse), _TRAINING_RUNS, random)
    label = f"the {name}{' with coarse sensors' * coarse}"
    model = trial.fit(label, normal)
    cases = [
        (title, run)
        for title, condition in _CONDITIONS.items()
        if condition.coarse == coarse
        for run in _runs(
            system, condition, size.runs if condition.rows == _RUN_ROWS else size.long_runs, random
        )
    ]
    # DoWhy would take an hour over so many runs.
    peers = examine(normal, [run for _, run in cases], outside=None)
    for index, (title, run) in enumerate(cases):
        for rate in _RATES:
            with showing(False):
                verdict = model.diagnose(run, false_alarm=rate).verdict
            yield OURS, title, rate, verdict
            for peer, judges in peers.items():
                yield peer, title, rate, judges[index](rate).verdict


def _runs(
    system: System, condition: _Condition, count: int, random: np.random.Generator
) -> list[Trajectories]:
    logs = record(system, random, count, **condition._asdict())
    return [
        whyworld.read(log, observations=system.observations, actions=system.actions) for log in logs
    ]
