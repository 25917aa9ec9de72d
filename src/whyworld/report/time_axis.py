"""The axis under a timeline: dates, rows or the names of runs."""

import math
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from whyworld.report.canvas import labels, room_for
from whyworld.report.timeline import Timeline

# Inches. Names that stand upright need a line's height each.
_LINE = 0.14
_LONGEST_RUN = 18
# Rows and dates are interpolated between so many places, which are a few pixels apart.
_ANCHORS = 256


def room_below(timeline: Timeline, width: float) -> float:
    """Return the inches that the labels take under axes of this width."""
    if timeline.is_continuous:
        return 0.42
    places, texts = _runs(timeline, width)
    return room_for(texts) + 0.1 if _are_crowded(timeline, places, texts, width) else 0.3


def label_time(axes: Axes, timeline: Timeline, borders: str) -> None:
    """Label the axis, and part its episodes with lines of this colour."""
    width = axes.bbox.width / axes.figure.dpi
    draw_borders(axes, timeline, borders)
    if not timeline.is_continuous:
        places, texts = _runs(timeline, width)
        axes.set_xticks(places, texts, rotation=90 * _are_crowded(timeline, places, texts, width))
        return
    anchors = np.unique(np.linspace(0, timeline.frames - 1, _ANCHORS).astype(int))
    rows, moments = zip(*map(timeline.moment, anchors.tolist()), strict=True)
    local = [moment.tz_localize(None) for moment in moments if moment is not None]
    count = max(int(width), 3)
    if len(local) == len(rows) and local[0] < local[-1] and local == sorted(local):
        along, locator = (
            dates.date2num(local),
            dates.AutoDateLocator(minticks=2, maxticks=count + 1),
        )
        ends = dates.num2date(along[[0, -1]])
        ticks = [tick for tick in locator.tick_values(*ends) if along[0] <= tick <= along[-1]]
        ticks = ticks if len(ticks) > 1 else along[[0, -1]].tolist()
        texts = _date_texts([*map(dates.num2date, ticks)])
        title = " to ".join(dict.fromkeys(f"{moment:%Y-%m-%d}" for moment in (local[0], local[-1])))
    else:
        along, locator = np.array(rows), MaxNLocator(count, integer=True, steps=[1, 2, 5])
        ticks = [t for t in locator.tick_values(rows[0], rows[-1]) if rows[0] <= t <= rows[-1]]
        ticks = ticks or [rows[0]]
        texts, title = [f"{tick:,.0f}" for tick in ticks], "row"
    # Long labels skip ticks, but two always stay.
    every = min(math.ceil(len(ticks) * room_for(texts) / width), max(len(ticks) - 1, 1))
    axes.set_xticks(np.interp(ticks[::every], along, anchors), texts[::every])
    axes.set_xlabel(title)


def _date_texts(ticks: Sequence[datetime]) -> list[str]:
    """Return labels that can each be read alone, and are no finer than the ticks."""
    day = "%Y-%m-%d" if ticks[0].year < ticks[-1].year else "%b %d"
    if not any(tick.hour or tick.minute or tick.second or tick.microsecond for tick in ticks):
        return [f"{tick:{day}}" for tick in ticks]
    digits = "minutes"
    digits = "seconds" if any(tick.second for tick in ticks) else digits
    digits = "milliseconds" if any(tick.microsecond >= 1000 for tick in ticks) else digits
    day = f"{day} " * (ticks[0].date() < ticks[-1].date())
    return [tick.strftime(day) + tick.time().isoformat(digits) for tick in ticks]


def draw_borders(axes: Axes, timeline: Timeline, colour: str) -> None:
    """Part the episodes with lines, unless they are so many that the lines would hide the rest."""
    if 1 < len(timeline.episodes) < axes.bbox.width / axes.figure.dpi / _LINE:
        across = axes.get_xaxis_transform()
        axes.vlines(timeline.starts[1:-1], 0, 1, transform=across, color=colour, lw=1)


def _runs(timeline: Timeline, width: float) -> tuple[list[float], list[str]]:
    """Return the middle and the name of each run that there is room to name."""
    short, places, texts = labels(timeline.runs, _LONGEST_RUN), list[float](), list[str]()
    for name, group in groupby(range(len(timeline.runs)), timeline.runs.__getitem__):
        numbers = [*group]
        middle = (timeline.starts[numbers[0]] + timeline.starts[numbers[-1] + 1]) / 2
        if not places or (middle - places[-1]) * width / timeline.frames >= _LINE:
            places.append(middle)
            texts.append(short[name])
    return places, texts


def _are_crowded(
    timeline: Timeline, places: Sequence[float], texts: Sequence[str], width: float
) -> bool:
    return np.diff(places).min(initial=timeline.frames) * width / timeline.frames < room_for(texts)
