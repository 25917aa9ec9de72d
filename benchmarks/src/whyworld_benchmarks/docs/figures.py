"""Measured figures as bars or lines, beside the published ones."""

import io
import re
from pathlib import Path

import numpy as np
from jaxtyping import Float

from whyworld.core.storage.digests import digest
from whyworld_benchmarks.docs.blocks import Block, Cell

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "whyworld", "font.size": 9}
_PUBLISHED = "published "


def shows(path: Path, block: Block) -> bool:
    """By the mark in the file, since its other bytes depend on matplotlib's version."""
    return path.is_file() and _mark(block) in path.read_text("utf-8")


def draw(block: Block) -> bytes:
    """A place per row and a colour per column. Whiskers run from the lowest seed to the highest."""
    import matplotlib
    from matplotlib.figure import Figure

    request, columns, places = block.request, block.columns, np.arange(len(block.cells))
    # A published column shares the colour of the method of its name.
    kin = [name.lower().removeprefix(_PUBLISHED) for name in columns]
    width = 0.8 / len(columns)
    with matplotlib.rc_context(_STYLE):  # pyright: ignore[reportArgumentType]
        figure = Figure((8, 3.2), layout="constrained")
        axes = figure.subplots()
        for number, column in enumerate(columns):
            cells = [own[column][0] for own in block.cells.values()]
            lowest, middle, highest = np.array([_spread(cell) for cell in cells]).T
            quoted = any(isinstance(cell, str) for cell in cells)
            colour = f"C{list(dict.fromkeys(kin)).index(kin[number])}"
            at = places
            if request.kind == "bars":
                at = places + width * (number - (len(columns) - 1) / 2)
                look = {"fill": not quoted, "hatch": "////" * quoted, "edgecolor": colour}
                axes.bar(at, middle, 0.9 * width, label=column, facecolor=colour, **look)
            else:
                axes.plot(at, middle, "x--" if quoted else "o-", color=colour, label=column)
            axes.vlines(at, lowest, highest, "black" if request.kind == "bars" else colour, lw=1)
        axes.set_xticks(places, list(block.cells))
        axes.set(xlabel=request.x, ylabel=request.y, yscale="log" if request.log else "linear")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside right upper", frameon=False)
        result = io.BytesIO()
        metadata = {"Date": None, "Creator": None, "Description": _mark(block)}
        figure.savefig(result, format="svg", metadata=metadata)
    return result.getvalue()


def _spread(cell: Cell) -> Float[np.ndarray, "3"]:
    """Lowest, median and highest. What is absent or infinite is not drawn."""
    if isinstance(cell, str):
        cell = [float(found[0])] if (found := _NUMBER.search(cell)) else None
    spread = np.array([pick(cell or [np.nan]) for pick in (np.min, np.median, np.max)], float)
    return np.where(np.isfinite(spread), spread, np.nan)


def _mark(block: Block) -> str:
    cells = [(label, list(own.items())) for label, own in block.cells.items()]
    return f"Drawn from {digest(block.request.model_dump(), cells)}"
