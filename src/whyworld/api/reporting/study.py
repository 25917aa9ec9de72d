"""The measurements behind a report, and their plots."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Self

import numpy as np

from whyworld.analysis.cases import typical_length
from whyworld.analysis.claims import recovery_of
from whyworld.analysis.outlook import Outlook, outlook
from whyworld.analysis.responses import MechanismSummary, StepSample
from whyworld.analysis.truth import measured
from whyworld.api.environments import forecast_environments
from whyworld.api.fitted import Fitted
from whyworld.api.forecasting import choose_context
from whyworld.api.manifest import describe_detectable
from whyworld.api.results.diagnosis import Diagnosis
from whyworld.api.results.graph import Graph
from whyworld.core.scaling import Scaling
from whyworld.data.kinds.parts import joined
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.models.inference import encode
from whyworld.report import trust
from whyworld.report.curves import Paths, draw_errors, draw_paths
from whyworld.report.diagnosis_text import changed_names
from whyworld.report.evidence import draw_signals
from whyworld.report.graphs import MOST_IN_A_DIAGRAM, diagram, draw_changes, graph_drawing
from whyworld.report.page import Plot

_MOST_LAWS = 64
_MOST_IN_FOCUS = 4
_MOST_SIGNALS = 2
_MOST_PLACES = 16
_MOST_PATHS = 6


@dataclass(frozen=True)
class Study:
    """A study is the diagnosis, graph, responses and forecasts that a report is made from."""

    fitted: Fitted
    data: Trajectories
    series: Sequence[Series]
    """As the model sees them, each in the environment that it is forecast as."""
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
        series = fitted.series(seen, forecast_environments(fitted, seen, None))
        # A command that was never recorded is taken to be at its mean.
        series = [episode._replace(actions=np.nan_to_num(episode.actions)) for episode in series]
        typical = typical_length(series)
        context = choose_context(fitted, None, typical // 2)
        horizon = max(min(fitted.ridge.horizon, typical - context), 1)
        sizes = fitted.image_codec and np.array(fitted.manifest.observation_scaling.spread)
        ahead = outlook(
            fitted.world, fitted.ridges, fitted.intervals, series, context, horizon, sizes
        )
        laws = [] if graph is None else _laws(fitted, data, series, diagnosis)
        return cls(fitted, data, series, diagnosis, graph, laws, ahead)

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
        caveats = [note for note in diagnosis.notes if note not in diagnosis._evidence]
        yield from (trust.Check(text, True) for text in (*caveats, *manifest.warnings))
        yield from trust.margin_checks(diagnosis.mechanisms)
        if self.has_columns:
            values = np.concatenate([episode.values for episode in self.series])
            columns = map(manifest.data.column_of, manifest.data.observations or manifest.names)
            yield from trust.gap_checks(dict(zip(columns, np.isnan(values).mean(0), strict=False)))
        if self.graph is not None:
            yield from trust.edge_checks(self.graph.edges)
        if self.outlook is not None:
            yield from trust.error_checks(self.outlook, manifest.data.step, self.is_outdated)
            if self.has_columns:
                yield trust.coverage_check(self.outlook.covered, self.is_outdated)
        if self.data.truth or self.data.episodes[0].truth:
            known = manifest.data.environments
            measures = recovery_of(self.fitted.world, known, self.data, self.series).measures
            scores = measured({name: measures[name] for name in ("mcc", "edges")})
            yield from trust.truth_checks(scores["mcc"], scores["edges"])

    def plots(self) -> dict[str, Plot]:
        """Return the plots that show no frames, by name."""
        diagnosis, drawings = self.diagnosis, {}
        changed = [*diagnosis.changed, *changed_names(diagnosis.controller)]
        if self.graph is not None:
            drawings["graph"] = graph_drawing(self.graph.to_dict(), changed)
            if len(self.graph.variables) > MOST_IN_A_DIAGRAM:
                drawings["matrix"] = drawings["graph"]
                drawings["graph"] = diagram(self.graph.to_dict(), self._focus(self.graph), changed)
        places, names = self._places(), self.fitted.manifest.columns
        shares = np.array(
            [[np.mean([n in found for found in episodes]) for n in names] for _, episodes in places]
        )
        drawings["changes"] = partial(draw_changes, names, [name for name, _ in places], shares)
        drawings["evidence"] = diagnosis._drawing()
        drawings["signals"] = partial(
            draw_signals,
            diagnosis.scores,
            self._signals(),
            [*diagnosis.mechanisms, *diagnosis.controller],
        )
        if self.outlook is not None:
            step, errors = self.fitted.manifest.data.step, self.outlook.errors
            ahead = (step or 1) * np.arange(1, len(errors["model"]) + 1)
            drawings["errors"] = partial(
                draw_errors, ahead, "seconds" if step else "frames", errors
            )
            if self.has_columns:
                drawings["forecast"] = partial(draw_paths, self._paths(self.outlook))
        return {name: Plot(drawing) for name, drawing in drawings.items()}

    def _suspects(self, most: int) -> list[str]:
        """Return the changed variables with the inputs that act otherwise, or the likeliest."""
        every = [*self.diagnosis.mechanisms, *self.diagnosis.controller]
        mechanisms = ([entry for entry in every if entry["changed"]] or every)[:most]
        names = [name for entry in mechanisms for name in (entry["variable"], entry["input"])]
        return list(dict.fromkeys(filter(None, names)))

    def _focus(self, graph: Graph) -> list[str]:
        suspects, edges = self._suspects(_MOST_IN_FOCUS), [*graph.edges, *graph.controller]
        driven = [edge["to"] for edge in edges if edge["from"] in suspects]
        return list(dict.fromkeys(suspects + driven))[: 2 * _MOST_IN_FOCUS]

    def _signals(self) -> dict[str, np.ndarray]:
        """Return the suspects' values in each row, as the diagnosis has its scores."""
        fitted, schema, tables = self.fitted, self.fitted.manifest.data, []
        for encoded, episode in zip(
            encode(fitted.world, self.series), self.data.episodes, strict=True
        ):
            table = np.hstack([fitted.units.restore(encoded.values), episode.actions])
            tables.append(joined(table[episode.row_map.frames], fitted.sources, schema))
        columns = list(schema.places(fitted.sources))
        names = self._suspects(_MOST_SIGNALS)[: _MOST_SIGNALS + 1]
        return {n: np.concatenate([t[:, columns.index(n)] for t in tables]) for n in names}

    def _places(self) -> list[tuple[str, list[list[str]]]]:
        """Return known environments and then recordings, each with what changed in its episodes."""
        known = {} if self.graph is None else self.graph.changes
        places = [(f"known: {name}", [changed]) for name, changed in known.items()]
        episodes, groups = self.data.episodes, defaultdict(list)
        files = list(dict.fromkeys(episode.file for episode in episodes))
        labels = {}
        for number, episode in enumerate(episodes if 1 < len(files) <= _MOST_PLACES else ()):
            stem = PurePath(episode.file.removesuffix(".gz")).stem
            labels.setdefault(episode.file, f"{number}: {stem}")
        for episode, found in zip(episodes, self.diagnosis.episodes, strict=True):
            label = labels.get(episode.file, episode.environment)
            groups[label].append(changed_names(found["mechanisms"]))
        recorded = [(n if len(g) == 1 else f"{n} ({len(g):,})", g) for n, g in groups.items()]
        pooled = [("all together", [self.diagnosis.changed])] * (len(episodes) > 1)
        return places[:_MOST_PLACES] + recorded[:_MOST_PLACES] + pooled

    def _paths(self, found: Outlook) -> Paths:
        manifest, episode = self.fitted.manifest, self.data.episodes[found.episode]
        names, scaling = manifest.data.observations, manifest.observation_scaling
        columns = list(range(len(names)))
        if manifest.variables == "columns":
            names = manifest.names
            columns = _quantities(names, self.diagnosis) or columns
        columns, horizon = sorted(columns[:_MOST_PATHS]), len(found.half_widths)
        frames = np.arange(max(found.frame - horizon // 2 - 1, 0), found.frame + horizon)
        step = manifest.data.step
        return Paths(
            [names[column] for column in columns],
            "seconds from the start" if step else "row",
            step * frames if step else episode.rows[frames],
            scaling.restore(self.series[found.episode].values[frames])[:, columns],
            {name: scaling.restore(path)[:, columns] for name, path in found.forecasts.items()},
            (found.half_widths * np.array(scaling.spread))[:, columns],
        )


def _quantities(names: Sequence[str], diagnosis: Diagnosis) -> list[int]:
    """Return the variables' places, most suspect first. A category has no curve, so is left out."""
    suspects = (entry["variable"] for entry in diagnosis.mechanisms)
    return [names.index(name) for name in suspects if name in names]


def _laws(
    fitted: Fitted, data: Trajectories, series: Sequence[Series], diagnosis: Diagnosis
) -> list[MechanismSummary]:
    names, manifest = fitted.manifest.names, fitted.manifest
    changed = [np.zeros((len(episode), len(names)), bool) for episode in data.episodes]
    for entry in diagnosis.mechanisms:
        for stretch in entry["stretches"] if entry["variable"] in names else ():
            rows = data.episodes[stretch["episode"]].rows
            inside = (stretch["start"] <= rows) & (rows < stretch["stop"])
            changed[stretch["episode"]][inside, names.index(entry["variable"])] = True
    units = Scaling(
        centre=(*fitted.units.centre, *manifest.action_scaling.centre),
        spread=tuple(fitted.source_spreads),
    )
    environment = manifest.data.environment_index(diagnosis.against)
    steps = StepSample.of(fitted.world, environment, fitted.sources, units, series, changed)
    return [] if steps is None else steps.laws(_quantities(names, diagnosis)[:_MOST_LAWS])
