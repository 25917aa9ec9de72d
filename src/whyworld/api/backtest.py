"""How well a model's diagnosis does on recordings whose truth is known."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from whyworld.api.arguments import check_false_alarm
from whyworld.api.culprits import Culprits, Known, Origin, known_faults
from whyworld.api.examining import Examined
from whyworld.api.fitted import Fitted
from whyworld.api.frames.images import encode_images
from whyworld.api.text import counted, lines, listing, table
from whyworld.core.errors import SettingError
from whyworld.core.progress import bar, showing
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.diagnosis import baselines
from whyworld.diagnosis.attribution import Finding
from whyworld.diagnosis.examination import examine

_OURS = "whyworld"
_MOST_LISTED = 20


@dataclass(frozen=True, repr=False)
class Backtest:
    """A backtest is a count of false alarms and of faults caught. The fields are `to_dict`'s."""

    against: str
    false_alarm: float
    healthy: int
    faulty: int
    with_culprits: int
    detectors: list[dict[str, Any]]
    """The model's, and then the baselines."""
    recordings: list[dict[str, Any]]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        header = (
            "detector",
            f"false alarms of {self.healthy}",
            f"caught of {self.faulty}",
            f"culprit first of {self.with_culprits}",
            "median rank",
            "median delay (rows)",
            "cannot tell",
        )
        keys = (
            "false_alarms",
            "caught",
            "culprit_first",
            "median_rank",
            "median_delay",
            "cannot_tell",
        )
        totals = [
            (one["name"] + f", window {one['window']}" * bool(one["window"]), *map(one.get, keys))
            for one in self.detectors
        ]
        wrong = [
            (one["file"], one["truth"], one["verdict"], one["score"], one["first"], one["rank"])
            for one in self.recordings
            if (one["verdict"] == "changed") != (one["truth"] == "faulty") or (one["rank"] or 1) > 1
        ]
        text = [
            f"Against {self.against}, at a false-alarm rate of {100 * self.false_alarm:g}%.",
            "",
        ]
        text += table(header, totals)
        if wrong:
            header = "not right", "truth", "verdict", "score", "first", "culprit's rank"
            text += ["", *table(header, wrong[:_MOST_LISTED])]
        if len(wrong) > _MOST_LISTED:
            text.append(f"... and {len(wrong) - _MOST_LISTED:,} more, which --json lists")
        return lines(*text, *[""] * bool(self.notes), *self.notes)

    __repr__ = __str__


class _Answer(NamedTuple):
    """What one detector says of one recording."""

    verdict: str
    score: float
    ranking: Sequence[str]
    """Columns, the most suspect first."""
    alarm: int | None
    """The row of the first."""


class _Case(NamedTuple):
    file: str
    is_faulty: bool
    known: Known
    onset: int
    """The row that a delay counts from."""
    ours: _Answer
    baselines: Mapping[tuple[str, int], _Answer]
    """By monitor and window."""


