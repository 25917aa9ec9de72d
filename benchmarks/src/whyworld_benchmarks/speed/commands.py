"""Whole commands, each in a new process with an empty cache, against the cost of two imports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from whyworld.core.errors import DataError
from whyworld_benchmarks.changes.systems import System, chains, record
from whyworld_benchmarks.recordings.pendulum import PENDULUM_COLUMNS
from whyworld_benchmarks.recordings.tep import TEP_COLUMNS
from whyworld_benchmarks.scale.commands import Run, fit_options, run_verb, scratch, unit_seconds
from whyworld_benchmarks.speed.settings import SpeedSettings
from whyworld_benchmarks.suite import OURS, Columns, Trial

_SMALL, _WIDE = chains(4, 2), chains(45, 5)
_ROWS = 2000
_FAULT_GAIN = 0.5
# As a logger would write them. Seventeen digits would time the parser on text that nobody has.
_DIGITS = "%.5g"


def small_fit(own: SpeedSettings, trial: Trial) -> Columns:
    """Time `fit` on 2,000 rows of 6 columns."""
    with scratch(trial) as folder:
        log = _written(_logs(_SMALL, trial, 1, _ROWS)[0], folder / "log.csv")
        return _fit(own, trial, folder, log, _actions(_SMALL))


def small_comparison(own: SpeedSettings, trial: Trial) -> Columns:
    """Time `compare` on two such logs, the second with weaker pumps, report included."""
    with scratch(trial) as folder:
        random = np.random.default_rng(trial.seed)
        logs = (
            _written(record(_SMALL, random, 1, _ROWS, gain=gain)[0], folder / f"{name}.csv")
            for name, gain in (("before", 1.0), ("after", _FAULT_GAIN))
        )
        words = "compare", *logs, "-o", folder / "report.html", _actions(_SMALL)
        return _in_units(own, folder, *words, *fit_options(trial))


def tep_fit(own: SpeedSettings, recordings: Path, trial: Trial) -> Columns:
    """Time `fit` on the normal run of the Tennessee Eastman process."""
    with scratch(trial) as folder:
        return _fit(own, trial, folder, recordings / "d00.dat", "--transpose", *_flags(TEP_COLUMNS))


def pendulum_fit(own: SpeedSettings, recordings: Path, trial: Trial) -> Columns:
    """Time `fit` on all runs of the pendulum's build A0."""
    with scratch(trial) as folder:
        return _fit(own, trial, folder, recordings / "builds/A0", *_flags(PENDULUM_COLUMNS))


def demo(own: SpeedSettings, trial: Trial) -> Columns:
    """Time `demo` as a new user types it."""
    with scratch(trial) as folder:
        return _in_units(own, folder, "demo", "--out", folder / "demo")


def watch(own: SpeedSettings, trial: Trial) -> Columns:
    """Time `watch` on a healthy log of 50 columns, by the clock and with its start."""
    (log,) = _logs(_WIDE, trial, 1, _ROWS + own.watched_rows)
    with scratch(trial) as folder:
        model = folder / "model.safetensors"
        trial.fit("50 columns", log.iloc[:_ROWS], actions=_WIDE.actions).save(model)
        run = _afresh(
            folder, "watch", model, _written(log.iloc[_ROWS:], folder / "log.csv"), "--no-follow"
        )
    return {
        OURS: {
            "rows a second": round(own.watched_rows / run.seconds),
            "rows a CPU second": round(own.watched_rows / run.cpu_seconds),
        }
    }


def fleet(own: SpeedSettings, trial: Trial) -> Columns:
    """Time `fit --each` on one table of many small machines, by the clock, and then its rerun."""
    logs = _logs(_SMALL, trial, own.machines, _ROWS)
    table = pd.concat(log.assign(machine=f"m{number}") for number, log in enumerate(logs))
    with scratch(trial) as folder:
        words = "fit", _written(table, folder / "fleet.csv"), "--each=machine", _actions(_SMALL)
        words += "-o", folder / "models", *fit_options(trial)
        first, again = (_afresh(folder, *words) for _ in range(2))
        if (fitted := len([*folder.glob("models/*.safetensors")])) != own.machines:
            raise DataError(f"Only {fitted} of {own.machines} machines were fitted.")
    label = f"{own.machines} machines"
    return {
        OURS: {
            f"{label}, seconds": round(first.seconds, 1),
            f"{label}, seconds for a rerun": round(again.seconds, 1),
        }
    }


def _fit(own: SpeedSettings, trial: Trial, folder: Path, *words: object) -> Columns:
    output = folder / "model.safetensors"
    return _in_units(own, folder, "fit", *words, "-o", output, *fit_options(trial))


def _in_units(own: SpeedSettings, folder: Path, *words: object) -> Columns:
    """The unit is measured just before the command, so that both meet the same machine."""
    unit = unit_seconds(folder, own.rounds)
    run = _afresh(folder, *words)
    return {
        OURS: {
            "units": round(run.cpu_seconds / unit, 1),
            "CPU seconds": round(run.cpu_seconds, 2),
            "seconds": round(run.seconds, 2),
            "CPU seconds in a unit": round(unit, 2),
        }
    }


def _afresh(folder: Path, *words: object) -> Run:
    return run_verb(*words, cache=Path(mkdtemp(dir=folder)))


def _logs(system: System, trial: Trial, runs: int, rows: int) -> list[pd.DataFrame]:
    return record(system, np.random.default_rng(trial.seed), runs, rows)


def _written(log: pd.DataFrame, path: Path) -> Path:
    log.to_csv(path, index=False, float_format=_DIGITS)
    return path


def _actions(system: System) -> str:
    return f"--actions={','.join(system.actions)}"


def _flags(options: Mapping[str, str | Sequence[str]]) -> list[str]:
    return [
        f"--{name}={columns if isinstance(columns, str) else ','.join(columns)}"
        for name, columns in options.items()
    ]
