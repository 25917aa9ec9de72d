"""A report's findings, in plain sentences."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import Any, Protocol

import pandas as pd

from whyworld.analysis.outlook import Outlook
from whyworld.analysis.responses import MechanismSummary
from whyworld.data.trajectories import Trajectories
from whyworld.report.diagnosis_text import changed_names, effect_in_words
from whyworld.report.text import cell, counted, listing

_MOST_NAMED = 4
_MOST_LISTED = 10
# An equation that explains less of its mechanism would mislead.
_GOOD_FIT = 0.8

_Entries = Sequence[Mapping[str, Any]]


class Findings(Protocol):
    """Findings are the parts of a public diagnosis that a report puts in words."""

    @property
    def verdict(self) -> str: ...
    @property
    def against(self) -> str: ...
    @property
    def closest(self) -> str: ...
    @property
    def changed(self) -> list[str]: ...
    @property
    def mechanisms(self) -> _Entries: ...
    @property
    def controller(self) -> _Entries: ...
    @property
    def inputs(self) -> _Entries: ...
    @property
    def episodes(self) -> _Entries: ...
    @cached_property
    def scores(self) -> pd.DataFrame: ...
    @property
    def _evidence(self) -> Sequence[str]: ...


def joined(names: Sequence[str]) -> str:
    """Return a few names as "a, b and c", or many as a shortened list."""
    if len(names) > _MOST_NAMED:
        return listing(names, _MOST_NAMED)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def span(frames: int, step: float | None) -> str:
    """Return a number of frames in words, as seconds if they are `step` seconds apart."""
    return f"{frames * step:.3g} s" if step else counted(frames, "frame")


def _onset(diagnosis: Findings, mechanism: Mapping[str, Any]) -> str:
    """Return a phrase for when a change began, or nothing where a row would not say.

    Rows are those of a file. Among many episodes of one, the first onset says little.
    """
    episodes, stretches = diagnosis.episodes, mechanism["stretches"]
    if not stretches or len({episode["file"] for episode in episodes}) > 1:
        return ""
    rows = diagnosis.scores["row"]
    if not rows.is_unique:
        return ""
    return (
        f" from row {mechanism['onset']:,}"
        if mechanism["onset"] > rows.min()
        else " from the start"
    )


def finding(diagnosis: Findings) -> str:
    """Return the report's headline, in one sentence."""
    changed, retuned = diagnosis.changed, changed_names(diagnosis.controller)
    controller = f"the controller of {joined(retuned)} has changed"
    if diagnosis.verdict == "cannot tell":
        doubt = "These recordings cannot tell whether the system has changed"
        return f"{doubt}, but {controller}." if retuned else f"{doubt}."
    if diagnosis.verdict == "unchanged":
        if retuned:
            return f"No change shows in the system itself, but {controller}."
        return "No mechanism has changed by more than chance allows."
    if not changed:
        return "The system has changed, though no one mechanism stands out."
    timed = [entry for entry in diagnosis.mechanisms if entry["onset"] is not None]
    when = _onset(diagnosis, min(timed, key=lambda entry: entry["onset"])) if timed else ""
    when = when and ("," if len(changed) == 1 else ", the first") + when
    if len(changed) == 1:
        return f"The mechanism of {changed[0]} has changed{when}."
    if len(changed) <= _MOST_NAMED:
        return f"The mechanisms of {joined(changed)} have changed{when}."
    count = f"{len(changed)} of {len(diagnosis.mechanisms)}"
    clearest = _onset(diagnosis, diagnosis.mechanisms[0])
    return f"{count} mechanisms have changed, most clearly that of {changed[0]}{clearest}."


