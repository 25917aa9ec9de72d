"""The outcomes and the scores of an input that is diagnosed a section at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from whyworld.api.fitted import Fitted
from whyworld.api.frames.images import seen_through
from whyworld.api.results.entries import Reading
from whyworld.api.results.tables import row_table
from whyworld.data.long.stretches import Piece, Stretch, frames_in, sections_of, taken
from whyworld.data.trajectories import Trajectories
from whyworld.diagnosis.evidence import Finding
from whyworld.diagnosis.examination import Examiner, Outcome, Recording
from whyworld.diagnosis.likeness import costs
from whyworld.diagnosis.rows import row_scores
from whyworld.diagnosis.sections import among, lead_frames, merged, prepared, section_frames
from whyworld.spec.progress import bar, showing

_FRAMES_FOR_LIKENESS = 4096
_Entry = dict[str, Any]


class Survey(NamedTuple):
    pooled: Outcome
    episodes: list[_Entry]
    """Each one's verdict, mechanisms, inputs and controller."""
    misfits: Float[np.ndarray, "episode environment"]
    scores: "Sequence[pd.DataFrame] | RowScores"


def in_sections(fitted: Fitted, examiner: Examiner, data: Trajectories) -> Survey:
    examiner, environments = among(examiner, data.frames), len(fitted.manifest.data.environments)
    sections = list(sections_of(data, section_frames(examiner)))
    outcomes, shared, misfits = [], {}, np.zeros((len(data), environments))
    with bar("Testing the mechanisms", data.frames) as advance:
        for section in sections:
            recordings = _recordings(fitted, examiner, data, section)
            outcomes.append(examiner.examine(recordings))
            if len(section) > 1:
                shared |= _each(fitted, examiner, data, section, recordings, outcomes[-1])
            firsts = [one.series for one in recordings]
            few = slice(_FRAMES_FOR_LIKENESS)
            firsts = [
                one._replace(values=one.values[few], actions=one.actions[few]) for one in firsts
            ]
            weights = [p.frames / len(one.values) for p, one in zip(section, firsts, strict=True)]
            own = costs(fitted.world, firsts, environments) * np.array(weights)[:, None]
            misfits[[piece.episode for piece in section]] += own
            advance(frames_in(section))

    sizes = list(map(frames_in, sections))
    for number, group in groupby(range(len(sections)), lambda at: sections[at][0].episode):
        if number not in shared:
            places = list(group)
            outcome = merged([outcomes[at] for at in places], [sizes[at] for at in places])
            shared[number] = Reading(fitted, [data.episodes[number]], number).outcome(outcome)
    pooled = merged(outcomes, sizes)
    scores = RowScores(fitted, examiner, data, sections, pooled.plant)
    return Survey(pooled, [shared[number] for number in range(len(data))], misfits, scores)


def _recordings(
    fitted: Fitted, examiner: Examiner, data: Trajectories, section: Stretch
) -> list[Recording]:
    leads = [min(piece.start, lead_frames(examiner)) for piece in section]
    wider = (
        Piece(at, start - lead, stop)
        for (at, start, stop), lead in zip(section, leads, strict=True)
    )
    with showing(False):
        seen = seen_through(fitted.lens, taken(data, wider))
    return prepared(examiner, fitted.series(seen), leads)


def _each(
    fitted: Fitted,
    examiner: Examiner,
    data: Trajectories,
    section: Stretch,
    recordings: Sequence[Recording],
    outcome: Outcome,
) -> dict[int, _Entry]:
    """Short episodes are too many to examine one by one. Each has its own stretches, and else
    shares the entries of those of its section that were changed, or of those that were not."""
    numbers = [piece.episode for piece in section]
    reading = Reading(fitted, [data.episodes[at] for at in numbers], numbers[0])
    whole, touched = reading.outcome(outcome), defaultdict(lambda: defaultdict(list))
    for entry in whole["mechanisms"] + whole["controller"]:
        for stretch in entry["stretches"]:
            touched[stretch["episode"]][entry["variable"]].append(stretch)
    rest = [one for at, one in zip(numbers, recordings, strict=True) if at not in touched]
    usual = reading.outcome(examiner.examine(rest)) if touched and rest else whole
    usual = usual | {key: [*map(_unchanged, usual[key])] for key in ("mechanisms", "controller")}
    usual["verdict"] = usual["verdict"] if usual["verdict"] != "changed" else "unchanged"
    calm = {one["variable"]: one for one in usual["mechanisms"] + usual["controller"]}

    def narrowed(stretches: dict[str, list[dict[str, int]]]) -> _Entry:
        own = {}
        for key in ("mechanisms", "controller"):
            found = [one for one in whole[key] if one["variable"] in stretches]
            own[key] = [one | reading.when(stretches[one["variable"]]) for one in found]
            others = (one for one in whole[key] if one["variable"] not in stretches)
            own[key] += [calm.get(one["variable"]) or _unchanged(one) for one in others]
        is_changed = any(one["changed"] for one in own["mechanisms"])
        return whole | own | {"verdict": "changed" if is_changed else usual["verdict"]}

    return {at: narrowed(touched[at]) if at in touched else usual for at in numbers}


def _unchanged(entry: _Entry) -> _Entry:
    """For an episode outside its stretches, of which its figures say nothing."""
    if not entry["changed"]:
        return entry
    absent = dict.fromkeys(("size", "onset", "shape", "input", "effect"))
    entry = {key: value for key, value in entry.items() if key != "onset_date"}
    return (
        entry | absent | {"changed": False, "verdict": "unchanged", "score": 0.0, "stretches": []}
    )


@dataclass(frozen=True, eq=False)
class RowScores:
    """A table for each section, worked out only if it is asked for."""

    fitted: Fitted
    examiner: Examiner
    data: Trajectories
    sections: Sequence[Stretch]
    pooled: Finding

    def __iter__(self) -> Iterator[pd.DataFrame]:
        flags, first = self.pooled.flags(self.data.frames), 0
        limits, clock = self.examiner.plant.limits, self.fitted.world.clock
        with bar("Scoring the rows", self.data.frames) as advance:
            for section in self.sections:
                recordings = _recordings(self.fitted, self.examiner, self.data, section)
                scores = np.concatenate(
                    [row_scores(one.plant, limits, clock) for one in recordings]
                )
                own = {
                    "score": np.fmax.reduce(scores, axis=1),
                    "changed": flags[first : first + len(scores)],
                }
                named = zip(self.fitted.manifest.names, scores.T, strict=True)
                yield row_table(taken(self.data, section).episodes, own, named, section[0].episode)
                first += len(scores)
                advance(len(scores))
