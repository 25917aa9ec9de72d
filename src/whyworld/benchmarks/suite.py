"""Suites made of parts, each of which adds rows for whyworld and for its peers."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import Field

import whyworld
from whyworld import catalogue
from whyworld.api.text import listing, tell
from whyworld.benchmarks.findings import Finding, diagnosed
from whyworld.benchmarks.peers.detectors import detect
from whyworld.benchmarks.peers.outside import Outside
from whyworld.benchmarks.table import Figures, Plan, Table
from whyworld.data.trajectories import Trajectories
from whyworld.spec.errors import DataError, SettingError
from whyworld.spec.progress import showing
from whyworld.spec.settings import Effort, Settings

OURS = "whyworld"
FALSE_ALARM = 0.01
Columns = dict[str, Figures]
Findings = dict[str, list[Finding]]
"""Per column, a finding for each recording."""


class SuiteSettings(Settings):
    parts: str | None = Field(default=None, description="separated by commas; else all")
    peers_python: str = Field(default=sys.executable, description="the Python that has the peers")
    peer_seconds: float = Field(default=600, gt=0, description="the most that one call may take")


_Own = TypeVar("_Own", bound=SuiteSettings)


@dataclass(frozen=True)
class Trial:
    """One seed of a suite."""

    seed: int
    effort: Effort
    settings: Mapping[str, Any]
    """Those of the default method."""
    outside: Outside

    def fit(self, label: str, data: object, **arguments: Any) -> whyworld.Model:
        """`arguments` replace those that `fit` would get."""
        started = time.perf_counter()
        usual = {"effort": self.effort, "seed": self.seed, "settings": self.settings}
        model = whyworld.fit(data, progress=False, **(usual | arguments))
        tell(f"  Fitted {label} in {time.perf_counter() - started:.0f} s.")
        return model

    def findings(
        self,
        model: whyworld.Model,
        normal: Sequence[Trajectories],
        runs: Sequence[Trajectories],
        *,
        angles: Sequence[str] = (),
        outside: bool = True,
    ) -> Findings:
        """What the model and each peer say of `runs`, all having seen `normal` and nothing else."""
        with showing(False):
            ours = [diagnosed(model, run, FALSE_ALARM) for run in runs]
        peers = detect(normal, runs, FALSE_ALARM, self.outside if outside else None, angles)
        return {OURS: ours, **peers}


def scored(findings: Findings, score: Callable[[list[Finding]], Figures]) -> Columns:
    return {column: score(found) for column, found in findings.items()}


def pooled(batches: Sequence[Findings]) -> Findings:
    """A peer that dropped out of any batch is left out, since its counts would be too low."""
    complete = [column for column in batches[0] if all(column in batch for batch in batches)]
    return {column: [one for batch in batches for one in batch[column]] for column in complete}


def merged(*several: Columns) -> Columns:
    result: Columns = {}
    for columns in several:
        for column, figures in columns.items():
            result.setdefault(column, {}).update(figures)
    return result


def split_settings(plan: Plan, kind: type[_Own]) -> tuple[_Own, dict[str, Any]]:
    """The suite's own settings and the default method's, both checked before any work starts."""
    method = catalogue.method(catalogue.DEFAULT_METHOD).recipe().settings
    known = [*kind.model_fields, *method.model_fields]
    for name in plan.settings:
        if name not in known:
            raise SettingError(
                f"There is no setting {name!r}. The settings are: {listing(known, None)}."
            )
    own = {name: value for name, value in plan.settings.items() if name in kind.model_fields}
    rest = {name: value for name, value in plan.settings.items() if name not in own}
    method.parse(rest)
    return kind.parse(own), rest


def chosen_parts(own: SuiteSettings, known: Iterable[str]) -> list[str]:
    known = list(known)
    asked = known if own.parts is None else [name.strip() for name in own.parts.split(",")]
    for name in asked:
        if name not in known:
            raise SettingError(f"There is no part {name!r}. Choose from: {listing(known)}.")
    return [name for name in known if name in asked]


def tabulate(
    title: str,
    plan: Plan,
    own: SuiteSettings,
    settings: Mapping[str, Any],
    parts: Mapping[str, Callable[[Trial], Columns]],
    notes: Sequence[str] = (),
) -> Table:
    outside = Outside(own.peers_python, own.peer_seconds)
    failures, measured = [], []
    rows: dict[str, None] = {}
    for seed in plan.seeds:
        trial, results = Trial(seed, plan.effort, settings, outside), []
        for name, part in parts.items():
            tell(f"{name}, seed {seed} ...")
            started = time.perf_counter()
            try:
                columns = part(trial)
            except DataError as error:
                # One unreadable file should not cost the other parts their half hour.
                failures.append(f"The part {name} failed on seed {seed}. {error}")
                tell(failures[-1])
                continue
            tell(f"  Done in {time.perf_counter() - started:.0f} s.")
            for column, figures in columns.items():
                labelled = {f"{name}: {row}": figure for row, figure in figures.items()}
                rows |= dict.fromkeys(labelled)
                results.append({column: labelled})
        measured.append(merged(*results))
    if not rows:
        raise DataError(failures[0])
    names = dict.fromkeys(column for columns in measured for column in columns)
    runs = {
        column: [{row: one.get(column, {}).get(row) for row in rows} for one in measured]
        for column in (*names, *outside.absent)
    }
    hidden = ("parts", "peers_python")
    changed = "".join(f", {n}={value}" for n, value in plan.settings.items() if n not in hidden)
    title = f"{title}, effort {plan.effort}{changed}"
    return Table(title, plan.seeds, runs, {}, [*notes, *failures, *outside.notes()])
