"""Forecast errors beside two baselines, and what was recovered where the truth is known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyworld.analysis.claims import recovery_of
from whyworld.analysis.forecast_errors import forecast_errors
from whyworld.analysis.picture_errors import picture_errors
from whyworld.analysis.rollout_errors import RolloutErrors
from whyworld.analysis.truth import measured
from whyworld.api.arguments import Span, frames
from whyworld.api.environments import forecast_environments
from whyworld.api.fitted import Fitted
from whyworld.api.forecasting import choose_context
from whyworld.api.frames.images import as_seen
from whyworld.core.errors import DataError, SettingError
from whyworld.data.long.sample import to_score_on
from whyworld.data.split import typical_length
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.report.recovery_text import recovery_lines
from whyworld.report.text import counted, lines, listing, number, table, tell

_FORECASTERS = ("model", "ridge", "persistence")
_MOST_COLUMNS_SHOWN = 8
_ROOM = 4


@dataclass(frozen=True, repr=False)
class Evaluation:
    """An evaluation holds forecast errors and recovery scores. The fields are `to_dict`'s keys."""

    context: int
    environments: list[str]
    """What the episodes were forecast as."""
    forecasts: list[dict[str, Any]]
    """One per horizon."""
    recovery: dict[str, Any] | None
    """None where the data holds no ground truth."""

    def to_dict(self) -> dict[str, Any]:
        """Return the scores as plain values that JSON can hold."""
        return dict(vars(self))

    def __str__(self) -> str:
        rows = []
        for entry in self.forecasts:
            seconds = f" ({entry['seconds']:.3g} s)" if entry["seconds"] else ""
            scores = (entry[name] for name in _FORECASTERS)
            rows.append((counted(entry["horizon"], "frame") + seconds, *scores, entry["starts"]))
            if "hits_at_5" in entry:
                rows.append(("  H@5 (1 is best)", *entry["hits_at_5"].values(), ""))
            if ("hits_at_5" not in entry) < len(entry["columns"]) <= _MOST_COLUMNS_SHOWN:
                rows += [
                    (f"  {name}", *errors.values(), "") for name, errors in entry["columns"].items()
                ]
        text = [
            f"Forecast error (RMSE in standard deviations), from {counted(self.context, 'frame')} "
            f"of context, as {listing(self.environments)}",
            "",
            *table(("horizon", *_FORECASTERS, "starts"), rows),
            *(
                f"At {counted(entry['horizon'], 'frame')}, not applicable: {reason}."
                for entry in self.forecasts
                if (reason := entry["not_applicable"])
            ),
        ]
        text = text if self.forecasts else ["Samples without time have no forecasts."]
        if self.recovery is not None:
            text += ["", *recovery_lines(self.recovery, brief=True)]
        return lines(*text)

    __repr__ = __str__