def backtest(
    fitted: Fitted,
    healthy: Trajectories,
    faulty: Trajectories,
    culprits: Culprits | None,
    against: str | None,
    false_alarm: float,
) -> Backtest:
    """Diagnose each file on its own, and count how often that, and each baseline, is right."""
    schema, false_alarm = fitted.manifest.data, check_false_alarm(false_alarm)
    against = schema.reference if against is None else against
    environment, sides = schema.environment_index(against), (_parted(healthy), _parted(faulty))
    _check_apart(healthy, faulty)
    known, unused = known_faults(culprits, [*sides[1]], [*schema.places(fitted.sources)])
    cases = []
    with bar("Diagnosing each recording", sum(map(len, sides))) as advance:
        for is_faulty, side in zip((False, True), sides, strict=True):
            for origin, data in side.items():
                own = known.get(origin, Known()) if is_faulty else Known()
                onset = _onset(origin, data, own)
                with showing(False):
                    examined = Examined(
                        fitted, encode_images(fitted.image_codec, data), environment
                    )
                    answers = _answers(examined, own, false_alarm)
                cases.append(_Case(str(origin), is_faulty, own, onset, *answers))
                advance(1)

    detectors = [_totals(_OURS, None, cases, [case.ours for case in cases])]
    for name in baselines.NAMES if cases[0].baselines else ():
        tried = [
            _totals(name, window, cases, [case.baselines[name, window] for case in cases])
            for window in baselines.WINDOWS.tolist()
        ]
        detectors.append(max(tried, key=lambda one: _merit(one, *map(len, sides))))
    return Backtest(
        against=against,
        false_alarm=false_alarm,
        healthy=len(sides[0]),
        faulty=len(sides[1]),
        with_culprits=sum(bool(case.known.culprits) for case in cases),
        detectors=detectors,
        recordings=[_entry(case, case.ours) for case in cases],
        notes=[*_notes(fitted, cases, unused, false_alarm)],
    )


def _parted(data: Trajectories) -> dict[Origin, Trajectories]:
    """Split into recordings: files, or the episodes of a file that says which is which."""
    is_marked = data.schema.episode_column is not None or data.schema.layout == "array"
    files = defaultdict[str, list[list[Episode]]](list)
    for episode in data.episodes:
        groups = files[episode.file]
        # A gap parts a table too, but its rows begin again only in another table of that name.
        if is_marked or not groups or episode.rows[0] == groups[-1][0].rows[0]:
            groups.append([])
        groups[-1].append(episode)
    return {
        Origin(file, number if len(groups) > 1 else None, own[0].environment): replace(
            data, episodes=tuple(own)
        )
        for file, groups in files.items()
        for number, own in enumerate(groups)
    }


def _check_apart(healthy: Trajectories, faulty: Trajectories) -> None:
    """Refuse a file that is on both sides, as when one folder lies inside the other."""
    good, bad = (
        {path.resolve(): str(path) for one in side.episodes if (path := Path(one.file)).exists()}
        for side in (healthy, faulty)
    )
    if both := [file for path, file in bad.items() if path in good]:
        raise SettingError(
            f"Both --healthy and --faulty include {listing(both, 3)}. Give each recording to one "
            "of them. A folder is read with all the folders inside it."
        )


def _onset(origin: Origin, data: Trajectories, known: Known) -> int:
    """Return the recording's first faulty row, which unless it is known is its first row."""
    rows = np.concatenate([episode.row_map.rows for episode in data.episodes])
    if known.onset is not None and known.onset > rows.max():
        raise SettingError(
            f"The onset of {origin} is row {known.onset:,}, but its last row is {rows.max():,}. "
            "Give a row of the file, counted from 0, rather than a time."
        )
    return max(known.onset or 0, int(rows.min()))


def _answers(
    examined: Examined, known: Known, false_alarm: float
) -> tuple[_Answer, dict[tuple[str, int], _Answer]]:
    fitted, schema = examined.fitted, examined.fitted.manifest.data
    rows = np.concatenate([episode.rows for episode in examined.seen.episodes]).tolist()

    def columns(sources: Sequence[int]) -> list[str]:
        return [*schema.places(fitted.sources[source] for source in sources)]

    finding, _ = examine(examined.calibration, examined.recording, false_alarm)
    is_action = bool(known.culprits) and set(known.culprits) <= set(schema.places(schema.actions))
    ours = _Answer(
        finding.verdict,
        max(one.score for one in finding.mechanisms),
        columns(_ranking(finding, is_action)),
        rows[finding.alarm] if finding.changed and finding.alarm is not None else None,
    )
    simple = {}
    if fitted.baselines is not None and examined.environment == 0:
        scores, alarms = fitted.baselines.peaks(examined.recording)
        for monitor, level in np.ndindex(alarms.shape):
            own, frame = scores[monitor, level], alarms[monitor, level]
            simple[baselines.NAMES[monitor], int(baselines.WINDOWS[level])] = _Answer(
                "changed" if own.max() >= 1 else "unchanged",
                float(own.max()),
                columns(np.argsort(-own, kind="stable").tolist()),
                rows[int(frame)] if np.isfinite(frame) else None,
            )
    return ours, simple


