"""Backtests on recordings with known faults, beside the baselines that `backtest` runs."""

from pathlib import Path

import whyworld
from whyworld.core.progress import showing
from whyworld_benchmarks.findings import watch_figures
from whyworld_benchmarks.runs import by_file
from whyworld_benchmarks.suite import FALSE_ALARM, OURS, Columns, Trial, merged

OPTIONS = {"air_handler": {"actions": "u_*"}, "alfa": {}, "hydraulic": {}, "petshop": {}}
"""The data options of each set, by the name of its folder."""


def faults(folder: Path, trial: Trial) -> Columns:
    """Fit on `normal`, and test on `healthy` and `fault`, whose culprits are in `culprits.json`."""
    model = trial.fit(folder.name, whyworld.read(folder / "normal", **OPTIONS[folder.name]))
    with showing(False):
        result = model.backtest(
            folder / "healthy", folder / "fault", culprits=folder / "culprits.json"
        )
    rows = {
        f"false alarms, of {result.healthy}": "false_alarms",
        f"caught, of {result.faulty}": "caught",
        f"culprit first, of {result.with_culprits}": "culprit_first",
        f"cannot tell, of {result.healthy + result.faulty}": "cannot_tell",
    }
    counts = {one["name"]: {row: one[key] for row, key in rows.items()} for one in result.detectors}
    faulty = by_file(whyworld.read(folder / "fault", **OPTIONS[folder.name]), "fault")
    return merged(counts, {OURS: watch_figures(model, faulty, FALSE_ALARM)})
