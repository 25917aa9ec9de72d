"""One look for every plot, in a user's figure or inside a page."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from jaxtyping import Float, Real
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from whyworld.core.errors import SettingError
from whyworld.core.kinds import Angle
from whyworld.report.names import short_names

Drawing = Callable[[Figure], None]
"""Lays itself out for the figure's width, and sets its height."""

INK, MUTED, FAINT, PALE = "#1c2430", "#667085", "#c4cad4", "#eef1f5"
MODEL, CHANGED, RIVAL = "#2166ac", "#d9480f", "#8a63b8"
UNTOLD = "#f3dc8c"
"""For what could not be judged, which is neither changed nor the same."""
WIDE, NARROW = 9.2, 3.7
"""Inches."""
LETTER = 0.072
"""Inches that a letter takes, at most, on average."""

_NARROWEST = 3.3
_LONGEST_LABEL = 24
_PICTURE_DPI = 170
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "font.family": "sans-serif",
    "text.usetex": False,
    "text.parse_math": True,
    "text.color": INK,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": MUTED,
    "axes.labelpad": 2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.titley": 1.0,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "lines.linewidth": 1.5,
    "legend.frameon": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
    # As text, a name is drawn by the browser, which knows every script.
    "svg.fonttype": "none",
    "svg.hashsalt": "whyworld",
}


def labels(names: Iterable[str], longest: int = _LONGEST_LABEL) -> dict[str, str]:
    """Return users' names, short enough to draw, distinct, and never read as mathematics."""
    return {name: text.replace("$", r"\$") for name, text in short_names(names, longest).items()}


def letters_in(inches: float) -> int:
    """Return how many letters fit in this width."""
    return int(inches / LETTER)


def room_for(labels: Sequence[str]) -> float:
    """Return the inches that the longest of these labels takes."""
    return LETTER * max(map(len, labels), default=0) + 0.15


def is_narrow(figure: Figure) -> bool:
    """Return whether the figure is laid out for a phone."""
    return figure.get_figwidth() < 2 * NARROW - 1


def place(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add axes at these inches from the top left. Automatic layout would triple a report's time."""
    across, down = figure.get_size_inches()
    return figure.add_axes(
        (left / across, 1 - (top + height) / down, width / across, height / down)
    )


def panels(
    figure: Figure, count: int, columns: int, height: float, *, top: float = 0.0
) -> list[Axes]:
    """Return a grid of small plots, each with room for a title, its ticks and a label below."""
    width = figure.get_figwidth() / columns
    figure.set_figheight(top + height * -(-count // columns))
    found = []
    for row, column in (divmod(index, columns) for index in range(count)):
        axes = place(
            figure, column * width + 0.55, top + row * height + 0.22, width - 0.68, height - 0.62
        )
        plain_numbers(axes.xaxis)
        plain_numbers(axes.yaxis)
        found.append(axes)
    return found


class _FewTicks(MaxNLocator):
    """This locator gives at least two round values, and only the outer two if they are long."""

    def __init__(self) -> None:
        super().__init__(3, steps=[1, 2, 5, 10], min_n_ticks=2)

    def __call__(self) -> Any:
        assert isinstance(self.axis, Axis)
        lowest, highest = sorted(self.axis.get_view_interval())
        ticks = [tick for tick in super().__call__() if lowest <= tick <= highest]
        ticks = ticks if len(ticks) > 1 else [lowest, highest]
        if isinstance(self.axis, XAxis):
            width = self.axis.axes.bbox.width / self.axis.axes.figure.dpi
            gap = width * (ticks[1] - ticks[0]) / (highest - lowest)
            if letters_in(gap) < max(map(len, self.axis.get_major_formatter().format_ticks(ticks))):
                return ticks[0], ticks[-1]
        return ticks


def plain_numbers(axis: Axis) -> None:
    """Give the axis a few ticks, with no offset or factor to add."""
    axis.set_major_locator(_FewTicks())

    def text(value: float, _: int) -> str:
        lowest, highest = axis.get_view_interval()
        return f"{round(value, 3 - math.floor(math.log10(abs(highest - lowest)))) + 0:.12g}"

    axis.set_major_formatter(FuncFormatter(text))


def plot_wrapped(
    axes: Axes,
    along: Real[np.ndarray, " point"],
    values: Float[np.ndarray, " point"],
    angle: Angle | None,
    **style: Any,
) -> None:
    """Draw a line. An angle's stays in its range, and breaks where it starts again."""
    if angle is not None:
        values = angle.wrapped(values)
        jumps = np.flatnonzero(np.abs(np.diff(values)) > angle.period / 2) + 1
        along, values = (np.insert(1.0 * part, jumps, np.nan) for part in (along, values))
    axes.plot(along, values, **style)


def key(figure: Figure, entries: dict[str, dict]) -> float:
    """Draw a legend along the top, from each word to its line's style, and return its height."""
    if not entries:
        return 0
    columns = min(len(entries), _across(figure, entries))
    handles = [Line2D([], [], **style) for style in entries.values()]
    figure.legend(handles, entries, loc="upper left", ncols=columns, borderaxespad=0, fontsize=8)
    return 0.12 + 0.17 * -(-len(entries) // columns)


def _across(figure: Figure, words: Iterable[str]) -> int:
    # A legend's entry has a sample of its line, and gaps, of half an inch in all.
    return max(int(figure.get_figwidth() / (room_for([*words]) + 0.4)), 1)


def shown(drawing: Drawing, figure: Figure | None) -> Figure:
    """Return the user's figure, or a new one of pyplot's, with the drawing in it."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(WIDE, 1))
    if figure.get_figwidth() < _NARROWEST:
        raise SettingError(f"Give a figure that is at least {_NARROWEST} inches wide.")
    figure.set_layout_engine("none")
    with matplotlib.rc_context(_STYLE):
        drawing(figure)
    return figure


def embedded(drawing: Drawing, width: float, *, pictures: bool = False) -> str:
    """Return the drawing as a data URL.

    Frames are compressed, so that a page's size does not depend on the video.
    """
    file, kind = io.BytesIO(), "webp" if pictures else "svg+xml"
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = shown(drawing, Figure((width, 1)))
        if pictures:
            figure.savefig(file, format="webp", dpi=_PICTURE_DPI, pil_kwargs={"quality": 88})
        else:
            blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(file, format="svg", metadata=blank)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