def _ranking(finding: Finding, of_inputs: bool) -> list[int]:
    """Rank the mechanisms or, where the culprit is an action, the inputs."""
    return [one.source for one in (finding.inputs if of_inputs else finding.mechanisms)]


def _entry(case: _Case, answer: _Answer) -> dict[str, Any]:
    ranks = (rank for rank, name in enumerate(answer.ranking, 1) if name in case.known.culprits)
    is_caught = case.is_faulty and answer.alarm is not None
    return {
        "file": case.file,
        "truth": "faulty" if case.is_faulty else "healthy",
        "verdict": answer.verdict,
        "score": answer.score,
        "first": answer.ranking[0],
        "rank": next(ranks, None),
        "alarm": answer.alarm,
        "delay": (answer.alarm or 0) - case.onset if is_caught else None,
    }


def _totals(
    name: str, window: int | None, cases: Sequence[_Case], answers: Sequence[_Answer]
) -> dict[str, Any]:
    entries = [*map(_entry, cases, answers)]
    alarms = [one for one in entries if one["verdict"] == "changed"]
    caught = [one for one in alarms if one["truth"] == "faulty"]
    ranks = [one["rank"] for one in caught if one["rank"] is not None]
    # An alarm before the fault is no quicker an answer to it.
    delays = [one["delay"] for one in caught if one["delay"] is not None and one["delay"] >= 0]
    return {
        "name": name,
        "window": window,
        "false_alarms": len(alarms) - len(caught),
        "caught": len(caught),
        "culprit_first": ranks.count(1) if any(case.known.culprits for case in cases) else None,
        "median_rank": median(ranks) if ranks else None,
        "median_delay": median(delays) if delays else None,
        "cannot_tell": sum(one["verdict"] == "cannot tell" for one in entries),
    }


def _merit(totals: Mapping[str, Any], healthy: int, faulty: int) -> tuple[float, int]:
    """Return Youden's J, and then the culprits found."""
    youden = totals["caught"] / faulty - totals["false_alarms"] / healthy
    return youden, totals["culprit_first"] or 0


def _notes(
    fitted: Fitted, cases: Sequence[_Case], unused: Sequence[str], false_alarm: float
) -> Iterator[str]:
    if cases[0].baselines:
        yield "Each baseline has the window that does best on these recordings, which flatters it."
    elif fitted.baselines is None:
        yield "This model was saved in format 1, without baselines. A new fit adds them."
    else:
        yield "The baselines know only the reference environment."
    faulty = [case for case in cases if case.is_faulty]
    unnamed = [case.file for case in faulty if not case.known.culprits]
    if 0 < len(unnamed) < len(faulty):
        yield f"No culprit was given for {listing(unnamed, 3)}."
    if unused:
        yield f"The culprits also name what is no faulty recording: {listing(unused, 3)}."
    if unknown := [case.file for case in faulty if case.known.onset is None]:
        which = f" for {listing(unknown, 3)}" * (len(unknown) < len(faulty))
        yield f"No onset was given{which}, so delays count from a recording's first row."
    if early := [case.file for case in faulty if (_entry(case, case.ours)["delay"] or 0) < 0]:
        yield (
            f"The alarm came before the onset in {listing(early, 3)}. That counts as caught, but "
            "not towards the median delay."
        )
    if (len(cases) - len(faulty) + 1) * false_alarm < 1:
        yield (
            f"{counted(len(cases) - len(faulty), 'healthy recording')} cannot confirm a "
            f"false-alarm rate of {100 * false_alarm:g}%."
        )
