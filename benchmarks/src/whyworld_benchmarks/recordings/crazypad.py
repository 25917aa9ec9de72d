"""CrazyPAD (Masalimov et al., 2024): flights of a quadrotor with one propeller cut."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from scipy import stats

import whyworld
from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.findings import Finding, alarms, watch_figures
from whyworld_benchmarks.recordings.normal import false_alarms
from whyworld_benchmarks.runs import by_file, leave_one_out, subset
from whyworld_benchmarks.suite import FALSE_ALARM, OURS, Columns, Trial, merged, pooled, scored
from whyworld_benchmarks.table import Figures

AIRBORNE = {
    "observations": "stateEstimate.*,pm.vbatMV",
    "actions": "motor.*",
    "where": "motor.m1 > 0",
}
_CUTS = {size: f"cut_M3_{size:g}mm" for size in (1.0, 1.5, 2.0, 2.5, 3.0)}
_CUT_MOTOR = "motor.m3"
_CLEAR_CUT = 2.0
_FACTORS = (1.2, 0.8)


def crazypad(folder: Path, trial: Trial) -> Columns:
    folders = [folder / "flights" / name for name in ("normal", *_CUTS.values())]
    data = whyworld.read(folders, **AIRBORNE)
    normal = by_file(data, "normal")
    cuts = [(size, flight) for size, name in _CUTS.items() for flight in by_file(data, name)]
    model = trial.fit("all normal flights", normal)
    on_cuts = trial.findings(model, normal, [flight for _, flight in cuts])
    watched = watch_figures(model, [one for _, one in cuts], FALSE_ALARM, where=AIRBORNE["where"])

    edits = [(motor, factor) for motor in data.schema.actions for factor in _FACTORS]
    on_normal, on_edited = [], []
    for number, (others, flight) in enumerate(leave_one_out(normal), 1):
        model = trial.fit(f"without normal flight {number} of {len(normal)}", others)
        on_normal.append(trial.findings(model, others, [flight]))
        edited = [rescaled(flight, *edit) for edit in edits]
        # DoWhy cannot name an input, and would take minutes over these.
        on_edited.append(trial.findings(model, others, edited, outside=False))
    return merged(
        scored(on_cuts, lambda found: cut_figures([size for size, _ in cuts], found)),
        scored(pooled(on_edited), lambda found: rescaling_figures(edits * len(normal), found)),
        scored(pooled(on_normal), lambda found: false_alarms("left-out normal flights", found)),
        {OURS: watched},
    )


def rescaled(flight: Trajectories, motor: str, factor: float) -> Trajectories:
    """The same flight, had that motor needed `factor` times the command for the same thrust."""
    factors = np.where(np.array(flight.schema.actions) == motor, factor, 1.0)
    return subset(flight, (replace(one, actions=one.actions * factors) for one in flight.episodes))


def cut_figures(sizes: Sequence[float], findings: Sequence[Finding]) -> Figures:
    flights = list(zip(sizes, findings, strict=True))
    groups = {f"cuts of {_CLEAR_CUT:g} mm or more": [f for s, f in flights if s >= _CLEAR_CUT]}
    for size in sorted({size for size in sizes if size < _CLEAR_CUT}, reverse=True):
        groups[f"cuts of {size:g} mm"] = [f for s, f in flights if s == size]
    figures: Figures = {}
    for name, group in groups.items():
        figures |= _blame(name, "m3", "weaker", [(one, _CUT_MOTOR, -1) for one in group])
    effects = [(s, effect) for s, f in flights if (effect := f.effects.get(_CUT_MOTOR)) is not None]
    for size in sorted(set(sizes)):
        own = [100 * effect for s, effect in effects if s == size]
        figures[f"change in m3's effect (%), cuts of {size:g} mm"] = median(own) if own else None
    agreement = None
    if effects and np.ptp(effects, axis=0).all():
        agreement = -float(np.corrcoef(stats.rankdata(effects, axis=0).T)[0, 1])
    return figures | {"rank correlation of the cut with the effect lost": agreement}


def rescaling_figures(edits: Sequence[tuple[str, float]], findings: Sequence[Finding]) -> Figures:
    figures: Figures = {}
    for factor in _FACTORS:
        # A command that is logged too high seems to do less.
        sign, word = (-1, "weaker") if factor > 1 else (1, "stronger")
        pairs = zip(edits, findings, strict=True)
        cases = [(finding, motor, sign) for (motor, own), finding in pairs if own == factor]
        figures |= _blame(f"a motor's log times {factor:g}", "it", word, cases)
    return figures


def _blame(what: str, who: str, how: str, cases: Sequence[tuple[Finding, str, int]]) -> Figures:
    """Each case is a finding, the motor at fault and the sign of the change in its effect."""
    findings = [finding for finding, _, _ in cases]
    first = [(f, motor, sign) for f, motor, sign in cases if f.alarm and f.first_input == motor]
    signed = sum(sign * (f.effects.get(motor) or 0) > 0 for f, motor, sign in first)
    names_inputs = any(finding.first_input for finding in findings)
    sizes_effects = any(finding.effects for finding in findings)
    count = len(cases)
    return {
        f"{what}, changed, of {count}": alarms(findings),
        f"{what}, changed with {who} first, of {count}": len(first) if names_inputs else None,
        f"{what}, also as {how}, of {count}": signed if sizes_effects else None,
    }
