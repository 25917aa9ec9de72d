"""System identification on the official splits of nonlinearbenchmark.org.

A forecaster gets a test file's first outputs and all its inputs, and simulates the other outputs.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

import whyworld
from whyworld.core.errors import DataError
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.forecasts.narx import Signal, tuned_narx
from whyworld_benchmarks.forecasts.windows import predicted
from whyworld_benchmarks.suite import OURS, Columns, Trial

_DEGREES = {"linear ARX": 1, "cubic NARX": 3}


class Protocol(NamedTuple):
    """A protocol says which files are simulated, from how many rows, and in what unit."""

    tests: Mapping[str, str]
    """The name of each test file, by the label of its row."""
    given: int
    scale: float
    """From the files' unit to that of the labels."""


PROTOCOLS = {
    "silverbox": Protocol(
        {"multisine, RMSE (mV)": "test_multisine", "full arrow, RMSE (mV)": "test_arrow_full"},
        given=50,
        scale=1000,
    ),
    "emps": Protocol({"RMSE (mm)": "test"}, given=20, scale=1000),
    "tanks": Protocol({"RMSE (V)": "test"}, given=50, scale=1),
}


def read_run(folder: Path, name: str) -> Trajectories:
    """Return one file of a benchmark, whose input is the column u."""
    run = whyworld.read(folder / f"{name}.csv", actions="u")
    if len(run) != 1 or run.schema.observations != ("y",):
        raise DataError(f"{folder / name}.csv must be one unbroken run of the columns u and y.")
    return run


def identification(protocol: Protocol, folder: Path, trial: Trial) -> Columns:
    """Return the RMSE of each forecaster's simulation of each test file."""
    training, given = read_run(folder, "train"), protocol.given
    tests = {label: read_run(folder, name) for label, name in protocol.tests.items()}
    model = trial.fit(folder.name, training)
    peers = {name: tuned_narx(*_signals(training), n, given) for name, n in _DEGREES.items()}
    columns: Columns = {name: {} for name in (OURS, *peers)}
    for label, test in tests.items():
        u, y = _signals(test)
        paths = {OURS: predicted(model, test, given).centre[0, :, 0]}
        paths |= {name: simulate(u, y[:given]) for name, simulate in peers.items()}
        for name, path in paths.items():
            with np.errstate(over="ignore"):
                error = np.sqrt(np.mean((path - y[given:]) ** 2))
            columns[name][label] = np.inf if np.isnan(error) else protocol.scale * float(error)
    return columns


def _signals(run: Trajectories) -> tuple[Signal, Signal]:
    (episode,) = run.episodes
    return episode.actions[:, 0].astype(float), episode.observations[:, 0].astype(float)
