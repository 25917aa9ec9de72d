"""How well a model's diagnosis does on recordings whose truth is known."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from whyworld.analysis.backtest import Answer, LabelledRun, detector_totals
from whyworld.api.arguments import check_false_alarm
from whyworld.api.culprits import Culprits, Known, Origin, known_faults
from whyworld.api.examining import Examined
from whyworld.api.fitted import Fitted
from whyworld.api.frames.hidden_shifts import judge
from whyworld.api.frames.images import as_seen
from whyworld.core.errors import SettingError
from whyworld.core.paths import PathLike
from whyworld.core.progress import bar, showing
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.diagnosis import baselines
from whyworld.report.html import save_page
from whyworld.report.summaries import backtest_page
from whyworld.report.text import counted, lines, listing, table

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
        """Return the counts as plain values that JSON can hold."""
        return asdict(self)

    def to_html(self) -> str:
        """Return the page that `save` writes."""
        return backtest_page(self.to_dict())

    def save(self, path: PathLike) -> None:
        """Write one .html file, which needs nothing beside it."""
        save_page(path, self.to_html())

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
            (
                detector["name"] + f", window {detector['window']}" * bool(detector["window"]),
                *map(detector.get, keys),
            )
            for detector in self.detectors
        ]
        wrong = [
            (
                entry["file"],
                entry["truth"],
                entry["verdict"],
                entry["score"],
                entry["first"],
                entry["rank"],
            )
            for entry in self.recordings
            if (entry["verdict"] == "changed") != (entry["truth"] == "faulty")
            or (entry["rank"] or 1) > 1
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
    runs = []
    with bar("Diagnosing each recording", sum(map(len, sides))) as advance:
        for is_faulty, side in zip((False, True), sides, strict=True):
            for origin, data in side.items():
                truth = known.get(origin, Known()) if is_faulty else Known()
                onset = _onset(origin, data, truth)
                with showing(False):
                    examined = Examined(fitted, as_seen(fitted, data), environment)
                    answers = _answers(examined, truth, false_alarm)
                runs.append(LabelledRun(str(origin), is_faulty, truth.culprits, onset, *answers))
                advance(1)

    timed = {str(origin) for origin, fault in known.items() if fault.onset is not None}
    return Backtest(
        against=against,
        false_alarm=false_alarm,
        healthy=len(sides[0]),
        faulty=len(sides[1]),
        with_culprits=sum(bool(run.culprits) for run in runs),
        detectors=detector_totals(runs),
        recordings=[run.entry(run.ours) for run in runs],
        notes=[*_notes(fitted, runs, timed, unused, false_alarm)],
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
        Origin(file, number if len(groups) > 1 else None, group[0].environment): replace(
            data, episodes=tuple(group)
        )
        for file, groups in files.items()
        for number, group in enumerate(groups)
    }


def _check_apart(healthy: Trajectories, faulty: Trajectories) -> None:
    """Refuse a file that is on both sides, as when one folder lies inside the other."""
    good, bad = (
        {
            path.resolve(): str(path)
            for episode in side.episodes
            if (path := Path(episode.file)).exists()
        }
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
) -> tuple[Answer, dict[tuple[str, int], Answer]]:
    fitted, schema = examined.fitted, examined.fitted.manifest.data
    rows = np.concatenate([episode.rows for episode in examined.seen.episodes]).tolist()

    def columns(sources: Sequence[int]) -> list[str]:
        return [*schema.places(fitted.sources[source] for source in sources)]

    examined, finding, _ = judge(examined, false_alarm)
    is_action = bool(known.culprits) and set(known.culprits) <= set(schema.places(schema.actions))
    ours = Answer(
        finding.verdict,
        max(outcome.score for outcome in finding.mechanisms),
        columns(
            [suspect.source for suspect in (finding.inputs if is_action else finding.mechanisms)]
        ),
        rows[finding.alarm] if finding.changed and finding.alarm is not None else None,
    )
    simple = {}
    if fitted.baselines is not None and examined.environment == 0:
        scores, alarms = fitted.baselines.peaks(examined.recording)
        for monitor, level in np.ndindex(alarms.shape):
            peaks, frame = scores[monitor, level], alarms[monitor, level]
            simple[baselines.NAMES[monitor], int(baselines.WINDOWS[level])] = Answer(
                "changed" if peaks.max() >= 1 else "unchanged",
                float(peaks.max()),
                columns(np.argsort(-peaks, kind="stable").tolist()),
                rows[int(frame)] if np.isfinite(frame) else None,
            )
    return ours, simple


def _notes(
    fitted: Fitted,
    runs: Sequence[LabelledRun],
    timed: Collection[str],
    unused: Sequence[str],
    false_alarm: float,
) -> Iterator[str]:
    if runs[0].baselines:
        yield "Each baseline has the window that does best on these recordings, which flatters it."
    elif fitted.baselines is None:
        yield "This model was saved in format 1, without baselines. A new fit adds them."
    else:
        yield "The baselines know only the reference environment."
    faulty = [run for run in runs if run.is_faulty]
    unnamed = [run.file for run in faulty if not run.culprits]
    if 0 < len(unnamed) < len(faulty):
        yield f"No culprit was given for {listing(unnamed, 3)}."
    if unused:
        yield f"The culprits also name what is no faulty recording: {listing(unused, 3)}."
    if unknown := [run.file for run in faulty if run.file not in timed]:
        which = f" for {listing(unknown, 3)}" * (len(unknown) < len(faulty))
        yield f"No onset was given{which}, so delays count from a recording's first row."
    if early := [run.file for run in faulty if (run.entry(run.ours)["delay"] or 0) < 0]:
        yield (
            f"The alarm came before the onset in {listing(early, 3)}. That counts as caught, but "
            "not towards the median delay."
        )
    if (len(runs) - len(faulty) + 1) * false_alarm < 1:
        yield (
            f"{counted(len(runs) - len(faulty), 'healthy recording')} cannot confirm a "
            f"false-alarm rate of {100 * false_alarm:g}%."
        )
