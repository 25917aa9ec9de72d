"""The example of BISCUIT's slides: two variables with Gaussian noise, seen through a rotation."""

import numpy as np
import pandas as pd
import pytest

import whyworld
from whyworld.api.fitting.identifiability import interaction_warnings

ROTATION = np.array([[0.8, 0.6], [-0.6, 0.8]])
SMALL = {"steps": 600, "octaves": 2}


def rotated(seed, strength=1.0):
    """An action below -0.4 touches the first variable, and one above 0.4 the second."""
    random = np.random.default_rng(seed)
    actions = random.uniform(-1, 1, (16, 499, 1))
    touched = np.concatenate([actions < -0.4, actions > 0.4], axis=-1)
    variables = 0.4 * random.normal(size=(16, 500, 2))
    for t in range(499):
        usual = 0.7 * variables[:, t]
        variables[:, t + 1] += usual + strength * touched[:, t] * (1.5 - 2 * usual)
    independent = random.normal(variables.mean(), variables.std(), (1000, 2))
    return {
        "observations": variables @ ROTATION,
        "actions": actions,
        "true_variables": variables,
        "true_interactions": touched.astype(np.uint8),
        "true_edges": np.eye(2),
        "true_independent_observations": independent @ ROTATION,
        "true_independent_variables": independent,
    }


def recovery(model, strength=1.0):
    return model.evaluate(rotated(1, strength), horizon=1).recovery


def test_with_interactions_the_rotation_is_found_and_auto_says_why(capsys):
    model = whyworld.fit(rotated(0), settings=SMALL)
    assert "The actions switch laws on and off" in capsys.readouterr().err
    scores = recovery(model)
    assert scores["r2"]["diag"] > 0.95 and scores["r2"]["sep"] < 0.05
    assert scores["interaction_f1"] > 0.95 and scores["graph_distance"] == 0
    assert model.warnings == []


def test_without_interactions_the_rotation_stays_unknown_and_the_fit_warns():
    data, settings = rotated(0, strength=0), SMALL | {"family": "interactions", "steps": 300}
    model = whyworld.fit(data, settings=settings, progress=False)
    assert recovery(model, strength=0)["r2"]["diag"] < 0.95
    assert "No action was seen to touch z1, z2" in model.warnings[0]
    assert model.graph().to_dict()["warnings"] == model.warnings
    left_to_choose = whyworld.fit(data, settings={"steps": 0, "gate_steps": 0}, progress=False)
    assert "may be mixtures" in left_to_choose.warnings[0]


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("biscuit-vae", {"latents": 4, "steps": 1000}),
        ("biscuit-nf", {"latents": 2, "relaxation": "marginal", "steps": 400}),
        ("biscuit-nf", {"latents": 2, "relaxation": "gumbel"}),
    ],
)
def test_the_published_methods_find_it_too_and_prune_spare_latents(method, settings):
    settings = SMALL | {"hidden": 16, "blocks": 1, "rate": 0.01} | settings
    model = whyworld.fit(rotated(0), method=method, settings=settings, progress=False)
    scores, (left, alone, right) = recovery(model), model.next_frame([0, 0], [[-0.8], [0], [0.8]])
    assert np.array([left - alone, right - alone]) == pytest.approx(1.5 * ROTATION, abs=0.4)
    assert scores["variables"] == 2
    assert scores["r2"]["diag"] > 0.9 and scores["interaction_f1"] > 0.9


@pytest.mark.parametrize("method", ["biscuit-vae", "biscuit-nf"])
@pytest.mark.parametrize("still", [{}, {"actions": np.ones((16, 499, 1))}])
def test_the_published_methods_refuse_data_whose_actions_never_vary(method, still):
    data = {"observations": rotated(0)["observations"], **still}
    with pytest.raises(whyworld.DataError, match="no action that varies"):
        whyworld.fit(data, method=method, progress=False)


def test_columns_keep_their_names():
    data = rotated(0)
    logs = [
        pd.DataFrame({"left": one[:-1, 0], "right": one[:-1, 1], "lever": lever[:, 0]})
        for one, lever in zip(data["true_variables"], data["actions"], strict=True)
    ]
    settings = SMALL | {"family": "interactions", "steps": 300}
    model = whyworld.fit(logs, actions="lever", settings=settings, progress=False)
    assert model.action_for([0, 0], "left") < -0.4 and model.action_for([0, 0], "right") > 0.4


@pytest.mark.parametrize(
    ("patterns", "warning"),
    [
        ("000 100 010 001", None),
        ("000 100 010 110", "No action was seen to touch c"),
        ("000 110 001 111", "a, b are nearly always touched together"),
        ("100 010 101 011", "a, b are nearly always touched together"),
        ("000 111", "2 patterns of touches, and telling 3 variables apart takes 3"),
    ],
)
def test_signs_that_the_assumptions_fail(patterns, warning):
    touched = np.array([[digit == "1" for digit in one] for one in patterns.split()] * 100)
    found = interaction_warnings(touched, ["a", "b", "c"])
    assert any(warning in one for one in found) if warning else not found
