"""What real logs have, and a graph or a forecast must not be fooled by. Each fit has defaults."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import whyworld
from whyworld.core.knowledge import Knowledge
from whyworld.core.progress import keeping_warnings
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.controls import common_factors
from whyworld.methods.auto.discovery.estimates import SearchOptions
from whyworld.methods.auto.discovery.structure import discover
from whyworld.methods.auto.mechanisms.simulation import Players, Trials, simulate


def fit(log, **options):
    return whyworld.fit(log, progress=False, **options)


def edges(model):
    return {f"{e['from']}>{e['to']}" for e in model.graph().edges if e["from"] != e["to"]}


def lagged(values, memory):
    """Each row moves the next, which keeps this share of itself."""
    return lfilter([0, 1], [1, -memory], values, axis=0)


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def held(seed, rows, length=25):
    return np.random.default_rng(seed).uniform(-1, 1, rows // length + 1).repeat(length)[:rows]


def error(model, log, column, context):
    forecast = model.predict(log, context=context).to_frame()[column]
    return np.sqrt(np.mean((forecast - log[column].to_numpy())[context:] ** 2))


def shifts(seed, days=70):
    dates = pd.date_range("2025-03-03 05:00", periods=24 * days, freq="h")
    work = np.sin(2 * np.pi * (dates.hour.to_numpy()[:, None] - [3, 6]) / 24)
    work = work - (dates.day_of_week.to_numpy() >= 5)[:, None]
    log = pd.DataFrame(3 * work + lagged(0.3 * noise(seed, len(dates), 2), 0.5), columns=["a", "b"])
    return log.assign(time=dates)


def test_the_calendar_is_no_cause_and_is_forecast_from_any_hour(tmp_path):
    log = shifts(0)
    fit(log[:1400]).save(tmp_path / "m.safetensors")
    model = whyworld.load(tmp_path / "m.safetensors")
    assert not edges(model) and model.graph().cycles == {name: ["day", "week"] for name in "ab"}
    assert error(model, log[1411:1580], "a", 3) < 0.6 < log["a"].std() / 3
    assert model.diagnose(log[1400:]).verdict == "unchanged"
    late = log[1400:].assign(time=log["time"][1400:] + pd.Timedelta(hours=6))
    assert model.diagnose(late).verdict == "changed"


@pytest.mark.parametrize(
    "shared",
    [np.linspace(0, 2, 1500) ** 2, np.sin(np.arange(1500) * 2 * np.pi / 37.3)],
    ids=["trend", "machine cycle"],
)
def test_what_all_columns_share_is_no_edge_but_a_real_one_stays(shared):
    own = lagged(0.3 * noise(1, 1500, 3), 0.6)
    own[:, 1] += lagged(0.4 * own[:, 0], 0.6)
    log = pd.DataFrame(own + np.outer(shared, [2, -1, 3]), columns=list("abc"))
    assert edges(fit(log)) == {"a>b"}


def test_each_units_own_level_is_no_edge_even_in_very_short_runs():
    shocks = noise(2, 30, 600, 3) + noise(3, 600, 1)
    values = lagged(shocks, 0.5)
    values[..., 2] += lagged(0.5 * values[..., 1], 0.5)
    rows = values[-5:].swapaxes(0, 1).reshape(-1, 3)
    log = pd.DataFrame(rows, columns=list("abc")).assign(unit=np.arange(600).repeat(5))
    assert edges(fit(log, episode="unit")) == {"b>c"}


def test_a_common_factor_is_no_edge_and_every_pair_has_a_score():
    own = noise(4, 2000, 12)
    own[1:, 1] += 0.4 * own[:-1, 0]
    graph = fit(pd.DataFrame(own + 2 * lagged(noise(5, 2000, 1), 0.5)).add_prefix("x")).graph()
    assert {(e["from"], e["to"]) for e in graph.edges if e["from"] != e["to"]} == {("x0", "x1")}
    scores = [pair["score"] for pair in graph.candidates]
    assert len(scores) == 12 * 11 and scores == sorted(scores, reverse=True)
    assert (graph.candidates[0]["from"], graph.candidates[0]["to"]) == ("x0", "x1")


def test_more_rows_find_a_weaker_edge():
    values = noise(6, 20_000, 2)
    values[1:, 1] += 0.04 * values[:-1, 0]
    log = pd.DataFrame(values, columns=["a", "b"])
    assert not edges(fit(log[:500])) and edges(fit(log)) == {"a>b"}


def test_a_delay_of_a_tenth_of_the_run_is_found():
    cause = lagged(noise(7, 1650), 0.6)
    log = pd.DataFrame({"a": cause[150:], "b": lagged(cause[:-150] + noise(8, 1500), 0.5)})
    (edge,) = (e for e in fit(log).graph().edges if e["from"] != e["to"])
    assert (edge["from"], edge["lag"]) == ("a", 151)


@pytest.mark.parametrize("fill", [pd.Series.copy, pd.Series.ffill], ids=["blank", "held"])
def test_a_slowly_sampled_column_has_its_cause(fill):
    heat = lagged(held(9, 1600) + 0.3 * noise(10, 1600), 0.7)
    assay = pd.Series(lagged(0.1 * heat + 0.03 * noise(11, 1600), 0.9))
    log = pd.DataFrame({"heat": heat, "assay": fill(assay.where(assay.index % 8 == 0))})
    assert edges(fit(log.assign(u=held(9, 1600)), actions="u")) == {"u>heat", "heat>assay"}


def test_rare_counts_have_their_edge_no_false_alarm_and_no_negative_bound():
    random = np.random.default_rng(12)
    jams = random.poisson(0.04, 3003)
    log = pd.DataFrame({"jams": jams[3:], "stops": random.poisson(0.01 + 2 * jams[:-3])})
    model = fit(log[:2200])
    assert edges(model) == {"jams>stops"} and model.diagnose(log[2200:]).verdict == "unchanged"
    assert model.predict(log[2200:2260], context=40).lower.min() > -1e-6


def test_a_damper_that_mostly_holds_still_drives_the_mix_and_nothing_drives_the_weather():
    damper, outside = (held(13, 2000, 170) > 0) * 1.0, lagged(0.2 * noise(14, 2000), 0.98) - 5
    mixed = lagged(0.1 * damper * outside + 0.02 * noise(15, 2000), 0.9)
    log = pd.DataFrame(
        {"mixed": mixed, "damper": damper, "outside": outside, "idle": held(1, 2000)}
    )
    model = fit(log, actions="damper,idle", disturbances="outside")
    assert edges(model) == {"damper>mixed", "outside>mixed"}
    assert not [edge for edge in model.graph().controller if edge["to"] == "outside"]
    assert model.to_dict()["idle_actions"] == ["idle"] and "drive anything: idle" in str(model)


def axis(seed, rows=3000):
    """A position whose speed is not recorded, under dry friction."""
    force, speed, place = 2 * held(seed, rows, 40), 0.0, np.zeros(rows)
    for row in range(rows - 1):
        speed += 0.1 * (force[row] - 0.5 * speed - 0.4 * np.tanh(20 * speed))
        place[row + 1] = place[row] + 0.1 * speed
    return pd.DataFrame({"place": place, "force": force})


def tanks(seed, rows=1500):
    """The upper tank is not recorded, the pump has a dead band, and the gauge is noisy."""
    pump = held(seed, rows)
    upper = lagged(0.15 * np.maximum(pump, 0), 0.85)
    return pd.DataFrame({"level": lagged(0.1 * upper, 0.9) + 0.002 * noise(seed, rows), "u": pump})


@pytest.mark.parametrize("plant", [axis, tanks])
def test_hidden_states_and_kinks_cut_a_long_forecasts_error(plant):
    log, later = plant(16), plant(17)[:400]
    output, action = log.columns
    errors = [
        error(fit(log, actions=action, settings=settings), later, output, 60)
        for settings in ({}, {"steps": 0})
    ]
    assert errors[0] < min(errors[1] / 2, later[output].std() / 5)


def test_a_pattern_that_no_mechanism_holds_is_forecast_by_its_last_cycles():
    values = np.tile(noise(18, 31), 70) + 0.2 * noise(19, 31 * 70)
    log = pd.DataFrame({"a": values, "walk": noise(20, len(values)).cumsum()})
    model = fit(log[:2000])
    assert error(model, log[2000:], "a", 100) < 0.3
    held_out = model.to_dict()["held_out"]
    assert held_out["no_better"] == ["walk"] and held_out["model"] < held_out["persistence"]


def test_the_slopes_of_a_forecast_by_the_coefficients_are_those_of_finite_differences(model):
    prior = model._fitted.world.prior
    series = [Series(*np.split(0.03 * noise(21, 200, 3), [2], axis=1), 0)]
    trials, players = Trials.of(prior, series, 1, 10, rows=0), Players.everyone(prior)
    is_used = np.asarray(prior.bank.coefficients) != 0
    places = np.where(is_used, np.cumsum(is_used).reshape(is_used.shape) - 1, -1)
    run, move = simulate(prior, trials, players, places), 1e-6 * noise(22, is_used.sum())
    bank = replace(prior.bank, coefficients=prior.bank.coefficients + is_used * move[places])
    moved = simulate(replace(prior, bank=bank), trials, players)
    assert np.abs(moved.errors - run.errors).max() > 1e-6
    np.testing.assert_allclose(run.slopes @ move * run.seen, moved.errors - run.errors, atol=2e-8)


def chain(seed, rows):
    u = held(seed, rows, 15)
    a = lagged(0.4 * u + 0.05 * noise(seed + 1, rows), 0.7)
    return pd.DataFrame({"a": a, "b": lagged(0.5 * a + 0.05 * noise(seed + 2, rows), 0.6), "u": u})


def test_a_ridge_that_recites_a_short_log_has_no_say():
    model, later = fit(chain(0, 31), actions="u"), chain(7, 100)
    assert error(model, later, "a", 12) < later["a"].std() / 2


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_one_row_has_no_common_factor():
    assert not common_factors(noise(23, 1, 8)).size


def test_adapting_moves_a_stop_for_the_new_environment_alone(tmp_path):
    def tank(seed, lowest):
        u, level = held(seed, 500, 15), np.zeros(500)
        for row, push in enumerate((0.3 * u + 0.01 * noise(seed, 500))[:-1]):
            level[row + 1] = max(0.8 * level[row] + push, lowest)
        return pd.DataFrame({"level": level, "u": u})

    model = fit(tank(0, 0), actions="u")
    model.adapt(tank(1, -9), name="deep", progress=False).save(tmp_path / "deep.safetensors")
    adapted, later = whyworld.load(tmp_path / "deep.safetensors"), tank(2, -9)
    assert later.level.min() < -0.5
    deep = adapted.predict(later, context=30, as_environment="deep")
    assert np.abs(deep.observations[0, :, 0] - later.level).mean() < 0.1
    assert deep.lower.min() < -0.5
    old, kept = (
        m.predict(tank(2, 0), context=30, as_environment="default") for m in (model, adapted)
    )
    assert np.array_equal(old.observations, kept.observations)
    assert np.array_equal(old.lower, kept.lower)


def test_the_intervals_of_a_forecast_without_dates_allow_for_the_calendar():
    log = shifts(0)
    model, later, widths = fit(log[:1400]), log[1400:1540], []
    for data, is_told in ((later, False), (later.drop(columns="time"), True)):
        with keeping_warnings() as cautions:
            forecast = model.predict(data, context=3)
        assert any("calendar" in text for text in cautions) == is_told
        true, lower, upper = later[["a", "b"]].to_numpy(), forecast.lower[0], forecast.upper[0]
        assert np.mean((lower <= true) & (true <= upper)) > 0.8
        widths.append(np.mean(upper - lower))
    assert 2 * widths[0] < widths[1] < 4 * log["b"].std()


def test_a_log_that_was_written_in_another_time_zone_keeps_its_place_in_the_calendar(tmp_path):
    log = shifts(0).assign(time=lambda log: log["time"].dt.tz_localize("UTC"))
    fit(log[:1400]).save(tmp_path / "m.safetensors")
    model, later = whyworld.load(tmp_path / "m.safetensors"), log[1400:]
    abroad = later.assign(time=later["time"].dt.tz_convert("Etc/GMT+6"))
    assert model.diagnose(abroad).verdict == "unchanged"
    assert np.allclose(*(model.predict(one, context=3).observations for one in (later, abroad)))


def test_a_context_too_short_for_the_ridge_still_follows_the_actions():
    dates = pd.date_range("2020-01-01", periods=1300, freq="D")
    log = chain(0, 1300).assign(time=dates)
    log["a"] -= dates.day_of_week >= 5
    assert error(fit(log[:1100], actions="u"), log[1100:], "a", 1) < log["a"].std() * 0.6


@pytest.mark.parametrize("sensor_noise", [0, 1])
def test_a_law_is_markov_unless_its_sensor_is_noisy(sensor_noise):
    u = noise(0, 1500, 1)
    x = lagged(u + 0.3 * noise(1, 1500, 1), 0.9) + sensor_noise * noise(2, 1500, 1)
    search = SearchOptions(0.01, 0.01, Knowledge.none(2))
    (estimate,) = discover([Series(x / x.std(), u, 0)], [], search, clock=1, scaling=None).estimates
    assert estimate.is_markov == (not sensor_noise)
