"""The default method on small systems whose truth is known, called as a user would."""

import numpy as np
import pandas as pd
import pytest
from systems import CHAIN, EQUATIONS_ONLY, chain, edges, fit, held, run, swings, white

import whyworld


@pytest.mark.parametrize("seed", range(3))
def test_one_long_run_without_actions(seed):
    assert set(edges(fit(run(chain(), "ABC", 2000, seed)))) == CHAIN


def test_units_and_offsets_change_nothing():
    data = run(chain(), "ABC", 2000, 0)
    assert set(edges(fit(data * [1e-6, 1e5, 1] + [0, 0, 1e7]))) == CHAIN


@pytest.mark.parametrize("seed", range(3))
def test_a_big_change_does_not_hide_a_small_one(seed):
    data = {
        "normal": run(chain(), "ABC", 3000, seed),
        "same": run(chain(), "ABC", 3000, seed + 10),
        "worn": run(chain(a=-0.7, b=0.9), "ABC", 3000, seed + 20),
    }
    changes = fit(data).graph().changes
    assert (changes["worn"], changes["same"]) == (["A", "B"], [])


def test_short_episodes_are_not_joined():
    data = [run(chain(), "ABC", 12, seed) + 0.0 for seed in range(200)]
    assert set(edges(fit(data))) == CHAIN


def test_ragged_episodes_with_an_action():
    def law(x, u, noise):
        return 0.8 * x + u[-1] + 0.3 * noise

    data = [run(law, "x", rows, rows, white) for rows in (50, 73, 200)]
    assert set(edges(fit(data, actions="u"))) == {("x", "x"), ("u", "x")}


@pytest.mark.parametrize("inputs", [white, held(10)])
@pytest.mark.parametrize("lag", [1, 2, 5, 12])
def test_a_late_effect_is_found_with_its_lag(lag, inputs):
    def law(x, u, noise):
        return 0.7 * x + (u[-lag] if len(u) >= lag else 0) + 0.2 * noise

    found = edges(fit(run(law, "x", 2000, 0, inputs), actions="u"))
    assert found["u", "x"]["lag"] == lag


@pytest.mark.parametrize(("process", "sensor"), [(0, 0), (0.02, 0), (0.002, 0.05)])
def test_a_slow_weak_effect_is_found(process, sensor):
    data = run(
        lambda x, u, noise: 0.99 * x + 0.01 * u[-1] + process * noise, "x", 6000, 0, held(150)
    )
    data["x"] += sensor * np.random.default_rng(1).normal(size=len(data))
    assert set(edges(fit(data, actions="u"))) == {("x", "x"), ("u", "x")}


def test_a_coarse_sensor_gives_the_same_graph_and_no_alarm():
    def law(x, u, noise):
        return [0.98 * x[0] + 0.02 * u[-1, 0], 0.98 * x[1] + 0.02 * x[0]] + 0.002 * noise

    first, second = (run(law, "xy", 6000, seed, held(120)) for seed in (0, 1))
    for data in (first, second):
        data[["x", "y"]] = (data[["x", "y"]] / 0.08).round() * 0.08
    model = fit(first, actions="u")
    assert {("u", "x"), ("x", "y")} <= set(edges(model))
    assert model.diagnose(second).verdict == "unchanged"


def test_random_walks_and_noise_drive_nothing():
    random = np.random.default_rng(0)
    data = run(chain(), "ABC", 3000, 0)
    data[["V", "W"]] = random.normal(size=(3000, 2)).cumsum(axis=0)
    data["N"], data["K"] = random.normal(size=3000), 7.0
    assert set(edges(fit(data))) == CHAIN | {("V", "V"), ("W", "W")}


def test_a_product_is_found_though_neither_factor_shows_alone():
    def law(x, u, noise):
        return np.array([0, 0, x[0] * x[1]]) + noise * [1, 1, 0.3]

    assert set(edges(fit(run(law, "ABC", 2000, 0)))) == {("A", "C"), ("B", "C")}


