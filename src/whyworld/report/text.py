"""Plain text for the terminal, in which a user's names can do nothing but be read."""

import math
from collections.abc import Iterable, Sequence
from typing import SupportsFloat

from rich.cells import cell_len

from whyworld.core.progress import note, warn
from whyworld.core.text import printable

_MOST_NAMES = 12


def lines(*parts: object) -> str:
    """Return the parts as printable lines of one text."""
    return "\n".join(printable(part) for part in parts)


def tell(*texts: str) -> None:
    """Tell the user each text, unless progress is hidden."""
    for text in texts:
        note(printable(text))


def caution(*texts: str) -> None:
    """Tell the user even where progress is hidden, and have the model keep it."""
    for text in texts:
        warn(printable(text))


def listing(names: Iterable[str], most: int | None = _MOST_NAMES) -> str:
    """Return the first `most` names with commas between, and a count of the rest."""
    names = list(names)
    shown = ", ".join(names[:most]) or "none"
    return shown if most is None or len(names) <= most else f"{shown} and {len(names) - most} more"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, in the plural unless it is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Return the lines of a table whose columns are aligned on the left."""
    cells = [[cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


def number(value: SupportsFloat) -> float | None:
    """Return a float, or None for NaN and infinity, which JSON does not have."""
    return float(value) if math.isfinite(value) else None


def cell(value: object) -> str:
    """Return a value as a table shows it: three digits for a float, and a dash for None."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.3g}"
    return "-" if value is None else printable(value)
