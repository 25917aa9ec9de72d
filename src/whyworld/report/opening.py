"""A report's first screen: what changed, since when, how surely, and what is in doubt."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Protocol

from whyworld.report.diagnosis_text import changed_names, effect_in_words
from whyworld.report.html import Fact
from whyworld.report.strength import WEAK, strength, times
from whyworld.report.text import counted, listing
from whyworld.report.timeline import Entry, Marks, Timeline

_MOST_NAMED = 4
MOST_SHOWN = 2
"""Changed mechanisms that the opening describes and plots. More would fill a second screen."""
_FAULTS = {
    "sensor": "The sensor of {}: what depends on it does not follow the reading.",
    "process": "The process at {}: what depends on it follows the reading.",
    "unknown": "The data cannot tell sensor from process for {}.",
}


class Findings(Protocol):
    """Findings are the parts of a diagnosis that a report puts in words."""

    @property
    def verdict(self) -> str: ...
    @property
    def against(self) -> str: ...
    @property
    def closest(self) -> str: ...
    @property
    def changed(self) -> list[str]: ...
    @property
    def mechanisms(self) -> Sequence[Entry]: ...
    @property
    def controller(self) -> Sequence[Entry]: ...
    @property
    def episodes(self) -> Sequence[Entry]: ...
    @property
    def picture(self) -> Entry | None: ...
    @property
    def _evidence(self) -> Sequence[str]: ...
    @property
    def _untested(self) -> Sequence[str]: ...
    @cached_property
    def _timeline(self) -> Timeline: ...
    @cached_property
    def _marks(self) -> Marks: ...


def joined(names: Sequence[str]) -> str:
    """Return a few names as "a, b and c", or many as a shortened list."""
    if len(names) > _MOST_NAMED:
        return listing(names, _MOST_NAMED)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _moment(timeline: Timeline, position: int, with_row: bool) -> str:
    row, date = timeline.moment(position)
    if date is None:
        return f"row {row:,}"
    # Past the second, digits would claim more than an onset is known to.
    return f"{date:%Y-%m-%d %H:%M:%S %Z}".strip() + f" (row {row:,})" * with_row


def onset(diagnosis: Findings, mechanism: Entry, *, with_row: bool = False) -> str:
    """Return when a change began, as a date where the log has dates. Several runs name the run."""
    timeline, first = diagnosis._timeline, diagnosis._marks[mechanism["variable"]][0]
    position, _ = timeline.span(first)
    when, is_dated = _moment(timeline, position, with_row), timeline.moment(position)[1] is not None
    if position == timeline.starts[0 if timeline.is_continuous else first["episode"]]:
        when = "the start" + f", {when}" * is_dated
    return when if timeline.is_continuous else f"{when} of {timeline.runs[first['episode']]}"


def _changed(diagnosis: Findings) -> list[Entry]:
    """Return the plant's changed mechanisms, or else the controller's."""
    plant = [entry for entry in diagnosis.mechanisms if entry["changed"]]
    return plant or [entry for entry in diagnosis.controller if entry["changed"]]


def _earliest(diagnosis: Findings) -> Entry:
    timeline, marks = diagnosis._timeline, diagnosis._marks
    return min(_changed(diagnosis), key=lambda entry: timeline.span(marks[entry["variable"]][0])[0])


def finding(diagnosis: Findings) -> str:
    """Return the report's headline, in one sentence."""
    changed, retuned = diagnosis.changed, changed_names(diagnosis.controller)
    weakly = ", on weak evidence" * all((e["score"] or 0) < WEAK for e in _changed(diagnosis))
    controller = f"the controller of {joined(retuned)} has changed{weakly}"
    if diagnosis.verdict == "cannot tell":
        doubt = "These recordings cannot tell whether the system has changed"
        return f"{doubt}, but {controller}." if retuned else f"{doubt}."
    if diagnosis.verdict == "unchanged":
        if retuned:
            return f"No change shows in the system itself, but {controller}."
        return "No mechanism has changed by more than chance allows."
    is_few = len(changed) <= _MOST_NAMED
    timed = _earliest(diagnosis) if is_few else diagnosis.mechanisms[0]
    # Among separate runs, the first onset says little.
    when = f" from {onset(diagnosis, timed)}" * diagnosis._timeline.is_continuous
    if len(changed) == 1:
        return f"The mechanism of {changed[0]} has changed{when and ','}{when}{weakly}."
    if is_few:
        when = when and f", the first{when}"
        return f"The mechanisms of {joined(changed)} have changed{when}{weakly}."
    count = f"{len(changed)} of {len(diagnosis.mechanisms)}"
    return f"{count} mechanisms have changed, led by that of {changed[0]}{when}{weakly}."


