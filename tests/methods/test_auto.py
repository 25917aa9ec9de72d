"""The default method on small systems whose truth is known, called as a user would."""

import numpy as np
import pandas as pd
import pytest

import whyworld

EQUATIONS_ONLY = {"steps": 0, "gate_steps": 0}


def run(law, columns, rows, seed, inputs=None):
    """`law(state, action, noise)` gives the next state."""
    random = np.random.default_rng(seed)
    actions = np.zeros((rows, 0)) if inputs is None else inputs(random, rows)[:, None]
    states = np.zeros((rows, len(columns)))
    for t in range(rows - 1):
        states[t + 1] = law(states[t], actions[: t + 1], random.normal(size=len(columns)))
    return pd.DataFrame(np.hstack([states, actions]), columns=[*columns, *"u"[: actions.shape[1]]])


def white(random, rows):
    return random.normal(size=rows)


def held(length):
    return lambda random, rows: np.repeat(random.normal(size=rows), length)[:rows]


def fit(data, settings=EQUATIONS_ONLY, **options):
    return whyworld.fit(data, settings=settings, progress=False, **options)


def edges(model):
    return {(edge["from"], edge["to"]): edge for edge in model.graph().to_dict()["edges"]}


def chain(a=0.7, b=0.5):
    return lambda x, u, noise: (
        np.array([a * x[0], b * x[0] + 0.5 * x[1], 0.6 * x[1] + 0.4 * x[2]]) + noise
    )


CHAIN = {("A", "A"), ("A", "B"), ("B", "B"), ("B", "C"), ("C", "C")}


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


def swings(seed, gravity=9.0, rows=2500, unit=1.0):
    def law(x, u, noise):
        speed = (
            x[1] + 0.02 * (4 * u[-1, 0] - gravity * np.sin(x[0]) - 0.4 * x[1]) + 0.005 * noise[1]
        )
        return [x[0] + 0.02 * speed, speed]

    data = run(law, ["angle", "speed"], rows, seed, held(30))
    return data.assign(angle=data["angle"] * unit)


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
