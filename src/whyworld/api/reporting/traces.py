"""The signals that a report shows, beside what each one's test expected, in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.api.examining import Examined
from whyworld.api.results.diagnosis import Diagnosis
from whyworld.core.kinds import Angle
from whyworld.data.kinds.parts import joined
from whyworld.diagnosis.residuals import SURPRISE, Regression, Test
from whyworld.diagnosis.signals import History
from whyworld.report.opening import MOST_SHOWN
from whyworld.report.signals import Expectation, Trace
from whyworld.report.timeline import Binned, Entry

_BASES = {
    Test.ONE_STEP: "from the step before",
    Test.LEVEL: "from its causes",
    Test.SAME_ROW: "from the other columns",
    Test.COMMAND: "for the same motion",
    Test.CONTROLLER: "of its controller",
}


class _Wanted(NamedTuple):
    role: str
    regression: Regression | None
    stretches: Sequence[Entry]


def traces_of(diagnosis: Diagnosis) -> list[Trace]:
    """Return the first changed variables with their blamed inputs, or else the first variable."""
    examined, timeline = diagnosis._examined, diagnosis._timeline
    wanted = _wanted(examined, diagnosis)
    angles = examined.fitted.manifest.data.angles
    # The recorded and expected values, each with its sine if it is an angle, and two more.
    bins = {name: Binned(timeline, 6) for name in wanted}
    for excerpt in examined.recording.excerpts(0, timeline.frames):
        history = excerpt.history(examined.calibration)
        for name, (_, regression, _) in wanted.items():
            recorded, expected, *rest = _columns(examined, history, name, regression)
            parts = (
                *_on_circle(recorded, angles.get(name)),
                *_on_circle(expected, angles.get(name)),
            )
            table = np.column_stack([*parts, *rest])[excerpt.lead :]
            bins[name].add(np.arange(excerpt.start, excerpt.stop), table)
    return [_trace(name, wanted[name], bins[name], angles.get(name)) for name in wanted]


def _wanted(examined: Examined, diagnosis: Diagnosis) -> dict[str, _Wanted]:
    sources, found = examined.fitted.sources, dict[str, _Wanted]()
    changed = [e for e in (*diagnosis.mechanisms, *diagnosis.controller) if e["changed"]]
    judged = [entry for entry in diagnosis.mechanisms if entry["verdict"] == "unchanged"]
    nearest = sorted(judged, key=lambda entry: -(entry["score"] or 0))[:1]
    shown = changed[:MOST_SHOWN] or nearest or diagnosis.mechanisms[:1]
    for entry in shown:
        name, stretches = entry["variable"], diagnosis._marks[entry["variable"]]
        tests = {
            sources[regression.target.source]: regression
            for regression in examined.calibration.regressions
            if sources[regression.subject] == name and regression.test == entry["test"]
        }
        found[name] = _Wanted("", tests.get(name), stretches)
        # A command's test is of the action that holds the variable.
        for cause in [entry["input"]] if entry["input"] else tests:
            role = ", its input" if cause not in tests else ", which holds it"
            if cause not in found:
                found[cause] = _Wanted(role, tests.get(cause), stretches)
    return found


def _columns(
    examined: Examined, history: History, name: str, regression: Regression | None
) -> Float[np.ndarray, "4 time"]:
    """Return what was recorded and expected, their difference and its usual bound."""
    fitted, schema = examined.fitted, examined.fitted.manifest.data
    places, units = schema.places(fitted.sources)[name], fitted.source_units
    centre, spread = np.array(units.centre)[places], np.array(units.spread)[places]
    standard, found = history.signals.values[:, places], np.full((4, len(history)), np.nan)
    found[0] = joined(centre + spread * standard, [fitted.sources[p] for p in places], schema)[:, 0]
    if regression is not None:
        _, raw, scale, _ = regression.residual(history)
        is_step = regression.is_dynamic or regression.target.differenced
        target = standard[:, 0] if is_step else history.column(regression.target)
        found[1:] = centre + spread * (target - raw), spread * raw, spread * SURPRISE * scale
        found[3, np.isnan(raw)] = np.nan
    return found


def _on_circle(values: Float[np.ndarray, " time"], angle: Angle | None) -> Sequence[np.ndarray]:
    """Return an angle's cosine and sine, whose means, unlike its own, do not mind its wrapping."""
    if angle is None:
        return values, values
    return np.cos(turned := 2 * np.pi * values / angle.period), np.sin(turned)


def _trace(name: str, wanted: _Wanted, bins: Binned, angle: Angle | None) -> Trace:
    every = np.array([bins.lowest, bins.means, bins.highest])
    signals = every[..., 0:4:2]
    if angle is not None:
        mean = np.arctan2(bins.means[:, 1:4:2], bins.means[:, 0:4:2]) * angle.period / (2 * np.pi)
        signals = np.array([angle.wrapped(mean)] * 3)
    expectation = None
    if wanted.regression is not None and np.isfinite(every[..., 4]).any():
        basis = _BASES[Test(wanted.regression.test)]
        expectation = Expectation(basis, signals[1, :, 1], every[..., 4], every[1, :, 5])
    return Trace(name, wanted.role, signals[..., 0], expectation, angle, wanted.stretches)
