"""The pages of a backtest and of a fleet, which are tables and need no plots."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from whyworld.report.html import Fact, rendered
from whyworld.report.names import file_labels
from whyworld.report.opening import joined
from whyworld.report.strength import WEAK, strength, times
from whyworld.report.text import counted

_Row = Mapping[str, Any]
_TONES = {
    "changed": ("changed", "wrong", "false alarm", "missed"),
    "unchanged": ("unchanged", "right", "fitted", "caught", "quiet"),
}
_FOLDERS = re.compile(r"(?<![\w.])(?:[A-Za-z]:)?[/\\](?:[^/\\:,\n]+[/\\])+")
_DETECTOR_KEYS = {
    "false_alarms": "false alarms",
    "caught": "caught",
    "cannot_tell": "cannot tell",
    "culprit_first": "culprit first",
    "median_rank": "median rank",
    "median_delay": "median delay (rows)",
}


class Table(NamedTuple):
    """A table is a section of a page. Each row has a tone, and its first cell names it."""

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[tuple[str, Sequence[object]]]
    caption: str = ""


def _tone(verdict: str) -> str:
    """Return one of three tones. Whatever has no answer takes that of `cannot tell`."""
    return next((tone for tone, words in _TONES.items() if verdict in words), "cannot tell")


def _worst(tones: Sequence[str]) -> str:
    return next((tone for tone in ("changed", "cannot tell") if tone in tones), "unchanged")


def _outcome(recording: _Row) -> str:
    if recording["verdict"] == "cannot tell":
        return "cannot tell"
    words = ("missed", "caught") if recording["truth"] == "faulty" else ("quiet", "false alarm")
    return words[recording["verdict"] == "changed"]


def backtest_page(backtest: _Row) -> str:
    """Return the page of a backtest, given as its `to_dict`."""
    ours, recordings = backtest["detectors"][0], backtest["recordings"]
    short = file_labels(recording["file"] for recording in recordings)
    files = re.compile("|".join(map(re.escape, sorted(short, key=len, reverse=True))))
    notes = [
        _FOLDERS.sub("", files.sub(lambda found: short[found[0]], note))
        for note in backtest["notes"]
    ]
    order = ("missed", "false alarm", "cannot tell", "caught", "quiet")
    recordings = sorted(recordings, key=lambda one: order.index(_outcome(one)))

    def named(recording: _Row) -> str:
        is_told = recording["verdict"] != "cannot tell"
        return short[recording["file"]] + f" ({recording['truth']})" * (not is_told)

    facts = [
        Fact(title, [f"{joined(names)}."], outcome == "cannot tell")
        for title, outcome in zip(("Missed", "False alarms", "Not tested"), order, strict=False)
        if (names := [named(one) for one in recordings if _outcome(one) == outcome])
    ]
    if ours["culprit_first"] is not None:
        first = f"Ranked first in {ours['culprit_first']:,} of {backtest['with_culprits']:,}."
        facts.append(Fact("Culprit", [first]))
    facts.append(Fact("Doubts", notes, True))
    detectors = [
        ("", [one["name"] + f", window {one['window']}" * bool(one["window"]), *figures])
        for one in backtest["detectors"]
        for figures in [map(one.get, _DETECTOR_KEYS)]
    ]
    rows = [(_tone(_outcome(one)), _recording_cells(one, short[one["file"]])) for one in recordings]
    header = "recording", "truth", "outcome", "score", "blamed", "culprit's rank", "delay (rows)"
    return rendered(
        "summary.html",
        headline=f"{ours['caught']:,} of {counted(backtest['faulty'], 'fault')} caught, with "
        f"{counted(ours['false_alarms'], 'false alarm')} in "
        f"{counted(backtest['healthy'], 'healthy recording')}.",
        tone=_worst([tone for tone, _ in rows]),
        tag="backtest",
        source=f"Against “{backtest['against']}”, at a false-alarm rate of "
        f"{100 * backtest['false_alarm']:g}%.",
        facts=facts,
        tables=[
            Table(
                "detectors", "Beside baselines", ["detector", *_DETECTOR_KEYS.values()], detectors
            ),
            Table("recordings", "Each recording", header, rows, "A score over 1 is an alarm."),
        ],
    )


def _recording_cells(recording: _Row, name: str) -> list[object]:
    is_alarm, is_told = recording["verdict"] == "changed", recording["verdict"] != "cannot tell"
    blame = [recording[key] if is_alarm else None for key in ("first", "rank", "delay")]
    score = times(recording["score"]) if is_told else None
    return [name, recording["truth"], _outcome(recording), score, *blame]


def fleet_page(verb: str, machines: Sequence[_Row], keys: Sequence[str]) -> str:
    """Return the page of a fleet's ranking, whose machines have these keys of the verb's own."""
    counts = Counter(row["verdict"] for row in machines)
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())

    def named(verdict: str) -> list[str]:
        return [row["machine"] for row in machines if row["verdict"] == verdict]

    facts = [
        Fact(verdict.capitalize(), [f"{joined(named(verdict))}."], _tone(verdict) != "changed")
        for verdict in counts
        if _tone(verdict) != "unchanged"
    ]
    changed = (row for row in machines if row["verdict"] == "changed")
    if weak := [row["machine"] for row in changed if (row["score"] or 0) < WEAK]:
        doubt = f"The evidence is weak for {joined(weak)}. A large fleet has some false alarms."
        facts.append(Fact("Doubts", [doubt], True))
    errors = [
        ("cannot tell", [row["machine"], _FOLDERS.sub("", row["error"])])
        for row in machines
        if row["error"]
    ]
    titles = [{"onset": "from row"}.get(key, key.replace("_", " ")) for key in keys]
    rows = [
        (_tone(row["verdict"]), [row["machine"], row["verdict"], *(_figure(row, k) for k in keys)])
        for row in machines
    ]
    caption = "A score over 1 is more than chance allows." * ("score" in keys)
    tables = [Table("machines", "Worst first", ["machine", "verdict", *titles], rows, caption)]
    tables += [Table("errors", "Without a result", ["machine", "why"], errors)] * bool(errors)
    return rendered(
        "summary.html",
        headline=f"{counted(len(machines), 'machine')}: {tally}.",
        tone=_worst([tone for tone, _ in rows]),
        tag=verb,
        source="Each machine has a model of its own.",
        facts=facts,
        tables=tables,
    )


def _figure(row: _Row, key: str) -> object:
    if key != "score" or row[key] is None:
        return row[key]
    if row["verdict"] == "changed":
        return f"{times(row[key])}, {strength(row[key])}"
    # The score of the mechanisms that were tested would pass for that of the machine.
    return None if row["verdict"] == "cannot tell" else times(row[key])
