"""What was found, as the entries of a diagnosis."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from whyworld.api.fitted import Fitted
from whyworld.api.text import number
from whyworld.data.trajectories import Episode
from whyworld.diagnosis.evidence import Finding
from whyworld.diagnosis.examination import Outcome


@dataclass(frozen=True)
class Reading:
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
                    **self.when(stretches),
                    "shape": ("drift" if account.drifts else "step") if changed else None,
                    "input": None if culprit is None else names[culprit],
                    "effect": None if culprit is None else number(account.effects[culprit]),
                }
            )
        return entries

    def when(self, stretches: list[dict[str, int]]) -> dict[str, Any]:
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
