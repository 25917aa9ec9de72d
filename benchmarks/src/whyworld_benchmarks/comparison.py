"""Suites that measure methods side by side: labelled parts, each per seed and method."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from whyworld import catalogue
from whyworld.core.errors import DataError, SettingError
from whyworld.report.text import listing, tell
from whyworld_benchmarks.suite import Trial, chosen, titled
from whyworld_benchmarks.table import Figures, Plan, Table
from whyworld_benchmarks.workspace import plug_in_code, stamp


@dataclass(frozen=True)
class Part:
    measure: Callable[[Trial], Mapping[str, Any]]
    """The figures of `trial.method` by row. A list or a dict goes to the table's `details`."""
    methods: Sequence[str] = (catalogue.DEFAULT_METHOD,)
    """Those that run unless --methods names others."""
    published: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Per column, like "published VCD", its figures by row."""
    suits: Callable[[str], bool] = lambda method: True
    """Whether a method that --methods names belongs in this part."""
    folders: Collection[Path] = ()
    """That it reads. It is measured again when a file in them changes."""


def compare(
    title: str,
    plan: Plan,
    parts: Mapping[str, Part],
    *,
    taken: Collection[str] = (),
    notes: Sequence[str] = (),
) -> Table:
    """A column per method, and rows named "LABEL: ROW", or "ROW" under an empty label.

    `taken` names the settings that the suite has used itself. `parts` chooses among the labels,
    and the rest go to the methods. A method that refuses a part's data gets a note.
    """
    own = {name: value for name, value in plan.settings.items() if name in taken}
    rest = {name: value for name, value in plan.settings.items() if name not in (*own, "parts")}
    for method in plan.methods or ():
        catalogue.method(method)
    parts = {label: parts[label] for label in chosen(plan.settings.get("parts"), parts)}
    entrants = {
        label: [*filter(part.suits, plan.methods)] if plan.methods else part.methods
        for label, part in parts.items()
    }
    methods = list(dict.fromkeys(method for some in entrants.values() for method in some))
    if idle := [method for method in plan.methods or () if method not in methods]:
        raise SettingError(
            f"No part that was chosen suits {listing(idle)}. Choose other --methods."
        )
    settings = method_settings(rest, methods, [*taken, "parts"])

    runs: dict[str, list[Figures]] = {method: [{} for _ in plan.seeds] for method in methods}
    details: dict[str, list[dict[str, Any]]] = {one: [{} for _ in plan.seeds] for one in methods}
    refusals = []
    # Seeds come outermost, so that an interrupted run has something of every part.
    for place, seed in enumerate(plan.seeds):
        for label, part in parts.items():
            for method in entrants[label]:
                name = ", ".join(filter(None, (label, method, f"seed {seed}")))
                key = {"settings": own, "plug-in": plug_in_code(method=method)}
                key |= {"files": stamp(part.folders)}
                trial = Trial.of(plan, seed, settings[method], key, method=method)
                try:
                    figures = trial.measured(name, label, partial(part.measure, trial))
                except DataError as error:
                    refusals.append(f"{name}: {error}")
                    tell(refusals[-1])
                    continue
                for row, figure in figures.items():
                    home: dict[str, Any] = details if isinstance(figure, list | dict) else runs
                    home[method][place][_row(label, row)] = figure
    if refusals and not any(run for column in runs.values() for run in column):
        raise DataError(refusals[0])

    published: dict[str, dict[str, str]] = {}
    for label, part in parts.items():
        for column, quoted in part.published.items():
            published.setdefault(column, {}).update({_row(label, r): quoted[r] for r in quoted})
    details = {method: some for method, some in details.items() if any(some)}
    return Table(titled(title, plan), plan.seeds, runs, published, [*notes, *refusals], details)


def method_settings(
    given: Mapping[str, Any], methods: Sequence[str], others: Sequence[str] = ()
) -> dict[str, dict[str, Any]]:
    """A setting goes to every method that has it, and METHOD.SETTING to that method alone."""
    result, used, known = {}, set[str](), dict.fromkeys(others)
    for method in methods:
        kind = catalogue.method(method).recipe().settings
        # The command line writes every hyphen of a key as an underscore.
        prefixes = f"{method}.", f"{method.replace('-', '_')}."
        names = {name: name for name in given if name in kind.model_fields}
        names |= {name: name.partition(".")[2] for name in given if name.startswith(prefixes)}
        result[method] = {setting: given[name] for name, setting in names.items()}
        kind.parse(result[method])
        used |= names.keys()
        known |= dict.fromkeys(kind.model_fields)
    if unknown := [name for name in given if name not in used]:
        raise SettingError(
            f"There is no setting {unknown[0]!r} of {listing(methods)}. "
            f"The settings are: {listing(known, None)}."
        )
    return result


def world_settings(plan: Plan, world: str) -> dict[str, Any]:
    """Those that the world has, checked, for a suite that simulates all its data."""
    plan.refuse_a_path()
    kind = catalogue.world(world).settings()
    own = {name: value for name, value in plan.settings.items() if name in kind.model_fields}
    kind.parse(own)
    return own


def _row(label: str, row: str) -> str:
    return f"{label}: {row}" if label else row
