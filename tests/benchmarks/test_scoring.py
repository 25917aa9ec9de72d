"""From findings to figures."""

from collections import Counter, defaultdict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from whyworld_benchmarks.changes.detection import naming_figures
from whyworld_benchmarks.changes.graphs import graph_figures
from whyworld_benchmarks.changes.healthy import rate_figures
from whyworld_benchmarks.changes.interventions import CLEAN, UNSEEN, independent_episodes
from whyworld_benchmarks.findings import Finding, diagnosed
from whyworld_benchmarks.recordings.crazypad import cut_figures, rescaled, rescaling_figures
from whyworld_benchmarks.recordings.pendulum import push_figures, rebuild_figures
from whyworld_benchmarks.recordings.tep import fault_figures
from whyworld_benchmarks.runs import by_file
from whyworld_benchmarks.suite import pooled

import whyworld


def blaming(motor, effect, verdict="changed"):
    return Finding(verdict, first_input=motor, effects={motor: effect})


def test_f1_pools_the_variables_of_all_episodes():
    findings = [Finding("changed", ["x1", "y2", "y3"]), Finding("unchanged")]
    figures = naming_figures([{"x1"}, {"x2"}], findings)
    assert list(figures.values()) == pytest.approx([2 / 5, 1 / 3, 1 / 2, 1])


def test_cannot_tell_names_nothing():
    diagnosis = SimpleNamespace(
        verdict="cannot tell",
        changed=["a"],
        mechanisms=[{"variable": "a", "onset": 3}],
        inputs=[{"name": "a", "effect": None}],
        scores=pd.DataFrame({"row": [0], "score": [1.0]}),
    )
    finding = diagnosed(SimpleNamespace(diagnose=lambda *_, **__: diagnosis), None, 0.01)
    assert not finding.alarm and not finding.named


def test_a_fault_counts_only_when_it_is_called_changed():
    figures = fault_figures(
        [
            Finding("changed", ["c9"], {"c9": 1, "c21": 7}, {"c9": 170}),
            Finding("changed", ["c2", "c22"], {"c22": 3}, {"c22": 171}),
            Finding("cannot tell", [], {"c1": 1}, {"c1": 160}),
            Finding("changed", ["c4"], {"c4": 4}, {"c4": 149}),
            Finding("changed", ["c18"], {"c18": 1}, {"c18": 160}),
            Finding("unchanged", [], {"c21": 1}),
        ]
    )
    assert list(figures.values())[:5] == [4, 2, 3, 2, 1]
    assert figures["fault 7, onset error (rows)"] == -11
    assert figures["fault 6, onset error (rows)"] is None


def test_a_cut_must_be_blamed_on_its_motor_as_weaker():
    findings = [
        blaming("motor.m3", -0.05, "cannot tell"),
        blaming("motor.m3", 0.1),
        blaming("motor.m1", -0.2),
        blaming("motor.m3", -0.3),
    ]
    figures = cut_figures([1.5, 2.0, 2.0, 3.0], findings)
    assert list(figures.values())[:6] == [3, 2, 1, 0, 0, 0]
    assert figures["change in m3's effect (%), cuts of 3 mm"] == -30
    assert figures["rank correlation of the cut with the effect lost"] == pytest.approx(0.5)
    assert list(cut_figures([2.0], [Finding("changed")]).values())[:3] == [1, None, None]


def test_a_command_logged_too_high_should_seem_weaker():
    flight = whyworld.read(
        pd.DataFrame(np.arange(30.0).reshape(10, 3), columns=["z", "a", "b"]), actions="a,b"
    )
    before, after = (one.episodes[0].actions for one in (flight, rescaled(flight, "b", 1.2)))
    assert after / before == pytest.approx(np.tile([1, 1.2], (10, 1)))
    figures = rescaling_figures([("b", 1.2), ("b", 0.8)], 2 * [blaming("b", -0.17)])
    assert list(figures.values()) == [1, 1, 1, 1, 1, 0]


def test_the_pendulums_rows():
    findings = [
        Finding("changed", ["vel_meas1"], {"pos_meas1": 2, "vel_meas1": 1}),
        Finding("changed", ["pos_meas1", "vel_meas1"], {"pos_meas1": 1, "vel_meas1": 2}),
        Finding("unchanged", [], {"pos_meas1": 2, "vel_meas1": 1}),
    ]
    assert list(rebuild_figures(findings).values()) == [2, 1, 1]
    # Scores meet their labels by row, and rows without one are left out.
    scores = pd.Series([np.nan, 5.0, 1.0, 0.0, 2.0], index=[0, 2, 3, 4, 5])
    pushed = pd.Series([True, True, True, True, False, False])
    figures = push_figures([pushed], [Finding("changed", row_scores=scores)])
    assert list(figures.values()) == pytest.approx([0.75, 400 / 6])


def test_a_flight_in_two_episodes_is_one_recording(tmp_path):
    (tmp_path / "normal").mkdir()
    log = pd.DataFrame({"z": np.arange(30.0), "motor": np.repeat([1, 0, 2], 10)})
    for name in ("a", "b"):
        log.to_csv(tmp_path / f"normal/{name}.csv", index=False)
    data = whyworld.read(tmp_path, actions="motor", where="motor > 0")
    assert [len(run) for run in by_file(data, "normal")] == [2, 2]


def test_rates_pool_the_systems_and_show_the_worst():
    counts = {"a": Counter(changed=3, unchanged=7), "b": Counter({"cannot tell": 10})}
    figures = rate_figures(defaultdict(lambda: counts))
    assert list(figures.values())[:4] == [0.15, 0.15, 0.3, 0.5]


def test_a_peer_that_dropped_out_gets_no_count():
    one = [Finding("changed")]
    assert pooled([{"a": one, "b": one}, {"a": one}]) == {"a": 2 * one}


def test_edges_run_from_cause_to_effect():
    settings = {"observation": "state", "interventions": 0, "episodes": 1}
    data = whyworld.simulate("particles", settings=settings)
    edges = {("x1", "x4"), ("x1", "y4"), ("x4", "x1"), (data.schema.actions[0], "x4")}
    assert list(graph_figures(edges, data).values()) == [24, 1, 1, 0]


def test_episodes_keep_their_intervention_and_streams_differ():
    trial = SimpleNamespace(seed=0)
    (first, held), (other, _) = (
        independent_episodes(trial, CLEAN, [3, 12], 2, stream=stream) for stream in (1, 2)
    )
    assert len(UNSEEN) == 13 and [len(one) for one in first.episodes] == [50, 50]
    assert np.ptp(held.episodes[0].truth["variables"][:, 1]) == 0
    assert not np.allclose(first.episodes[0].observations, other.episodes[0].observations)
