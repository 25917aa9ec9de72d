"""Responses to causes, and forecasts."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Real
from matplotlib.figure import Figure

from whyworld.analysis.responses import MechanismSummary, Response
from whyworld.core.kinds import Angle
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
    labels,
    letters_in,
    panels,
    plot_wrapped,
)

_MOST_COLUMNS = 24
_MOST_DOTS = 120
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
    among: Sequence[str] = ()
    """The other names that these must be told from."""
    angles: Mapping[str, Angle] = {}


def draw_responses(
    law: MechanismSummary,
    changed: bool,
    names: Sequence[str],
    angles: Mapping[str, Angle],
    most: int,
    figure: Figure,
) -> None:
    """Draw a variable's response to each of its first `most` causes. `names` are all columns.

    One scale for all causes, no finer than the answers' spread, so that small looks small.
    """
    responses = [_in_range(one, angles.get(one.cause)) for one in law.responses[:most]]
    every = np.concatenate([np.r_[response.before, response.after] for response in responses])
    middle, reach = (np.nanmax(every) + np.nanmin(every)) / 2, np.nanmax(every) - np.nanmin(every)
    reach = max(0.65 * reach, law.spread, 1e-12 * abs(middle)) or 1
    columns = min(len(responses), 2 if is_narrow(figure) else 4)
    grid, colour = panels(figure, len(responses), columns, 1.6), CHANGED if changed else INK
    short = labels(names, letters_in(figure.get_figwidth() / columns - 0.4))
    subject = law.subject.removesuffix(law.variable) + labels(names, 36)[law.variable]
    grid[0].set_title(subject, color=MUTED, size=8)
    for axes, response in zip(grid, responses, strict=True):
        if changed:
            axes.plot(*response.steps[:, :_MOST_DOTS], ".", color=colour, alpha=0.25, ms=3, mew=0)
        axes.plot(response.values, response.before, color=MODEL, lw=2)
        axes.plot(response.values, response.after, color=colour, lw=2 if changed else 1)
        axes.set(xlabel=short[response.cause], ylim=(middle - reach, middle + reach))
        if response.values[0] < response.values[-1]:
            axes.set_xlim(response.values[0], response.values[-1])


def _in_range(response: Response, angle: Angle | None) -> Response:
    """Return a response to an angle within its range, with a break where it never went."""
    if angle is None:
        return response
    curves = np.array([angle.wrapped(response.values), response.before, response.after])
    if first := int(curves[0].argmin()):
        curves = np.hstack([curves[:, first:], np.full((3, 1), np.nan), curves[:, :first]])
    steps = np.array([angle.wrapped(response.steps[0]), response.steps[1]])
    values, before, after = curves
    return Response(response.cause, values, before, after, steps)


def with_response_key(drawing: Drawing, figure: Figure) -> None:
    """Draw responses, with the legend that a page gives in its text."""
    drawing(figure)
    axes = figure.axes[0]
    axes.legend(axes.lines[-2:], ["model", "recorded"], fontsize=7.5)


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
    short = labels([*paths.names, *paths.among], letters_in(figure.get_figwidth() / columns - 0.7))
    for index, axes in enumerate(panels(figure, count, columns, 1.85, top=top)):
        name = paths.names[index]
        line = partial(plot_wrapped, axes, angle=(angle := paths.angles.get(name)))
        for turn in _turns(ours[:, index], angle):
            band = lower[:, index] - turn, upper[:, index] - turn
            band = band if angle is None else np.clip(band, angle.low, angle.low + angle.period)
            axes.fill_between(ahead, band[0], band[1], color=MODEL, alpha=0.14, lw=0)
        line(ahead, ours[:, index], **_FORECASTERS["model"])
        line(paths.time, paths.recorded[:, index], **entries["recorded"])
        axes.axvline(ahead[0], color=FAINT, lw=0.8)
        # A baseline that runs away must not flatten the rest.
        axes.set_ylim(axes.get_ylim())
        for forecaster, forecast in forecasts.items():
            line(ahead, forecast[:, index], **_FORECASTERS[forecaster])
        axes.set(title=short[name], xlabel=paths.clock * (index >= count - columns))


def _turns(values: Float[np.ndarray, " time"], angle: Angle | None) -> list[float]:
    """Return each number of whole turns that an angle's path has made, in its units."""
    if angle is None:
        return [0]
    turns = np.floor((values[np.isfinite(values)] - angle.low) / angle.period)
    return (angle.period * np.unique(turns)).tolist()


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
