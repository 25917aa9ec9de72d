"""The playground by the user's columns. A category is one number there: the place of its label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from whyworld.core.schema import Schema
from whyworld.core.text import printable
from whyworld.report.explore.protocol import Backend, Question, Step, check_index

_Parts = Sequence[Sequence[int]]
"""For each column, the places of its parts among the model's."""


class ByColumn:
    """This backend wraps another, and joins the parts of each category into one column."""

    def __init__(self, playground: Backend, names: Sequence[str], schema: Schema) -> None:
        self._playground, self._names, self._schema = playground, names, schema
        self._variables = list(schema.places(names).values())
        self._actions = list(schema.places(schema.actions).values())

    def overview(self) -> dict[str, Any]:
        """Return the overview, with one card for each category."""
        found = self._playground.overview()
        variables = self._cards(found["variables"], self._names, self._variables)
        for card, parts in zip(variables, self._variables, strict=True):
            members = [found["variables"][part] for part in parts]
            causes = (
                self._schema.column_of(cause) for member in members for cause in member["causes"]
            )
            card["causes"] = list(dict.fromkeys(causes))
            card["differs_in"] = sorted(
                {where for member in members for where in member["differs_in"]}
            )
        actions = self._cards(found["actions"], self._schema.actions, self._actions)
        driven = set(found["driven"])
        steered = [at for at, parts in enumerate(self._actions) if driven.intersection(parts)]
        return found | {"variables": variables, "actions": actions, "driven": steered}

    def answer(self, question: Question) -> dict[str, Any]:
        """Answer a question about columns, by asking it of their parts."""
        for variable in question.follows:
            check_index("variable", variable, len(self._variables))
        asked = self._in_parts(question) | {
            "earlier": [Step(**self._in_parts(step)) for step in question.earlier],
            "follows": {p: e for v, e in question.follows.items() for p in self._variables[v]},
        }
        found = self._playground.answer(question.model_copy(update=asked))
        for key in ("recorded", "forecast", "unedited"):
            found[key] = found[key] and _joined(found[key], self._variables)
        found["actions"] = _joined(found["actions"], self._actions)
        for key in ("lower", "upper"):
            if ends := found[key]:
                found[key] = [[] if others else ends[first] for first, *others in self._variables]
        if touched := found["touched"]:
            found["touched"] = [any(touched[part] for part in parts) for parts in self._variables]
        return found

    def _in_parts(self, step: Step) -> dict[str, Any]:
        return {
            "values": _split("variable", step.values, self._variables),
            "actions": _split("action", step.actions, self._actions),
        }

    def _cards(
        self, cards: Sequence[dict[str, Any]], names: Sequence[str], columns: _Parts
    ) -> list[dict[str, Any]]:
        def category(column: str) -> dict[str, Any]:
            labels = [printable(label) for label in self._schema.labels[column].names]
            ends = {"lowest": 0, "highest": len(labels) - 1}
            return {"name": printable(column), "labels": labels, **ends}

        return [
            category(self._schema.column_of(names[first])) if others else dict(cards[first])
            for first, *others in columns
        ]


def _split(kind: str, values: Mapping[int, float], columns: _Parts) -> dict[int, float]:
    found = {}
    for column, value in values.items():
        check_index(kind, column, len(columns))
        if len(parts := columns[column]) == 1:
            found[parts[0]] = value
        else:
            chosen = parts[min(max(round(value), 0), len(parts) - 1)]
            found |= {part: float(part == chosen) for part in parts}
    return found


def _joined(values: Sequence[Any], columns: _Parts) -> list[Any]:
    """Return each column's value from its parts' numbers or courses, where None is missing."""

    def likeliest(parts: Sequence[int]) -> Any:
        shares = np.array([values[part] for part in parts], float)
        return np.where(np.isnan(shares[0]), np.array(None), shares.argmax(axis=0)).tolist()

    return [values[parts[0]] if len(parts) == 1 else likeliest(parts) for parts in columns]
