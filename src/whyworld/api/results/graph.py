"""What drives what, and which mechanisms differ between environments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Float

from whyworld.analysis.candidates import candidate_scores
from whyworld.analysis.equations import WrittenEquation, written_equations
from whyworld.api.fitted import Fitted
from whyworld.api.results.contacts import contact_lines, contacts_of, marked
from whyworld.api.results.viewing import Viewable
from whyworld.core.errors import SettingError
from whyworld.core.text import printable
from whyworld.models.world_model import WorldModel
from whyworld.report.text import counted, lines, listing, number, table

if TYPE_CHECKING:
    from whyworld.report.canvas import Drawing

_EDGE_VALUES = ("confidence", "lag", "sign", "strength")


@dataclass(frozen=True, repr=False)
class Graph(Viewable):
    """A graph says what drives what, and which mechanisms differ between environments.

    The fields are the keys of `to_dict`. An edge's lag is in frames.
    """

    variables: list[str]
    actions: list[str]
    edges: list[dict[str, Any]]
    within_row: list[dict[str, Any]]
    controller: list[dict[str, Any]]
    reference: str
    changes: dict[str, list[str]]
    controller_changes: dict[str, list[str]]
    warnings: list[str]
    contacts: list[dict[str, Any]] = field(default_factory=list)
    """An edge that acts only during some of these names them under its key `during`."""
    candidates: list[dict[str, Any]] = field(default_factory=list)
    """Every ordered pair of a cause and another variable, the likeliest first."""
    equations: list[dict[str, Any]] = field(default_factory=list)
    cycles: dict[str, list[str]] = field(default_factory=dict)
    """Per variable that follows the calendar, whether by the day, the week or the year."""
    disturbances: list[str] = field(default_factory=list)
    """Those of the `actions` that nobody commands."""

    def to_dict(self) -> dict[str, Any]:
        """Return the graph as plain values that JSON can hold."""
        return dict(vars(self))

    def to_dot(self) -> str:
        """Return the graph for Graphviz.

        Actions are boxes, and mechanisms that change somewhere are filled.

        Effects within a row are dashed, the controller's edges dotted, and contact edges orange.
        """
        changed = {name for names in self.changes.values() for name in names}
        nodes = [
            f"  {_quoted(name)}{' [style=filled, fillcolor=gold]' if name in changed else ''};"
            for name in self.variables
        ]
        nodes += [f"  {_quoted(name)} [shape=box];" for name in self.actions]
        edges = [
            f"  {_quoted(edge['from'])} -> {_quoted(edge['to'])}{style};"
            for edge, style in [
                *((edge, _style(edge)) for edge in self.edges),
                *((edge, " [style=dotted]") for edge in self.controller),
            ]
        ]
        return "\n".join(["digraph whyworld {", *nodes, *edges, "}"])

    def to_graphml(self) -> str:
        """Return the graph as GraphML, with each edge's confidence, lag, sign and strength."""
        import networkx as nx

        pairs = [(edge["from"], edge["to"]) for edge in self.edges]
        graph = nx.DiGraph() if len(set(pairs)) == len(pairs) else nx.MultiDiGraph()
        for name in self.variables:
            changed_in = ", ".join(where for where, names in self.changes.items() if name in names)
            graph.add_node(printable(name), kind="variable", changed_in=printable(changed_in))
        graph.add_nodes_from(map(printable, self.actions), kind="action")
        for edge in (*self.edges, *self.controller):
            values = {key: edge[key] for key in _EDGE_VALUES if edge[key] is not None}
            if "during" in edge:
                values["during"] = ", ".join(edge["during"])
            if graph.is_multigraph():
                values["key"] = graph.number_of_edges()
            graph.add_edge(printable(edge["from"]), printable(edge["to"]), **values)
        return "\n".join(nx.generate_graphml(graph, named_key_ids=True))

    def _drawing(self) -> "Drawing":
        from whyworld.report.graphs import graph_drawing

        return graph_drawing(self.to_dict())

    def __str__(self) -> str:
        def cause(edge: dict[str, Any]) -> str:
            sign = {1: "+", -1: "-"}.get(edge["sign"], "?")
            lag = {0: ", same row", 1: ""}.get(edge["lag"], f", lag {edge['lag']}")
            doubt = f", {edge['confidence']:.0%} sure" if edge["confidence"] < 0.9 else ""
            return f"{edge['from']} ({sign}{lag}{doubt})"

        def causes(name: str) -> tuple[str, str]:
            edges = (edge for edge in (*self.edges, *self.controller) if edge["to"] == name)
            return name, listing((cause(edge) for edge in edges if "during" not in edge), None)

        driven = [*map(causes, dict.fromkeys(edge["to"] for edge in self.controller))]
        links = [
            (
                f"{link['from']} {'->' if link['directed'] else '--'} {link['to']}",
                link["correlation"],
            )
            for link in self.within_row
        ]
        changes = [
            (
                name,
                listing(
                    [
                        *changed,
                        *(f"the controller of {a}" for a in self.controller_changes.get(name, ())),
                    ],
                    None,
                ),
            )
            for name, changed in self.changes.items()
        ]
        cycles = [(name, listing(found)) for name, found in self.cycles.items()]
        header = ("environment", f"mechanisms that differ from {self.reference}")
        return lines(
            f"{counted(len(self.edges), 'edge')} into {counted(len(self.variables), 'variable')}",
            "",
            *table(("variable", "is driven by"), map(causes, self.variables)),
            *contact_lines(self.contacts, self.edges),
            *(["", *table(("action", "follows"), driven)] if driven else []),
            *(["", *table(("within one row", "correlation"), links)] if links else []),
            *(["", *table(("variable", "has a cycle of a"), cycles)] if cycles else []),
            *(["", *table(header, changes)] if changes else []),
            *(["", *self.warnings] if self.warnings else []),
        )

    __repr__ = __str__


