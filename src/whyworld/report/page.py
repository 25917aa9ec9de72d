"""A report as one HTML file, with no script and nothing to fetch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from whyworld.core.text import printable
from whyworld.report.canvas import NARROW, WIDE, Drawing, embedded


class Plot(NamedTuple):
    """A plot is a drawing for the page."""

    drawing: Drawing
    pictures: bool = False
    """Whether it shows frames."""


class Card(NamedTuple):
    """A card is the part of the page about one mechanism."""

    variable: str
    changed: bool
    equations: Sequence[tuple[str, Sequence[str], float]]
    """When it holds, its parts where it fits well, and the share that it explains."""
    drawing: Drawing


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = Environment(
    loader=PackageLoader(__package__ or ""),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def report_page(plots: Mapping[str, Plot], **content: Any) -> str:
    """Return the report's HTML, with each plot drawn both wide and narrow."""
    page = _TEMPLATES.get_template("report.html")
    return page.render(plots=plots, embedded=embedded, wide=WIDE, narrow=NARROW, **content)


def notebook_cell(drawing: Drawing, text: str) -> str:
    """Return HTML that shows a drawing above its text."""
    source = embedded(drawing, WIDE)
    return _TEMPLATES.get_template("cell.html").render(source=source, lines=text.splitlines())


def notebook_frame(page: str) -> str:
    """Return HTML that shows a whole page, kept apart from the notebook's own styles."""
    frame = '<iframe sandbox title="Report" width="100%" height="800" style="border:0" srcdoc="{}">'
    return f"{Markup(frame).format(page)}</iframe>"
