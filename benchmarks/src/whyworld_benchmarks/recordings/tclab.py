"""TCLab (Dowling's runs): a heater and two coarse thermistors, in a room that was not constant."""

from pathlib import Path

import whyworld
from whyworld.core.errors import DataError
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.recordings.normal import false_alarms
from whyworld_benchmarks.runs import by_file
from whyworld_benchmarks.suite import Columns, Trial, scored

_RUNS = "notre_dame"
_FITTED = ("run_1", "run_2")


def tclab_split(folder: Path) -> tuple[list[Trajectories], list[Trajectories]]:
    """Return the first two runs of each pattern of inputs, and the rest."""
    runs = by_file(whyworld.read(folder / _RUNS, observations="T1,T2", actions="Q1,Q2"), _RUNS)
    normal = [run for run in runs if Path(run.episodes[0].file).stem.endswith(_FITTED)]
    held_out = [run for run in runs if run not in normal]
    if not normal or not held_out:
        raise DataError(
            f"{folder / _RUNS} needs files named *run_1.csv or *run_2.csv to fit on, and others."
        )
    return normal, held_out


def tclab(folder: Path, trial: Trial) -> Columns:
    normal, held_out = tclab_split(folder)
    model = trial.fit("the first two runs of each pattern", normal)
    findings = trial.findings(model, normal, held_out)
    return scored(findings, lambda found: false_alarms("held-out runs", found))
