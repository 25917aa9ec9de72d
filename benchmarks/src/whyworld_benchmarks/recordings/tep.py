"""The Tennessee Eastman process (Downs and Vogel, 1993), as simulated by Russell et al. (2000)."""

from collections.abc import Sequence
from pathlib import Path

import whyworld
from whyworld_benchmarks.findings import Finding, alarms, watch_figures
from whyworld_benchmarks.recordings.normal import false_alarms
from whyworld_benchmarks.suite import FALSE_ALARM, OURS, Columns, Trial, merged, scored
from whyworld_benchmarks.table import Figures

TEP_COLUMNS = {"observations": "1-41", "actions": "42-52"}
# The measured columns nearest to where each fault enters (model-labelled).
_LABELS = {4: ("c21", "c9"), 5: ("c22",), 6: ("c1",), 7: ("c4",), 10: ("c18",), 14: ("c21",)}
_STEP_FAULTS = (4, 5, 6, 7)
_FIRST_FAULTY_ROW = 160
_ONSET_TOLERANCE = 10


def normal_run(folder: Path) -> whyworld.Trajectories:
    return whyworld.read(folder / "d00.dat", transpose=True, **TEP_COLUMNS)


def tep(folder: Path, trial: Trial) -> Columns:
    normal = normal_run(folder)
    runs = [whyworld.read(folder / f"d{fault:02}_te.dat", **TEP_COLUMNS) for fault in (0, *_LABELS)]
    model = trial.fit("d00.dat", normal)
    return merged(
        scored(
            trial.findings(model, [normal], runs),
            lambda found: fault_figures(found[1:]) | false_alarms("normal test runs", found[:1]),
        ),
        {OURS: watch_figures(model, runs[1:], FALSE_ALARM)},
    )


def fault_figures(findings: Sequence[Finding]) -> Figures:
    """A fault that is not called changed is a miss, wherever its column ranks."""
    details: Figures = {}
    caught, timely = [], 0
    for (fault, labels), finding in zip(_LABELS.items(), findings, strict=True):
        label = min(labels, key=finding.ranks.__getitem__)
        onset = finding.onsets.get(label) if finding.alarm else None
        late = None if onset is None else onset - _FIRST_FAULTY_ROW
        details[f"fault {fault}, rank of the labelled column"] = finding.ranks[label]
        details[f"fault {fault}, mechanisms named"] = len(finding.named)
        details[f"fault {fault}, onset error (rows)"] = late
        caught += [finding.ranks[label]] if finding.alarm else []
        timely += fault in _STEP_FAULTS and late is not None and abs(late) <= _ONSET_TOLERANCE
    count = len(findings)
    return {
        f"faults called changed, of {count}": alarms(findings),
        f"changed, labelled column first, of {count}": sum(rank == 1 for rank in caught),
        f"changed, labelled column in the first 3, of {count}": sum(rank <= 3 for rank in caught),
        "most mechanisms named for a fault": max(len(finding.named) for finding in findings),
        f"onsets within {_ONSET_TOLERANCE} rows, of faults 4 to 7": timely,
        **details,
    }
