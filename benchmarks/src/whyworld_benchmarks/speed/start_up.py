"""How long a user waits for the help, and for a forecast from a small model."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from whyworld_benchmarks.changes.systems import SYSTEMS, record
from whyworld_benchmarks.speed.race import spread
from whyworld_benchmarks.speed.settings import SpeedSettings
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures

_SYSTEM = SYSTEMS["tanks"]
_ROWS = 2000


def start_up(own: SpeedSettings, trial: Trial) -> Columns:
    normal, later = record(_SYSTEM, np.random.default_rng(trial.seed), 2, _ROWS)
    model = trial.fit("three tanks", normal, actions=_SYSTEM.actions, effort="quick")
    with TemporaryDirectory() as folder:
        saved, log = Path(folder, "model.safetensors"), Path(folder, "log.csv")
        model.save(saved)
        later.to_csv(log, index=False)
        # As on a user's first day: the command's own cache of compiled programs, and that empty.
        environment = {
            **{name: value for name, value in os.environ.items() if "_CACHE" not in name},
            "XDG_CACHE_HOME": folder,
        }
        predict = ["predict", saved, log, "-o", Path(folder, "forecast.csv")]
        commands = {
            "--help": (["--help"], own.rounds),
            "first predict": (predict, 1),
            "repeated predict": (predict, own.rounds),
        }
        figures: Figures = {}
        for name, (arguments, rounds) in commands.items():
            wall, cpu = zip(*(_seconds(arguments, environment) for _ in range(rounds)), strict=True)
            figures |= {f"{name}, seconds": median(wall), **spread(f"{name}, CPU seconds", cpu)}
    return {OURS: figures}


def _seconds(
    arguments: Sequence[str | Path], environment: Mapping[str, str]
) -> tuple[float, float]:
    """By the clock, and of the CPU."""
    started, before = time.perf_counter(), os.times()
    command = [sys.executable, "-m", "whyworld", *arguments]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    wall, after = time.perf_counter() - started, os.times()
    user = after.children_user - before.children_user
    return wall, user + after.children_system - before.children_system
