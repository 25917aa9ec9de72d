"""Which mechanisms changed, when and by how much, in the user's names, rows and units."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whyworld.api.arguments import check_false_alarm
from whyworld.api.fitted import Fitted
from whyworld.api.frames.images import seen_through
from whyworld.api.frames.pictures import places
from whyworld.api.results.diagnosis_text import changed_names, describe
from whyworld.api.results.entries import Reading
from whyworld.api.results.long_diagnosis import Survey, in_sections
from whyworld.api.results.tables import check_result, row_table
from whyworld.api.results.viewing import Viewable
from whyworld.api.text import counted, listing
from whyworld.data.long.columns import LONG_FRAMES
from whyworld.data.trajectories import Trajectories
from whyworld.diagnosis.examination import Examiner, Outcome, Recording
from whyworld.diagnosis.likeness import costs
from whyworld.diagnosis.rows import row_scores
from whyworld.storage.files import PathLike
from whyworld.storage.tables import write_csv

if TYPE_CHECKING:
    from whyworld.report.canvas import Drawing


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Viewable):
    """The fields are the keys of `to_dict`."""

    verdict: str
    against: str
    closest: str
    false_alarm: float
    supported_false_alarm: float
    mechanisms: list[dict[str, Any]]
    inputs: list[dict[str, Any]]
    controller: list[dict[str, Any]]
    episodes: list[dict[str, Any]]
    notes: list[str]
    _tables: Iterable[pd.DataFrame]
    """The parts of `scores`."""
    _names: tuple[str, ...]
    """Of the variables, in the order of their scores."""
    _evidence: tuple[str, ...]
    """Those of the notes that support the verdict. The others are caveats."""

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A line per row of data."""
        return pd.concat(self._tables, ignore_index=True)

    @property
    def changed(self) -> list[str]:
        """The variables whose mechanisms changed, most suspect first."""
        return changed_names(self.mechanisms)

    def to_dict(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self) if one.name[0] != "_"}

    def save_scores(self, path: PathLike) -> None:
        """Write `scores` as a .csv file."""
        files = (episode["file"] for episode in self.episodes)
        write_csv(check_result(path, [".csv"], files), vars(self).get("scores", self._tables))

    def _drawing(self) -> "Drawing":
        from whyworld.api.results.plots import evidence_drawing

        return evidence_drawing(self)

    def __str__(self) -> str:
        return describe(self.to_dict())

    __repr__ = __str__


def diagnose(
    fitted: Fitted,
    data: Trajectories,
    seen: Trajectories | None,
    against: str | None,
    false_alarm: float,
) -> Diagnosis:
    """`seen` is `data` through the model's lens, where that is at hand."""
    false_alarm, schema = check_false_alarm(false_alarm), fitted.manifest.data
    against = schema.reference if against is None else against
    examiner = fitted.examiner(schema.environment_index(against), false_alarm)
    pooled, each, misfits, scores = (
        in_sections(fitted, examiner, data)
        if data.frames > LONG_FRAMES
        else _at_once(fitted, examiner, data, seen or seen_through(fitted.lens, data))
    )
    episodes = [
        {
            "file": episode.file,
            "episode": index,
            "closest": schema.environments[misfits[index].argmin()],
            **each[index],
        }
        for index, episode in enumerate(data.episodes)
    ]
    # With n normal recordings, all that is sure of one more is that it tops them 1 time in n + 1.
    recordings_worth = float(examiner.plant.limits.steps) / max(pooled.plant.steps, 1)
    whole = Reading(fitted, data.episodes, 0).outcome(pooled)
    if fitted.lens is not None:
        _point(fitted, data, whole["mechanisms"])
    evidence = _evidence(fitted, pooled)
    return Diagnosis(
        **whole,
        against=against,
        closest=schema.environments[misfits.sum(axis=0).argmin()],
        false_alarm=false_alarm,
        supported_false_alarm=1 / (recordings_worth + 1),
        episodes=episodes,
        notes=[*evidence, *_caveats(fitted, pooled, recordings_worth, false_alarm)],
        _tables=scores,
        _names=fitted.manifest.names,
        _evidence=evidence,
    )


