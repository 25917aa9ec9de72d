"""Public benchmarks of causal discovery over time, beside a Granger test, PCMCI+ and SINDy.

A part is a folder of `graphs` in which each NAME.csv has a NAME.truth, a table of cause and effect.
"""

import subprocess
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.metrics import roc_auc_score

import whyworld
from whyworld.core.errors import DataError
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.findings import Edge
from whyworld_benchmarks.peers.graphs import graph_question
from whyworld_benchmarks.peers.outside import Outside
from whyworld_benchmarks.suite import (
    OURS,
    Columns,
    SuiteSettings,
    Trial,
    chosen,
    chosen_parts,
    merged,
    parts_in_folders,
    split_settings,
    tabulate,
)
from whyworld_benchmarks.table import Figures, Plan, Table

_OPTIONS = {"lorenz96": {}, "netsim": {}, "finance": {}, "dream3": {"episode": "episode"}}
_PEERS = ("Granger", "PCMCI+", "SINDy")
# The longest true delay in any of these sets, which the peers are told and whyworld is not.
_LAGS = 3
_NOTE = "The peers' CPU seconds leave out their imports. Ours are those of `fit` on data in memory."


class GraphSettings(SuiteSettings):
    peers: str | None = Field(default=None, description="separated by commas, or none; else all")
    files: str = Field(default="*", description="a glob for the names of the files to measure")


def graphs(plan: Plan) -> Table:
    own, settings = split_settings(plan, GraphSettings)
    peers = [] if plan.settings.get("peers") == "none" else chosen(own.peers, _PEERS)
    known = {name: (f"graphs/{name}", partial(_part, own.files, peers)) for name in _OPTIONS}
    parts, notes, folders = parts_in_folders(plan, chosen_parts(own, known), known)
    notes += [_NOTE] if peers else []
    return tabulate("Public graphs", plan, own, settings, parts, notes, folders)


def links_of(graph: Mapping[str, Any]) -> set[Edge]:
    """Return a graph's edges at all lags, with a link that has no direction both ways round."""
    links = [*graph["edges"], *graph["within_row"]]
    backwards = {(one["to"], one["from"]) for one in links if not one.get("directed", True)}
    return {(one["from"], one["to"]) for one in links} | backwards


def pair_figures(
    names: Sequence[str], true: set[Edge], found: set[Edge], scores: Mapping[Edge, float]
) -> Figures:
    """Return F1 and AUROC over the ordered pairs of distinct columns. Unscored pairs rank last."""
    pairs = list(permutations(names, 2))
    true, found = true.intersection(pairs), found.intersection(pairs)
    ranks = pd.Series([scores.get(pair) for pair in pairs], dtype=float).rank(na_option="top")
    return {
        "F1": 2 * len(true & found) / (len(true) + len(found)),
        "AUROC": float(roc_auc_score([pair in true for pair in pairs], ranks)) if scores else None,
    }


def _part(pattern: str, peers: Sequence[str], folder: Path, trial: Trial) -> Columns:
    files = sorted(folder.glob(f"{pattern}.csv"))
    if not files:
        raise DataError(f"{folder} has no file named {pattern}.csv.")
    steps = ((f"{folder.name}/{file.name}", partial(_file, file, peers, trial)) for file in files)
    return merged(*(trial.remembered(*step) for step in steps))


def _file(file: Path, peers: Sequence[str], trial: Trial) -> Columns:
    data, true = whyworld.read(file, **_OPTIONS[file.parent.name]), _truth(file)
    names = data.schema.observations
    if unknown := {name for edge in true for name in edge} - set(names):
        raise DataError(f"{file} has no column {min(unknown)}, which its truth names.")
    fit = trial.timed_fit(file.stem, data)
    graph = fit.model.graph().to_dict()
    scores = {(one["from"], one["to"]): one["score"] for one in graph.get("candidates", ())}
    ours = pair_figures(names, true, links_of(graph), scores) | {"CPU seconds": fit.cpu_seconds}
    columns = {OURS: ours} | {peer: _peer(peer, data, true, trial.outside) for peer in peers}
    return {
        column: {f"{file.stem}, {row}": figure for row, figure in figures.items()}
        for column, figures in columns.items()
    }


def _truth(file: Path) -> set[Edge]:
    path = file.with_suffix(".truth")
    try:
        table = pd.read_csv(path, usecols=["cause", "effect"], dtype=str)
    except (OSError, ValueError) as error:
        raise DataError(f"{path} must be a table with the columns cause and effect.") from error
    return set(zip(table["cause"], table["effect"], strict=True))


def _peer(peer: str, data: Trajectories, true: set[Edge], outside: Outside) -> Figures:
    try:
        answer = outside.attempt(peer, graph_question(data, _LAGS))
    except subprocess.TimeoutExpired as stop:
        return {"stopped with no answer after (s)": round(stop.timeout, 1)}
    if answer is None:
        return {}
    names = data.schema.observations
    found = {(names[cause], names[effect]) for cause, effect in np.argwhere(answer["links"])}
    scores = {(names[i], names[j]): score for (i, j), score in np.ndenumerate(answer["scores"])}
    return pair_figures(names, true, found, scores) | {"CPU seconds": float(answer["cpu_seconds"])}
