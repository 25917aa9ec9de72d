"""One look for every plot, in a user's figure or inside a page."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from whyworld.core.errors import SettingError
from whyworld.core.text import printable

Drawing = Callable[[Figure], None]
"""Lays itself out for the figure's width, and sets its height."""

INK, MUTED, FAINT, PALE = "#1c2430", "#667085", "#c4cad4", "#eef1f5"
MODEL, CHANGED, RIVAL = "#2166ac", "#d9480f", "#8a63b8"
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


def label(name: object, longest: int = _LONGEST_LABEL) -> str:
    """Return a user's text, short enough to draw and never read as mathematics."""
    text = printable(name)
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[len(text) - (longest - 1) // 2 :]}"
    return text.replace("$", r"\$")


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


def plain_numbers(axis: Axis) -> None:
    """Give the axis a few ticks, with no offset or factor to add."""
    axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10], min_n_ticks=2))

    def text(value: float, _: int) -> str:
        lowest, highest = axis.get_view_interval()
        return f"{round(value, 3 - math.floor(math.log10(abs(highest - lowest)))) + 0:.12g}"

    axis.set_major_formatter(FuncFormatter(text))


def key(figure: Figure, entries: dict[str, dict]) -> float:
    """Draw a legend along the top, from each word to its line's style, and return its height."""
    columns = min(len(entries), 2 if is_narrow(figure) else 6)
    handles = [Line2D([], [], **style) for style in entries.values()]
    figure.legend(handles, entries, loc="upper left", ncols=columns, borderaxespad=0, fontsize=8)
    return 0.12 + 0.17 * -(-len(entries) // columns)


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
