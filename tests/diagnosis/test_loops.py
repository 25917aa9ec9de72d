"""Plants under feedback."""

import numpy as np
import pandas as pd
import pytest
from systems import fit, oven

import whyworld

LOOP = {"feedback": 1.0, "drive": 0.3}


@pytest.fixture(scope="module")
def model():
    return fit([oven(seed, **LOOP) for seed in range(4)], actions="heater")


def retuned(diagnosis):
    return [one["variable"] for one in diagnosis.controller if one["changed"]]


def test_the_graph_shows_what_the_action_follows(model):
    follows = {(edge["from"], edge["to"]): edge for edge in model.graph().controller}
    assert (follows["core", "heater"]["sign"], follows["core", "heater"]["lag"]) == (-1, 0)


def test_a_planned_input_gets_no_controller():
    model = fit([oven(seed) for seed in range(4)], actions="heater")
    assert model.graph().controller == []
    with pytest.raises(whyworld.SettingError, match="no controller"):
        model.predict(oven(5), closed_loop=True)


def test_a_changed_controller_is_told_from_a_changed_plant(model):
    controller = model.diagnose(oven(5, feedback=1.6, drive=0.3))
    plant = model.diagnose(oven(5, gain=0.6, **LOOP))
    assert (controller.changed, retuned(controller)) == ([], ["heater"])
    assert (plant.changed, retuned(plant)) == (["core"], [])


def test_adapting_learns_the_new_controller(model, tmp_path):
    model.adapt(oven(5, feedback=1.6, drive=0.3), name="tight").save(tmp_path / "m.safetensors")
    adapted = whyworld.load(tmp_path / "m.safetensors")
    graph = adapted.graph()
    assert (graph.changes["tight"], graph.controller_changes["tight"]) == ([], ["heater"])
    assert retuned(adapted.diagnose(oven(6, feedback=1.6, drive=0.3), against="tight")) == []


def test_a_forecast_needs_no_future_actions(model):
    start = oven(5, 30, **LOOP)
    start.loc[29, "core"] += 4
    start.loc[29, "heater"] -= 0.4
    for data in (start, start.drop(columns="heater")):
        forecast = model.predict(data, context=30, horizon=40)
        assert forecast.closed_loop == ["heater"]
        assert forecast.observations[0, -1, 0] == pytest.approx(200, abs=1)


def test_a_counterfactual_controller_reacts_and_keeps_its_own_noise(model):
    log = oven(5, 40, **LOOP)
    asked = {"context": 10, "counterfactual": True, "do": {"core": log["core"] + 2}}
    replayed, steered = (model.predict(log, closed_loop=one, **asked) for one in (False, True))
    assert "--closed-loop" in replayed.what_if["warnings"][-1]
    assert "learned controller: heater" in str(steered) and steered.what_if["replayed"] == []
    heater = steered._recordings.episodes[0].actions[:, 0]
    np.testing.assert_allclose((heater - log["heater"])[10:], -0.2, atol=0.05)

    blind = model.predict(log, closed_loop=True, cut="core->heater", **asked | {"do": None})
    assert np.abs(blind.observations[0, :, 0] - log["core"]).max() > 1
    with pytest.raises(whyworld.SettingError, match="Add --closed-loop"):
        model.predict(log, cut="core->heater")


def test_a_counterfactual_is_nearer_than_a_forecast_to_the_rerun_with_the_same_noise(model):
    rerun = oven(5, 40, feedback=1.0, drive=np.where(np.arange(40) < 10, 0.3, -0.3))
    asked = {"data": oven(5, 40, **LOOP), "context": 10, "do": {"heater": rerun["heater"]}}
    kept, plain = (
        np.abs(model.predict(counterfactual=one, **asked).observations[0] - rerun[["core", "wall"]])
        for one in (True, False)
    )
    assert (kept.mean() < plain.mean() / 3).all()


def test_what_an_intervention_does_not_reach_stays_as_recorded(model):
    log = oven(5, 40, **LOOP)
    path = model.predict(log, context=10, counterfactual=True, closed_loop=True, do={"wall": 51})
    np.testing.assert_allclose(path.observations[0, :, 0], log["core"], rtol=1e-12)


def regulated(seed, rows=1000, weak_from=None):
    """A fast integral controller holds a level, so that a weaker pump shows only in its command."""
    random = np.random.default_rng(seed)
    level, pump, others = np.zeros(rows), np.full(rows, 50.0), random.normal(size=(rows, 3))
    for t in range(1, rows):
        gain = 0.8 if weak_from is not None and t >= weak_from else 1
        level[t] = 0.2 * (gain * pump[t - 1] - 50) + 0.1 * random.normal()
        pump[t] = pump[t - 1] - 3 * level[t]
    return pd.DataFrame(others, columns=[*"abc"]).assign(level=level, pump=pump)


def test_a_fault_that_the_controller_hides_is_found():
    model = fit(regulated(0), actions="pump")
    diagnosis = model.diagnose(regulated(1, weak_from=300))
    assert diagnosis.changed == ["level"] and retuned(diagnosis) == []
    assert diagnosis.mechanisms[0]["onset"] == pytest.approx(300, abs=3)
    assert diagnosis.inputs[0]["name"] == "pump"
    assert diagnosis.inputs[0]["effect"] == pytest.approx(-0.2, abs=0.02)
    assert "holds pump at another level" in str(model.report(regulated(1, weak_from=300)))
    assert model.diagnose(regulated(2)).verdict == "unchanged"


def test_an_input_that_does_nothing_may_take_any_level():
    def logged(seed, lamp):
        return oven(seed).assign(lamp=lamp + np.random.default_rng(seed + 99).normal(size=1000))

    model = fit([logged(seed, 0) for seed in range(4)], actions="heater,lamp")
    assert model.diagnose(logged(5, 2)).verdict == "unchanged"
