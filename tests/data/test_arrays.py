"""The array format."""

import pickle

import numpy as np
import pytest

from whyworld.core.errors import DataError
from whyworld.data.options import ReadOptions
from whyworld.formats.arrays.format import to_arrays
from whyworld.formats.reading import read


def arrays(**changes):
    random = np.random.default_rng(0)
    return {
        "observations": random.random((3, 6, 2), np.float32),
        "actions": random.random((3, 5, 1), np.float32),
        "environment": np.array(["bent", "undisturbed", "bent"]),
        "true_variables": random.random((3, 6, 4)),
        "true_edges": np.eye(4),
    } | changes


@pytest.mark.parametrize("extra", [{}, {"observation_names": np.array(["x", "y"]), "step": 0.5}])
def test_round_trip(tmp_path, extra):
    given = arrays(**extra)
    np.savez(tmp_path / "data.npz", **given)
    data = read(tmp_path / "data.npz")
    assert data.schema.layout == ("table" if extra else "array")
    assert data.schema.environments == ("undisturbed", "bent")
    np.testing.assert_equal(to_arrays(data), given)


def test_episodes_are_views_with_the_last_action_repeated():
    given = arrays(length=[6, 3, 4])
    data = read(given)
    assert np.shares_memory(data.episodes[1].observations, given["observations"])
    np.testing.assert_array_equal(data.episodes[1].actions, given["actions"][1, [0, 1, 1]])
    np.testing.assert_equal(to_arrays(read(to_arrays(data))), to_arrays(data))


def test_bare_arrays_with_actions_and_environments():
    values = np.random.default_rng(0).random((9, 3))
    data = read(values, ReadOptions(actions=values[:-1, 0]))
    assert (data.schema.actions, data.schema.environments) == (("a1",), ("default",))
    data = read({"b": values, "a": [values, values[:4]]}, ReadOptions(actions="3"))
    assert (data.schema.observations, data.schema.reference, len(data)) == (("o1", "o2"), "a", 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"true_interactions": np.zeros((3, 6, 4))}, r"shape \(3, 5, variables\)"),
        ({"true_interactions": np.full((3, 5, 4), 0.5)}, "0 and 1"),
        ({"observations": np.full((3, 6, 2), np.inf)}, "infinite"),
        ({"observations": np.full((3, 6, 2), "a")}, "real numbers"),
        ({"actions": np.zeros((3, 2, 1))}, r"shape \(3, 5, actions\)"),
        ({"length": [6, 7, 1]}, "from 1 to 6"),
        ({"environment": [0, 1]}, "a label per episode"),
        ({"observation_names": ["x", "x"]}, "more than one column"),
    ],
)
def test_bad_arrays_are_explained(changes, message):
    with pytest.raises(DataError, match=message):
        read(arrays(**changes))


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "pickle.npy", "pickle.npz", "pickle.csv"])
def test_a_pickle_is_not_run(tmp_path, name):
    class Marking:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.save(tmp_path / "a.npy", np.array([Marking()]))
    np.savez(tmp_path / "a.npz", observations=np.ones((3, 2)), true_names=np.array([Marking()]))
    if name.startswith("pickle"):
        (tmp_path / name).write_bytes(pickle.dumps(Marking()))
    with pytest.raises(DataError):
        read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_files_are_never_unpickled_and_damage_is_named(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, **arrays(environment=np.array([{}, {}, {}])))
    with pytest.raises(DataError, match="Python objects"):
        read(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match="damaged"):
        read(path)


def test_unnamed_columns_fit_a_model_by_position():
    like = read(arrays(observation_names=["x", "y"])).schema
    assert read(arrays(), like=like).schema.observations == ("x", "y")
    with pytest.raises(DataError, match="takes 2 columns of observations"):
        read(arrays(observations=np.ones((3, 6, 5))), like=like)
    with pytest.raises(DataError, match="actions, but the array has none"):
        read(arrays()["observations"], like=like)


def test_interactions_belong_to_steps():
    touched = np.zeros((3, 5, 4))
    touched[:, [1, 2, 4], [0, 1, 2]] = 1
    given = arrays(true_interactions=touched)
    np.testing.assert_equal(to_arrays(read(given)), given)

    def marks(data):
        return np.argwhere(data.episodes[0].truth["interactions"]).tolist()

    assert read(given).episodes[0].truth["interactions"].shape == (6, 4)
    assert marks(read(given, ReadOptions(stride=2))) == [[0, 0], [1, 1]]
    assert marks(read(given, ReadOptions(rows="1:3"))) == [[0, 0]]
    ragged = read(given | {"length": [3, 6, 1]})
    assert marks(ragged) == [[1, 0]]
    np.testing.assert_equal(to_arrays(read(to_arrays(ragged))), to_arrays(ragged))
