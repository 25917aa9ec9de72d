"""Recorded signals against what the model expected of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whyworld.core.kinds import Angle
from whyworld.report.canvas import (
    CHANGED,
    FAINT,
    INK,
    MODEL,
    key,
    labels,
    letters_in,
    place,
    plain_numbers,
    plot_wrapped,
)
from whyworld.report.time_axis import draw_borders, label_time, room_below
from whyworld.report.timeline import Entry, Timeline

# Inches.
_SIGNAL, _DIFFERENCE, _TITLE, _MARGIN = 0.95, 0.55, 0.26, 0.62


class Expectation(NamedTuple):
    """An expectation is what one test made of a signal, in the signal's units."""

    basis: str
    """What it was expected from, in words."""
    expected: Float[np.ndarray, " bin"]
    difference: Float[np.ndarray, "3 bin"]
    """The lowest, mean and highest of what was recorded less what was expected."""
    usual: Float[np.ndarray, " bin"]
    """The size of difference that normal data seldom passed."""


class Trace(NamedTuple):
    """A trace is one column in the bins of a timeline."""

    name: str
    role: str
    """Words to follow its name."""
    recorded: Float[np.ndarray, "3 bin"]
    """The lowest, mean and highest."""
    expectation: Expectation | None
    angle: Angle | None
    stretches: Sequence[Entry]


def draw_signals(
    timeline: Timeline, traces: Sequence[Trace], names: Sequence[str], figure: Figure
) -> None:
    """Draw each trace with its expectation, and their difference below. `names` are all columns."""
    entries: dict[str, dict] = {"recorded": {"color": INK, "lw": 1}}
    if expected := sum(trace.expectation is not None for trace in traces):
        entries["expected"] = {"color": MODEL}
        entries["usual difference"] = {"color": MODEL, "alpha": 0.2, "lw": 6}
    if any(trace.stretches for trace in traces):
        entries["changed"] = {"color": CHANGED, "alpha": 0.2, "lw": 6}
    top, width = key(figure, entries), figure.get_figwidth() - _MARGIN - 0.25
    height = len(traces) * (_SIGNAL + _TITLE) + expected * (_DIFFERENCE + _TITLE)
    figure.set_figheight(top + height + room_below(timeline, width))

    def strip(trace: Trace, height: float) -> Axes:
        nonlocal top
        axes = place(figure, _MARGIN, top + _TITLE, width, height)
        top += _TITLE + height
        axes.set(xlim=(0, timeline.frames), xticks=[])
        plain_numbers(axes.yaxis)
        spans, across = [*map(timeline.span, trace.stretches)], axes.get_xaxis_transform()
        if spans:
            axes.broken_barh(spans, (0, 1), transform=across, color=CHANGED, alpha=0.12, lw=0)
        return axes

    for trace in traces:
        axes, (lowest, mean, highest) = strip(trace, _SIGNAL), trace.recorded
        name = labels(names, max(letters_in(width) - len(trace.role), 12))[trace.name]
        axes.set_title(name + trace.role, weight="bold")
        if trace.angle is None:
            _fill(axes, timeline, lowest, highest, INK)
        if found := trace.expectation:
            plot_wrapped(axes, timeline.middles, found.expected, trace.angle, color=MODEL, lw=1.6)
        plot_wrapped(axes, timeline.middles, mean, trace.angle, color=INK, lw=0.8)
        if np.isnan(mean).all():
            axes.set_yticks([])
            axes.text(0.5, 0.5, "nothing was recorded", transform=axes.transAxes, ha="center")
        if found:
            axes, (lowest, mean, highest) = strip(trace, _DIFFERENCE), found.difference
            axes.set_title(f"less what was expected {found.basis}", size=8)
            _fill(axes, timeline, -found.usual, found.usual, MODEL)
            _fill(axes, timeline, lowest, highest, INK)
            axes.plot(timeline.middles, mean, color=INK, lw=0.8)
    for axes in figure.axes[:-1]:
        draw_borders(axes, timeline, FAINT)
    label_time(figure.axes[-1], timeline, FAINT)


def _fill(
    axes: Axes,
    timeline: Timeline,
    lowest: Float[np.ndarray, " bin"],
    highest: Float[np.ndarray, " bin"],
    colour: str,
) -> None:
    axes.fill_between(timeline.middles, lowest, highest, color=colour, alpha=0.2, lw=0)