def evaluate(
    fitted: Fitted,
    data: Trajectories,
    horizon: Span | Iterable[Span] | None,
    context: Span | None,
    environment: str | None,
) -> Evaluation:
    """Score forecasts at each horizon beside the baselines, and recovery where truth is known."""
    manifest = fitted.manifest
    if fitted.timeless:
        if not data.truth:
            fitted.check_has_time("score forecasts, and the data has no true_edges to score")
        return Evaluation(0, [], [], _recovery(fitted, data, fitted.series(data)))
    horizons = None if horizon is None else _parse_horizons(horizon, manifest.data.step)
    given = fitted.context if context is None else frames("context", context, manifest.data.step)
    reach = given + max(horizons or [fitted.ridge.horizon])
    if (sample := to_score_on(data, _ROOM * reach)) is not data:
        tell(f"Scoring on {counted(sample.frames, 'frame')} in stretches from all over the data.")
    data = sample
    seen = as_seen(fitted, data)
    environments = forecast_environments(fitted, seen, environment)
    series = fitted.series(seen, environments)
    longest, typical = max(len(episode) for episode in data.episodes), typical_length(series)
    given = choose_context(fitted, context, longest - max(horizons) if horizons else typical // 2)
    if horizons is None:
        furthest = max(min(fitted.ridge.horizon, typical - given), 1)
        horizons = sorted({1, max(furthest // 5, 1), furthest})
    if given + max(horizons) > longest:
        raise DataError(
            f"A context of {given} and a horizon of {max(horizons)} need an episode of "
            f"{given + max(horizons)} frames, and the longest has {longest}. "
            "Give a shorter --horizon or --context, or longer recordings."
        )
    forecasts = [
        _picture_scores(fitted, series, data, given, ahead)
        if fitted.image_codec
        else _forecast_scores(fitted, series, given, ahead)
        for ahead in horizons
    ]
    recovery = _recovery(fitted, data, series) if data.truth or data.episodes[0].truth else None
    return Evaluation(given, list(dict.fromkeys(environments)), forecasts, recovery)


def _recovery(fitted: Fitted, data: Trajectories, series: Sequence[Series]) -> dict[str, Any]:
    # Its probes are networks, and only simulated data has a truth to probe for.
    from whyworld.analysis.identification import Identification

    known, scaling = fitted.manifest.data.environments, fitted.manifest.observation_scaling
    measures = recovery_of(fitted.world, known, data, series).measures
    if fitted.timeless:
        return measured(measures)
    return measured(
        {
            **measures,
            **RolloutErrors(fitted.world, scaling, data, series).measures,
            **Identification(fitted.world, scaling, fitted.image_codec, data, series).measures,
        }
    )


def _parse_horizons(horizon: Span | Iterable[Span], step: float | None) -> list[int]:
    spans = horizon if isinstance(horizon, Iterable) and not isinstance(horizon, str) else [horizon]
    parts = [part for span in spans for part in str(span).split(",")]
    if not parts:
        raise SettingError("Give at least one horizon, or leave it out.")
    return list(dict.fromkeys(frames("horizon", part, step) for part in parts))


def _forecast_scores(
    fitted: Fitted, series: Sequence[Series], context: int, horizon: int
) -> dict[str, Any]:
    schema = fitted.manifest.data
    errors = forecast_errors(fitted.world, fitted.ridges, series, context, horizon)
    # A category counts once, with the mean over its labels.
    known = np.flatnonzero(~np.isnan(errors.persistence))
    scored = schema.places(schema.observations[index] for index in known)
    by_name = {
        name: np.array([getattr(errors, name)[known[parts]].mean() for parts in scored.values()])
        for name in _FORECASTERS
    }
    return {
        "horizon": horizon,
        "seconds": schema.step and horizon * schema.step,
        "starts": errors.starts,
        **{n: number(columns.mean()) if len(scored) else None for n, columns in by_name.items()},
        "columns": {
            column: {name: number(columns[index]) for name, columns in by_name.items()}
            for index, column in enumerate(scored)
        },
        "not_applicable": None if len(scored) else "no recorded column varies that far ahead",
    }


def _measured_scores(
    fitted: Fitted, series: Sequence[Series], context: int, horizon: int
) -> dict[str, Any]:
    """Return the errors of the columns that were measured beside a video. They come last."""
    if not (names := fitted.manifest.data.measurements):
        return {}
    errors = forecast_errors(fitted.world, fitted.ridges, series, context, horizon)
    return {
        column: {name: number(getattr(errors, name)[at]) for name in _FORECASTERS}
        for at, column in enumerate(names, -len(names))
    }


def _picture_scores(
    fitted: Fitted, series: Sequence[Series], data: Trajectories, context: int, horizon: int
) -> dict[str, Any]:
    assert fitted.image_codec is not None
    step, scaling = fitted.manifest.data.step, fitted.manifest.observation_scaling
    images = [episode.observations for episode in data.episodes]
    found = picture_errors(
        fitted.world, fitted.ridge, fitted.image_codec, scaling, series, images, context, horizon
    )
    errors = {name: number(found.errors.get(name, np.nan)) for name in _FORECASTERS}
    return {
        "horizon": horizon,
        "seconds": step and horizon * step,
        "starts": found.starts,
        **errors,
        "columns": _measured_scores(fitted, series, context, horizon),
        "hits_at_5": {name: number(found.hits.get(name, np.nan)) for name in _FORECASTERS},
        "not_applicable": "no pixel varies that far ahead" if errors["model"] is None else None,
    }
