"""The playground by the user's columns. A category is one number there: the place of its label."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from whyworld.core.kinds import Labels
from whyworld.core.schema import Schema
from whyworld.core.text import printable
from whyworld.report.explore.protocol import Backend, Question, Step, check_index


class _Column(NamedTuple):
    name: str
    parts: Sequence[int]
    """The places of its parts among the model's."""
    labels: Labels | None


class ByColumn:
    """This backend wraps another, and gives each column of labels as its likeliest label."""

    def __init__(self, playground: Backend, names: Sequence[str], schema: Schema) -> None:
        self._playground, self._schema = playground, schema
        self._variables = _columns(schema, names)
        # An action that is on or off may also be anything between.
        self._actions = [
            column._replace(labels=None) if column.labels and column.labels.switch else column
            for column in _columns(schema, schema.actions)
        ]

    def overview(self) -> dict[str, Any]:
        """Return the overview, with one card for each category."""
        found = self._playground.overview()
        variables = _cards(found["variables"], self._variables)
        for card, column in zip(variables, self._variables, strict=True):
            members = [found["variables"][part] for part in column.parts]
            causes = (
                self._schema.column_of(cause) for member in members for cause in member["causes"]
            )
            card["causes"] = list(dict.fromkeys(causes))
            card["differs_in"] = sorted(
                {where for member in members for where in member["differs_in"]}
            )
        driven = set(found["driven"])
        return found | {
            "variables": variables,
            "actions": _cards(found["actions"], self._actions),
            "driven": [at for at, column in enumerate(self._actions) if driven & {*column.parts}],
        }

    def answer(self, question: Question) -> dict[str, Any]:
        """Answer a question about columns, by asking it of their parts."""
        variables, follows = self._variables, {}
        for variable, environment in question.follows.items():
            check_index("variable", variable, len(variables))
            follows |= dict.fromkeys(variables[variable].parts, environment)
        earlier = [Step(**self._in_parts(step)) for step in question.earlier]
        asked = self._in_parts(question) | {"earlier": earlier, "follows": follows}
        found = self._playground.answer(question.model_copy(update=asked))
        for key in ("recorded", "forecast", "unedited"):
            found[key] = found[key] and _joined(found[key], variables)
        found["actions"] = _joined(found["actions"], self._actions)
        for key in ("lower", "upper"):
            found[key] = [[] if labels else found[key][parts[0]] for _, parts, labels in variables]
        if touched := found["touched"]:
            found["touched"] = [any(touched[part] for part in parts) for _, parts, _ in variables]
        return found

    def _in_parts(self, step: Step) -> dict[str, Any]:
        return {
            "values": _split("variable", step.values, self._variables),
            "actions": _split("action", step.actions, self._actions),
        }


def _columns(schema: Schema, names: Sequence[str]) -> list[_Column]:
    places = schema.places(names)
    return [_Column(name, parts, schema.labels.get(name)) for name, parts in places.items()]


def _cards(cards: Sequence[dict[str, Any]], columns: Sequence[_Column]) -> list[dict[str, Any]]:
    def category(name: str, labels: Labels) -> dict[str, Any]:
        ends = {"lowest": 0, "highest": len(labels.names) - 1}
        return {"name": printable(name), "labels": [*map(printable, labels.names)], **ends}

    return [
        category(name, labels) if labels else dict(cards[parts[0]])
        for name, parts, labels in columns
    ]


def _split(kind: str, values: Mapping[int, float], columns: Sequence[_Column]) -> dict[int, float]:
    found = {}
    for index, value in values.items():
        check_index(kind, index, len(columns))
        _, parts, labels = columns[index]
        if labels is None:
            found[parts[0]] = value
        else:
            place = min(max(round(value), 0), len(labels.names) - 1)
            found |= zip(parts, labels.shares(labels.values)[place].tolist(), strict=True)
    return found


def _joined(values: Sequence[Any], columns: Sequence[_Column]) -> list[Any]:
    """Return each column's value from its parts' numbers or courses, where None is missing."""

    def place(parts: Sequence[int], labels: Labels) -> Any:
        likeliest = labels.likeliest(np.array([values[part] for part in parts], float).T)
        return np.where(np.isnan(likeliest), np.array(None), labels.nearest(likeliest)).tolist()

    return [place(parts, labels) if labels else values[parts[0]] for _, parts, labels in columns]
