"""What drives what, and where mechanisms differ."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float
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
    Drawing,
    is_narrow,
    key,
    label,
    place,
    room_for,
)

Edge = Mapping[str, Any]
MOST_IN_A_DIAGRAM = 16
_QUIET = "#8fa3bd"
_DOTTED = (0, (1, 2))
_SHARES = LinearSegmentedColormap.from_list("shares", [PALE, CHANGED])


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
    entries: dict[str, dict] = {
        "raises": {"color": _QUIET},
        "lowers": {"color": _QUIET, "ls": "--"},
    }
    if any("during" in edge for edge in edges):
        entries["in contact"] = {"color": _QUIET, "ls": _DOTTED}
    if any(name in actions for name in causes):
        entries["action"] = {"color": INK, "marker": "s", "mfc": "white", "ls": ""}
    if changed:
        entries["changed"] = {"color": CHANGED, "marker": "o"}
    top, longest = key(figure, entries), 14 if is_narrow(figure) else 24
    height = len(causes) * (0.36 if len(causes) <= MOST_IN_A_DIAGRAM else 0.2)
    figure.set_figheight(top + 0.3 + height)
    margin = max(
        room_for([label(cause, longest) for cause in causes]) + 0.2, figure.get_figwidth() / 6
    )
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
        style = _DOTTED if "during" in edge else (0, (3, 1.5)) if edge["sign"] < 0 else "-"
        axes.add_patch(PathPatch(curve, fill=False, color=colour, ls=style, lw=0.7 + 1.8 * share))
    for side, places, title in ((0, left, "now"), (1, right, "next")):
        axes.annotate(
            title, (side, 0), (0, 5), textcoords="offset points", ha="center", color=MUTED
        )
        for name, height in places.items():
            marked = bool(side) and name in changed
            _node(axes, side, height, label(name, longest), name in actions, marked)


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
    colours = {"raises": MODEL, "lowers": RIVAL, "itself": FAINT}
    if any("during" in edge for edge in edges):
        colours["in contact"] = INK
    top = key(figure, {n: {"color": c, "marker": "o", "ls": ""} for n, c in colours.items()})
    margin = room_for([label(name, 16) for name in sources])
    cell = min((figure.get_figwidth() - margin - 0.1) / len(sources), 0.3)
    figure.set_figheight(top + margin + cell * len(effects) + 0.1)
    axes = _grid(figure, margin, top + margin, cell, cell, sources, effects)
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
    return "in contact" if "during" in edge else "lowers" if edge["sign"] < 0 else "raises"


def draw_changes(
    variables: Sequence[str],
    places: Sequence[str],
    shares: Float[np.ndarray, "place variable"],
    figure: Figure,
) -> None:
    """Draw how often each mechanism differs in each environment or recording, as a heat map."""
    across, down = variables, places
    if len(variables) > figure.get_figwidth() * 6 or (
        is_narrow(figure) and len(variables) > len(places)
    ):
        across, down, shares = places, variables, shares.T
    squares = {"differs": CHANGED, "the same": PALE}
    top = key(figure, {n: {"color": c, "marker": "s", "ls": ""} for n, c in squares.items()})
    longest = 16 if is_narrow(figure) else 28
    left, above = (room_for([label(name, longest) for name in names]) for names in (down, across))
    width = min((figure.get_figwidth() - left - 0.1) / len(across), 1.2)
    upright = above < width + 0.1
    top, height = top + (0.25 if upright else above), 0.26 if len(down) < 20 else 0.17
    figure.set_figheight(top + height * len(down) + 0.05)
    axes = _grid(figure, left, top, width, height, across, down, longest)
    axes.tick_params(axis="x", labelrotation=0 if upright else 90)
    rows, columns = (np.arange(len(names) + 1) - 0.5 for names in (down, across))
    axes.pcolormesh(columns, rows, shares, cmap=_SHARES, vmin=0, vmax=1, ec="white", lw=1.5)


def _grid(
    figure: Figure,
    left: float,
    top: float,
    width: float,
    height: float,
    across: Sequence[str],
    down: Sequence[str],
    longest: int = 16,
) -> Axes:
    """Return axes with cells of this size, and names above and on the left."""
    axes = place(figure, left, top, width * len(across), height * len(down))
    axes.set(xlim=(-0.5, len(across) - 0.5), ylim=(len(down) - 0.5, -0.5), frame_on=False)
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(across)), [label(name, longest) for name in across], rotation=90)
    axes.set_yticks(range(len(down)), [label(name, longest) for name in down])
    axes.tick_params(length=0, labelcolor=INK, labelsize=min(8, 62 * min(width, height)))
    return axes
