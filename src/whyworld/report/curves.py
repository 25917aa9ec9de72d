"""Responses to causes, and forecasts."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Real
from matplotlib.figure import Figure

from whyworld.analysis.responses import MechanismSummary
from whyworld.report.canvas import (
    CHANGED,
    FAINT,
    INK,
    MODEL,
    MUTED,
    RIVAL,
    Drawing,
    is_narrow,
    key,
    label,
    panels,
)

_MOST_COLUMNS = 24
_MOST_DOTS = 120
_LONG_NUMBERS = 100
_FORECASTERS: dict[str, dict] = {
    "model": {"color": MODEL, "lw": 1.8},
    "ridge": {"color": RIVAL, "lw": 1.1, "ls": "--"},
    "persistence": {"color": MUTED, "lw": 1.1, "ls": ":"},
}
_WORDS = {"model": "whyworld", "ridge": "ridge model", "persistence": "nothing moves"}


class Paths(NamedTuple):
    """Paths are one forecast in the user's units, whose frames are the last of `time`."""

    names: Sequence[str]
    clock: str
    time: Float[np.ndarray, " time"]
    recorded: Float[np.ndarray, "time column"]
    forecasts: Mapping[str, Float[np.ndarray, "horizon column"]]
    half_widths: Float[np.ndarray, "horizon column"]


def draw_responses(law: MechanismSummary, changed: bool, most: int, figure: Figure) -> None:
    """Draw a variable's response to each of its `most` strongest causes.

    One scale for all causes, no finer than the answers' spread, so that small looks small.
    """
    responses, colour = law.responses[:most], CHANGED if changed else INK
    every = np.concatenate([[response.before, response.after] for response in responses])
    middle, reach = (np.nanmax(every) + np.nanmin(every)) / 2, np.nanmax(every) - np.nanmin(every)
    reach = max(0.65 * reach, law.spread, 1e-12 * abs(middle)) or 1
    grid = panels(figure, len(responses), min(len(responses), 2 if is_narrow(figure) else 4), 1.6)
    grid[0].set_title(label(law.subject), color=MUTED, size=8)
    for axes, response in zip(grid, responses, strict=True):
        if changed:
            axes.plot(*response.steps[:, :_MOST_DOTS], ".", color=colour, alpha=0.25, ms=3, mew=0)
        axes.plot(response.values, response.before, color=MODEL, lw=2)
        axes.plot(response.values, response.after, color=colour, lw=2 if changed else 1)
        axes.set(xlabel=label(response.cause, 20), ylim=(middle - reach, middle + reach))
        if response.values[0] < response.values[-1]:
            axes.set_xlim(response.values[0], response.values[-1])
        if np.abs(response.values).max() > _LONG_NUMBERS * np.ptp(response.values):
            axes.locator_params("x", nbins=2, min_n_ticks=1)


def draw_responses_with_key(law: MechanismSummary, changed: bool, figure: Figure) -> None:
    """Draw a variable's responses to all its causes, with a legend."""
    draw_responses(law, changed, len(law.responses), figure)
    axes = figure.axes[0]
    axes.legend(axes.lines[-2:], ["before", "after"], fontsize=7.5)


def forecast_curves(
    names: Sequence[str],
    clock: str,
    time: Float[np.ndarray, " time"],
    recorded: Float[np.ndarray, "_ column"],
    forecast: Float[np.ndarray, "horizon column"],
    upper: Float[np.ndarray, "horizon column"],
) -> Drawing:
    """Return the first columns of a forecast and its interval, beside as much as was recorded."""
    unrecorded = max(len(time) - len(recorded), 0)
    recorded = np.pad(recorded[: len(time)], ((0, unrecorded), (0, 0)), constant_values=np.nan)
    paths = Paths(
        names[:_MOST_COLUMNS], clock, time, recorded, {"model": forecast}, upper - forecast
    )
    return partial(draw_paths, paths)


def draw_paths(paths: Paths, figure: Figure) -> None:
    """Draw each column's forecast and interval, beside the recording and any baselines."""
    entries = {"recorded": {"color": INK, "lw": 1.1}}
    entries |= {_WORDS[name]: _FORECASTERS[name] for name in paths.forecasts}
    count, top = len(paths.names), key(figure, entries)
    columns = 1 if is_narrow(figure) else min(count, 2 if count == 4 else 3)
    # Each sets out from the last frame that it was given.
    now = -1 - len(paths.half_widths)
    forecasts = {n: np.vstack([paths.recorded[now], path]) for n, path in paths.forecasts.items()}
    ahead, ours, widths = paths.time[now:], forecasts.pop("model"), paths.half_widths
    lower, upper = (ours + sign * np.pad(widths, ((1, 0), (0, 0))) for sign in (-1, 1))
    for index, axes in enumerate(panels(figure, count, columns, 1.85, top=top)):
        axes.fill_between(ahead, lower[:, index], upper[:, index], color=MODEL, alpha=0.14, lw=0)
        axes.plot(ahead, ours[:, index], **_FORECASTERS["model"])
        axes.plot(paths.time, paths.recorded[:, index], **entries["recorded"])
        axes.axvline(ahead[0], color=FAINT, lw=0.8)
        # A baseline that runs away must not flatten the rest.
        axes.set_ylim(axes.get_ylim())
        for name, forecast in forecasts.items():
            axes.plot(ahead, forecast[:, index], **_FORECASTERS[name])
        axes.set(title=label(paths.names[index]), xlabel=paths.clock * (index >= count - columns))


def draw_errors(
    ahead: Real[np.ndarray, " horizon"],
    clock: str,
    errors: Mapping[str, Float[np.ndarray, " horizon"]],
    figure: Figure,
) -> None:
    """Draw each forecaster's error against the horizon."""
    top = key(figure, {_WORDS[name]: _FORECASTERS[name] for name in errors})
    (axes,) = panels(figure, 1, 1, 2.2, top=top)
    for name, error in errors.items():
        axes.plot(ahead, error, marker="o" if len(ahead) == 1 else "", **_FORECASTERS[name])
    highest = np.nanmax([errors["model"], errors["persistence"]])
    axes.set(title="error, in standard deviations", xlabel=f"{clock} ahead")
    axes.set_ylim(0, 1.15 * highest or 1)
