"""How far a report can be trusted: what speaks for it, and what against."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from whyworld.analysis.outlook import Outlook
from whyworld.report.strength import WEAK
from whyworld.report.text import cell, counted, listing
from whyworld.report.wording import span

_SURE = 0.9
_CLEARLY = 1.1
_LEAST_COVERAGE = 0.8
_LEAST_MCC = 0.9


class Check(NamedTuple):
    """A check is a sentence on what the report rests on, and whether it is a reason for doubt."""

    text: str
    doubt: bool = False


def training_check(method: str, episodes: int, frames: int) -> Check:
    """Return what the model was fitted on."""
    return Check(
        f"The model ({method}) was fitted on {counted(episodes, 'episode')} "
        f"with {counted(frames, 'frame')}. It knows only what they showed, and a "
        "cause that was not recorded can pass for one that was."
    )


def threshold_check(false_alarm: float, supported: float) -> Check:
    """Return the false-alarm rate that was aimed at, beside the one that the data can confirm."""
    return Check(
        f"The thresholds aim at a false-alarm rate of {100 * false_alarm:g}%. The "
        f"normal data can confirm {100 * supported:.2g}% for recordings of this length."
    )


def margin_checks(mechanisms: Sequence[Mapping[str, Any]]) -> Iterator[Check]:
    """Yield a doubt if any mechanism is only just over its threshold."""
    changed = (entry for entry in mechanisms if entry["changed"])
    if close := [entry["variable"] for entry in changed if (entry["score"] or 0) < WEAK]:
        yield Check(f"The evidence is weak, under twice the limit, for {listing(close)}.", True)


def edge_checks(edges: Sequence[Mapping[str, Any]]) -> Iterator[Check]:
    """Yield how sure the fit is of its edges, if it has any."""
    unsure = [f"{edge['from']} → {edge['to']}" for edge in edges if edge["confidence"] < _SURE]
    if unsure:
        count = f"{len(unsure)} of {counted(len(edges), 'edge')}"
        yield Check(f"The fit is under {_SURE:.0%} sure of {count}: {listing(unsure, 5)}.", True)
    elif edges:
        yield Check(f"The fit is at least {_SURE:.0%} sure of every edge.")


def error_checks(outlook: Outlook, step: float | None, is_outdated: bool) -> Iterator[Check]:
    """Yield the forecast error beside the baselines'. An outdated model is excused."""
    ours, ridge, still = (errors[-1] for errors in outlook.errors.values())
    excuse = " The model has not been taught the change." * is_outdated
    if not np.isnan(ours):
        yield Check(
            f"{span(len(outlook.half_widths), step)} ahead, the forecast error is "
            f"{cell(ours)} standard deviations, against {cell(ridge)} for a ridge model and "
            f"{cell(still)} for the guess that nothing moves.{excuse}",
            bool(ours > _CLEARLY * min(ridge, still)) and not is_outdated,
        )


def coverage_check(covered: float, is_outdated: bool) -> Check:
    """Return how much of what happened the intervals held. An outdated model is excused."""
    is_low = covered < _LEAST_COVERAGE
    return Check(
        f"The 90% intervals hold {covered:.0%} of what happened here."
        + " They are made for the unchanged system." * (is_outdated and is_low),
        is_low and not is_outdated,
    )


def truth_checks(mcc: float | None, edges: Mapping[str, int] | None) -> Iterator[Check]:
    """Yield how well the true variables and graph were recovered, where the data holds them."""
    if mcc is not None:
        yield Check(
            f"The learned variables correlate {mcc:.3f} with the true ones, which the data holds.",
            bool(mcc < _LEAST_MCC),
        )
    if edges is not None:
        yield Check(
            f"Of the true graph, {edges['right']} edges are found and {edges['missed']} missed. "
            f"{edges['false']} found are false.",
            bool(edges["missed"] + edges["false"]),
        )
