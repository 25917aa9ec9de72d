"""How far a report can be trusted: what speaks for it, and what against."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whyworld.analysis.claims import recovery_of
from whyworld.analysis.truth import measured
from whyworld.api.manifest import describe_detectable
from whyworld.api.reporting.study import Study
from whyworld.api.reporting.wording import is_outdated, span
from whyworld.api.text import cell, counted, listing

_SURE = 0.9
_CLEARLY = 1.1
_MOST_MISSING = 0.05
_CLEAR = 1.5
_LEAST_COVERAGE = 0.8
_LEAST_MCC = 0.9


class Check(NamedTuple):
    text: str
    doubt: bool = False


def checks(study: Study) -> list[Check]:
    manifest, diagnosis = study.fitted.manifest, study.diagnosis
    caveats = [one for one in diagnosis.notes if one not in diagnosis._evidence]
    return [
        Check(
            f"The model ({manifest.method}) was fitted on {counted(manifest.episodes, 'episode')} "
            f"with {counted(manifest.frames, 'frame')}. It knows only what they showed, and a "
            "cause that was not recorded can pass for one that was."
        ),
        Check(
            f"The thresholds aim at a false-alarm rate of {100 * diagnosis.false_alarm:g}%. The "
            f"normal data can confirm {100 * diagnosis.supported_false_alarm:.2g}% for recordings "
            "of this length."
        ),
        *map(Check, describe_detectable(manifest.detectable_offsets())),
        *(Check(text, True) for text in (*caveats, *manifest.warnings)),
        *_close_calls(study),
        *_holes(study),
        *_edges(study),
        *_forecasts(study),
        *_truth(study),
    ]


def _close_calls(study: Study) -> Iterator[Check]:
    found = study.diagnosis.mechanisms
    if close := [
        one["variable"] for one in found if one["changed"] and (one["score"] or 0) < _CLEAR
    ]:
        yield Check(f"The evidence is only a little over the limit for {listing(close)}.", True)


def _holes(study: Study) -> Iterator[Check]:
    shares = np.isnan(np.concatenate([one.values for one in study.series])).mean(axis=0)
    manifest = study.fitted.manifest
    names = manifest.data.observations or manifest.names
    pairs = zip(names, shares, strict=False) if study.has_columns else ()
    columns = {manifest.data.column_of(name): share for name, share in pairs}
    if holed := [f"{name} ({part:.0%})" for name, part in columns.items() if part > _MOST_MISSING]:
        yield Check(f"Values are missing in {listing(holed)}.", True)


def _edges(study: Study) -> Iterator[Check]:
    if study.graph is None or not (edges := study.graph.edges):
        return
    unsure = [f"{edge['from']} → {edge['to']}" for edge in edges if edge["confidence"] < _SURE]
    if unsure:
        count = f"{len(unsure)} of {counted(len(edges), 'edge')}"
        yield Check(f"The fit is under {_SURE:.0%} sure of {count}: {listing(unsure, 5)}.", True)
    else:
        yield Check(f"The fit is at least {_SURE:.0%} sure of every edge.")


def _forecasts(study: Study) -> Iterator[Check]:
    if study.outlook is None:
        return
    ours, ridge, still = (one[-1] for one in study.outlook.errors.values())
    excused = is_outdated(study)
    excuse = " The model has not been taught the change." * excused
    if not np.isnan(ours):
        yield Check(
            f"{span(study.fitted, len(study.outlook.half_widths))} ahead, the forecast error is "
            f"{cell(ours)} standard deviations, against {cell(ridge)} for a ridge model and "
            f"{cell(still)} for the guess that nothing moves.{excuse}",
            bool(ours > _CLEARLY * min(ridge, still)) and not excused,
        )
    if not study.has_columns:
        return
    covered = study.outlook.covered
    yield Check(
        f"The 90% intervals hold {covered:.0%} of what happened here."
        + " They are made for the unchanged system." * (excused and covered < _LEAST_COVERAGE),
        covered < _LEAST_COVERAGE and not excused,
    )


def _truth(study: Study) -> Iterator[Check]:
    data, manifest = study.data, study.fitted.manifest
    if not (data.truth or data.episodes[0].truth):
        return
    known = manifest.data.environments
    measures = recovery_of(study.fitted.world, known, data, study.series).measures
    scores = measured({name: measures[name] for name in ("mcc", "edges")})
    if (mcc := scores["mcc"]) is not None:
        text = (
            f"The learned variables correlate {mcc:.3f} with the true ones, which the data holds."
        )
        yield Check(text, bool(mcc < _LEAST_MCC))
    if (edges := scores["edges"]) is not None:
        yield Check(
            f"Of the true graph, {edges['right']} edges are found and {edges['missed']} missed. "
            f"{edges['false']} found are false.",
            bool(edges["missed"] + edges["false"]),
        )
