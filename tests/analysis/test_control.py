"""A model as a step function, a planner and an environment."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from rig import STEP, recording
from whyworld_benchmarks.control.swing_up import true_costs

import whyworld
from whyworld.api import model as model_module

LIMITS = {"push": (-2, 2)}
COLUMNS = ["position", "speed"]


def changed(model, **parts):
    return whyworld.Model(replace(model._fitted, **parts))


def steered(planner, stiffness=1.0, frames=60):
    """The rig's positions and the pushes, from rest."""
    position, speed, rows = 0.0, 0.0, []
    planner.reset()
    for _ in range(frames):
        (push,) = planner.act([500 + 100 * position, speed])
        force = 2 * push - stiffness * position - 0.5 * speed
        position, speed = position + STEP * speed, speed + STEP * force
        rows.append((500 + 100 * position, push))
    return np.transpose(rows)


@pytest.mark.parametrize(
    ("method", "environment"), [("auto", "soft"), ("auto", "normal+soft"), ("rssm", "normal")]
)
def test_steps_are_the_forecast(fitted, method, environment):
    model, run = fitted(method), recording(7, 30)
    # A step is the mechanisms' alone, with no simple forecast pooled in.
    alone = replace(model._fitted, world=replace(model._fitted.world, pool=None))
    found = whyworld.Model(alone).predict(run, context=20, as_environment=environment)
    forecast = found.observations[0, 20:]
    dynamics, pushes = model.dynamics(as_environment=environment), run[["push"]].to_numpy()
    state = dynamics.start(run[COLUMNS][:20], pushes[:19])
    np.testing.assert_allclose(dynamics.rollouts(state, pushes[19:29]), forecast, atol=2e-3)
    for push in pushes[19:29]:
        state = dynamics.step(state, push)
    np.testing.assert_allclose(dynamics.observe(state), forecast[-1], atol=2e-3)


def test_a_coarse_step_is_the_mean_of_its_frames(model):
    coarse = changed(model, world=replace(model._fitted.world, clock=2, pool=None))
    run = recording(7, 30)
    # Each action is held from the last frame of a step on.
    run["push"] = np.random.default_rng(0).normal(size=16).repeat(2)[1:31]
    forecast = coarse.predict(run, context=20).observations[0, 20:].reshape(5, 2, 2).mean(axis=1)
    dynamics, pushes = coarse.dynamics(), run[["push"]].to_numpy()
    assert dynamics.dt == pytest.approx(2 * STEP) and "push[-1]" in dynamics.states
    state = dynamics.start(run[COLUMNS][:20], pushes[:19])
    np.testing.assert_allclose(dynamics.rollouts(state, pushes[19:29:2]), forecast, atol=2e-3)


def test_the_linearisation_responds_as_the_rig_does(model):
    dynamics = model.dynamics()
    linear = dynamics.linearise(dynamics.start([500, 0], [0]), [0])
    a, b = np.array([[1, 100 * STEP], [-STEP / 100, 1 - 0.5 * STEP]]), np.array([[0], [2 * STEP]])
    ours = linear.C @ np.linalg.matrix_power(linear.A, 5) @ linear.B
    np.testing.assert_allclose(ours, np.linalg.matrix_power(a, 5) @ b, rtol=0.05)
    assert linear.dt == pytest.approx(STEP) and linear.D.shape == (2, 1)
    assert abs(linear.drift[1]) < 0.01
    assert dynamics.linearise(dynamics.start([600, 0], [0]), [0]).drift[1] < -0.05
    assert json.loads(json.dumps(linear.to_dict()))["actions"] == ["push"] and "push" in str(linear)


def test_a_planner_reaches_its_goal_within_its_limits(model, adapted):
    planner = model.planner(goal={"position": 560}, limits=LIMITS)
    positions, pushes = steered(planner)
    assert np.abs(positions[-20:] - 560).max() < 4 and np.abs(pushes).max() <= 2
    assert planner.plan.actions[0] == pushes[-1] and planner.plan.observations.shape == (30, 2)
    np.testing.assert_array_equal(steered(planner, frames=3)[1], pushes[:3])
    assert adapted("auto").dynamics().environment == "stiff"


def test_a_planner_follows_a_cost_in_numpy_and_avoids_where_it_is_undefined(model):
    def cost(x):
        return np.where(x["position"] < 440, np.nan, x["position"])

    positions, _ = steered(model.planner(cost=cost, limits=LIMITS, horizon="3s"))
    assert 438 < positions.min() < positions[-20:].max() < 460


