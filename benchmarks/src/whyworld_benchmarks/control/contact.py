"""Colliding particles: edges that switch on with contact, against a graph that never changes."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score

import whyworld
from whyworld.data.trajectories import Trajectories
from whyworld.worlds.particles.motion import true_edges
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures

_WORLD = {"radius": 0.3, "interventions": "0,5", "run": 250, "policy": "exploring"}
_EPISODES = {"quick": 600, "normal": 2000, "thorough": 2000}
_TEST = {"episodes": 200, "length": 50}
_TEST_SEED = 1_000_000
_CONTEXT = 10
_HORIZONS = (5, 10, 25)


def contact(trial: Trial) -> Columns:
    world = {**_WORLD, "system": trial.seed}
    data = trial.simulate("particles", trial.seed, **world, episodes=_EPISODES[trial.effort])
    test = trial.simulate("particles", trial.seed + _TEST_SEED, **world, **_TEST)
    columns: Columns = {}
    for column, contacts in ((OURS, True), ("static graph", False)):
        settings = {**trial.settings, "contacts": contacts}
        fit = trial.timed_fit(f"colliding particles, {column}", data, settings=settings)
        columns[column] = contact_figures(fit.model, test)
        columns[column]["CPU seconds to fit"] = round(fit.cpu_seconds)
    return columns


def contact_figures(model: "whyworld.Model", test: Trajectories) -> Figures:
    encoding, graph = model.encode(test), model.graph()
    places = np.array([episode.truth["variables"] for episode in test.episodes])
    count, flat = places.shape[2], [np.concatenate(one).T for one in (encoding.variables, places)]
    likeness = np.abs(np.corrcoef(np.vstack(flat))[:-count, -count:])
    found, true = linear_sum_assignment(likeness, maximize=True)
    index = {encoding.names[one]: int(other) for one, other in zip(found, true, strict=True)}
    index |= {name: count + place for place, name in enumerate(graph.actions)}

    lasting = {
        (index.get(edge["to"], edge["to"]), index.get(edge["from"], edge["from"]))
        for edge in graph.edges
        if "during" not in edge
    }
    wanted = {(effect, cause) for effect, cause in np.argwhere(true_edges(count // 2)).tolist()}
    forecasts = model.evaluate(test, horizon=_HORIZONS, context=_CONTEXT).forecasts
    return {
        **_switching(graph.contacts, encoding.contacts, index, test),
        **{f"forecast error, {one['horizon']} frames": one["model"] for one in forecasts},
        f"lasting edges missed, of {len(wanted)}": len(wanted - lasting),
        "lasting edges false": len(lasting - wanted),
    }


def _switching(
    contacts: list[dict[str, Any]],
    chances: np.ndarray | None,
    index: dict[str, int],
    test: Trajectories,
) -> Figures:
    """A pair of particles for which the model has no contact counts as never touching."""
    touching, pairs = test.truth["contacts"] > 0, test.truth["contact_pairs"].tolist()
    scores, matched = np.zeros(touching.shape), set()
    for place, one in enumerate(contacts):
        bodies = sorted({index.get(name, -2) // 2 for axis in one["axes"] for name in axis})
        if chances is not None and bodies in pairs and pairs.index(bodies) not in matched:
            matched.add(pairs.index(bodies))
            scores[..., pairs.index(bodies)] = np.nan_to_num(chances[..., place])
    on = scores > 0.5
    hits = float((on & touching).sum())
    return {
        "AUROC of contact edges": float(roc_auc_score(touching.ravel(), scores.ravel())),
        "precision": hits / int(on.sum()) if on.any() else None,
        "recall": hits / int(touching.sum()),
        f"pairs found, of {len(pairs)}": len(matched),
        "contacts false": len(contacts) - len(matched),
    }
