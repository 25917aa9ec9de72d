"""What drives what, and where mechanisms differ."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from whyworld.report.canvas import (
    CHANGED,
    FAINT,
    INK,
    MODEL,
    MUTED,
    PALE,
    RIVAL,
    UNTOLD,
    Drawing,
    is_narrow,
    key,
    labels,
    place,
    room_for,
)

Edge = Mapping[str, Any]
MOST_IN_A_DIAGRAM = 16
_QUIET = "#8fa3bd"
_DOTTED = (0, (1, 2))
_LINES: dict[str, Any] = {
    "raises": "-",
    "lowers": (0, (3, 1.5)),
    "either way": (0, (6, 1.5, 1, 1.5)),
    "in contact": _DOTTED,
    "itself": "-",
}
_DOTS = {"raises": MODEL, "lowers": RIVAL, "either way": MUTED, "in contact": INK, "itself": FAINT}
_SHARES = LinearSegmentedColormap.from_list("shares", ["#f9cdb3", CHANGED])


def graph_drawing(graph: Mapping[str, Any], changed: Collection[str] | None = None) -> Drawing:
    """Return a graph's diagram, or its matrix if it is large. `graph` has the public keys.

    By default, the mechanisms that differ in any environment are marked as changed.
    """
    if changed is None:
        changed = {name for names in graph["changes"].values() for name in names}
    if len(graph["variables"]) <= MOST_IN_A_DIAGRAM:
        driven = dict.fromkeys(edge["to"] for edge in graph["controller"])
        return diagram(graph, [*graph["variables"], *driven], changed)
    return partial(draw_matrix, *_edges_and_sources(graph), changed)


def diagram(graph: Mapping[str, Any], effects: Sequence[str], changed: Collection[str]) -> Drawing:
    """Return the diagram of these effects and their causes."""
    edges, sources = _edges_and_sources(graph)
    return partial(draw_diagram, edges, effects, sources, graph["actions"], changed)


def _edges_and_sources(graph: Mapping[str, Any]) -> tuple[list[Edge], list[str]]:
    return [*graph["edges"], *graph["controller"]], [*graph["variables"], *graph["actions"]]


def draw_diagram(
    edges: Sequence[Edge],
    effects: Sequence[str],
    sources: Sequence[str],
    actions: Collection[str],
    changed: Collection[str],
    figure: Figure,
) -> None:
    """Draw causes on the left and `effects` on the right, so that loops need no detours."""
    edges = [edge for edge in edges if edge["to"] in effects]
    causes = [name for name in sources if name in effects or any(e["from"] == name for e in edges)]
    kinds = set(map(_kind, edges))
    entries: dict[str, dict] = {
        kind: {"color": _QUIET, "ls": style} for kind, style in _LINES.items() if kind in kinds
    }
    if "itself" in kinds:
        entries["itself"] = {"color": FAINT, "lw": 0.7}
    if any(name in actions for name in causes):
        entries["action"] = {"color": INK, "marker": "s", "mfc": "white", "ls": ""}
    if changed:
        entries["changed"] = {"color": CHANGED, "marker": "o"}
    top, short = key(figure, entries), labels(sources, 14 if is_narrow(figure) else 24)
    height = len(causes) * (0.36 if len(causes) <= MOST_IN_A_DIAGRAM else 0.2)
    figure.set_figheight(top + 0.3 + height)
    margin = max(room_for([short[cause] for cause in causes]) + 0.2, figure.get_figwidth() / 6)
    axes = place(figure, margin, top + 0.25, figure.get_figwidth() - 2 * margin, height)
    axes.set(xlim=(0, 1), ylim=(1, 0))
    axes.set_axis_off()
    left, right = (
        {name: (index + 0.5) / len(names) for index, name in enumerate(names)}
        for names in (causes, [name for name in sources if name in effects])
    )
    if len(right) > len(left) / 2:
        right = {name: left[name] for name in right}
    strongest = dict.fromkeys(effects, 1e-12)
    for edge in edges:
        if edge["from"] != edge["to"]:
            strongest[edge["to"]] = max(strongest[edge["to"]], edge["strength"] or 0)
    for edge in sorted(edges, key=lambda edge: edge["to"] in changed):
        start, end = left[edge["from"]], right[edge["to"]]
        share = 0 if edge["from"] == edge["to"] else (edge["strength"] or 0) / strongest[edge["to"]]
        curve = Path([(0, start), (0.5, start), (0.5, end), (1, end)], [1, 4, 4, 4])
        colour = to_rgba(CHANGED if edge["to"] in changed else _QUIET, 0.5 + 0.35 * share)
        colour, style = FAINT if edge["from"] == edge["to"] else colour, _LINES[_kind(edge)]
        axes.add_patch(PathPatch(curve, fill=False, color=colour, ls=style, lw=0.7 + 1.8 * share))
    for side, places, title in ((0, left, "now"), (1, right, "next")):
        axes.annotate(
            title, (side, 0), (0, 5), textcoords="offset points", ha="center", color=MUTED
        )
        for name, height in places.items():
            marked = bool(side) and name in changed
            _node(axes, side, height, short[name], name in actions, marked)


def _node(axes: Axes, side: int, height: float, text: str, action: bool, marked: bool) -> None:
    colour = CHANGED if marked else INK
    face = "white" if action and not marked else colour
    axes.plot(side, height, "s" if action else "o", ms=7, color=colour, mfc=face, clip_on=False)
    axes.annotate(
        text,
        (side, height),
        (9 if side else -9, 0),
        textcoords="offset points",
        ha="left" if side else "right",
        va="center",
        color=colour,
        weight="bold" if marked else "normal",
    )


def draw_matrix(
    edges: Sequence[Edge], sources: Sequence[str], changed: Collection[str], figure: Figure
) -> None:
    """Draw a row per effect and a column per cause, for graphs too large to follow lines in."""
    effects = [name for name in sources if any(edge["to"] == name for edge in edges)] or sources
    kinds, short = set(map(_kind, edges)), labels(sources, 16)
    colours = {kind: colour for kind, colour in _DOTS.items() if kind in kinds}
    top = key(figure, {n: {"color": c, "marker": "o", "ls": ""} for n, c in colours.items()})
    margin = room_for([*short.values()])
    cell = min((figure.get_figwidth() - margin - 0.1) / len(sources), 0.3)
    figure.set_figheight(top + margin + cell * len(effects) + 0.1)
    across, down = ([short[name] for name in names] for names in (sources, effects))
    axes = _grid(figure, margin, top + margin, cell, cell, across, down, upright=False)
    for row, name in enumerate(effects):
        colour = to_rgba(CHANGED, 0.16) if name in changed else PALE if row % 2 else "white"
        axes.axhspan(row - 0.5, row + 0.5, color=colour, lw=0)
    axes.scatter(
        [sources.index(edge["from"]) for edge in edges],
        [effects.index(edge["to"]) for edge in edges],
        [(60 * cell) ** 2 * (0.25 + 0.75 * min(edge["strength"] or 0, 1)) for edge in edges],
        [colours[_kind(edge)] for edge in edges],
        linewidths=0,
    )


def _kind(edge: Edge) -> str:
    if edge["from"] == edge["to"]:
        return "itself"
    if "during" in edge:
        return "in contact"
    return {1: "raises", -1: "lowers"}.get(edge["sign"], "either way")


def draw_changes(
    variables: Sequence[str],
    places: Sequence[str],
    shares: Float[np.ndarray, "place variable"],
    untold: Bool[np.ndarray, "place variable"],
    figure: Figure,
) -> None:
    """Draw how often each mechanism differs in each place, and where that could not be told."""
    colours = np.where(untold[..., None], to_rgba(UNTOLD), to_rgba(PALE))
    colours = np.where(shares[..., None] > 0, _SHARES(shares), colours)
    across, down = variables, places
    if len(variables) > max(figure.get_figwidth() * 6, len(places)) or (
        is_narrow(figure) and len(variables) > len(places)
    ):
        across, down, colours = places, variables, colours.swapaxes(0, 1)
    squares = {"differs": (CHANGED, shares.any()), "the same": (PALE, True)}
    squares["cannot tell"] = UNTOLD, (untold & (shares == 0)).any()
    used = {n: {"color": c, "marker": "s", "ls": ""} for n, (c, shows) in squares.items() if shows}
    top, longest = key(figure, used), 18 if is_narrow(figure) else 28
    across, down = ([*map(labels(names, longest).__getitem__, names)] for names in (across, down))
    left, above = room_for(down), room_for(across)
    width = min((figure.get_figwidth() - left - 0.1) / len(across), 1.6)
    upright = above < width + 0.1
    top, height = top + (0.25 if upright else above), 0.26 if len(down) < 20 else 0.17
    figure.set_figheight(top + height * len(down) + 0.05)
    axes = _grid(figure, left, top, width, height, across, down, upright=upright)
    rows, columns = (np.arange(len(names) + 1) - 0.5 for names in (down, across))
    axes.pcolormesh(columns, rows, colours, ec="white", lw=1.5)


def _grid(
    figure: Figure,
    left: float,
    top: float,
    width: float,
    height: float,
    across: Sequence[str],
    down: Sequence[str],
    *,
    upright: bool,
) -> Axes:
    """Return axes with cells of this size, and labels above and on the left."""
    axes = place(figure, left, top, width * len(across), height * len(down))
    axes.set(xlim=(-0.5, len(across) - 0.5), ylim=(len(down) - 0.5, -0.5))
    axes.set_axis_off()
    # A text costs a tenth of a tick. It is at most 62 points to the inch of its cell.
    gap, above = 0.05, {"size": min(8, 62 * width), "rotation": 0 if upright else 90}
    for column, text in enumerate(across):
        axes.text(column, -0.5 - gap / height, text, ha="center", va="bottom", **above)
    for row, text in enumerate(down):
        axes.text(-0.5 - gap / width, row, text, ha="right", va="center", size=min(8, 62 * height))
    return axes
