"""A report as a page, and results in a notebook."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from whyworld.report.canvas import NARROW, WIDE, Drawing, embedded
from whyworld.report.html import rendered

# The subject and five terms fill two or three lines of a card.
_UNFOLDED = 6


class Plot(NamedTuple):
    """A plot is a drawing for the page."""

    drawing: Drawing
    pictures: bool = False
    """Whether it shows frames."""


class Card(NamedTuple):
    """A card is the part of the page about one mechanism."""

    variable: str
    verdict: str
    equations: Sequence[tuple[str, Sequence[str], float]]
    """When it holds, its parts where it fits well, and the share that it explains."""
    drawing: Drawing


def report_page(plots: Mapping[str, Plot], **content: Any) -> str:
    """Return the report's HTML, with each plot drawn both wide and narrow."""
    layout = {"wide": WIDE, "narrow": NARROW, "unfolded": _UNFOLDED}
    return rendered("report.html", plots=plots, embedded=embedded, **layout, **content)


def notebook_cell(drawing: Drawing, text: str) -> str:
    """Return HTML that shows a drawing above its text."""
    source = embedded(drawing, WIDE)
    return rendered("cell.html", source=source, lines=text.splitlines())


def notebook_frame(page: str) -> str:
    """Return HTML that shows a whole page, kept apart from the notebook's own styles."""
    frame = '<iframe sandbox title="Report" width="100%" height="800" style="border:0" srcdoc="{}">'
    return f"{Markup(frame).format(page)}</iframe>"
