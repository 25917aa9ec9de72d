"""Which mechanisms changed, when and by how much, in the user's names, rows and units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whyworld.api.arguments import check_false_alarm
from whyworld.api.fitted import Fitted
from whyworld.api.frames.pictures import places
from whyworld.api.results.diagnosis_text import changed_names, describe
from whyworld.api.results.tables import check_result, row_table
from whyworld.api.results.viewing import Viewable
from whyworld.api.text import counted, listing, number
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.diagnosis.evidence import Finding
from whyworld.diagnosis.examination import Examiner, Outcome, Recording
from whyworld.diagnosis.likeness import costs
from whyworld.diagnosis.rows import row_scores
from whyworld.storage.files import PathLike
from whyworld.storage.tables import write_csv

if TYPE_CHECKING:
    from whyworld.report.canvas import Drawing


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Viewable):
    """The fields are the keys of `to_dict`, but for `scores`, which has a line per row of data."""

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
    scores: pd.DataFrame
    _names: tuple[str, ...]
    """Of the variables, in the order of their scores."""
    _evidence: tuple[str, ...]
    """Those of the notes that support the verdict. The others are caveats."""

    @property
    def changed(self) -> list[str]:
        """The variables whose mechanisms changed, most suspect first."""
        return changed_names(self.mechanisms)

    def to_dict(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name != "scores" and not name.startswith("_")
        }

    def save_scores(self, path: PathLike) -> None:
        """Write `scores` as a .csv file."""
        files = (episode["file"] for episode in self.episodes)
        write_csv(check_result(path, [".csv"], files), self.scores)

    def _drawing(self) -> "Drawing":
        from whyworld.api.results.plots import evidence_drawing

        return evidence_drawing(self)

    def __str__(self) -> str:
        return describe(self.to_dict())

    __repr__ = __str__


def diagnose(
    fitted: Fitted, data: Trajectories, seen: Trajectories, against: str | None, false_alarm: float
) -> Diagnosis:
    """`seen` is `data` through the model's lens."""
    false_alarm, schema = check_false_alarm(false_alarm), fitted.manifest.data
    against = schema.reference if against is None else against
    examiner = fitted.examiner(schema.environment_index(against), false_alarm)
    series = fitted.series(seen)
    recordings = examiner.prepare(series)
    outcomes = [examiner.examine([one]) for one in recordings]
    pooled = examiner.examine(recordings) if len(recordings) > 1 else outcomes[0]
    misfits = costs(fitted.world, series, len(schema.environments))
    episodes = [
        {
            "file": episode.file,
            "episode": index,
            "closest": schema.environments[misfits[index].argmin()],
            **_Reading(fitted, [episode], index).outcome(outcomes[index]),
        }
        for index, episode in enumerate(data.episodes)
    ]
    # With n normal recordings, all that is sure of one more is that it tops them 1 time in n + 1.
    recordings_worth = float(examiner.plant.limits.steps) / max(pooled.plant.steps, 1)
    whole = _Reading(fitted, data.episodes, 0).outcome(pooled)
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
        scores=_row_table(fitted, examiner, data, recordings, outcomes, pooled),
        _names=fitted.manifest.names,
        _evidence=evidence,
    )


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


@dataclass(frozen=True)
class _Reading:
    """From frames that run on through these episodes to rows of their files."""

    fitted: Fitted
    episodes: Sequence[Episode]
    first_number: int

    def outcome(self, outcome: Outcome) -> dict[str, Any]:
        names, latents = self.fitted.sources, len(outcome.plant.scores)
        inputs = [
            {
                "name": names[index],
                "score": number(outcome.inputs[index]),
                "effect": number(outcome.effects.get(int(index), np.nan)),
            }
            for index in np.argsort(-outcome.inputs, kind="stable")
        ]
        driven = {names[latents + action] for action in self.fitted.driven}
        rules = [] if outcome.controller is None else self._entries(outcome.controller, latents)
        return {
            "verdict": outcome.plant.verdict,
            "mechanisms": self._entries(outcome.plant, 0),
            "inputs": inputs,
            "controller": [one for one in rules if one["variable"] in driven],
        }

    def _entries(self, finding: Finding, first_source: int) -> list[dict[str, Any]]:
        """The finding's own sources begin at `first_source` of the model's, and go round."""
        names = np.roll(np.array(self.fitted.sources, object), -first_source)
        spreads = np.roll(self.fitted.source_spreads, -first_source)
        entries = []
        for index in np.lexsort((-finding.scores, ~finding.changed)):
            changed, account = bool(finding.changed[index]), finding.accounts[index]
            stretches = [s for span in account.stretches if changed for s in self._stretches(*span)]
            culprit = account.culprit if changed else None
            entries.append(
                {
                    "variable": names[index],
                    "changed": changed,
                    "verdict": finding.verdict_of(index),
                    "score": number(finding.scores[index]),
                    "size": number(account.size * spreads[index]),
                    "onset": stretches[0]["start"] if stretches else None,
                    **(self._onset_date(stretches[0]) if stretches else {}),
                    "stretches": stretches,
                    "shape": ("drift" if account.drifts else "step") if changed else None,
                    "input": None if culprit is None else names[culprit],
                    "effect": None if culprit is None else number(account.effects[culprit]),
                }
            )
        return entries

    def _onset_date(self, first: dict[str, int]) -> dict[str, str]:
        episode = self.episodes[first["episode"] - self.first_number]
        dates = episode.dates(episode.times)
        frame = np.searchsorted(episode.rows, first["start"])
        return {} if dates is None else {"onset_date": dates.iloc[frame].isoformat()}

    def _stretches(self, start: int, stop: int) -> list[dict[str, int]]:
        found = []
        for index, episode in enumerate(self.episodes, self.first_number):
            if rows := episode.rows[max(start, 0) : max(stop, 0)].tolist():
                found.append({"episode": index, "start": rows[0], "stop": rows[-1] + 1})
            start, stop = start - len(episode), stop - len(episode)
        return found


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
    def flags(finding: Finding, frames: int) -> np.ndarray:
        result = np.zeros(frames, int)
        for account in finding.accounts:
            for start, stop in account.stretches:
                result[start:stop] = 1
        return result

    limits, clock = examiner.plant.limits, fitted.world.clock
    scores = np.concatenate([row_scores(one.plant, limits, clock) for one in recordings])
    each = [flags(one.plant, len(e)) for one, e in zip(outcomes, data.episodes, strict=True)]
    own = {
        "score": np.fmax.reduce(scores, axis=1),
        "changed": np.concatenate(each) | flags(pooled.plant, len(scores)),
    }
    return row_table(data.episodes, own, zip(fitted.manifest.names, scores.T, strict=True))
