"""False alarms, faults caught, ranks and delays of detectors, on recordings of known truth."""

from collections.abc import Collection, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

from whyworld.diagnosis import baselines


class Answer(NamedTuple):
    """An answer is what one detector says of one recording."""

    verdict: str
    score: float
    ranking: Sequence[str]
    """Columns, the most suspect first."""
    alarm: int | None
    """The row of the first."""


class LabelledRun(NamedTuple):
    """A labelled run is the truth about a recording, and each detector's answer."""

    file: str
    is_faulty: bool
    culprits: Collection[str]
    onset: int
    """The row that a delay counts from."""
    ours: Answer
    baselines: Mapping[tuple[str, int], Answer]
    """By monitor and window."""

    def entry(self, answer: Answer) -> dict[str, Any]:
        """Return an answer beside the truth, with the culprit's rank and the delay."""
        ranks = (rank for rank, name in enumerate(answer.ranking, 1) if name in self.culprits)
        is_caught = self.is_faulty and answer.alarm is not None
        return {
            "file": self.file,
            "truth": "faulty" if self.is_faulty else "healthy",
            "verdict": answer.verdict,
            "score": answer.score,
            "first": answer.ranking[0],
            "rank": next(ranks, None),
            "alarm": answer.alarm,
            "delay": (answer.alarm or 0) - self.onset if is_caught else None,
        }


def detector_totals(runs: Sequence[LabelledRun]) -> list[dict[str, Any]]:
    """Return the model's totals, and then each baseline's at its best window by Youden's J."""
    faulty = sum(run.is_faulty for run in runs)

    def merit(totals: Mapping[str, Any]) -> tuple[float, int]:
        youden = totals["caught"] / faulty - totals["false_alarms"] / (len(runs) - faulty)
        return youden, totals["culprit_first"] or 0

    detectors = [_totals("whyworld", None, runs, [run.ours for run in runs])]
    for name in baselines.NAMES if runs[0].baselines else ():
        tried = [
            _totals(name, window, runs, [run.baselines[name, window] for run in runs])
            for window in baselines.WINDOWS.tolist()
        ]
        detectors.append(max(tried, key=merit))
    return detectors


def _totals(
    name: str, window: int | None, runs: Sequence[LabelledRun], answers: Sequence[Answer]
) -> dict[str, Any]:
    entries = [*map(LabelledRun.entry, runs, answers)]
    alarms = [entry for entry in entries if entry["verdict"] == "changed"]
    caught = [entry for entry in alarms if entry["truth"] == "faulty"]
    ranks = [entry["rank"] for entry in caught if entry["rank"] is not None]
    delays = [entry["delay"] for entry in caught if entry["delay"] is not None]
    # An alarm before the fault is no quicker an answer to it.
    delays = [delay for delay in delays if delay >= 0]
    return {
        "name": name,
        "window": window,
        "false_alarms": len(alarms) - len(caught),
        "caught": len(caught),
        "culprit_first": ranks.count(1) if any(run.culprits for run in runs) else None,
        "median_rank": median(ranks) if ranks else None,
        "median_delay": median(delays) if delays else None,
        "cannot_tell": sum(entry["verdict"] == "cannot tell" for entry in entries),
    }