@pytest.mark.parametrize("extra", [0, 40])
def test_missing_cells_are_worked_around(extra):
    random = np.random.default_rng(0)
    data = run(chain(), "ABC", 3000, 0)
    data = data.join(pd.DataFrame(random.normal(size=(3000, extra))).add_prefix("n"))
    model = fit(data.mask(random.random(data.shape) < 0.05))
    assert set(edges(model)) >= CHAIN
    assert len(edges(model)) <= len(CHAIN) + 2


@pytest.mark.parametrize("unit", [1.0, 180 / np.pi, 651.9])
def test_an_angle_in_any_unit_is_forecast_turns_away_from_the_data(unit):
    data = [swings(seed, unit=unit) for seed in range(4)]
    assert max(np.ptp(one["angle"]) for one in data) > 2 * np.pi * unit
    model = fit(data, actions="u")
    later = swings(9, unit=unit)
    later["angle"] += 2 * np.pi * unit * (1 if unit > 100 else 20)
    (errors,) = model.evaluate(later, horizon=20).forecasts
    assert errors["columns"]["speed"]["model"] < 0.2 * errors["columns"]["speed"]["persistence"]


def test_a_change_is_named_and_repaired_from_one_run():
    model = fit(
        [swings(seed) for seed in range(4)], settings={"steps": 100, "hidden": 8}, actions="u"
    )
    assert model.diagnose(swings(5)).verdict == "unchanged"
    heavier, later = swings(6, gravity=14, rows=400), swings(7, gravity=14)
    assert model.diagnose(heavier).changed == ["speed"]
    before, after = (
        one.evaluate(later, horizon=20, as_environment=one.environments[-1]).forecasts[0]["model"]
        for one in (model, model.adapt(heavier, progress=False))
    )
    assert after < before / 3
    assert np.abs(model.predict(later, context=20).observations[..., 1]).max() < 2 * 12


def test_gates_find_the_parents_of_a_mechanism_that_is_no_polynomial():
    def law(x, u, noise):
        return np.array(
            [0.5 * x[0], 0.5 * x[1], 0.5 * x[2], np.sin(3 * x[0] + 2 * x[1])]
        ) + noise * [1, 1, 1, 0.1]

    data = run(law, "ABCD", 20_000, 0)
    assert ("A", "D") not in edges(fit(data)), "equations alone would make this test vacuous"
    found = edges(fit(data, settings={"steps": 0, "gate_steps": 2000}))
    assert {cause for cause, effect in found if effect == "D"} == {"A", "B"}


def test_an_action_under_pure_feedback_is_flagged(capsys):
    data = run(lambda x, u, noise: 0.5 * x + noise, "x", 1000, 0)
    whyworld.fit(data.assign(u=-0.4 * data["x"]), actions="u", settings=EQUATIONS_ONLY)
    assert "feedback" in capsys.readouterr().err


@pytest.mark.parametrize(("particles", "noise"), [(3, 0.0), (4, 0.05)])
def test_mixed_particles_are_unmixed_and_counted(particles, noise):
    world = {"particles": particles, "noise": noise, "policy": "exploring", "episodes": 200}
    data = whyworld.simulate("particles", seed=3, settings={**world, "system": 3})
    recovery = fit(data).evaluate(data, horizon=5).recovery
    assert recovery["variables"] == 2 * particles
    assert recovery["mcc"] > 0.99


def test_gaussian_variables_are_unmixed_by_their_changes():
    mixing = np.random.default_rng(0).normal(size=(3, 6))
    laws = {"normal": chain(), "a": chain(a=-0.5), "b": chain(b=-0.6)}
    states = {
        name: run(law, "ABC", 6000, len(name) + ord(name[0])).to_numpy()
        for name, law in laws.items()
    }
    model = fit({name: values @ mixing for name, values in states.items()})
    found = model.encode(states["normal"] @ mixing).variables[0]
    assert np.abs(np.corrcoef(found.T, states["normal"].T)[:3, 3:]).max(axis=0).min() > 0.95