def graph_of(fitted: Fitted) -> Graph:
    """Return a model's lagged edges, same-row links, controller and changes, by name."""
    manifest, structure = fitted.manifest, fitted.world.prior.structure()
    if structure.edges is None or fitted.effects is None:
        raise SettingError(
            f"The method {manifest.method} learns no graph. For one, fit with the default method."
        )
    names, latents, links = fitted.sources, len(manifest.names), fitted.links
    lagged = _edges(fitted.world, fitted.effects, names, hidden=links.echoes[:latents])
    pairs = {(edge["from"], edge["to"]) for edge in lagged}
    if structure.targets is not None:
        # This prior tests the two lags apart, so a cause may have both.
        pairs = set()
    prompt = [
        _edge(
            names[cause],
            names[effect],
            links.confidence[effect, cause],
            0,
            links.slopes[effect, cause],
        )
        for effect, cause in np.argwhere(links.slopes[:latents]).tolist()
        if (names[cause], names[effect]) not in pairs
    ]
    controller, retuned = [], {}
    if fitted.loop is not None:
        feedback, swapped = fitted.loop.controller, (*names[latents:], *names[:latents])
        open_loop = ~np.isin(np.arange(feedback.prior.latents), fitted.driven)[:, None]
        controller = _edges(feedback, fitted.loop.effects, swapped, hidden=open_loop)
        # The controller reads the state one row ahead of its own last action.
        controller = [e | {"lag": e["lag"] - (e["from"] in manifest.names)} for e in controller]
        driven = {edge["to"] for edge in controller}
        retuned = {
            environment: [action for action in actions if action in driven]
            for environment, actions in _changes(
                feedback, swapped, manifest.data.environments
            ).items()
        }
    return Graph(
        variables=list(manifest.names),
        actions=list(manifest.data.actions),
        edges=sorted(marked(fitted, lagged) + prompt, key=lambda edge: names.index(edge["to"])),
        within_row=_within_row(fitted, controller),
        controller=controller,
        reference=manifest.data.reference,
        changes=_changes(fitted.world, names, manifest.data.environments),
        controller_changes=retuned,
        warnings=list(manifest.warnings),
        contacts=contacts_of(fitted),
        candidates=_candidates(fitted),
        equations=[
            {"variable": name, "text": equation.text()}
            for name, equation in zip(manifest.names, equations_of(fitted, 0), strict=True)
            if equation is not None
        ],
        cycles={
            name: [cycle.name.lower() for cycle in structure.calendar.cycles(latent)]
            for latent, name in enumerate(manifest.names)
            if structure.calendar is not None and structure.calendar.cycles(latent)
        },
        disturbances=list(manifest.data.disturbances),
    )


