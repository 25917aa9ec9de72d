"""Which mechanisms changed, when and by how much, in the user's names, rows and units."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whyworld.api.arguments import check_false_alarm
from whyworld.api.environments import misfits
from whyworld.api.examining import Examined
from whyworld.api.fitted import Fitted
from whyworld.api.frames.hidden_shifts import judge
from whyworld.api.frames.pictures import places
from whyworld.api.results.entries import Entries
from whyworld.api.results.picture import picture_of
from whyworld.api.results.tables import check_result, row_table
from whyworld.api.results.viewing import Viewable
from whyworld.core.progress import bar, showing
from whyworld.core.storage.files import PathLike
from whyworld.core.storage.tables import write_csv
from whyworld.data.long.stretches import taken
from whyworld.data.notes import cautions
from whyworld.data.trajectories import Trajectories
from whyworld.diagnosis.attribution import Doubt, Finding
from whyworld.diagnosis.residuals import Test
from whyworld.diagnosis.rows import row_scores
from whyworld.report.diagnosis_text import changed_names, describe
from whyworld.report.text import counted, listing
from whyworld.report.timeline import Marks, Timeline

if TYPE_CHECKING:
    from whyworld.report.canvas import Drawing


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Viewable):
    """A diagnosis says which mechanisms changed, when and how.

    The fields are the keys of `to_dict`.
    """

    verdict: str
    against: str
    closest: str
    false_alarm: float
    supported_false_alarm: float
    mechanisms: list[dict[str, Any]]
    suspects: list[list[str]]
    inputs: list[dict[str, Any]]
    controller: list[dict[str, Any]]
    episodes: list[dict[str, Any]]
    picture: dict[str, Any] | None
    notes: list[str]
    _tables: Iterable[pd.DataFrame]
    """The parts of `scores`."""
    _names: tuple[str, ...]
    """Of the variables, in the order of their scores."""
    _evidence: tuple[str, ...]
    """Those of the notes that support the verdict. The others are caveats."""
    _untested: tuple[str, ...]
    """Those of the caveats that say why a mechanism could not be told."""
    _examined: Examined

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A line per row of data."""
        return pd.concat(self._tables, ignore_index=True)

    @property
    def changed(self) -> list[str]:
        """The variables whose mechanisms changed, most suspect first."""
        return changed_names(self.mechanisms)

    def to_dict(self) -> dict[str, Any]:
        """Return the findings, without the scores of rows, as plain values that JSON can hold."""
        return {
            field.name: getattr(self, field.name) for field in fields(self) if field.name[0] != "_"
        }

    def save_scores(self, path: PathLike) -> None:
        """Write `scores` as a .csv file."""
        files = (episode["file"] for episode in self.episodes)
        write_csv(check_result(path, [".csv"], files), vars(self).get("scores", self._tables))

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self._examined.seen.episodes)

    @cached_property
    def _marks(self) -> Marks:
        return self._timeline.marks([*self.mechanisms, *self.controller], self.episodes)

    def _drawing(self) -> "Drawing":
        from whyworld.report.evidence import evidence_drawing

        scores = self._timeline, self._tables, self._names
        return evidence_drawing(*scores, self.mechanisms, self._marks)

    def __str__(self) -> str:
        return describe(self.to_dict())

    __repr__ = __str__


def diagnose(
    fitted: Fitted,
    data: Trajectories,
    seen: Trajectories,
    against: str | None,
    false_alarm: float,
) -> Diagnosis:
    """Test every mechanism on `data`, which after any image codec is `seen`."""
    false_alarm, schema = check_false_alarm(false_alarm), fitted.manifest.data
    against = schema.reference if against is None else against
    environment = schema.environment_index(against)
    examined, pooled, each = judge(Examined(fitted, seen, environment), false_alarm)
    seen, misfit = examined.seen, misfits(fitted, seen)
    episodes = [
        {
            "file": episode.file,
            "episode": index,
            "closest": schema.environments[misfit[index].argmin()],
            **Entries(fitted, [episode], index).of(each[index]),
            "picture": picture_of([seen.episodes[index]]),
        }
        for index, episode in enumerate(data.episodes)
    ]
    whole = Entries(fitted, data.episodes, 0).of(pooled)
    if fitted.image_codec is not None:
        _point(fitted, data, whole["mechanisms"])
    # With n normal recordings, all that is sure of one more is that it tops them 1 time in n + 1.
    recordings_worth = examined.calibration.frames / data.frames
    picture = picture_of(seen.episodes)
    evidence = tuple(_evidence(fitted, pooled))
    untested = tuple(_doubts(fitted, pooled, picture is not None and picture["changed"]))
    caveats = *untested, *cautions(data.notes), *_limits(examined, false_alarm)
    return Diagnosis(
        **whole,
        against=against,
        closest=schema.environments[misfit.sum(axis=0).argmin()],
        false_alarm=false_alarm,
        supported_false_alarm=1 / (recordings_worth + 1),
        episodes=episodes,
        picture=picture,
        notes=[*evidence, *caveats],
        _tables=_RowScores(examined, _stretches(examined, pooled, each)),
        _names=fitted.manifest.names,
        _evidence=evidence,
        _untested=untested,
        _examined=examined,
    )


