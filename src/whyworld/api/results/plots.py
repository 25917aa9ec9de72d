"""How a graph, a diagnosis and a forecast are drawn."""

from collections.abc import Collection, Sequence
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from whyworld.core.errors import SettingError
from whyworld.report.canvas import Drawing
from whyworld.report.curves import Paths, draw_paths
from whyworld.report.evidence import draw_evidence
from whyworld.report.frames import Sheet, draw_sheet
from whyworld.report.graphs import MOST_IN_A_DIAGRAM, draw_diagram, draw_matrix

if TYPE_CHECKING:
    from whyworld.api.results.diagnosis import Diagnosis
    from whyworld.api.results.graph import Graph
    from whyworld.api.results.prediction import Prediction

_MOST_COLUMNS = 24
_FRAMES_IN_A_ROW = 7


def graph_drawing(graph: "Graph", changed: Collection[str] | None = None) -> Drawing:
    """By default, the mechanisms that differ in any environment are marked."""
    if changed is None:
        changed = {name for names in graph.changes.values() for name in names}
    if len(graph.variables) <= MOST_IN_A_DIAGRAM:
        driven = dict.fromkeys(edge["to"] for edge in graph.controller)
        return diagram(graph, [*graph.variables, *driven], changed)
    sources = [*graph.variables, *graph.actions]
    return partial(draw_matrix, [*graph.edges, *graph.controller], sources, changed)


def diagram(graph: "Graph", effects: Sequence[str], changed: Collection[str]) -> Drawing:
    edges, sources = [*graph.edges, *graph.controller], [*graph.variables, *graph.actions]
    return partial(draw_diagram, edges, effects, sources, graph.actions, changed)


def evidence_drawing(diagnosis: "Diagnosis") -> Drawing:
    return partial(draw_evidence, diagnosis.scores, diagnosis._names, diagnosis.mechanisms)


def forecast_drawing(forecast: "Prediction", episode: int) -> Drawing:
    if not isinstance(episode, Integral) or episode not in np.flatnonzero(
        forecast.length > forecast.context
    ):
        raise SettingError(f"The episode {episode} was not forecast. Give another, from 0.")
    length, given = forecast.length[episode], forecast._given.episodes[episode].observations
    values = forecast.observations[episode]
    if forecast.upper is None:
        times = np.unique(
            np.linspace(forecast.context - 1, length - 1, _FRAMES_IN_A_ROW).astype(int)
        )
        recorded = np.array([given[t] if t < len(given) else 0 * given[0] for t in times])
        rows = {"recorded": recorded, "forecast": values[times]}
        return partial(draw_sheet, Sheet(rows, [f"frame {time}" for time in times]))
    ahead = np.s_[forecast.context : length, :_MOST_COLUMNS]
    recorded = np.pad(
        given[:length], ((0, max(length - len(given), 0)), (0, 0)), constant_values=np.nan
    )
    paths = Paths(
        forecast.names[:_MOST_COLUMNS],
        "seconds" if forecast._given.schema.step else "frame",
        forecast.time[episode, :length],
        recorded,
        {"model": values[ahead]},
        (forecast.upper[episode] - values)[ahead],
    )
    return partial(draw_paths, paths)
