"""Graphs from tigramite's PCMCI and from causalts."""

from typing import Any

import numpy as np

from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.findings import Edge
from whyworld_benchmarks.peers.outside import Outside
from whyworld_benchmarks.peers.rows import columns_of, values_of

_PEERS = ("PCMCI", "causalts")
# Enough for a second-order system seen through its positions.
_LAGS = 2


def graph_question(data: Trajectories, lags: int) -> dict[str, Any]:
    """Return the data as the worker's functions for graphs take it, in standard units."""
    episodes = [values_of(episode) for episode in data.episodes]
    rows = np.concatenate(episodes)
    return {
        "rows": (rows - rows.mean(axis=0)) / rows.std(axis=0),
        "lengths": [len(one) for one in episodes],
        "lags": lags,
    }


def peer_graphs(data: Trajectories, outside: Outside) -> dict[str, set[Edge]]:
    """Each peer's lagged edges into the observations."""
    question = graph_question(data, _LAGS)
    names, count = columns_of(data), len(data.schema.observations)
    return {
        peer: {(names[cause], names[to]) for cause, to in np.argwhere(answer["links"][:, :count])}
        for peer in _PEERS
        if (answer := outside.call(peer, question)) is not None
    }