def test_a_long_forecast_stays_finite_and_in_range():
    data = [swings(seed) for seed in range(4)]
    forecast = fit(data, actions="u").predict(swings(9), context=20, horizon=2000)
    assert np.isfinite(forecast.upper).all()
    assert np.abs(forecast.observations[..., 1]).max() < 1.25 * pd.concat(data)["speed"].abs().max()


def test_a_copy_and_a_constant_get_notes_and_the_fit_goes_on(capsys):
    data = run(chain(), "ABC", 1000, 0)
    model = whyworld.fit(data.assign(twin=data["C"], flat=7.0), settings=EQUATIONS_ONLY)
    notes = capsys.readouterr().err.splitlines()
    assert any("twin" in note and "C" in note and "cop" in note for note in notes)
    assert any("flat" in note and "never change" in note for note in notes)
    assert ("A", "B") in edges(model) and all("flat" not in pair for pair in edges(model))
    assert model.diagnose(data.assign(twin=data["C"], flat=7.0)).verdict == "unchanged"


def test_a_gap_in_time_is_counted_and_not_stepped_over(capsys):
    data = pd.concat([run(chain(), "ABC", 1000, seed) for seed in (0, 1)], ignore_index=True)
    data = data.mask(np.random.default_rng(0).random(data.shape) < 0.05)
    data["time"] = data.index + 60.0 * (data.index >= 1000)
    model = whyworld.fit(data, settings=EQUATIONS_ONLY)
    notes = capsys.readouterr().err
    assert "gap" in notes.lower() and str(data.isna().sum().sum()) in notes
    assert set(edges(model)) == CHAIN and model.diagnose(data).verdict == "unchanged"


def test_prior_knowledge_is_honoured():
    found = edges(fit(run(chain(), "ABC", 1000, 0), forbid="A->B", require=[("C", "A")]))
    assert ("A", "B") not in found and found["C", "A"]["confidence"] == 1
    assert ("B", "C") in found


@pytest.mark.parametrize(
    ("edge", "message"), [("A->Z", "'Z', which is no variable"), ("A B", "takes an edge")]
)
def test_a_mistyped_edge_is_refused(edge, message):
    with pytest.raises(whyworld.SettingError, match=message):
        fit(run(chain(), "ABC", 100, 0), forbid=edge)


def test_confidence_tells_a_sure_parent_from_one_with_a_stand_in():
    data = run(chain(), "ABC", 1000, 0)
    sure = edges(fit(data))["B", "C"]
    twinned = edges(fit(data.assign(D=data["B"] + 0.01 * white(np.random.default_rng(1), 1000))))
    (unsure,) = (twinned[pair] for pair in (("B", "C"), ("D", "C")) if pair in twinned)
    assert (sure["confidence"], sure["sign"], sure["lag"]) == (1, 1, 1)
    assert unsure["confidence"] < 0.9


def test_an_effect_within_a_row_is_not_passed_off_as_lagged():
    data = run(lambda x, u, noise: 0.9 * x + noise, "AN", 2000, 0)
    data["B"] = 2 * data["A"] + white(np.random.default_rng(1), 2000)
    found = edges(fit(data))
    assert found["A", "B"]["lag"] == 0 and ("B", "A") not in found


def test_an_absent_edge_carries_no_influence():
    model = fit(run(chain(), "ABC", 1500, 0), settings={"steps": 50, "gate_steps": 0, "hidden": 4})
    start = run(chain(), "ABC", 20, 1)
    plain, moved = (
        model.predict(data, context=20, horizon=5).observations[0, 20:]
        for data in (start, start.assign(B=start["B"] + 1))
    )
    assert (plain[:, 0] == moved[:, 0]).all() and (plain[:, 2] != moved[:, 2]).all()