def details(diagnosis: Findings) -> list[str]:
    """Return the paragraph under the headline, if there is anything to add."""
    found, first = [], diagnosis.inputs[0]
    if diagnosis.verdict == "changed":
        # A variable's effect on itself is mostly inertia, and its share says little.
        if first["effect"] is not None and first["name"] not in diagnosis.changed:
            found.append(f"It looks as if {effect_in_words(first['name'], first['effect'])}.")
        found += diagnosis._evidence
        rest = sum(entry["verdict"] == "unchanged" for entry in diagnosis.mechanisms)
        if rest and diagnosis.changed:
            found.append(f"{counted(rest, 'other mechanism')} show{'s' * (rest == 1)} no change.")
        if retuned := changed_names(diagnosis.controller):
            found.append(f"The controller of {joined(retuned)} has changed too.")
    unsure = [
        entry["variable"] for entry in diagnosis.mechanisms if entry["verdict"] == "cannot tell"
    ]
    if 0 < len(unsure) < len(diagnosis.mechanisms):
        found.append(f"Nothing can be said of {joined(unsure)}.")
    alarms = sum(episode["verdict"] == "changed" for episode in diagnosis.episodes)
    if len(diagnosis.episodes) > 1:
        count = f"{alarms:,} of {len(diagnosis.episodes):,} episodes"
        found.append(f"Judged one at a time, {count} show{'s' * (alarms == 1)} a change.")
    if diagnosis.closest != diagnosis.against:
        found.append(f"Of the known environments, this is most like {diagnosis.closest}.")
    return [" ".join(found)] if found else []


def source(data: Trajectories, diagnosis: Findings) -> str:
    """Return a sentence on the recordings.

    It names no folders, since the page is sent to others.
    """
    files = list(dict.fromkeys(PurePath(episode.file).name for episode in data.episodes))
    return (
        f"{listing(files, 2)} ({counted(data.frames, 'frame')}), compared with "
        f"“{diagnosis.against}”."
    )


def suspects(diagnosis: Findings) -> list[dict[str, Any]]:
    """Return the lines of the table of suspects."""

    def line(entry: Mapping[str, Any], name: str) -> dict[str, Any]:
        how = ["no change" if entry["verdict"] == "unchanged" else entry["verdict"]]
        if entry["changed"]:
            how = [f"a {entry['shape']}{_onset(diagnosis, entry)}", f"by the {entry['test']} test"]
        if entry["fault"] in ("sensor", "process"):
            how.append(f"in the {entry['fault']}")
        if entry["input"] not in (None, entry["variable"]):
            how.append(effect_in_words(entry["input"], entry["effect"]))
        decades = math.log10(max(entry["score"] or 0, 0.1))
        return {
            "variable": name,
            "changed": entry["changed"],
            "score": cell(entry["score"] and max(round(entry["score"], 2), 0.0)),
            "bar": round(min(25 * (decades + 1), 100)),
            "size": cell(entry["size"]) if entry["changed"] else "",
            "how": "; ".join(how),
        }

    plant = [line(entry, entry["variable"]) for entry in diagnosis.mechanisms[:_MOST_LISTED]]
    retuned = [entry for entry in diagnosis.controller if entry["changed"]]
    return plant + [line(entry, f"controller of {entry['variable']}") for entry in retuned]


def equations_of(
    law: MechanismSummary, changed: Collection[str]
) -> list[tuple[str, list[str], float]]:
    """Return a mechanism's equation before and, if it changed, after.

    Each has its parts where it fits well, and its R².
    """
    found = {"before": law.before} | ({"after": law.after} if law.variable in changed else {})
    return [
        (when, [f"{law.subject} =", *fit[0].parts(3)] * (fit[1] >= _GOOD_FIT), fit[1])
        for when, fit in found.items()
        if fit is not None
    ]


def lawless(diagnosis: Findings, laws: Sequence[MechanismSummary]) -> str:
    """Return a list of the variables whose responses are not shown."""
    shown = {law.variable for law in laws}
    left = [entry["variable"] for entry in diagnosis.mechanisms if entry["variable"] not in shown]
    return listing(left) if left else ""


def forecasting(
    outlook: Outlook | None, step: float | None, environments: Sequence[str], is_outdated: bool
) -> str:
    """Return the caption of the forecasts, which were made as in these environments."""
    if outlook is None:
        return "These recordings are too short, or vary too little, to score a forecast on."
    text = (
        f"Forecasts of up to {span(len(outlook.half_widths), step)} from "
        f"{counted(outlook.starts, 'start')}, given the recorded actions, "
        f"as in {joined([f'“{name}”' for name in environments])}."
    )
    if is_outdated:
        text += " The model has not been taught the change, so it may miss until it is adapted."
    return text