def _at_once(fitted: Fitted, examiner: Examiner, data: Trajectories, seen: Trajectories) -> Survey:
    series = fitted.series(seen)
    recordings = examiner.prepare(series)
    outcomes = [examiner.examine([one]) for one in recordings]
    pooled = examiner.examine(recordings) if len(recordings) > 1 else outcomes[0]
    each = [
        Reading(fitted, [episode], index).outcome(outcomes[index])
        for index, episode in enumerate(data.episodes)
    ]
    misfits = costs(fitted.world, series, len(fitted.manifest.data.environments))
    scores = _row_table(fitted, examiner, data, recordings, outcomes, pooled)
    return Survey(pooled, each, misfits, [scores])


def onset_frame(data: Trajectories, mechanism: Mapping[str, Any]) -> np.ndarray:
    """Of a changed mechanism."""
    episode = data.episodes[mechanism["stretches"][0]["episode"]]
    return episode.observations[np.searchsorted(episode.rows, mechanism["onset"])]


def _point(fitted: Fitted, data: Trajectories, mechanisms: list[dict[str, Any]]) -> None:
    """Where each changed variable is in the picture, in the frame of its onset."""
    for one in mechanisms:
        one["place"] = None
        if one["stretches"]:
            every = places(fitted, onset_frame(data, one))
            one["place"] = every[fitted.manifest.names.index(one["variable"])]


def _evidence(fitted: Fitted, pooled: Outcome) -> tuple[str, ...]:
    if pooled.off_balance is None or pooled.plant.too_short:
        return ()
    return (
        f"The controller holds {fitted.manifest.data.actions[pooled.off_balance]} at another "
        "level than in normal runs, for much the same motion.",
    )


def _caveats(fitted: Fitted, pooled: Outcome, recordings: float, false_alarm: float) -> list[str]:
    names, notes = fitted.sources, []
    if pooled.plant.too_short:
        return [
            "There are too few rows with all that a mechanism reads to test any. "
            "Give a longer recording, or one with fewer missing values."
        ]
    if pooled.plant.untested.any():
        untested = listing(names[index] for index in np.flatnonzero(pooled.plant.untested))
        notes.append(f"Cannot tell for {untested}: its values, or its causes', are mostly missing.")
    if pooled.plant.strayed.any():
        strayed = listing(names[index] for index in np.flatnonzero(pooled.plant.strayed))
        notes.append(
            f"Cannot tell for {strayed}: the model is surprised only where the inputs are unlike "
            "any that it was fitted on, so this may be new ground rather than a change."
        )
    if (recordings + 1) * false_alarm < 1:
        amount = (
            counted(round(recordings), "recording") if recordings >= 1 else "under one recording"
        )
        notes.append(
            f"The normal data amounts to {amount} of this length, too little to confirm a "
            f"false-alarm rate of {100 * false_alarm:g}%. The limits are extrapolated."
        )
    return notes


def _row_table(
    fitted: Fitted,
    examiner: Examiner,
    data: Trajectories,
    recordings: Sequence[Recording],
    outcomes: Sequence[Outcome],
    pooled: Outcome,
) -> pd.DataFrame:
    limits, clock = examiner.plant.limits, fitted.world.clock
    scores = np.concatenate([row_scores(one.plant, limits, clock) for one in recordings])
    each = [one.plant.flags(len(e)) for one, e in zip(outcomes, data.episodes, strict=True)]
    own = {
        "score": np.fmax.reduce(scores, axis=1),
        "changed": np.concatenate(each) | pooled.plant.flags(len(scores)),
    }
    return row_table(data.episodes, own, zip(fitted.manifest.names, scores.T, strict=True))
