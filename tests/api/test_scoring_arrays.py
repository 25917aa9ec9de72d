"""`score`, on arrays whose merits are known."""

import json
import subprocess
import sys

import numpy as np
import pytest

import whyworld
from whyworld.formats.arrays.format import to_arrays

ORDER = np.array([2, 0, 1])


@pytest.fixture(scope="module")
def arrays():
    sizes = {"variables": 3, "episodes": 2, "length": 60, "independent": 200, "triplets": 0}
    return to_arrays(whyworld.simulate("voronoi", settings={**sizes, "observation": "hues"}))


@pytest.fixture
def found(arrays):
    edges = arrays["true_edges"][ORDER][:, ORDER].copy()
    edges[0, 1] ^= True
    return {
        "variables": -2 * arrays["true_variables"][..., ORDER],
        "independent_variables": arrays["true_independent_variables"][:, ORDER] ** 3,
        "interactions": 0.9 - 0.8 * arrays["true_interactions"][..., ORDER],
        "edges": edges,
    }


def test_the_command_sees_through_order_and_scale_without_jax(arrays, found, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    np.savez(tmp_path / "found.npz", **found)
    script = "import sys; sys.modules['jax'] = None; from whyworld.cli import main; main()"
    command = [sys.executable, "-c", script, "score", "found.npz", "data.npz", "--json"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    scores = json.loads(printed.stdout)["recovery"]
    assert scores["mcc"] == pytest.approx(1) and scores["interaction_f1"] == 1
    assert scores["r2"]["diag"] > 0.95 and scores["r2"]["sep"] < 0.1
    assert scores["graph_distance"] == 1 and scores["targets"] is None


def test_what_is_missing_is_named(arrays, found):
    result = whyworld.score({"variables": list(arrays["observations"])}, arrays)
    assert result.recovery["mcc"] < 0.99 and result.recovery["r2"] is None
    for key in ("edges", "interactions", "independent_variables", "targets"):
        assert f"not applicable: no `{key}` were given" in str(result)
    reasons = whyworld.score({"edges": found["edges"]}, arrays).recovery["not_applicable"]
    assert reasons["edges"] == "no `variables` were given"
    with pytest.raises(whyworld.DataError, match="no ground truth"):
        whyworld.score(found, arrays["observations"])


def test_targets_follow_their_environments():
    settings = {"episodes": 2, "run": 50, "interventions": (0, 11, 1)}
    data = whyworld.simulate("particles", settings=settings)
    variables = [one.truth["variables"][:, ::-1] for one in data.episodes]
    targets, names = data.truth["targets"][:, ::-1], data.truth["environments"]
    swapped = {"targets": targets[[0, 2, 1]]}
    for given in ({"targets": targets}, swapped | {"environments": names[[0, 2, 1]]}):
        scores = whyworld.score({"variables": variables, **given}, data).recovery
        assert scores["targets"] == {"right": 5, "missed": 0, "false": 0}
    assert whyworld.score({"variables": variables, **swapped}, data).recovery["targets"]["false"]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"variables": np.ones((2, 59, 3))}, "60 rows are needed"),
        ({"variables": np.ones((120, 3))}, r"\(2, 60, variables\)"),
        ({"variables": np.full((2, 60, 3), np.nan)}, "NaN in most frames"),
        ({"variables": "text"}, "real numbers"),
        ({"interactions": np.ones((2, 60, 3))}, "59 rows are needed"),
        ({"interactions": np.full((2, 59, 3), -1)}, "not logits"),
        ({"edges": np.eye(4)}, r"\(3, 3\), indexed"),
        ({"independent_variables": np.ones((9, 3))}, r"\(200, variables\)"),
        ({"targets": np.ones((2, 3))}, "a row for each of undisturbed"),
    ],
)
def test_a_wrong_array_is_refused(arrays, found, wrong, message):
    with pytest.raises(whyworld.DataError, match=message):
        whyworld.score(found | wrong, arrays)


def test_a_file_that_is_not_there_is_named(arrays, tmp_path):
    with pytest.raises(whyworld.DataError, match=r"There is no file .*absent\.npz"):
        whyworld.score(tmp_path / "absent.npz", arrays)
