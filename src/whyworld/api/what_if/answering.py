"""From a question to a forecast that says how it was made."""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from whyworld.analysis.episodes import ForecastTask
from whyworld.analysis.forecasts import Intervention
from whyworld.api.arguments import Span
from whyworld.api.environments import environments_of, forecast_environments
from whyworld.api.fitted import Fitted
from whyworld.api.forecasting import (
    context_and_horizons,
    first_frames,
    forecast_task,
    prediction_of,
)
from whyworld.api.results.prediction import Prediction
from whyworld.api.what_if.question import WhatIf, source_scaling
from whyworld.api.what_if.warnings import warnings_of
from whyworld.core.errors import DataError, SettingError
from whyworld.data.trajectories import Trajectories
from whyworld.report.text import listing, tell


def answer(
    question: WhatIf,
    fitted: Fitted,
    data: Trajectories,
    context: Span | None,
    horizon: Span | None,
    environment: str | None,
    closed_loop: bool,
) -> Prediction:
    """Return the forecast or counterfactual that a question asks for, with its warnings."""
    given, horizons = context_and_horizons(fitted, data, context, horizon)
    origins, records, whole = None, None, data
    data = first_frames(whole, given + horizons)
    if question.counterfactual:
        horizons = _within_recordings(data, given, horizons)
        origins = environments_of(fitted, whole, question.recorded_as)
        records = fitted.series(data, origins)
        environment = question.recorded_as if environment is None else environment
    table = question.table(given, given + int(horizons.max()))
    names, latents = fitted.sources, len(fitted.manifest.names)
    for source in question.values:
        if np.isnan(table[:, source]).all():
            raise SettingError(
                f"--do gives {names[source]} no value in frames {given} to "
                f"{given + len(table) - 1}, which are those forecast. Give a course that has one."
            )
    dictated = [names[s] for s in range(latents, len(names)) if np.isfinite(table[:, s]).all()]
    # A counterfactual is in the environment of the whole recording, unless it names another.
    environments = forecast_environments(fitted, whole, environment, None if origins else given)
    task = forecast_task(fitted, data, given, horizons, environments, closed_loop, dictated)
    policy_acts = (task.handover < given + horizons).any()
    for action in np.flatnonzero(question.cut[latents:].any(axis=1)).tolist():
        if not policy_acts or action not in task.driven:
            raise SettingError(
                f"An edge into {names[latents + action]} is the controller's, so cutting it does "
                "nothing unless the controller acts. Add --closed-loop, and leave that action free."
            )

    intervention = Intervention(source_scaling(fitted).standardise(table), question.cut)
    forecast = prediction_of(fitted, data, task, intervention, records)
    forecast = _with_values(fitted, forecast, table)
    warnings = warnings_of(question, fitted, forecast, records)
    tell(*warnings)
    throughout = forecast.closed_loop if (task.handover <= given)[horizons > 0].all() else []
    replayed = [name for name in names[latents:] if name not in (*dictated, *throughout)]
    facts = {
        "do": _done(question, fitted),
        "cut": [
            {"from": names[cause], "to": names[effect]}
            for effect, cause in np.argwhere(question.cut).tolist()
        ],
        "recorded_as": origins,
        "replayed": list(fitted.manifest.data.places(replayed)),
        "warnings": warnings,
    }
    return replace(forecast, what_if=facts | {"summary": _summary(facts, forecast, task)})


def _done(question: WhatIf, fitted: Fitted) -> dict[str, float | str | None]:
    """Return what each column was set to: a number or a label, or None for a course."""
    schema, values = fitted.manifest.data, list(question.values.values())
    done: dict[str, float | str | None] = {}
    for name, parts in schema.places(fitted.sources[source] for source in question.values).items():
        value, labels = values[parts[0]], schema.labels.get(name)
        done[name] = None if value.ndim else float(value)
        if labels and not value.ndim and (labels.is_split or not labels.codes):
            whole = len(parts) == len(labels.parts(name))
            chosen = labels.likeliest(np.array([values[at] for at in parts])) if whole else None
            done[name] = None if chosen is None else labels.names[labels.nearest(chosen)]
    return done


def _within_recordings(
    data: Trajectories, context: int, horizons: Int[np.ndarray, " episode"]
) -> Int[np.ndarray, " episode"]:
    room = np.array([max(len(episode) - context, 0) for episode in data.episodes])
    shortened = np.minimum(horizons, room)
    for episode, wanted, horizon in zip(data.episodes, horizons, shortened, strict=True):
        blank = np.isnan(episode.observations[context : context + horizon]).all()
        if wanted and blank and (horizon or not shortened.any()):
            raise DataError(
                f"{episode.file} has nothing recorded after the context, so there is no noise to "
                "keep. Give a whole recording, or leave out --counterfactual."
            )
        if horizon and episode.commanded is not None and episode.commanded < context + horizon - 1:
            raise DataError(
                f"{episode.file} lacks the actions from frame {episode.commanded} on, so their "
                "effect cannot be told from noise. Add them, or leave out --counterfactual."
            )
    if (shortened < horizons).any():
        tell("A counterfactual ends where its recording does.")
    return shortened


def _with_values(
    fitted: Fitted, forecast: Prediction, table: Float[np.ndarray, "horizon source"]
) -> Prediction:
    """Return the forecast with what was set exactly as it was given, and with no interval."""
    held, commands = np.split(table, [len(fitted.manifest.names)], axis=1)
    assert forecast.lower is not None and forecast.upper is not None
    for index, episode in enumerate(forecast._recordings.episodes):
        ahead, count = slice(forecast.context, len(episode)), len(episode) - forecast.context
        if count > 0:
            np.copyto(episode.actions[ahead], commands[:count], where=np.isfinite(commands[:count]))
        if count > 0 and fitted.manifest.variables == "columns":
            padded = (
                part[index] for part in (forecast.observations, forecast.lower, forecast.upper)
            )
            for values in (episode.observations, *padded):
                np.copyto(values[ahead], held[:count], where=np.isfinite(held[:count]))
    return forecast


def _summary(facts: dict[str, Any], forecast: Prediction, task: ForecastTask) -> str:
    done = [
        f"{name} as given"
        if value is None
        else f"{name} = {value:{'' if isinstance(value, str) else 'g'}}"
        for name, value in facts["do"].items()
    ]
    done += [f"{edge['from']}->{edge['to']} cut" for edge in facts["cut"]]
    parts = [f"From frame {task.context}: {listing(done)}."] if done else []
    if facts["recorded_as"]:
        origins = listing(dict.fromkeys(facts["recorded_as"]))
        parts.append(f"It keeps the noise of what was recorded, as {origins}.")
    if facts["replayed"]:
        parts.append(f"Replayed as recorded: {listing(facts['replayed'])}.")
    if forecast.closed_loop:
        late = " past the recorded actions" * (forecast.closed_loop[0] in facts["replayed"])
        parts.append(f"Following the learned controller{late}: {listing(forecast.closed_loop)}.")
    return " ".join(parts)
