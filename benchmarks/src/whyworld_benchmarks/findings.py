"""Answers in one form, so that the same code scores whyworld and its peers."""

import gzip
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

import whyworld
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld.diagnosis.monitor import ROWS_PER_RATE
from whyworld_benchmarks.table import Figures

Edge = tuple[str, str]
"""(cause, effect), at any lag."""


@dataclass(frozen=True)
class Finding:
    """What a detector says of one recording. What it cannot say is left empty."""

    verdict: str
    named: Sequence[str] = ()
    """The variables called changed: none, unless that is the verdict."""
    ranks: Mapping[str, float] = field(default_factory=dict)
    """From 1, for the most suspect variable."""
    onsets: Mapping[str, int | None] = field(default_factory=dict)
    """Rows of the file."""
    first_input: str | None = None
    effects: Mapping[str, float | None] = field(default_factory=dict)
    """The relative change of each input's effect."""
    row_scores: pd.Series | None = None
    """Indexed by the rows of the file."""

    @property
    def alarm(self) -> bool:
        return self.verdict == "changed"


def diagnosed(model: whyworld.Model, run: Trajectories, false_alarm: float) -> Finding:
    diagnosis = model.diagnose(run, false_alarm=false_alarm)
    mechanisms, inputs, scores = diagnosis.mechanisms, diagnosis.inputs, diagnosis.scores
    return Finding(
        diagnosis.verdict,
        named=diagnosis.changed if diagnosis.verdict == "changed" else (),
        ranks={one["variable"]: rank for rank, one in enumerate(mechanisms, 1)},
        onsets={one["variable"]: one["onset"] for one in mechanisms},
        first_input=inputs[0]["name"],
        effects={one["name"]: one.get("effect") for one in inputs},
        row_scores=pd.Series(scores["score"].to_numpy(), scores["row"].to_numpy()),
    )


def watch_figures(
    model: whyworld.Model, runs: Sequence[Trajectories], false_alarm: float, **options: Any
) -> Figures:
    """Count the faults that `watch` misses and `diagnose` catches, at one chance of a false alarm.

    Each run is one text file, which `watch` reads as a stream with these data `options`.
    """
    missed = []
    with showing(False):
        for run in runs:
            if model.diagnose(run, false_alarm=false_alarm).changed:
                path, rate = Path(run.episodes[0].file), false_alarm * ROWS_PER_RATE / run.frames
                monitor = model.watch(false_alarm=rate, **options)
                with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
                    found = monitor.start_text(path.name) + monitor.update_text(file.read())
                missed.append(all(one["kind"] != "plant" for one in found + monitor.finish()))
    return {"caught by diagnose and missed by watch": sum(missed)}


def alarms(findings: Iterable[Finding]) -> int:
    return sum(finding.alarm for finding in findings)


def undecided(findings: Iterable[Finding]) -> int:
    return sum(finding.verdict == "cannot tell" for finding in findings)


def edges_of(model: whyworld.Model) -> set[Edge]:
    """The edges into the model's variables, so not those of a controller."""
    edges = model.graph().to_dict()["edges"]
    return {(edge["from"], edge["to"]) for edge in edges if edge["to"] in model.variables}