def facts(diagnosis: Findings, doubts: Sequence[str]) -> list[Fact]:
    """Return the lines under the headline. `doubts` come from the checks of trust."""
    doubts = [text for text in doubts if text not in diagnosis._untested]
    untested, picture = [*_untested(diagnosis)], diagnosis.picture
    found = [
        Fact("What", [" ".join(_what(diagnosis))]),
        Fact("Since", [" ".join(_since(diagnosis))]),
        Fact("Sensor or process", [" ".join(_faults(diagnosis))]),
        Fact("Evidence", [_evidence(diagnosis)]),
        Fact("Picture", [picture["summary"]], picture["changed"]) if picture else None,
        Fact("Not tested", untested or ["Nothing: every mechanism was tested."], bool(untested)),
        Fact("Doubts", doubts or ["None was found."], bool(doubts)),
    ]
    return [fact for fact in found if fact and any(fact.sentences)]


def _what(diagnosis: Findings) -> Iterator[str]:
    if changed := diagnosis.changed:
        # The plot below shows these inputs acting.
        for entry in diagnosis.mechanisms[: min(len(changed), MOST_SHOWN)]:
            if entry["effect"] is not None and entry["input"] != entry["variable"]:
                effect = effect_in_words(entry["input"], entry["effect"])
                yield f"For {entry['variable']}, it looks as if {effect}."
        yield from diagnosis._evidence
        if retuned := changed_names(diagnosis.controller):
            yield f"The controller of {joined(retuned)} has changed too."
    if rest := sum(entry["verdict"] == "unchanged" for entry in diagnosis.mechanisms):
        noun = "other mechanism" if changed else "mechanism"
        yield f"{counted(rest, noun)} show{'s' * (rest == 1)} no change."
    if len(diagnosis.episodes) > 1:
        alarms = sum(episode["verdict"] == "changed" for episode in diagnosis.episodes)
        count = f"{alarms:,} of {len(diagnosis.episodes):,} episodes"
        yield f"Judged one at a time, {count} show{'s' * (alarms == 1)} a change."
    if diagnosis.closest != diagnosis.against:
        yield f"Of the known environments, this is most like {diagnosis.closest}."


def _since(diagnosis: Findings) -> Iterator[str]:
    if not (changed := _changed(diagnosis)):
        return
    timeline, lead, earliest = diagnosis._timeline, changed[0], _earliest(diagnosis)
    when = onset(diagnosis, lead, with_row=True)
    yield f"{lead['variable']}: a {lead['shape']}, from {when}."
    start, length = timeline.span(diagnosis._marks[lead["variable"]][-1])
    if timeline.is_continuous and start + length < timeline.frames:
        yield f"It does not show from {_moment(timeline, start + length, with_row=False)} on."
    # The earliest of many onsets is the one most likely to be wrong.
    if earliest is not lead and len(changed) <= _MOST_NAMED:
        yield f"{earliest['variable']} is earlier, from {onset(diagnosis, earliest)}."


def _faults(diagnosis: Findings) -> Iterator[str]:
    groups = defaultdict[str, list[str]](list)
    for entry in diagnosis.mechanisms:
        if entry["changed"]:
            groups[entry["fault"]].append(entry["variable"])
    return (_FAULTS[fault].format(joined(names)) for fault, names in groups.items())


def _evidence(diagnosis: Findings) -> str:
    if changed := _changed(diagnosis):
        scores = [(entry["variable"], entry["score"] or 0) for entry in changed[:MOST_SHOWN]]
        each = [f"{strength(x)} for {name}, at {times(x)} times the limit" for name, x in scores]
        text = "; ".join(each)
        return f"{text[0].upper()}{text[1:]}. The limit is the most that chance allows."
    tested = [entry for entry in diagnosis.mechanisms if entry["verdict"] == "unchanged"]
    if not tested:
        return ""
    nearest = max(tested, key=lambda entry: entry["score"] or 0)
    return (
        f"Nothing that was tested reaches the limit of 1. The highest score is "
        f"{times(nearest['score'] or 0)}, of {nearest['variable']}."
    )


def _untested(diagnosis: Findings) -> Iterator[str]:
    yield from diagnosis._untested
    if names := [e["variable"] for e in diagnosis.controller if e["verdict"] == "cannot tell"]:
        yield f"Cannot tell for the controller of {joined(names)}."
    untold = sum(episode["verdict"] == "cannot tell" for episode in diagnosis.episodes)
    if untold and not diagnosis._timeline.is_continuous:
        yield f"{untold:,} of {len(diagnosis.episodes):,} episodes cannot be told on their own."
