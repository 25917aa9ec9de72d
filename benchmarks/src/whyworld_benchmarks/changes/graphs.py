"""The particles' graph from their true positions, so that nothing has to be unmixed."""

import numpy as np

from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.findings import Edge, edges_of
from whyworld_benchmarks.peers.graphs import peer_graphs
from whyworld_benchmarks.peers.rows import columns_of
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures

_WORLD = {"observation": "state", "interventions": 0, "length": 1000}
_RUNS = {"quick": 4, "normal": 20, "thorough": 50}


def graphs(trial: Trial) -> Columns:
    settings = {**_WORLD, "episodes": _RUNS[trial.effort]}
    data = trial.simulate("particles", trial.seed, **settings)
    model = trial.fit("the particles' positions", data, variables="columns")
    found = {OURS: edges_of(model), **peer_graphs(data, trial.outside)}
    return {column: graph_figures(edges, data) for column, edges in found.items()}


def graph_figures(edges: set[Edge], data: Trajectories) -> Figures:
    names = columns_of(data)
    true = {(names[cause], names[effect]) for effect, cause in np.argwhere(data.truth["edges"])}
    figures: Figures = {}
    groups = {"edges": data.schema.observations, "action edges": data.schema.actions}
    for kind, causes in groups.items():
        found, wanted = ({edge for edge in some if edge[0] in causes} for some in (edges, true))
        figures[f"{kind} missed, of {len(wanted)}"] = len(wanted - found)
        figures[f"{kind} false"] = len(found - wanted)
    return figures
