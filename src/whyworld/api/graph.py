"""What drives what, and which mechanisms differ between environments."""

from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from whyworld.api.fitted import Fitted
from whyworld.api.text import counted, lines, listing, number, printable, table
from whyworld.spec.errors import SettingError

_EDGE_VALUES = ("confidence", "lag", "sign", "strength")


@dataclass(frozen=True, repr=False)
class Graph:
    """The fields are the keys of `to_dict`. An edge's lag is in frames."""

    variables: list[str]
    actions: list[str]
    edges: list[dict[str, Any]]
    reference: str
    changes: dict[str, list[str]]

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def to_dot(self) -> str:
        """For Graphviz. Actions are boxes, and mechanisms that change somewhere are filled."""
        changed = {name for names in self.changes.values() for name in names}
        nodes = [
            f"  {_quoted(name)}{' [style=filled, fillcolor=gold]' if name in changed else ''};"
            for name in self.variables
        ]
        nodes += [f"  {_quoted(name)} [shape=box];" for name in self.actions]
        edges = [f"  {_quoted(edge['from'])} -> {_quoted(edge['to'])};" for edge in self.edges]
        return "\n".join(["digraph whyworld {", *nodes, *edges, "}"])

    def to_graphml(self) -> str:
        graph = nx.DiGraph()
        for name in self.variables:
            changed_in = ", ".join(where for where, names in self.changes.items() if name in names)
            graph.add_node(printable(name), kind="variable", changed_in=printable(changed_in))
        graph.add_nodes_from(map(printable, self.actions), kind="action")
        for edge in self.edges:
            values = {key: edge[key] for key in _EDGE_VALUES if edge[key] is not None}
            graph.add_edge(printable(edge["from"]), printable(edge["to"]), **values)
        return "\n".join(nx.generate_graphml(graph, named_key_ids=True))

    def __str__(self) -> str:
        def cause(edge: dict[str, Any]) -> str:
            sign = {1: "+", -1: "-"}.get(edge["sign"], "?")
            lag = f", lag {edge['lag']}" if edge["lag"] > 1 else ""
            doubt = f", {edge['confidence']:.0%} sure" if edge["confidence"] < 0.9 else ""
            return f"{edge['from']} ({sign}{lag}{doubt})"

        rows = [
            (name, listing((cause(edge) for edge in self.edges if edge["to"] == name), None))
            for name in self.variables
        ]
        changes = [(name, listing(changed, None)) for name, changed in self.changes.items()]
        header = ("environment", f"mechanisms that differ from {self.reference}")
        return lines(
            f"{counted(len(self.edges), 'edge')} into {counted(len(self.variables), 'variable')}",
            "",
            *table(("variable", "is driven by"), rows),
            *(["", *table(header, changes)] if changes else []),
        )

    __repr__ = __str__


def graph_of(fitted: Fitted) -> Graph:
    manifest, structure = fitted.manifest, fitted.world.prior.structure()
    if structure.edges is None or fitted.effects is None:
        raise SettingError(
            f"The method {manifest.method} learns no graph. For one, fit with the default method."
        )
    sources = (*manifest.names, *manifest.data.actions)
    confidence = np.asarray(structure.edges)
    delays = (
        np.zeros(confidence.shape) if structure.delays is None else np.asarray(structure.delays)
    )
    edges = [
        {
            "from": sources[cause],
            "to": sources[effect],
            "confidence": float(confidence[effect, cause]),
            "lag": 1 + int(delays[effect, cause]) * fitted.world.clock,
            "sign": int(np.sign(np.nan_to_num(fitted.effects[effect, cause]))),
            "strength": number(abs(float(fitted.effects[effect, cause]))),
        }
        for effect, cause in np.argwhere(confidence > 0.5)
    ]
    changed = [] if structure.changes is None else np.asarray(structure.changes) > 0.5
    changes = {
        environment: [manifest.names[index] for index in np.flatnonzero(row)]
        for environment, row in zip(manifest.data.environments[1:], changed[1:], strict=False)
    }
    return Graph(
        list(manifest.names), list(manifest.data.actions), edges, manifest.data.reference, changes
    )


def _quoted(name: str) -> str:
    escaped = printable(name).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
