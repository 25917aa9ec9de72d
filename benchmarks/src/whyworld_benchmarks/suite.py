"""Suites made of parts, each of which adds rows for whyworld and for its peers."""

import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import Field

import whyworld
from whyworld import catalogue
from whyworld.core.errors import DataError, SettingError
from whyworld.core.progress import showing
from whyworld.core.settings import Effort, Settings
from whyworld.data.trajectories import Trajectories
from whyworld.report.text import listing, tell
from whyworld_benchmarks.findings import Finding, diagnosed
from whyworld_benchmarks.peers.detectors import detect
from whyworld_benchmarks.peers.outside import Outside
from whyworld_benchmarks.table import Figures, Plan, Table, matching
from whyworld_benchmarks.workspace import Fit, Workspace, plug_in_code, stamp

OURS = "whyworld"
FALSE_ALARM = 0.01
LOCAL_PATHS = ("peers_python", "baselines", "earlier")
_UNTITLED = ("parts", *LOCAL_PATHS)
Columns = dict[str, Figures]
Findings = dict[str, list[Finding]]
"""Per column, a finding for each recording."""


class SuiteSettings(Settings):
    parts: str | None = Field(default=None, description="separated by commas; else all")
    peers_python: str = Field(default=sys.executable, description="the Python that has the peers")
    peer_seconds: float = Field(default=600, gt=0, description="the most that one call may take")


_Own = TypeVar("_Own", bound=SuiteSettings)
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Trial:
    """One seed of a suite. What it simulates, fits and measures is kept for later runs."""

    seed: int
    effort: Effort
    method: str
    settings: Mapping[str, Any]
    """The method's."""
    workspace: Workspace
    key: Mapping[str, Any]
    """All that its figures depend on, but for the part."""
    outside: Outside

    @classmethod
    def of(
        cls,
        plan: Plan,
        seed: int,
        settings: Mapping[str, Any],
        key: Mapping[str, Any],
        *,
        method: str = catalogue.DEFAULT_METHOD,
        outside: Outside | None = None,
    ) -> Self:
        usual = {"suite": plan.suite, "seed": seed, "effort": plan.effort, "method": method}
        key = {**usual, "method's settings": settings, **key}
        outside = outside or Outside(sys.executable, SuiteSettings().peer_seconds)
        return cls(seed, plan.effort, method, settings, plan.workspace, key, outside)

    def simulate(self, world: str, seed: int, /, **settings: Any) -> Trajectories:
        return self.workspace.simulate(world, seed, settings)

    def fit(self, label: str, data: object, **arguments: Any) -> "whyworld.Model":
        """`arguments` replace those that `fit` would get."""
        return self.timed_fit(label, data, **arguments).model

    def timed_fit(self, label: str, data: object, **arguments: Any) -> Fit:
        usual = {"method": self.method, "settings": self.settings}
        usual |= {"effort": self.effort, "seed": self.seed}
        fit = self.workspace.fit(data, **(usual | arguments))
        tell(f"  Fitted {label} in {fit.seconds:.0f} s{', earlier' * fit.reused}.")
        return fit

    def remembered(self, name: str, work: Callable[[], _Value]) -> _Value:
        """A long step within a part, whose result JSON can hold. Parts that name it share it."""
        return self.workspace.remembered({**self.key, "step": name}, work)

    def measured(self, title: str, part: object, work: Callable[[], _Value]) -> _Value:
        """A whole part, with a word on its progress."""
        seconds = []

        def timed() -> _Value:
            tell(f"{title} ...")
            started, result = time.perf_counter(), work()
            seconds.append(time.perf_counter() - started)
            return result

        result = self.workspace.remembered({**self.key, "part": part}, timed)
        tell(f"  Done in {seconds[0]:.0f} s." if seconds else f"{title}: measured earlier.")
        return result

    def findings(
        self,
        model: "whyworld.Model",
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


def chosen(parts: str | None, known: Iterable[str]) -> list[str]:
    """`parts` are names or globs, separated by commas. None is all."""
    known = list(known)
    if parts is None or parts in known:
        return known if parts is None else [parts]
    asked = matching("part", (name.strip() for name in parts.split(",")), known)
    return [name for name in known if name in asked]


def chosen_parts(own: SuiteSettings, known: Iterable[str]) -> list[str]:
    return chosen(own.parts, known)


def parts_in_folders(
    plan: Plan,
    names: Iterable[str],
    known: Mapping[str, tuple[str, Callable[[Path, Trial], Columns]]],
) -> tuple[dict[str, Callable[[Trial], Columns]], list[str], list[Path]]:
    """Return the named parts whose folders the path holds, notes on the rest, and all folders."""
    if plan.methods and set(plan.methods) != {catalogue.DEFAULT_METHOD}:
        raise SettingError("This benchmark measures the default method only. Leave out --methods.")
    parts, present, notes = {name: known[name] for name in names}, {}, []
    for name, (folder, part) in parts.items():
        if plan.path is not None and (plan.path / folder).is_dir():
            present[name] = partial(part, plan.path / folder)
        else:
            notes.append(f"Skipped {name}: there is no folder {folder}.")
    if plan.path is None or not present:
        folders = listing(dict.fromkeys(folder for folder, _ in parts.values()))
        found = "" if plan.path is None else f" {plan.path} holds none."
        raise SettingError(f"Give this benchmark a folder that holds any of: {folders}.{found}")
    tell(*notes)
    return present, notes, [*dict.fromkeys(plan.path / folder for folder, _ in known.values())]


def titled(title: str, plan: Plan) -> str:
    changed = "".join(f", {n}={value}" for n, value in plan.settings.items() if n not in _UNTITLED)
    return f"{title}, effort {plan.effort}{changed}"


def tabulate(
    title: str,
    plan: Plan,
    own: SuiteSettings,
    settings: Mapping[str, Any],
    parts: Mapping[str, Callable[[Trial], Columns]],
    notes: Sequence[str] = (),
    folders: Collection[Path] = (),
) -> Table:
    """For parts that choose their own columns. They read `folders`, if anything."""
    outside = Outside(own.peers_python, own.peer_seconds)
    key = {"settings": own.model_dump(mode="json", exclude={"parts"}), "files": stamp(folders)}
    methods = [(method, plug_in_code(method=method)) for method in plan.methods or ()]
    failures, measured = [], []
    rows: dict[str, None] = {}

    def with_peers(part: Callable[[Trial], Columns], trial: Trial) -> tuple[Columns, Any]:
        return part(trial), outside.absences

    for seed in plan.seeds:
        trial, results = Trial.of(plan, seed, settings, key, outside=outside), []
        for name, part in parts.items():
            work = partial(with_peers, part, trial)
            try:
                columns, absences = trial.measured(f"{name}, seed {seed}", (name, methods), work)
            except DataError as error:
                # One unreadable file should not cost the other parts their half hour.
                failures.append(f"The part {name} failed on seed {seed}. {error}")
                tell(failures[-1])
                continue
            outside.recall(*absences)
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
    return Table(titled(title, plan), plan.seeds, runs, {}, [*notes, *failures, *outside.notes()])
