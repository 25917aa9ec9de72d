"""The tables and captions below a report's first screen."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from whyworld.analysis.outlook import Outlook
from whyworld.analysis.responses import MechanismSummary
from whyworld.report.diagnosis_text import effect_in_words
from whyworld.report.names import file_labels
from whyworld.report.opening import Findings, joined, onset
from whyworld.report.strength import bar, strength, times
from whyworld.report.text import cell, counted, listing
from whyworld.report.timeline import Entry

# Half a screen. Changed mechanisms are listed however many they are.
_MOST_LISTED = 10
# A refitted equation that explains less of the recordings would mislead.
_GOOD_FIT = 0.8
_UNITS = {"days": 86_400, "h": 3600, "min": 60, "s": 1}


def span(frames: int, step: float | None) -> str:
    """Return a number of frames in words, as a time if they are `step` seconds apart."""
    if not step:
        return counted(frames, "frame")
    seconds = frames * step
    unit = next((unit for unit, length in _UNITS.items() if seconds >= 2 * length), "s")
    return f"{cell(seconds / _UNITS[unit])} {unit}"


def source(diagnosis: Findings) -> str:
    """Return a sentence on the recordings."""
    timeline = diagnosis._timeline
    files = file_labels(episode.file for episode in timeline.episodes).values()
    return (
        f"{listing(files, 2)} ({counted(timeline.frames, 'frame')}), compared with "
        f"“{diagnosis.against}”."
    )


def signals(diagnosis: Findings) -> str:
    """Return the caption of the signals."""
    if any(entry["changed"] for entry in (*diagnosis.mechanisms, *diagnosis.controller)):
        which = "The first variables that changed, with any input that acts otherwise."
    elif any(entry["verdict"] == "unchanged" for entry in diagnosis.mechanisms):
        which = "The variable with the highest score, which is within the limit."
    else:
        which = "One of the variables that could not be told."
    return f"{which} Lines are means over short stretches, and grey runs from lowest to highest."


def mechanism_lines(diagnosis: Findings) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the lines of the table of mechanisms: those in view, and the rest."""
    every = [_line(diagnosis, entry, entry["variable"]) for entry in diagnosis.mechanisms]
    every += [
        _line(diagnosis, entry, f"controller of {entry['variable']}")
        for entry in diagnosis.controller
        if entry["verdict"] != "unchanged"
    ]
    every.sort(key=lambda line: ("changed", "cannot tell", "unchanged").index(line["verdict"]))
    shown = max(sum(line["verdict"] == "changed" for line in every), _MOST_LISTED)
    return every[:shown], every[shown:]


def _line(diagnosis: Findings, entry: Entry, name: str) -> dict[str, Any]:
    score, is_told = entry["score"] or 0, entry["verdict"] != "cannot tell"
    how = ["no change" if is_told else "cannot tell"]
    if entry["changed"]:
        how = [f"a {entry['shape']} from {onset(diagnosis, entry)}", f"{entry['test']} test"]
    # A command's test measures the action, so the variable's own error says nothing of it.
    is_sized = entry["changed"] and entry["test"] != "command"
    if entry["fault"] in ("sensor", "process"):
        how.append(f"in the {entry['fault']}")
    if entry["input"] not in (None, entry["variable"]):
        how.append(effect_in_words(entry["input"], entry["effect"]))
    return {
        "variable": name,
        "verdict": entry["verdict"],
        "score": times(score) + f", {strength(score)}" * entry["changed"] if is_told else "-",
        "bar": bar(score) if is_told else None,
        "size": cell(entry["size"]) if is_sized else "",
        "how": "; ".join(how),
    }


def causes(graph: Mapping[str, Any]) -> dict[str, str]:
    """Return each variable's causes in words, for a screen too narrow for the matrix."""
    signs, found = {1: " (raises)", -1: " (lowers)"}, dict[str, list[str]]()
    for edge in (*graph["edges"], *graph["controller"]):
        cause = (
            "itself" if edge["from"] == edge["to"] else edge["from"] + signs.get(edge["sign"], "")
        )
        found.setdefault(edge["to"], []).append(cause)
    return {variable: listing(names, None) for variable, names in found.items()}


def equations_of(law: MechanismSummary) -> list[tuple[str, list[str], float]]:
    """Return a mechanism's equation before and, if it changed, after, each with its R².

    One that was refitted has no parts unless it fits well.
    """
    return [
        (when, [f"{law.subject} =", *fit[0].parts()] * (fit[1] >= least), fit[1])
        for when, fit, least in (("before", law.before, -math.inf), ("after", law.after, _GOOD_FIT))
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
