"""The measurements behind a report, and their plots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from whyworld.analysis.claims import recovery_of
from whyworld.analysis.outlook import Outlook, outlook
from whyworld.analysis.responses import MechanismSummary, StepSample
from whyworld.analysis.truth import measured
from whyworld.api.environments import forecast_environments
from whyworld.api.fitted import Fitted
from whyworld.api.forecasting import choose_context
from whyworld.api.manifest import describe_detectable
from whyworld.api.reporting.grid import Grid, grid_of
from whyworld.api.reporting.sampling import pieces_to_study
from whyworld.api.reporting.traces import traces_of
from whyworld.api.results.diagnosis import Diagnosis
from whyworld.api.results.graph import Graph
from whyworld.data.long.stretches import Piece, taken
from whyworld.data.split import typical_length
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.report import trust
from whyworld.report.curves import Paths, draw_errors, draw_paths
from whyworld.report.diagnosis_text import changed_names
from whyworld.report.graphs import MOST_IN_A_DIAGRAM, diagram, draw_changes, graph_drawing
from whyworld.report.page import Plot
from whyworld.report.signals import draw_signals

_MOST_LAWS = 64
_MOST_IN_FOCUS = 4
_MOST_PATHS = 6
# A response runs from the 1st to the 99th percentile of its cause, which for a Gaussian is so many
# standard deviations. An edge's strength is per one.
_SPAN = 4.65


@dataclass(frozen=True)
class Study:
    """A study is the diagnosis, graph, responses and forecasts that a report is made from."""

    fitted: Fitted
    data: Trajectories
    pieces: Sequence[Piece]
    """Those that responses and forecasts are measured on, which of a short input are all."""
    series: Sequence[Series]
    """The pieces as the model sees them, each in the environment that it is forecast as."""
    diagnosis: Diagnosis
    graph: Graph | None
    laws: Sequence[MechanismSummary]
    """The most suspect first."""
    outlook: Outlook | None

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        data: Trajectories,
        seen: Trajectories,
        diagnosis: Diagnosis,
        graph: Graph | None,
    ) -> Self:
        """Measure the responses and forecasts on `data`, which after any image codec is `seen`."""
        pieces = pieces_to_study(seen, diagnosis, fitted.context + fitted.ridge.horizon)
        sample = taken(seen, pieces)
        series = fitted.series(sample, forecast_environments(fitted, sample, None))
        # A command that was never recorded is taken to be at its mean.
        series = [episode._replace(actions=np.nan_to_num(episode.actions)) for episode in series]
        typical = typical_length(series)
        context = choose_context(fitted, None, typical // 2)
        horizon = max(min(fitted.ridge.horizon, typical - context), 1)
        sizes = fitted.image_codec and np.array(fitted.manifest.observation_scaling.spread)
        ahead = outlook(
            fitted.world, fitted.ridges, fitted.intervals, series, context, horizon, sizes
        )
        laws = [] if graph is None else _laws(fitted, pieces, series, diagnosis)
        return cls(fitted, data, pieces, series, diagnosis, graph, laws, ahead)

    @cached_property
    def sample(self) -> Trajectories:
        """The pieces as they were recorded."""
        return taken(self.data, self.pieces)

    @cached_property
    def grid(self) -> Grid:
        known = {} if self.graph is None else self.graph.changes
        return grid_of(self.diagnosis, self.fitted.manifest.columns, known)

    @cached_property
    def columns(self) -> list[str]:
        """The names of the variables and the actions."""
        return list(self.fitted.manifest.data.places(self.fitted.sources))

    @cached_property
    def drawn_graph(self) -> dict[str, Any] | None:
        """The graph, in which an edge with a response has that curve's sign and strength."""
        if self.graph is None:
            return None
        spreads = dict(zip(self.fitted.sources, self.fitted.source_spreads, strict=True))
        curves = {
            (response.cause, law.variable): {
                "sign": response.sign,
                "strength": np.ptp(response.before) / spreads[law.variable] / _SPAN,
            }
            for law in self.laws
            for response in law.responses
        }
        edges = [
            edge | curves.get((edge["from"], edge["to"]), {})
            if edge["lag"] and "during" not in edge
            else edge
            for edge in self.graph.edges
        ]
        return self.graph.to_dict() | {"edges": edges}

    @property
    def has_columns(self) -> bool:
        """Whether what is forecast means something as a curve."""
        return self.fitted.image_codec is None or self.fitted.manifest.variables == "columns"

    @property
    def environments(self) -> list[str]:
        """The names of those that the episodes are forecast as."""
        known = self.fitted.manifest.data.environments
        return [known[index] for index in sorted({episode.environment for episode in self.series})]

    @property
    def is_outdated(self) -> bool:
        """Whether a changed system is forecast by the very mechanisms that it differs from."""
        return self.environments == [self.diagnosis.against] and self.diagnosis.verdict == "changed"

    def checks(self) -> Iterator[trust.Check]:
        """Yield what speaks for the report, and what against."""
        manifest, diagnosis = self.fitted.manifest, self.diagnosis
        yield trust.training_check(manifest.method, manifest.episodes, manifest.frames)
        yield trust.threshold_check(diagnosis.false_alarm, diagnosis.supported_false_alarm)
        yield from map(trust.Check, describe_detectable(manifest.detectable_offsets()))
        yield from trust.margin_checks(diagnosis.mechanisms)
        caveats = [note for note in diagnosis.notes if note not in diagnosis._evidence]
        yield from (trust.Check(text, True) for text in (*caveats, *manifest.warnings))
        if self.graph is not None:
            yield from trust.edge_checks(self.graph.edges)
        if self.outlook is not None:
            yield from trust.error_checks(self.outlook, manifest.data.step, self.is_outdated)
            if self.has_columns:
                yield trust.coverage_check(self.outlook.covered, self.is_outdated)
        if self.data.truth or self.data.episodes[0].truth:
            known = manifest.data.environments
            measures = recovery_of(self.fitted.world, known, self.sample, self.series).measures
            scores = measured({name: measures[name] for name in ("mcc", "edges")})
            yield from trust.truth_checks(scores["mcc"], scores["edges"])

    def plots(self) -> dict[str, Plot]:
        """Return the plots that show no frames, by name."""
        diagnosis, drawings = self.diagnosis, {}
        changed = [*diagnosis.changed, *changed_names(diagnosis.controller)]
        if (graph := self.drawn_graph) is not None:
            drawings["graph"] = graph_drawing(graph, changed)
            if len(graph["variables"]) > MOST_IN_A_DIAGRAM:
                drawings["matrix"] = drawings["graph"]
                drawings["graph"] = diagram(graph, self._focus(graph), changed)
        drawings["changes"] = partial(draw_changes, *self.grid)
        drawings["evidence"] = diagnosis._drawing()
        traces = traces_of(diagnosis)
        drawings["signals"] = partial(draw_signals, diagnosis._timeline, traces, self.columns)
        if self.outlook is not None:
            step, errors = self.fitted.manifest.data.step, self.outlook.errors
            ahead = (step or 1) * np.arange(1, len(errors["model"]) + 1)
            drawings["errors"] = partial(
                draw_errors, ahead, "seconds" if step else "frames", errors
            )
            if self.has_columns:
                drawings["forecast"] = partial(draw_paths, self._paths(self.outlook))
        return {name: Plot(drawing) for name, drawing in drawings.items()}

    def _focus(self, graph: dict[str, Any]) -> list[str]:
        """Return the first variables, with their blamed inputs and what these all drive."""
        every = [*self.diagnosis.mechanisms, *self.diagnosis.controller]
        first = ([entry for entry in every if entry["changed"]] or every)[:_MOST_IN_FOCUS]
        names = [name for entry in first for name in (entry["variable"], entry["input"]) if name]
        edges = (*graph["edges"], *graph["controller"])
        driven = [edge["to"] for edge in edges if edge["from"] in names]
        return list(dict.fromkeys(names + driven))[: 2 * _MOST_IN_FOCUS]

    def _paths(self, found: Outlook) -> Paths:
        manifest, episode = self.fitted.manifest, self.sample.episodes[found.episode]
        names, scaling = manifest.data.observations, manifest.observation_scaling
        columns = list(range(len(names)))
        if manifest.variables == "columns":
            names = manifest.names
            columns = _quantities(names, self.diagnosis) or columns
        values = self.series[found.episode].values
        columns = [column for column in columns if np.isfinite(values[:, column]).any()] or columns
        columns, horizon = sorted(columns[:_MOST_PATHS]), len(found.half_widths)
        frames = np.arange(max(found.frame - horizon // 2 - 1, 0), found.frame + horizon)
        step = manifest.data.step
        return Paths(
            [names[column] for column in columns],
            "seconds from the start" if step else "row",
            step * (self.pieces[found.episode].start + frames) if step else episode.rows[frames],
            scaling.restore(values[frames])[:, columns],
            {name: scaling.restore(path)[:, columns] for name, path in found.forecasts.items()},
            (found.half_widths * np.array(scaling.spread))[:, columns],
            names,
            manifest.data.angles,
        )


def _quantities(names: Sequence[str], diagnosis: Diagnosis) -> list[int]:
    """Return the variables' places, most suspect first. A category has no curve, so is left out."""
    suspects = (entry["variable"] for entry in diagnosis.mechanisms)
    return [names.index(name) for name in suspects if name in names]


def _laws(
    fitted: Fitted, pieces: Sequence[Piece], series: Sequence[Series], diagnosis: Diagnosis
) -> list[MechanismSummary]:
    names, timeline, blamed = fitted.manifest.names, diagnosis._timeline, {}
    starts = [timeline.starts[piece.episode] + piece.start for piece in pieces]
    positions = np.concatenate(
        [s + np.arange(p.frames) for s, p in zip(starts, pieces, strict=True)]
    )
    changed = np.zeros((len(positions), len(names)), bool)
    for entry in diagnosis.mechanisms:
        if entry["changed"] and entry["variable"] in names:
            blamed[latent := names.index(entry["variable"])] = entry["input"]
            for start, length in map(timeline.span, diagnosis._marks[entry["variable"]]):
                changed[slice(*np.searchsorted(positions, [start, start + length])), latent] = True
    flags = np.split(changed, np.cumsum([piece.frames for piece in pieces[:-1]], dtype=int))
    environment = fitted.manifest.data.environment_index(diagnosis.against)
    sources = fitted.sources, fitted.source_units
    steps = StepSample.of(fitted.world, environment, *sources, series, flags)
    return [] if steps is None else steps.laws(_quantities(names, diagnosis)[:_MOST_LAWS], blamed)
