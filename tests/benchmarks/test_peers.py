"""The peers find a change that is there, and leave a healthy machine alone."""

import sys
from importlib.util import find_spec

import numpy as np
import pytest
from whyworld_benchmarks.changes.systems import SYSTEMS, record
from whyworld_benchmarks.peers import worker
from whyworld_benchmarks.peers.detectors import detect, onset, threshold
from whyworld_benchmarks.peers.forecasts import sindy_errors
from whyworld_benchmarks.peers.graphs import peer_graphs
from whyworld_benchmarks.peers.outside import Outside
from whyworld_benchmarks.peers.residuals import tuned_ridge

import whyworld


def logs(name, count, seed, **options):
    return record(SYSTEMS[name], np.random.default_rng(seed), count, 250, **options)


def runs(name, tables):
    return [whyworld.read(table, actions=SYSTEMS[name].actions) for table in tables]


def needs(package):
    return pytest.mark.skipif(find_spec(package) is None, reason=f"{package} is not installed")


def test_ridge_names_the_mechanism_that_changed_and_not_those_downstream():
    normal = runs("spring", logs("spring", 8, 0))
    tested = runs("spring", logs("spring", 20, 1) + logs("spring", 1, 2, gain=0.5))
    found = detect(normal, tested, 0.01, None)
    for peer in ("ridge", "trimmed ridge"):
        *healthy, faulty = found[peer]
        assert sum(one.alarm for one in healthy) <= 3
        assert faulty.named == ["speed"] and faulty.ranks == {"speed": 1, "position": 2}


def test_a_biased_sensor_is_dated_from_one_long_normal_run():
    (long,) = record(SYSTEMS["tanks"], np.random.default_rng(0), 1, 3000)
    (log,) = logs("tanks", 1, 1)
    log.loc[100:, "level2"] += 3
    found = detect(runs("tanks", [long]), runs("tanks", [log]), 0.01, None)
    for peer in ("ridge", "PCA"):
        assert abs(found[peer][0].onsets["level2"] - 100) <= 2
    assert found["ridge"][0].row_scores.dropna().loc[:99].max() < 30
    assert found["ridge"][0].row_scores.loc[100] > 1000


def test_trimming_keeps_jumps_out_of_the_fit():
    random = np.random.default_rng(0)
    push = random.normal(size=2000)
    jumps = 50 * (push > 2)
    level = np.r_[0, np.cumsum(push + jumps + 0.01 * random.normal(size=2000))[:-1]]
    values = np.stack([level, push], axis=1)
    monitors = (tuned_ridge([values], 1, kept)([values]) for kept in (1, 0.7))
    plain, trimmed = (np.nanmedian(monitor(values)) for monitor in monitors)
    assert trimmed < 1e-3 < plain


@pytest.mark.parametrize("count", [6, 200])
def test_thresholds_hold_their_rate_with_few_runs_and_with_many(count):
    scores = np.random.default_rng(0).lognormal(size=(3000, count + 1))
    rate = np.mean([row[0] > threshold(row[1:], 0.05) for row in scores])
    assert 0.035 < rate < 0.065


def test_an_early_spike_is_not_the_onset():
    scores = np.r_[np.nan, np.ones(99), np.full(50, 20.0), np.ones(200)]
    scores[10] = 30
    assert onset(scores) == 100


@pytest.mark.parametrize(
    ("script", "seconds", "note"),
    [
        (f"raise SystemExit({worker.NOT_INSTALLED})", 30, "pip install './benchmarks[peers]'"),
        ("raise ValueError('singular')", 30, "PCMCI failed: ValueError: singular"),
        ("import time; time.sleep(60)", 0.2, "PCMCI was stopped after 0.2 s"),
    ],
)
def test_a_peer_that_cannot_answer_gets_one_note(tmp_path, monkeypatch, script, seconds, note):
    (tmp_path / "script.py").write_text(script)
    monkeypatch.setattr(worker, "__file__", str(tmp_path / "script.py"))
    outside = Outside(sys.executable, seconds)
    assert outside.call("PCMCI", {}) is None and outside.call("PCMCI", {}) is None
    (only,) = outside.notes()
    assert note in only and outside.absent == ["PCMCI"]


def test_links_come_back_as_named_edges_into_observations(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(
        "import sys, numpy\n"
        "links = numpy.zeros(2 * numpy.load(sys.argv[2])['rows'].shape[1:], bool)\n"
        "links[2, 1] = links[0, 2] = True\n"
        "numpy.savez(sys.argv[3], links=links)\n"
    )
    monkeypatch.setattr(worker, "__file__", str(tmp_path / "script.py"))
    (data,) = runs("spring", logs("spring", 1, 0))
    assert peer_graphs(data, Outside(sys.executable, 30))["PCMCI"] == {("push", "speed")}


@needs("dowhy")
def test_dowhy_ranks_the_changed_mechanism_first():
    normal = runs("spring", logs("spring", 4, 0))
    faulty = runs("spring", logs("spring", 1, 1, gain=0.3))
    (found,) = detect(normal, faulty, 0.1, Outside(sys.executable, 300))["DoWhy"]
    assert found.ranks["speed"] == 1


@needs("tigramite")
@needs("causalts")
def test_the_graph_peers_find_the_spring():
    data = whyworld.read(logs("spring", 8, 0), actions="push")
    graphs = peer_graphs(data, Outside(sys.executable, 300))
    for peer in ("PCMCI", "causalts"):
        assert {("push", "speed"), ("speed", "position")} <= graphs[peer]


@needs("pysindy")
def test_sindy_forecasts_the_spring():
    tables = [log.assign(time=0.1 * log.index) for log in logs("spring", 5, 0)]
    *training, held_out = runs("spring", tables)
    near, far = sindy_errors(training, [held_out], [1, 20], [], Outside(sys.executable, 300))
    assert near < far < 0.5
