"""When each mechanism was surprised."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba
from matplotlib.figure import Figure

from whyworld.report.canvas import (
    CHANGED,
    INK,
    MUTED,
    PALE,
    UNTOLD,
    Drawing,
    is_narrow,
    key,
    labels,
    place,
    room_for,
)
from whyworld.report.time_axis import label_time, room_below
from whyworld.report.timeline import Binned, Entry, Marks, Timeline

_OWN_COLUMNS = 5
# A page's height, at a line of text each. Changed mechanisms are never left out.
_MOST_BANDS = 64
_BAND = 0.16
# Normal rows score about 1 or less, and a log loss of 10 is an error of some hundred scales.
_SHADES = LogNorm(0.3, 10, clip=True)
_SCALE = (0.3, 1, 3, 10)
_GREYS = LinearSegmentedColormap.from_list("greys", [PALE, "#aab3c2", INK])
_REDS = LinearSegmentedColormap.from_list("reds", ["#f6b48f", CHANGED, "#6e1d00"])


def evidence_drawing(
    timeline: Timeline,
    tables: Iterable[pd.DataFrame],
    names: Sequence[str],
    mechanisms: Sequence[Entry],
    marks: Marks,
) -> Drawing:
    """Return a band of scores over time for each mechanism.

    `tables` are the parts of a diagnosis's scores, whose last columns are `names`.
    """
    shown = [entry for at, entry in enumerate(mechanisms) if at < _MOST_BANDS or entry["changed"]]
    columns = [_OWN_COLUMNS + names.index(entry["variable"]) for entry in shown]
    scores = Binned(timeline, len(columns))
    for table in tables:
        values, rows = table.iloc[:, columns].to_numpy(float), table["row"].to_numpy()
        episodes, firsts = np.unique(table["episode"], return_index=True)
        for episode, lines in zip(episodes, map(slice, firsts, [*firsts[1:], None]), strict=True):
            scores.add(timeline.positions(int(episode), rows[lines]), values[lines])
    return partial(draw_evidence, timeline, scores.means.T, names, shown, marks)


def draw_evidence(
    timeline: Timeline,
    scores: Float[np.ndarray, "mechanism bin"],
    names: Sequence[str],
    mechanisms: Sequence[Entry],
    marks: Marks,
    figure: Figure,
) -> None:
    """Draw the scores in grey, and in red only within the stretches that were found changed."""
    marked = np.array([_marked(timeline, marks[entry["variable"]]) for entry in mechanisms])
    untold = np.array([entry["verdict"] == "cannot tell" for entry in mechanisms])[:, None]
    shades = _SHADES(np.nan_to_num(scores).clip(_SCALE[0])).data
    colours = np.where(marked[..., None], _REDS(shades), _GREYS(shades))
    colours[(np.isnan(scores) | untold) & ~marked] = to_rgba(UNTOLD)

    swatches = {f"score {score:g}": _GREYS(_SHADES(score)) for score in _SCALE}
    swatches |= {"changed": CHANGED} if marked.any() else {}
    swatches |= {"not judged": UNTOLD}
    top = key(figure, {n: {"color": c, "marker": "s", "ls": ""} for n, c in swatches.items()})
    short = labels(names, 14 if is_narrow(figure) else 28)
    texts = [short[entry["variable"]] for entry in mechanisms]
    left, band = room_for(texts), _BAND * (2 if len(texts) < 8 else 1)
    width = figure.get_figwidth() - left - 0.25
    figure.set_figheight(top + band * len(texts) + room_below(timeline, width))
    axes = place(figure, left, top, width, band * len(texts))
    extent = (0, timeline.frames, len(texts) - 0.5, -0.5)
    axes.imshow(colours, aspect="auto", interpolation="none", extent=extent)
    axes.hlines(np.arange(len(texts) - 1) + 0.5, 0, timeline.frames, color="white", lw=1)
    _name_rows(axes, texts, [entry["changed"] for entry in mechanisms])
    label_time(axes, timeline, "white")


def _marked(timeline: Timeline, stretches: Sequence[Entry]) -> Bool[np.ndarray, " bin"]:
    found = np.zeros(timeline.bins, bool)
    for start, length in map(timeline.span, stretches):
        first, last = timeline.bins_of(np.array([start, start + max(length - 1, 0)]))
        found[first : last + 1] = True
    return found


def _name_rows(axes: Axes, texts: Sequence[str], changed: Sequence[bool]) -> None:
    # A text costs a tenth of a tick.
    axes.set(yticks=[], frame_on=False)
    beside = axes.get_yaxis_transform()
    for row, (text, is_changed) in enumerate(zip(texts, changed, strict=True)):
        colour = CHANGED if is_changed else MUTED
        axes.text(-0.01, row, text, transform=beside, ha="right", va="center", size=8, c=colour)