def onset_frame(data: Trajectories, mechanism: Mapping[str, Any]) -> np.ndarray:
    """Return the frame in which a changed mechanism's change began."""
    episode = data.episodes[mechanism["stretches"][0]["episode"]]
    return episode.observations[np.searchsorted(episode.rows, mechanism["onset"])]


def _point(fitted: Fitted, data: Trajectories, mechanisms: list[dict[str, Any]]) -> None:
    """Add where each changed variable is in the picture, in the frame of its onset."""
    for entry in mechanisms:
        entry["place"] = None
        if entry["stretches"]:
            every = places(fitted, onset_frame(data, entry))
            entry["place"] = every[fitted.manifest.names.index(entry["variable"])]


def _evidence(fitted: Fitted, finding: Finding) -> Iterator[str]:
    for action in finding.shifted[:1]:
        yield (
            f"The controller holds {fitted.sources[action]} at another level than in normal "
            "runs, for much the same motion."
        )
    for group in finding.suspects[:1]:
        if len(group) > 1:
            yield f"The evidence does not tell apart: {listing(fitted.sources[s] for s in group)}."


_REASONS = {
    Doubt.FEW_ROWS: "too few rows could be tested. A test needs several rows on end in which the "
    "variable and its causes were all recorded, at the model's rate.",
    Doubt.NEW_GROUND: "the model is surprised only where the causes are unlike any that it was "
    "fitted on, so this may be new ground rather than a change.",
    Doubt.BAD_SENSOR: "its test reads a sensor that is off, which accounts for its errors.",
    Doubt.NO_THRESHOLD: "it fits worse than in training, but the model saw too few episodes to "
    "know how much a healthy one may differ. Fit on more of them.",
}
_IN_ANOTHER_PICTURE = {
    Doubt.FEW_ROWS: "the picture has changed, and too few frames show the variable precisely "
    "enough for a test. Restore the camera and the light, or fit on recordings like this one."
}


def _doubts(fitted: Fitted, finding: Finding, picture_changed: bool) -> Iterator[str]:
    for doubt, reason in (_REASONS | _IN_ANOTHER_PICTURE if picture_changed else _REASONS).items():
        if names := [
            fitted.sources[outcome.source]
            for outcome in finding.mechanisms
            if outcome.doubt == doubt
        ]:
            yield f"Cannot tell for {listing(names)}: {reason}"


def _limits(examined: Examined, false_alarm: float) -> Iterator[str]:
    calibration = examined.calibration
    if calibration.converted:
        yield (
            "This model was saved in format 1, so its thresholds are converted ones. A new fit "
            f"adds the {Test.LEVEL} and {Test.SAME_ROW} tests, which see lasting offsets."
        )
    recordings = calibration.frames / examined.seen.frames
    if (recordings + 1) * false_alarm < 1:
        amount = (
            counted(round(recordings), "recording") if recordings >= 1 else "under one recording"
        )
        yield (
            f"The normal data amounts to {amount} of this length, too little to confirm a "
            f"false-alarm rate of {100 * false_alarm:g}%. It can confirm "
            f"{100 / (recordings + 1):.2g}%, and the thresholds are extrapolated from there."
        )


def _stretches(
    examined: Examined, pooled: Finding, each: Sequence[Finding]
) -> list[tuple[int, int]]:
    """Return the changed frames that the whole, or any one episode, shows."""
    return [
        (first + start, first + stop)
        for first, finding in ((0, pooled), *zip(examined.starts, each, strict=False))
        for outcome in finding.mechanisms
        for start, stop in (outcome.change.stretches if outcome.change else ())
    ]


@dataclass(frozen=True, eq=False)
class _RowScores:
    """Row scores are a table for each section of the recording, worked out only on demand."""

    examined: Examined
    stretches: Sequence[tuple[int, int]]

    def __iter__(self) -> Iterator[pd.DataFrame]:
        examined, recording = self.examined, self.examined.recording
        changed = np.zeros(recording.frames, np.int8)
        for start, stop in self.stretches:
            changed[start:stop] = 1
        is_long = recording.frames > recording.section
        with showing(is_long), bar("Scoring the rows", recording.frames) as advance:
            for excerpt in recording.excerpts(0, recording.frames):
                scores = row_scores(examined.calibration, excerpt.signals)[excerpt.lead :]
                flags = changed[excerpt.start : excerpt.stop].astype(int)
                overall = {"score": np.fmax.reduce(scores, axis=1), "changed": flags}
                named = zip(examined.fitted.manifest.names, scores.T, strict=True)
                pieces = examined.pieces(excerpt.start, excerpt.stop)
                yield row_table(
                    taken(examined.seen, pieces).episodes, overall, named, pieces[0].episode
                )
                advance(len(scores))
