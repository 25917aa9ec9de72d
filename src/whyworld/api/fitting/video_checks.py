"""Warnings that the variables of a video have missed what happens in it."""

import numpy as np

from whyworld.analysis.picture_errors import picture_errors
from whyworld.api.fitted import Fitted
from whyworld.api.fitting.skill import skill_span
from whyworld.data.split import hold_out
from whyworld.methods.stages import Task
from whyworld.report.text import counted

_STARTS = 64
_REMEDY = "Point at what matters with --region, or try another lens."


def video_warnings(fitted: Fitted, task: Task) -> list[str]:
    """Return a warning if forecasts are no better than the last frame, or no action has an edge."""
    if fitted.image_codec is None or fitted.timeless:
        return []
    found, schema = _forecast_warnings(fitted, task), fitted.manifest.data
    # Touches are no edges, and have warnings of their own.
    pushes = fitted.world.prior.structure().interactions is None
    if (
        pushes
        and schema.actions
        and len(fitted.manifest.idle_actions) == len(schema.places(schema.actions))
    ):
        found.append(
            f"No action reaches any variable, so they may not show what the actions move. {_REMEDY}"
        )
    return found


def _forecast_warnings(fitted: Fitted, task: Task) -> list[str]:
    assert fitted.image_codec is not None
    if not task.held_out or not (span := skill_span(fitted.world, fitted.ridges, task.held_out)):
        return []
    frames = [episode.values for episode in hold_out(task.video, task.seed)[1]]
    drawing = fitted.world, fitted.ridge, fitted.image_codec, fitted.manifest.observation_scaling
    errors = picture_errors(*drawing, task.held_out, frames, *span, _STARTS).errors
    # The unit is the error of the mean frame.
    model, last = (errors.get(name, np.nan) for name in ("model", "persistence"))
    if not model >= min(last, 1):
        return []
    return [
        f"In held-out video, a forecast {counted(span[1], 'frame')} ahead is no better than the "
        f"{'last' if last < 1 else 'mean'} frame: its error is {model:.2f} sd, against "
        f"{min(last, 1):.2f}. The variables leave out much of the picture. {_REMEDY}"
    ]