def equations_of(fitted: Fitted, environment: int) -> list[WrittenEquation | None]:
    """Return each variable's own equation in one environment, where it has one."""
    return written_equations(fitted.world, environment, fitted.sources, fitted.source_units)


def _candidates(fitted: Fitted) -> list[dict[str, Any]]:
    names, links, latents = fitted.sources, fitted.links, len(fitted.manifest.names)
    # A link that points one way is no evidence for the other.
    same_row = (
        None if links.surprisal is None else (links.surprisal * (links.slopes.T == 0))[:latents]
    )
    scores = candidate_scores(fitted.world.prior.structure(), same_row, links.slopes[:latents] != 0)
    places = np.column_stack(np.unravel_index(np.argsort(-scores, None, stable=True), scores.shape))
    return [
        {"from": names[cause], "to": names[effect], "score": float(scores[effect, cause])}
        for effect, cause in places.tolist()
        if cause != effect
    ]


def _edge(cause: str, effect: str, confidence: float, lag: int, slope: float) -> dict[str, Any]:
    return {
        "from": cause,
        "to": effect,
        "confidence": float(confidence),
        "lag": int(lag),
        "sign": int(np.sign(np.nan_to_num(slope))),
        "strength": number(abs(slope)),
    }


def _edges(
    model: WorldModel,
    slopes: Float[np.ndarray, "latent source"],
    names: Sequence[str],
    *,
    hidden: Bool[np.ndarray, "latent #source"],
) -> list[dict[str, Any]]:
    chances, _, delays, confidence, *_ = model.prior.structure()
    confidence = np.asarray(chances if confidence is None else confidence, np.float64).round(6)
    lags = 1 + model.clock * (np.zeros(slopes.shape) if delays is None else np.asarray(delays))
    return [
        _edge(names[cause], names[to], confidence[to, cause], lags[to, cause], slopes[to, cause])
        for to, cause in np.argwhere((np.asarray(chances) > 0.5) & ~hidden).tolist()
    ]


def _within_row(fitted: Fitted, controller: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return every link into a variable, but those that the controller accounts for."""
    names, links, latents = fitted.sources, fitted.links, len(fitted.manifest.names)
    followed = {(edge["from"], edge["to"]) for edge in controller}
    found = []
    for first, other in np.argwhere(np.triu(links.correlations)[:latents]):
        cause, effect = (other, first) if links.slopes[first, other] else (first, other)
        if (names[cause], names[effect]) not in followed:
            found.append(
                {
                    "from": names[cause],
                    "to": names[effect],
                    "directed": bool(links.slopes[effect, cause]),
                    "correlation": float(links.correlations[first, other]),
                }
            )
    return found


def _changes(
    model: WorldModel, names: Sequence[str], environments: Sequence[str]
) -> dict[str, list[str]]:
    changes = model.prior.structure().changes
    changed = [] if changes is None else np.asarray(changes) > 0.5
    return {
        environment: [names[index] for index in np.flatnonzero(row).tolist()]
        for environment, row in zip(environments[1:], changed[1:], strict=False)
    }


def _style(edge: dict[str, Any]) -> str:
    if "during" in edge:
        return " [color=orange]"
    return "" if edge["lag"] else " [style=dashed]"


def _quoted(name: str) -> str:
    escaped = printable(name).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
