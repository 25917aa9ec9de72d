"""How good a model is, as `fit` says at its end."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whyworld.analysis.forecast_errors import forecast_errors
from whyworld.analysis.ridge import Ridge
from whyworld.api.fitted import Fitted
from whyworld.api.manifest import Manifest, Skill
from whyworld.data.split import typical_length
from whyworld.data.windows import Series
from whyworld.models.inference import context_needed
from whyworld.models.world_model import WorldModel
from whyworld.report.text import number

_STARTS = 256


def with_skill(
    manifest: Manifest, world: WorldModel, ridges: Sequence[Ridge], held_out: Sequence[Series]
) -> Manifest:
    """Record the forecast errors on held-out episodes, at a fifth of the system's timescale."""
    if (span := skill_span(world, ridges, held_out)) is None:
        return manifest
    context, horizon = span
    starts, *errors = forecast_errors(world, ridges, held_out, context, horizon, _STARTS)
    model, ridge, persistence = (tuple(map(number, part)) for part in errors)
    skill = Skill(horizon=horizon, model=model, ridge=ridge, persistence=persistence)
    return manifest.model_copy(update={"skill": skill if starts else None})


def skill_span(
    world: WorldModel, ridges: Sequence[Ridge], held_out: Sequence[Series]
) -> tuple[int, int] | None:
    """Return the context and the horizon of that forecast, unless the episodes are too short."""
    length = typical_length(held_out)
    context = max(min(max(context_needed(world), *(r.context for r in ridges)), length // 2), 1)
    horizon = max(min(ridges[-1].horizon // 5, (length - context) // 2), 1)
    return (context, horizon) if context + horizon <= length else None


def with_idle_actions(fitted: Fitted) -> Fitted:
    """Record the actions that have no edge, neither lagged nor within a row."""
    edges, latents = fitted.world.prior.structure().edges, len(fitted.manifest.names)
    if edges is None:
        return fitted
    drives = ((np.asarray(edges) > 0.5) | (fitted.links.slopes[:latents] != 0)).any(axis=0)
    schema = fitted.manifest.data
    places = schema.places(schema.actions)
    idle = tuple(name for name, parts in places.items() if not drives[latents:][parts].any())
    return replace(fitted, manifest=fitted.manifest.model_copy(update={"idle_actions": idle}))
