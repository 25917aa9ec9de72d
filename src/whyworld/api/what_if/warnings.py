"""Reasons to doubt the answer to a what-if."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool

from whyworld.api.arguments import DEFAULT_FALSE_ALARM
from whyworld.api.examining import recording_of
from whyworld.api.fitted import Fitted
from whyworld.api.results.prediction import Prediction
from whyworld.api.what_if.question import WhatIf, read_by, source_scaling
from whyworld.data.windows import Series
from whyworld.diagnosis.examination import examine
from whyworld.diagnosis.excursions import excursions
from whyworld.models.inference import encode
from whyworld.report.text import cell, listing

_MOST_RANGES = 5


def warnings_of(
    question: WhatIf, fitted: Fitted, forecast: Prediction, records: Sequence[Series] | None
) -> list[str]:
    """Return the reasons to doubt an answer, such as that it leaves the range of the data."""
    warnings = [*_off_the_data(question, fitted, forecast), *_unlearned(question, fitted)]
    if records is not None:
        warnings += _misplaced(fitted, records)
        if _is_the_recording(fitted, forecast):
            warnings.append(
                "To this model nothing differs, so the counterfactual is the recording. "
                "Change something with --as, --do or --cut."
            )
    names = fitted.manifest.data.actions
    deaf = [
        names[action]
        for action in fitted.driven
        if names[action] not in forecast.closed_loop
        and len(fitted.manifest.names) + action not in question.values
    ]
    if deaf:
        warnings.append(
            f"In the fitted data, {listing(deaf)} followed the state. Replayed actions cannot "
            "react to the change. To let the controller react, add --closed-loop."
        )
    return warnings


def _names(fitted: Fitted, chosen: Bool[np.ndarray, " source"]) -> str:
    return listing(fitted.sources[source] for source in np.flatnonzero(chosen).tolist())


def _off_the_data(question: WhatIf, fitted: Fitted, forecast: Prediction) -> Iterator[str]:
    series = fitted.series(forecast._recordings)
    series = encode(
        fitted.world, [episode for episode in series if len(episode.values) > forecast.context]
    )
    found = excursions(fitted.calibrations, series, forecast.context)
    restore = source_scaling(fitted).restore
    reached, (lowest, highest) = restore(found.furthest), restore(found.range)
    # What the user set comes first, as the likely reason for the rest.
    outside = sorted(
        np.flatnonzero(found.episodes).tolist(), key=lambda s: s not in question.values
    )
    for source in outside[:_MOST_RANGES]:
        share = f" in {found.episodes[source]} of {len(series):,} episodes" * (len(series) > 1)
        yield (
            f"{fitted.sources[source]} leaves the range of the fitted data{share}: "
            f"it reaches {cell(reached[source])}, and the data ran from {cell(lowest[source])} "
            f"to {cell(highest[source])}. The intervals do not allow for that."
        )
    if rest := outside[_MOST_RANGES:]:
        yield f"Also out of range: {listing(fitted.sources[source] for source in rest)}."
    # These mechanisms do not act, or do not read what the path shows.
    replaced = question.cut.any(axis=1) | np.isin(np.arange(len(question.cut)), [*question.values])
    if (strange := found.strange & ~replaced[: len(found.strange)]).any():
        yield (
            f"What drives {_names(fitted, strange)} stays in range, but in a combination or at a "
            "speed that the fitted data never showed. The intervals do not allow for that."
        )


def _unlearned(question: WhatIf, fitted: Fitted) -> Iterator[str]:
    latents, links = len(fitted.manifest.names), fitted.links
    edges = read_by(fitted)
    for source in sorted({*question.values, *np.flatnonzero(question.cut.any(axis=0)).tolist()}):
        name = fitted.sources[source]
        # A link counts unless it is known to lead the other way.
        prompt = ((links.correlations[source] != 0) & (links.slopes[source] == 0))[:latents]
        if source not in question.values:
            prompt &= question.cut[:latents, source]
        if prompt.any():
            yield (
                f"{name} may act on {_names(fitted, prompt)} within one row. A what-if follows "
                "only effects from one row to a later one, so it may miss some or all of that."
            )
        elif source >= latents and edges is not None and not edges[:latents, source].any():
            yield (
                f"The model learned no effect of {name}. It may have none, or it may not have "
                "varied freely enough in the fitted data."
            )


def _misplaced(fitted: Fitted, records: Sequence[Series]) -> Iterator[str]:
    """Yield a warning for recordings that differ from the environment they are taken to be in.

    A fault that the model does not know of passes for noise, and so survives the what-if.
    """
    for index in sorted({episode.environment for episode in records}):
        recording = recording_of(
            fitted, [episode for episode in records if episode.environment == index], index
        )
        finding, _ = examine(fitted.calibrations[index], recording, DEFAULT_FALSE_ALARM)
        if changed := [fitted.sources[outcome.source] for outcome in finding.changed]:
            yield (
                f"The recording differs from {fitted.manifest.data.environments[index]} in "
                f"{listing(changed)}, and that difference is kept as if it were noise. "
                "Name its environment with --recorded-as, or run `adapt` on it first."
            )


def _is_the_recording(fitted: Fitted, forecast: Prediction) -> bool:
    tolerance = 1e-9 * np.array(fitted.manifest.observation_scaling.spread)
    return not any(
        (np.abs(imagined.observations - real.observations[: len(imagined)]) > tolerance).any()
        for imagined, real in zip(
            forecast._recordings.episodes, forecast._given.episodes, strict=True
        )
    )
