"""Edges that act only during contact, on three colliding particles."""

from dataclasses import replace

import numpy as np
import pytest
from systems import fit
from whyworld_benchmarks.control.contact import contact_figures

import whyworld
from whyworld.core.knowledge import Knowledge
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery import contacts
from whyworld.training.loop import Budget

WORLD = {"particles": 3, "observation": "state", "interventions": 0, "length": 50, "run": 50}


def record(seed, episodes, **settings):
    settings = WORLD | {"radius": 0.4, "episodes": episodes, "policy": "exploring"} | settings
    return whyworld.simulate("particles", seed=seed, settings=settings)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("contact") / "discs.safetensors"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contacts, "_BUDGET", Budget(300, 2e-2, 0.03))
        patch.setattr(contacts, "_BATCH", 64)
        fit(record(0, 160), forbid="x2->y3").save(path)
    return whyworld.load(path)


def test_edges_switch_on_with_the_true_contacts(model):
    figures = contact_figures(model, record(1, 16))
    assert figures["AUROC of contact edges"] > 0.95 and figures["precision"] > 0.8
    assert figures["pairs found, of 3"] == 3


def test_the_graph_tells_contact_edges_from_lasting_ones(model):
    graph = model.graph()
    edges = {(edge["from"], edge["to"]): edge.get("during") for edge in graph.edges}
    assert edges["x2", "x1"] is None and edges["y2", "x1"] == ["contact1"]
    assert ("x2", "y3") not in edges
    assert graph.contacts[0]["axes"] == [["x1", "x2"], ["y1", "y2"]]
    assert graph.contacts[0]["reach"] == pytest.approx([0.8, 0.8], rel=0.15)
    assert "x1 ~ x2, y1 ~ y2" in str(graph) and "contact1" in graph.to_graphml()
    assert model.encode(record(1, 16)).to_frame()["contact1"].max() > 0.9


def test_forecasts_bounce(model):
    data = record(1, 16)
    paths = model.predict(data, context=10).observations
    assert data.truth["contacts"][:, 10:, 0].any()
    assert np.linalg.norm(paths[..., :2] - paths[..., 2:4], axis=-1).min() > 0.4


def test_a_new_mass_is_diagnosed_and_adapted_to(model):
    heavy = record(2, 16, interventions=3)
    assert model.diagnose(heavy).verdict == "changed"
    assert model.diagnose(record(1, 16)).verdict != "changed"
    graph = model.adapt(heavy, name="heavy", progress=False).graph()
    assert {"x1", "y1"} <= set(graph.changes["heavy"])
    assert graph.contacts == model.graph().contacts


def test_adapting_to_larger_bodies_moves_their_contacts_there_alone(model, tmp_path):
    large, later, usual = record(2, 48, radius=0.6), record(3, 16, radius=0.6), record(1, 16)
    model.adapt(large, name="large", progress=False).save(tmp_path / "large.safetensors")
    adapted = whyworld.load(tmp_path / "large.safetensors")
    sizes = [contact["resized"]["large"] for contact in adapted.graph().contacts]
    assert sizes == pytest.approx([1.5] * 3, rel=0.1)

    def error(environment):
        paths = adapted.predict(later, context=10, horizon=10, as_environment=environment)
        true = np.array([episode.observations[:20] for episode in later.episodes])
        return np.mean((paths.observations - true) ** 2)

    assert error("large") < 0.7 * error("undisturbed")
    named = replace(large, episodes=tuple(replace(e, environment="large") for e in large.episodes))
    touching = [(one.encode(named).contacts > 0.5).mean() for one in (model, adapted)]
    assert touching[1] > 2 * touching[0]
    before, after = (one.predict(usual, context=10).observations for one in (model, adapted))
    np.testing.assert_array_equal(before, after)


def test_walls_and_fields_are_no_contact(monkeypatch):
    monkeypatch.delattr(contacts, "descend")
    episodes = record(0, 160, radius=0).episodes
    series = [Series(np.float64(one.observations), one.actions, 0) for one in episodes]
    parts = series[:130], series[130:], Knowledge.none(8)
    assert contacts.find_contacts(*parts, clock=1, penalty=0.01, seed=0) is None
