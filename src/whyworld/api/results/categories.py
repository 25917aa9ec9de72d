"""Results by the user's columns, from those by the parts that a model has for a category."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from whyworld.api.results.diagnosis import Diagnosis
from whyworld.api.results.prediction import Prediction
from whyworld.core.kinds import Labels
from whyworld.core.schema import Schema
from whyworld.data.kinds.parts import in_columns

if TYPE_CHECKING:
    from whyworld.api.results.graph import Graph

_Entries = list[dict[str, Any]]


def _is_split(schema: Schema) -> bool:
    return any(labels.is_split for labels in schema.labels.values())


def _firsts(entries: Iterable[dict[str, Any]], schema: Schema, *keys: str) -> _Entries:
    """Return the first entry for each column under these keys, with the column's name there."""
    found = {}
    for entry in entries:
        names = {key: schema.column_of(entry[key]) for key in keys}
        found.setdefault(tuple(names.values()), entry | names)
    return list(found.values())


def _groups(groups: list[list[str]], schema: Schema) -> list[list[str]]:
    """Name each column once, in the first group that has a part of it."""
    seen: set[str] = set()
    merged = []
    for group in groups:
        if columns := [name for name in schema.places(group) if name not in seen]:
            merged.append(columns)
            seen.update(columns)
    return merged


def graph_by_column(graph: "Graph", schema: Schema) -> "Graph":
    """Return the graph with one node for each category.

    An edge is that of its strongest part. Labels have no order, so it has no sign.
    """
    if not _is_split(schema):
        return graph
    variables, actions = list(schema.places(graph.variables)), list(schema.places(graph.actions))

    def merged(edges: _Entries) -> _Entries:
        edges = [
            edge if {edge["from"], edge["to"]} <= {*variables, *actions} else edge | {"sign": 0}
            for edge in sorted(edges, key=lambda edge: -(edge["strength"] or 0))
        ]
        place = (variables + actions).index
        kept = _firsts(edges, schema, "from", "to")
        return sorted(kept, key=lambda edge: (place(edge["to"]), place(edge["from"])))

    def by_environment(changes: dict[str, list[str]]) -> dict[str, list[str]]:
        return {
            environment: list(schema.places(changed)) for environment, changed in changes.items()
        }

    return replace(
        graph,
        variables=variables,
        actions=actions,
        edges=merged(graph.edges),
        candidates=[
            pair
            for pair in _firsts(graph.candidates, schema, "from", "to")
            if pair["from"] != pair["to"]
        ],
        equations=[entry for entry in graph.equations if entry["variable"] in variables],
        cycles={schema.column_of(part): cycles for part, cycles in graph.cycles.items()},
        within_row=_firsts(graph.within_row, schema, "from", "to"),
        controller=merged(graph.controller),
        changes=by_environment(graph.changes),
        controller_changes=by_environment(graph.controller_changes),
    )


def diagnosis_by_column(diagnosis: Diagnosis, schema: Schema) -> Diagnosis:
    """Return the diagnosis in which a category is as suspect as its most suspect part."""
    if not _is_split(schema):
        return diagnosis

    def mechanisms(entries: _Entries) -> _Entries:
        return [
            entry | {"input": entry["input"] and schema.column_of(entry["input"])}
            for entry in _firsts(entries, schema, "variable")
        ]

    def merged(outcome: dict[str, Any]) -> dict[str, Any]:
        return {
            "mechanisms": mechanisms(outcome["mechanisms"]),
            "suspects": _groups(outcome["suspects"], schema),
            "inputs": _firsts(outcome["inputs"], schema, "name"),
            "controller": mechanisms(outcome["controller"]),
        }

    places = schema.places(diagnosis._names)
    parts = {name: [diagnosis._names[at] for at in indices] for name, indices in places.items()}
    return replace(
        diagnosis,
        **merged(vars(diagnosis)),
        episodes=[episode | merged(episode) for episode in diagnosis.episodes],
        _tables=_ScoresByColumn(diagnosis._tables, parts),
        _names=tuple(places),
    )


@dataclass(frozen=True, eq=False)
class _ScoresByColumn:
    tables: Iterable[pd.DataFrame]
    parts: dict[str, list[str]]

    def __iter__(self) -> Iterator[pd.DataFrame]:
        for scores in self.tables:
            for name, parts in self.parts.items():
                if len(parts) > 1:
                    highest, place = scores[parts].max(axis=1), list(scores).index(parts[0])
                    scores = scores.drop(columns=parts)
                    scores.insert(place, name + "_" * (name in scores), pd.Series(highest))
            yield scores


def forecast_by_column(forecast: Prediction) -> Prediction:
    """Return the forecast with each column of labels as its likeliest.

    Its interval runs from the first to the last label that may hold.
    """
    schema = forecast._given.schema
    if not schema.labels:
        return forecast
    recordings = in_columns(forecast._recordings)
    forecast = replace(
        forecast,
        closed_loop=list(schema.places(forecast.closed_loop)),
        _recordings=recordings,
        _given=in_columns(forecast._given),
    )
    if forecast.lower is None or forecast.upper is None:
        return forecast
    paths, places = np.stack([forecast.observations, forecast.lower, forecast.upper]), {}
    for name, parts in schema.places(schema.observations).items():
        labels = schema.labels.get(name)
        places[name] = (
            paths[..., parts[0]] if labels is None else _labelled(paths[..., parts], labels)
        )
    values, lower, upper = np.stack(list(places.values()), axis=-1)
    episodes = tuple(
        replace(episode, observations=rows[: len(episode)])
        for episode, rows in zip(recordings.episodes, values, strict=True)
    )
    return replace(
        forecast,
        observations=values,
        lower=lower,
        upper=upper,
        names=list(places),
        _recordings=replace(recordings, episodes=episodes),
    )


def _labelled(
    paths: Float[np.ndarray, "3 episode time part"], labels: Labels
) -> Float[np.ndarray, "3 episode time"]:
    if not labels.is_split:
        return labels.likeliest(paths)
    likeliest = labels.likeliest(paths[0])
    possible = (paths[2] >= 0.5) | (labels.shares(likeliest) == 1)
    values = np.where(possible, labels.values, np.nan)
    return np.stack([likeliest, np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)])
