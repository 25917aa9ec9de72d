"""Pages that are one HTML file, with no script and nothing to fetch."""

from importlib.metadata import version
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from whyworld.core.storage.files import REPORT_SUFFIXES, PathLike, check_output, replacing
from whyworld.core.text import printable
from whyworld.report.text import cell


class Fact(NamedTuple):
    """A fact is one line of a page's first screen."""

    title: str
    sentences: list[str]
    is_doubt: bool = False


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
_TEMPLATES.filters["cell"] = cell


def rendered(template: str, **content: Any) -> str:
    """Return a template's HTML, in which all the content stays text."""
    return _TEMPLATES.get_template(template).render(version=version("whyworld"), **content)


def save_page(path: PathLike, page: str) -> None:
    """Write a page, whole or not at all."""
    with replacing(check_output(path, REPORT_SUFFIXES)) as file:
        file.write(page.encode())
