"""A report's findings, in plain sentences."""

import math
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from whyworld.api.fitted import Fitted
from whyworld.api.reporting.study import Study
from whyworld.api.results.diagnosis import Diagnosis
from whyworld.api.results.diagnosis_text import changed_names, effect_in_words
from whyworld.api.text import cell, counted, listing
from whyworld.data.trajectories import Trajectories

_MOST_NAMED = 4
_MOST_LISTED = 10


def joined(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return listing(names, _MOST_NAMED)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def span(fitted: Fitted, frames: int) -> str:
    step = fitted.manifest.data.step
    return f"{frames * step:.3g} s" if step else counted(frames, "frame")


def _onset(diagnosis: Diagnosis, mechanism: Mapping[str, Any]) -> str:
    """Rows are those of a file. Among many episodes of one, the first onset says little."""
    episodes, stretches = diagnosis.episodes, mechanism["stretches"]
    if not stretches or len({one["file"] for one in episodes}) > 1:
        return ""
    rows = diagnosis.scores["row"]
    if not rows.is_unique:
        return ""
    return (
        f" from row {mechanism['onset']:,}"
        if mechanism["onset"] > rows.min()
        else " from the start"
    )


def finding(diagnosis: Diagnosis) -> str:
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
    timed = [one for one in diagnosis.mechanisms if one["onset"] is not None]
    when = _onset(diagnosis, min(timed, key=lambda one: one["onset"])) if timed else ""
    when = when and ("," if len(changed) == 1 else ", the first") + when
    if len(changed) == 1:
        return f"The mechanism of {changed[0]} has changed{when}."
    if len(changed) <= _MOST_NAMED:
        return f"The mechanisms of {joined(changed)} have changed{when}."
    count = f"{len(changed)} of {len(diagnosis.mechanisms)}"
    own = _onset(diagnosis, diagnosis.mechanisms[0])
    return f"{count} mechanisms have changed, most clearly that of {changed[0]}{own}."


def details(diagnosis: Diagnosis) -> list[str]:
    found, first = [], diagnosis.inputs[0]
    if diagnosis.verdict == "changed":
        # A variable's effect on itself is mostly inertia, and its share says little.
        if first["effect"] is not None and first["name"] not in diagnosis.changed:
            found.append(f"It looks as if {effect_in_words(first['name'], first['effect'])}.")
        found += diagnosis._evidence
        rest = sum(one["verdict"] == "unchanged" for one in diagnosis.mechanisms)
        if rest and diagnosis.changed:
            found.append(f"{counted(rest, 'other mechanism')} show{'s' * (rest == 1)} no change.")
        if retuned := changed_names(diagnosis.controller):
            found.append(f"The controller of {joined(retuned)} has changed too.")
    unsure = [one["variable"] for one in diagnosis.mechanisms if one["verdict"] == "cannot tell"]
    if 0 < len(unsure) < len(diagnosis.mechanisms):
        found.append(f"Nothing can be said of {joined(unsure)}.")
    alarms = sum(one["verdict"] == "changed" for one in diagnosis.episodes)
    if len(diagnosis.episodes) > 1:
        count = f"{alarms:,} of {len(diagnosis.episodes):,} episodes"
        found.append(f"Judged one at a time, {count} show{'s' * (alarms == 1)} a change.")
    if diagnosis.closest != diagnosis.against:
        found.append(f"Of the known environments, this is most like {diagnosis.closest}.")
    return [" ".join(found)] if found else []


def source(fitted: Fitted, data: Trajectories, diagnosis: Diagnosis) -> str:
    """Without folders, since the page is sent to others."""
    files = list(dict.fromkeys(PurePath(one.file).name for one in data.episodes))
    return (
        f"{listing(files, 2)} ({counted(data.frames, 'frame')}), compared with "
        f"“{diagnosis.against}”."
    )


def suspects(diagnosis: Diagnosis) -> list[dict[str, Any]]:
    """The lines of a table."""

    def line(one: Mapping[str, Any], name: str) -> dict[str, Any]:
        how = ["no change" if one["verdict"] == "unchanged" else one["verdict"]]
        if one["changed"]:
            how = [f"a {one['shape']}{_onset(diagnosis, one)}", f"by the {one['test']} test"]
        if one["fault"] in ("sensor", "process"):
            how.append(f"in the {one['fault']}")
        if one["input"] not in (None, one["variable"]):
            how.append(effect_in_words(one["input"], one["effect"]))
        decades = math.log10(max(one["score"] or 0, 0.1))
        return {
            "variable": name,
            "changed": one["changed"],
            "score": cell(one["score"] and max(round(one["score"], 2), 0.0)),
            "bar": round(min(25 * (decades + 1), 100)),
            "size": cell(one["size"]) if one["changed"] else "",
            "how": "; ".join(how),
        }

    plant = [line(one, one["variable"]) for one in diagnosis.mechanisms[:_MOST_LISTED]]
    retuned = [one for one in diagnosis.controller if one["changed"]]
    return plant + [line(one, f"controller of {one['variable']}") for one in retuned]


def lawless(study: Study) -> str:
    shown = {law.variable for law in study.laws}
    left = [one["variable"] for one in study.diagnosis.mechanisms if one["variable"] not in shown]
    return listing(left) if left and study.graph else ""


def forecasting(study: Study) -> str:
    if study.outlook is None:
        return "These recordings are too short, or vary too little, to score a forecast on."
    known = study.fitted.manifest.data.environments
    used = [f"“{known[index]}”" for index in sorted({one.environment for one in study.series})]
    text = (
        f"Forecasts of up to {span(study.fitted, len(study.outlook.half_widths))} from "
        f"{counted(study.outlook.starts, 'start')}, given the recorded actions, "
        f"as in {joined(used)}."
    )
    if is_outdated(study):
        text += " The model has not been taught the change, so it may miss until it is adapted."
    return text


def is_outdated(study: Study) -> bool:
    """Whether a changed system is forecast by the very mechanisms that it differs from."""
    against = study.fitted.manifest.data.environment_index(study.diagnosis.against)
    as_before = all(one.environment == against for one in study.series)
    return as_before and study.diagnosis.verdict == "changed"
