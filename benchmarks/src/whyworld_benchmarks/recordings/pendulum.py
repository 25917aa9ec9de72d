"""The DFKI double pendulum (Wiebe et al., 2024): rebuilt, and pushed while it swings up."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import whyworld
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.findings import Finding, alarms, edges_of, watch_figures
from whyworld_benchmarks.peers.detectors import RIDGE
from whyworld_benchmarks.peers.forecasts import SINDY, sindy_errors
from whyworld_benchmarks.peers.graphs import peer_graphs
from whyworld_benchmarks.pendulum import (
    HORIZONS,
    POSITIONS,
    TORQUES,
    VELOCITIES,
    edge_figures,
    forecast_split,
    with_walks,
)
from whyworld_benchmarks.recordings.normal import false_alarms
from whyworld_benchmarks.regimes import regime_figures
from whyworld_benchmarks.runs import by_file, leave_one_out
from whyworld_benchmarks.suite import FALSE_ALARM, OURS, Columns, Trial, merged, pooled, scored
from whyworld_benchmarks.table import Figures

PENDULUM_COLUMNS = {"observations": POSITIONS + VELOCITIES, "actions": TORQUES}
_PUSHES = ["tau_pert1", "tau_pert2"]
# The logged push is almost never exactly zero.
_LEAST_PUSH = 0.05


def pendulum(folder: Path, trial: Trial) -> Columns:
    builds = whyworld.read([folder / "builds" / name for name in ("A0", "C0")], **PENDULUM_COLUMNS)
    swingups = [folder / "swingups" / name for name in ("undisturbed", "pushed")]
    return merged(
        _pushes(whyworld.read(swingups, **PENDULUM_COLUMNS), trial),
        _rebuild(builds, trial),
        _forecasts(builds, trial),
        _graphs(builds, trial),
    )


def builds_as_regimes(folder: Path, trial: Trial) -> Columns:
    chosen = {"both builds": ("A0", "C0"), "A0 alone": ("A0",), "C0 alone": ("C0",)}
    figures = []
    for name, builds in chosen.items():
        data = whyworld.read([folder / "builds" / build for build in builds], **PENDULUM_COLUMNS)
        figures.append(regime_figures(name, data, trial.seed))
    return merged(*figures)


def rebuild_figures(findings: Sequence[Finding]) -> Figures:
    count = len(findings)
    return {
        f"C0 runs called changed, of {count}": alarms(findings),
        f"C0 runs changed with a velocity first, of {count}": sum(
            one.alarm and min(one.ranks, key=one.ranks.__getitem__) in VELOCITIES
            for one in findings
        ),
        f"C0 runs with a position named, of {count}": sum(
            any(name in POSITIONS for name in one.named) for one in findings
        ),
    }


def push_figures(pushed: Sequence[pd.Series], findings: Sequence[Finding]) -> Figures:
    """`pushed` says of each run's rows whether they were. Only rows with a score count."""
    rows = [
        pd.DataFrame({"pushed": labels, "score": finding.row_scores})
        for labels, finding in zip(pushed, findings, strict=True)
        if finding.row_scores is not None
    ]
    if not rows:
        return {}
    every = pd.concat(rows)
    known = every.dropna()
    return {
        "pushes, AUROC of the score per row": float(
            roc_auc_score(known["pushed"].astype(bool), known["score"])
        ),
        "pushes, rows with a score (%)": 100 * len(known) / len(every),
    }


def _pushes(data: Trajectories, trial: Trial) -> Columns:
    normal, runs = by_file(data, "undisturbed"), by_file(data, "pushed")
    model = trial.fit("the undisturbed swing-ups", normal)
    torques = (pd.read_csv(run.episodes[0].file)[_PUSHES].to_numpy() for run in runs)
    pushed = [pd.Series(np.abs(one).max(axis=1) > _LEAST_PUSH) for one in torques]
    # DoWhy has no score per row.
    findings = trial.findings(model, normal, runs, angles=POSITIONS, outside=False)
    return scored(findings, lambda found: push_figures(pushed, found))


def _rebuild(data: Trajectories, trial: Trial) -> Columns:
    normal = by_file(data, "A0")
    model = trial.fit("all of A0", normal)
    on_rebuilt = trial.findings(model, normal, by_file(data, "C0"), angles=POSITIONS)
    watched = watch_figures(model, by_file(data, "C0"), FALSE_ALARM)
    on_normal = []
    for number, (others, run) in enumerate(leave_one_out(normal), 1):
        model = trial.fit(f"A0 without run {number} of {len(normal)}", others)
        on_normal.append(trial.findings(model, others, [run], angles=POSITIONS))
    return merged(
        scored(on_rebuilt, rebuild_figures),
        scored(pooled(on_normal), lambda found: false_alarms("left-out A0 runs", found)),
        {OURS: watched},
    )


def _forecasts(data: Trajectories, trial: Trial) -> Columns:
    training, held_out = forecast_split(data)
    model = trial.fit("A0 without the runs to forecast", training)
    with showing(False):
        forecasts = model.evaluate(held_out, horizon=HORIZONS).forecasts
    errors = {OURS: [one["model"] for one in forecasts], RIDGE: [one["ridge"] for one in forecasts]}
    horizons = [one["horizon"] for one in forecasts]
    if sindy := sindy_errors(training, held_out, horizons, POSITIONS, trial.outside):
        errors[SINDY] = sindy
    rows = [f"forecast error at {horizon} (sd)" for horizon in HORIZONS]
    return {column: dict(zip(rows, own, strict=True)) for column, own in errors.items()}


def _graphs(data: Trajectories, trial: Trial) -> Columns:
    data = with_walks(data, trial.seed)
    graphs = {OURS: edges_of(trial.fit("both builds, with random walks", data))}
    graphs |= peer_graphs(data, trial.outside)
    return {column: edge_figures(edges) for column, edges in graphs.items()}
