"""The scores and the baselines of the public benchmarks, on systems whose answers are known."""

import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from whyworld_benchmarks.forecasts.ett import ett
from whyworld_benchmarks.forecasts.narx import tuned_narx
from whyworld_benchmarks.forecasts.recordings import SETS, coverage, mean_error, misses
from whyworld_benchmarks.forecasts.simple import Cases, best_periods, last_cycle, ridge
from whyworld_benchmarks.forecasts.windows import Forecast, blinded, outcomes, windows_of
from whyworld_benchmarks.graphs import links_of, pair_figures
from whyworld_benchmarks.peers import worker
from whyworld_benchmarks.peers.graphs import graph_question
from whyworld_benchmarks.peers.outside import Outside

import whyworld


def test_a_link_without_a_direction_counts_both_ways_and_self_edges_do_not_count():
    graph = {
        "edges": [{"from": "a", "to": "b"}, {"from": "a", "to": "a"}],
        "within_row": [
            {"from": "b", "to": "c", "directed": False},
            {"from": "a", "to": "b", "directed": True},
        ],
    }
    true = {("a", "b"), ("c", "b"), ("c", "c")}
    scores = {("a", "b"): -1.0, ("b", "c"): -2.0, ("c", "b"): -3.0, ("a", "a"): 9.0}
    assert pair_figures("abc", true, links_of(graph), scores) == {"F1": 4 / 5, "AUROC": 7 / 8}


@pytest.mark.parametrize(
    ("peer", "package"), [("Granger", "scipy"), ("PCMCI+", "tigramite"), ("SINDy", "pysindy")]
)
def test_a_graph_peer_ranks_the_one_true_edge_first(peer, package):
    if find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    data = whyworld.read(pd.DataFrame({"a": a, "b": b, "c": c + np.roll(a, 1)}))
    answer = Outside(sys.executable, 300).attempt(peer, graph_question(data, 3))
    assert answer["links"][0, 2] and not answer["links"][2, 0]
    assert (answer["scores"] * (1 - np.eye(3))).argmax() == 2


def test_the_granger_test_holds_its_level_and_finds_a_late_cause():
    rows = np.random.default_rng(0).normal(size=(2000, 40))
    rows[3:, 1::2] += rows[:-3, ::2]
    links = worker.granger_graph(rows, np.array([1000, 1000]), 3)["links"]
    true = np.kron(np.eye(20), [[0, 1], [0, 0]]) > 0
    assert links[true].all() and 0.003 < links[~true].mean() < 0.02


def test_only_the_cubic_narx_simulates_a_hardening_spring():
    u, y = np.random.default_rng(0).uniform(-1, 1, 900), np.zeros(900)
    for t in range(2, 900):
        y[t] = 0.9 * y[t - 1] - 0.4 * y[t - 2] - 0.3 * y[t - 1] ** 3 + 0.5 * u[t]
    runs = (tuned_narx(u[:600], y[:600], degree, 4)(u[600:], y[600:610]) for degree in (1, 3))
    linear, cubic = (np.abs(run - y[610:]).max() for run in runs)
    assert cubic < 1e-6 < 0.01 < linear < 1


def simple_errors(log, step, **options):
    """Return the RMSE of each column's persistence, last cycle and ridge on the last third."""
    context, cut = 16, 2 * len(log) // 3
    examples, windows = (
        windows_of([whyworld.read(part, **options)], context + step, 1000)
        for part in (log[:cut], log[cut:])
    )
    usual = np.zeros(len(windows.schema.observations))
    training, cases = (Cases.of(w, context, usual) for w in (examples, blinded(windows, context)))
    forecasts = (
        last_cycle(cases, [step], np.ones(len(usual), int)),
        last_cycle(cases, [step], best_periods(training, step)),
        ridge(training, cases, [step], [1, 2, 16]),
    )
    actual = outcomes(windows, context)[:, -1:]
    errors = np.array([misses(one, actual, windows.schema.periods) for one in forecasts])
    return np.sqrt(np.nanmean(errors**2, axis=(1, 2))).T


def test_each_simple_forecaster_reaches_the_noise_where_it_should():
    random = np.random.default_rng(0)
    push, walk, noise = random.normal(size=(3, 1200))
    columns = {
        "push": push,
        "driven": lfilter([0, 1], [1, -0.9], push),
        "cycle": np.resize(random.normal(size=7), 1200),
        "walk": walk.cumsum(),
        "noise": np.where(random.random(1200) < 0.1, np.nan, noise),
    }
    driven, cycle, walk, noise = simple_errors(pd.DataFrame(columns), 9, actions="push")
    assert driven[2] < 1e-3 < 1 < driven[:2].min()
    assert cycle[1] < 1e-6 < 0.5 < cycle[0]
    assert walk[0] == pytest.approx(3, rel=0.2) and walk[2] < 1.1 * walk[0]
    assert noise[2] == pytest.approx(1, rel=0.1) and noise[0] > 1.25


def test_an_angle_that_wraps_costs_the_simple_forecasters_nothing():
    log = pd.DataFrame({"heading": 7.3 * np.arange(600) % 360})
    ((persistence, _, linear),) = simple_errors(log, 5, kinds="heading=degrees")
    assert persistence == pytest.approx(36.5, rel=1e-3) and linear < 0.01


def test_a_blank_in_the_data_is_left_out_and_one_in_the_forecast_is_a_miss():
    actual = np.array([[[1.0, np.nan], [3.0, 0.0]], [[1.0, 0.0], [np.nan, 0.0]]])
    centre = np.array([[[1.0, 9.0], [0.0, 0.0]], [[1.0, 0.0], [9.0, 0.0]]])
    assert mean_error(misses(centre, actual, None), np.array([3**0.5, 1])) == pytest.approx(0.5)
    figures = coverage(Forecast(centre, centre - 1, centre + 1), actual, None)
    assert list(figures.values()) == pytest.approx([500 / 6, 100, 200 / 3])
    centre[0, 0, 0] = np.nan
    assert mean_error(misses(centre, actual, None), np.ones(2)) == np.inf


def test_a_single_run_is_split_in_time_and_several_by_run(tmp_path):
    (tmp_path / "normal").mkdir()
    for files, fitted, unseen in ((1, range(30), range(30, 40)), (3, range(80), range(80, 120))):
        for file in range(files):
            log = pd.DataFrame({"a": 40 * file + np.arange(40.0)})
            log.to_csv(tmp_path / f"normal/{file}.csv", index=False)
        sides = (
            [row for run in side for one in run.episodes for row in one.observations[:, 0]]
            for side in SETS["alfa"].split(tmp_path)
        )
        assert list(sides) == [list(fitted), list(unseen)]


def test_ett_scores_the_test_rows_in_the_variance_of_the_training_rows(tmp_path):
    hours, noise = np.arange(14400), np.random.default_rng(0).normal(size=14400)
    load = 6**0.5 * np.sin(np.pi * hours / 12) + noise
    load[8640:11520] *= 100
    pd.DataFrame({"load": load}).to_csv(tmp_path / "ETTh1.csv", index=False)

    def predict(data, context):
        """It repeats what it is shown, with zero for a blank."""
        values = np.nan_to_num([one.observations for one in data.episodes])
        return SimpleNamespace(names=["load"], observations=values, lower=values, upper=values)

    columns = ett(tmp_path, SimpleNamespace(fit=lambda *_: SimpleNamespace(predict=predict)))
    errors = [figures["MSE, next 24 h"] for figures in columns.values()]
    assert errors == pytest.approx([1, 1 / 4, 2 / 4], rel=0.1)
