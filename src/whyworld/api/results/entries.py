"""What was found, as the entries of a diagnosis."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from whyworld.api.fitted import Fitted
from whyworld.data.trajectories import Episode
from whyworld.diagnosis.attribution import Finding, Outcome
from whyworld.report.text import number


@dataclass(frozen=True)
class Entries:
    """Entries put a finding in the user's names and units, and in the rows of their files."""

    fitted: Fitted
    episodes: Sequence[Episode]
    """Those that the finding's frames run through."""
    first_number: int

    def of(self, finding: Finding) -> dict[str, Any]:
        """Return the keys of a diagnosis that come from this finding."""
        names = self.fitted.sources
        return {
            "verdict": finding.verdict,
            "mechanisms": [*map(self._entry, finding.mechanisms)],
            "suspects": [[names[source] for source in group] for group in finding.suspects],
            "inputs": [
                {"name": names[source], "score": number(score), "effect": number(effect)}
                for source, score, effect in finding.inputs
            ],
            "controller": [*map(self._entry, finding.controllers)],
        }

    def _entry(self, outcome: Outcome) -> dict[str, Any]:
        change = outcome.change
        stretches = (
            [s for span in change.stretches for s in self._stretches(*span)] if change else []
        )
        return {
            "variable": self.fitted.sources[outcome.source],
            "changed": change is not None,
            "verdict": outcome.verdict,
            **measures(self.fitted, outcome),
            "judged": number(outcome.judged),
            **self._when(stretches),
            "shape": change and ("drift" if change.drifts else "step"),
        }

    def _when(self, stretches: list[dict[str, int]]) -> dict[str, Any]:
        if not stretches:
            return {"onset": None, "stretches": []}
        onset = stretches[0]["start"]
        episode = self.episodes[stretches[0]["episode"] - self.first_number]
        frame = int(np.searchsorted(episode.rows, onset))
        dates = episode.dates(None if episode.times is None else episode.times[frame : frame + 1])
        dated = {} if dates is None else {"onset_date": dates.iloc[0].isoformat()}
        return {"onset": onset, **dated, "stretches": stretches}

    @cached_property
    def _starts(self) -> list[int]:
        return np.cumsum([0, *map(len, self.episodes)]).tolist()

    def _stretches(self, start: int, stop: int) -> list[dict[str, int]]:
        found, starts = [], self._starts
        for at in range(
            bisect_right(starts, start) - 1, bisect_left(starts, stop, hi=len(starts) - 1)
        ):
            rows = self.episodes[at].rows[max(start - starts[at], 0) : stop - starts[at]]
            if len(rows):
                span = {"start": int(rows[0]), "stop": int(rows[-1]) + 1}
                found.append({"episode": self.first_number + at, **span})
        return found


def measures(fitted: Fitted, outcome: Outcome) -> dict[str, Any]:
    """Return the keys that a diagnosis's mechanism and a monitor's alarm share."""
    effects = outcome.change.effects if outcome.change else {}
    source, effect = next(iter(effects.items()), (None, np.nan))
    return {
        "score": number(outcome.score),
        "test": outcome.test and str(outcome.test),
        "fault": outcome.fault and str(outcome.fault),
        "size": number(outcome.size * fitted.source_spreads[outcome.source]),
        "input": None if source is None else fitted.sources[source],
        "effect": number(effect),
    }
