"""Which mechanisms changed, when and by how much, in the user's names, rows and units."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from whyworld.api.fitted import Fitted
from whyworld.api.tables import row_table
from whyworld.api.text import counted, lines, listing, number, table
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.diagnosis.evidence import Evidence, Finding, weigh
from whyworld.spec.errors import SettingError
from whyworld.storage.files import PathLike, check_output
from whyworld.storage.tables import write_csv

_ROWS_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The fields are the keys of `to_dict`, but for `scores`, which has a line per row of data."""

    verdict: str
    against: str
    false_alarm: float
    mechanisms: list[dict[str, Any]]
    inputs: list[dict[str, Any]]
    episodes: list[dict[str, Any]]
    notes: list[str]
    scores: pd.DataFrame

    @property
    def changed(self) -> list[str]:
        """The variables whose mechanisms changed, most suspect first."""
        return _changed(self.mechanisms)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "scores"}

    def save_scores(self, path: PathLike) -> None:
        """Write `scores` as a .csv file."""
        write_csv(check_output(path, [".csv"]), self.scores)

    def __str__(self) -> str:
        named = f": {listing(self.changed)}" if self.changed else ""
        shown = self.mechanisms[: max(_ROWS_SHOWN, len(self.changed))]
        rows = [
            (
                one["variable"],
                "yes" if one["changed"] else "no",
                one["score"],
                one["size"],
                one["onset"],
            )
            for one in shown
        ]
        text = [
            f"{self.verdict.capitalize()}{named}",
            f"Against {self.against}, at a false-alarm rate of {100 * self.false_alarm:g}%.",
            "",
            *table(("mechanism", "changed", "score", "size", "from row"), rows),
            *_more(len(self.mechanisms) - len(shown), "mechanism"),
        ]
        if self.changed:
            suspects = listing(one["name"] for one in self.inputs[:3])
            text += ["", f"Inputs whose effect changed most: {suspects}"]
        if len(self.episodes) > 1:
            rows = [
                (
                    one["episode"],
                    one["file"],
                    one["verdict"],
                    listing(_changed(one["mechanisms"]), 5),
                )
                for one in self.episodes[: 2 * _ROWS_SHOWN]
            ]
            text += ["", *table(("episode", "file", "verdict", "changed"), rows)]
            text += _more(len(self.episodes) - len(rows), "episode")
        return lines(*text, *([""] if self.notes else []), *self.notes)

    __repr__ = __str__


def diagnose(
    fitted: Fitted, data: Trajectories, against: str | None, false_alarm: float
) -> Diagnosis:
    if not isinstance(false_alarm, Real) or not 0 < false_alarm < 1:
        raise SettingError(
            f"--false-alarm is a rate between 0 and 1, like 0.01, not {false_alarm}."
        )
    schema = fitted.manifest.data
    against = schema.reference if against is None else against
    series = fitted.series(data, [against] * len(data))
    evidence = weigh(
        fitted.world, fitted.calibration, series, schema.environment_index(against), false_alarm
    )
    onsets = [_onset_rows(*pair) for pair in zip(evidence.episodes, data.episodes, strict=True)]
    episodes = [
        {"file": data.episodes[index].file, "episode": index, **_describe(fitted, finding, rows)}
        for index, (finding, rows) in enumerate(zip(evidence.episodes, onsets, strict=True))
    ]
    # Rows count within a file, so the pooled onset is that of the first episode to have one.
    first = [
        next((row for row in rows if row is not None), None) if changed else None
        for changed, rows in zip(evidence.pooled.changed, zip(*onsets, strict=True), strict=True)
    ]
    return Diagnosis(
        **_describe(fitted, evidence.pooled, first),
        against=against,
        false_alarm=float(false_alarm),
        episodes=episodes,
        notes=list(evidence.notes),
        scores=_row_scores(evidence, data, fitted.manifest.names),
    )


def _describe(fitted: Fitted, finding: Finding, onsets: Sequence[int | None]) -> dict[str, Any]:
    names = fitted.manifest.names
    sources = (*names, *fitted.manifest.data.actions)
    sizes = finding.sizes * np.array(fitted.units.spread)
    mechanisms = [
        {
            "variable": names[index],
            "changed": bool(finding.changed[index]),
            "score": number(finding.scores[index]),
            "size": number(sizes[index]),
            "onset": onsets[index],
        }
        for index in np.lexsort((-finding.scores, ~finding.changed))
    ]
    inputs = [
        {"name": sources[index], "score": number(finding.inputs[index])}
        for index in np.argsort(-finding.inputs, kind="stable")
    ]
    return {"verdict": finding.verdict, "mechanisms": mechanisms, "inputs": inputs}


def _onset_rows(finding: Finding, episode: Episode) -> list[int | None]:
    return [int(episode.rows[frame]) if frame >= 0 else None for frame in finding.onsets]


def _row_scores(evidence: Evidence, data: Trajectories, names: Sequence[str]) -> pd.DataFrame:
    scores = np.concatenate(evidence.row_scores)
    own = {
        "score": np.fmax.reduce(scores, axis=1),
        "changed": np.concatenate(evidence.row_changed).astype(int),
    }
    return row_table(data.episodes, own, zip(names, scores.T, strict=True))


def _changed(mechanisms: Sequence[dict[str, Any]]) -> list[str]:
    return [one["variable"] for one in mechanisms if one["changed"]]


def _more(count: int, noun: str) -> list[str]:
    return [f"... and {counted(count, f'more {noun}')}, which --json lists"] if count else []
