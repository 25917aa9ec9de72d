"""Two variables behind a rotation, in worlds that meet each method's assumptions."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import ortho_group

import whyworld
from whyworld import DataError, SettingError
from whyworld.analysis.scores.recovery import match, mean_correlation
from whyworld.core.progress import keeping_warnings
from whyworld.methods.baselines.recipe import _check_sparse
from whyworld.methods.baselines.rotation import sparsest_rotation

# Its principal axes are the variables' sum and difference, which correlate 0.71 with each.
MIXING = np.array([[1.0, 0.6], [0.6, 1.0]])
SMALL = {"steps": 500, "hidden": 8, "blocks": 1, "optimiser": "adam", "rate": 0.005}
AFFINE = {"A": "[[0.5, 0], [0, 0.5]]", "B": "[[1, 0], [0, 1]]"}


def recorded(step):
    random = np.random.default_rng(0)
    actions, z = random.uniform(-1, 1, (12, 299, 2)), random.normal(size=(12, 300, 2))
    for t in range(299):
        z[:, t + 1] = step(z[:, t], actions[:, t], z[:, t + 1])
    return {"observations": z @ MIXING, "actions": actions}, z


def louder(z, action, noise):
    return 0.4 * z + np.exp(1.2 * action) * noise


def pushed(z, action, noise):
    return 0.6 * z + action + 0.3 * noise


def fit(data, method, **settings):
    settings = SMALL | {"octaves": 0} | settings
    return whyworld.fit(data, method=method, settings=settings, progress=False)


@pytest.mark.parametrize(
    ("method", "step", "settings"),
    [("ivae", louder, {}), ("leap", louder, {}), ("dms", pushed, {"action_penalty": 0.3})],
)
def test_a_method_finds_the_variables_and_claims_only_what_it_learned(method, step, settings):
    data, true = recorded(step)
    model = fit(data, method, **settings)
    encoding = model.encode(data)
    true, found = true.reshape(-1, 2), encoding.variables.reshape(-1, 2)
    matching = match(true, found)
    assert mean_correlation(true, found, matching) > 0.97
    assert encoding.interactions is None and model.warnings == []
    if method == "ivae":
        with pytest.raises(SettingError, match="learns no graph"):
            model.graph()
        return
    graph = model.graph()
    own = zip(graph.actions, np.array(graph.variables)[matching], strict=True)
    expected = {(cause, variable) for action, variable in own for cause in (action, variable)}
    assert {(edge["from"], edge["to"]) for edge in graph.edges} == expected


@pytest.mark.parametrize(
    ("parents", "warning"),
    [("1010 0101", None), ("1110 1110", "the same causes"), ("1011 0111", "action_penalty")],
)
def test_dms_warns_of_a_graph_that_is_not_sparse(parents, warning):
    with keeping_warnings() as found:
        _check_sparse(np.array([[digit == "1" for digit in row] for row in parents.split()]))
    assert warning in found[0] if warning else not found


@pytest.mark.parametrize("seed", range(3))
def test_the_sparsest_rotation_undoes_any_other(seed):
    random, ring = np.random.default_rng(seed), np.eye(4) + np.roll(np.eye(4), 1, axis=0)
    among, pushes = random.normal(size=(2, 200, 4, 4)) * ring
    turn = ortho_group.rvs(4, random_state=random)
    found = sparsest_rotation(np.concatenate([turn @ among @ turn.T, turn @ pushes], -1), random)
    np.testing.assert_allclose(np.abs(found @ turn).max(axis=1), 1, atol=0.01)


def test_a_function_gives_variables_in_its_units_and_forecasts_after_loading(tmp_path):
    data, z = recorded(lambda z, action, noise: np.sin(z) + action + 0.1 * noise)
    # A mirror image, far from standard units.
    centre, unit = np.array([50.0, 0.0]), np.array([-10.0, 0.01])
    data["actions"] = 7 + 3 * data["actions"]

    def transition(state, action):
        return centre + unit * (jnp.sin((state - centre) / unit) + (action - 7) / 3)

    settings = SMALL | {"transition": transition, "latents": 2, "steps": 1500}
    model = whyworld.fit(data, method="known-mechanism", settings=settings, progress=False)
    model.save(tmp_path / "model.safetensors")
    model = whyworld.load(tmp_path / "model.safetensors")
    assert np.abs((model.encode(data).variables - centre) / unit - z).mean() < 0.1
    forecast = model.predict(data, context=20, horizon=1).observations[:, 20]
    assert np.abs(forecast - data["observations"][:, 20]).mean() < 0.15


def test_given_matrices_are_the_mechanism_of_columns(fitted, logs):
    model = fitted("known-mechanism")
    settings, state, action = model.to_dict()["settings"], np.array([600, -0.5]), np.array([2])
    expected = settings["A"] @ state + settings["B"] @ action + settings["offset"]
    assert model.next_frame(state, action) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("ivae", {}, "needs an auxiliary variable"),
        ("leap", {}, "needs regimes"),
        ("dms", {}, "needs actions"),
        ("known-mechanism", {"A": AFFINE["A"]}, "Without actions that vary"),
        ("known-mechanism", AFFINE, "It has 2, and the data has 0"),
    ],
)
def test_data_without_actions_is_refused(method, settings, message):
    data = {"observations": recorded(pushed)[0]["observations"]}
    with pytest.raises(DataError, match=message):
        whyworld.fit(data, method=method, settings=settings, progress=False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs the mechanism"),
        ({"A": "1 0; 0 1"}, "Write a matrix like"),
        ({"A": [[1, 0]]}, "must be square"),
        (AFFINE | {"B": [[1, 0]]}, "B must have 2 rows"),
        (AFFINE | {"offset": "[1]"}, "offset must have 2"),
        (AFFINE | {"latents": 3}, "A has 2 rows"),
        (AFFINE | {"transition": np.add}, "either a transition"),
        ({"transition": np.add}, "how many variables"),
        ({"transition": np.add, "latents": 2}, "Write it with jax.numpy"),
        ({"transition": jnp.dot, "latents": 2}, r"of shape \(2,\)"),
        ({"transition": jnp.add, "latents": 33}, "over the limit of 32"),
    ],
)
def test_a_mechanism_that_is_missing_or_malformed_is_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        whyworld.fit(recorded(pushed)[0], method="known-mechanism", settings=settings)