def test_a_planner_builds_on_the_action_that_was_applied(model):
    coarse = changed(model, world=replace(model._fitted.world, clock=2))
    planner, plans = coarse.planner(goal={"position": 500}, limits={"push": (0, 0)}), []
    for applied in (None, [2.0]):
        planner.reset()
        planner.act([500, 0], applied=applied)
        planner.act([500, 0], applied=applied)
        plans.append(planner.plan.observations[0, 1])
    assert plans[1] > plans[0] + 0.05


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric|not having a spec)")
def test_the_environment_passes_gymnasiums_check_and_steps_as_the_model_does(model):
    run = recording(3, 40)
    env = model.to_gymnasium(run, cost=lambda x: x["push"] ** 2, length="0.5s")
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0])
    check_env(env)
    observation, _ = env.reset(seed=1)
    assert np.isclose(run[COLUMNS], observation, atol=1e-3).all(axis=1).any()
    state, most = env.state, run["push"].max()
    results = [env.step([100]) for _ in range(5)]
    np.testing.assert_allclose(
        results[0][0], env.dynamics.observe(env.dynamics.step(state, [most])), atol=1e-3
    )
    assert results[0][1] == pytest.approx(-(most**2))
    assert [result[3] for result in results] == [False] * 4 + [True]
    np.testing.assert_allclose(env.reset(options={"state": state})[0], observation)


def test_a_missing_extra_names_its_command(model, logs, monkeypatch):
    monkeypatch.setattr(model_module, "find_spec", lambda name: None)
    with pytest.raises(whyworld.SettingError, match=r"pip install 'whyworld\[gym\]'"):
        model.to_gymnasium(logs.normal)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"goal": None}, "Say what to plan for"),
        ({"goal": {"height": 1}}, "cannot name 'height'"),
        ({"goal": {"speed": np.nan}}, "finite number"),
        ({"goal": [1, 2]}, "by name"),
        ({"limits": None}, "Say how far push can go"),
        ({"limits": {"push": (1, -1)}}, "Say how far push can go"),
        ({"cost": lambda x: x[0]}, "Read by name"),
        ({"cost": lambda x: x["speed"].sum()}, "without summing"),
        ({"cost": lambda x: x["speed"] + np.inf}, "No plan from this observation"),
        ({"samples": 1}, "samples"),
        ({"horizon": 5000}, "Give a shorter one"),
        ({"as_environment": "moon"}, "no environment 'moon'"),
    ],
)
def test_mistakes_in_planning_name_the_remedy(model, arguments, message):
    with pytest.raises(whyworld.WhyworldError, match=message):
        model.planner(**{"goal": {"speed": 0}, "limits": LIMITS} | arguments).act([500, 0])


def test_wrong_shapes_are_refused(model):
    dynamics = model.dynamics()
    state = dynamics.start([500, 0])
    for mistake, message in (
        (lambda: dynamics.step([*state, 0], [0]), "Get one from `start`"),
        (lambda: dynamics.step(state), "a value for each of: push"),
        (lambda: dynamics.start(np.zeros((5, 2)), np.zeros((2, 1))), "between each two"),
        (lambda: dynamics.start([500, np.nan]), "missing"),
        (lambda: dynamics.linearise([state, state], [0]), "not several"),
    ):
        with pytest.raises(whyworld.DataError, match=message):
            mistake()


def test_models_that_cannot_act_say_so(model, fitted):
    with pytest.raises(whyworld.SettingError, match="samples without time"):
        fitted("dcdi").dynamics()
    with pytest.raises(whyworld.SettingError, match="model of images"):
        changed(model, image_codec=object()).dynamics()
    manifest = model._fitted.manifest
    idle = manifest.model_copy(update={"data": manifest.data.model_copy(update={"actions": ()})})
    with pytest.raises(whyworld.SettingError, match="no actions"):
        changed(model, manifest=idle).planner(goal={"speed": 0})


def test_the_benchmarks_true_equations_are_gymnasiums():
    env, torques = gymnasium.make("Pendulum-v1"), np.linspace(-2, 2, 12)
    env.set_wrapper_attr("m", 0.2)
    observation, _ = env.reset(seed=0)
    rewards = [env.step(np.float32([torque]))[1] for torque in (*torques, 0)]
    # Gymnasium charges a state with the action that leaves it.
    expected = -sum(rewards[1:]) + 0.001 * torques[0] ** 2
    found = true_costs(0.2, observation, torques[None, :, None] / 2)
    assert found == pytest.approx([expected], rel=1e-4)
