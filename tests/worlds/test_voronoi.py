import numpy as np
import pytest

from whyworld.core.errors import SettingError
from whyworld.worlds.voronoi import VoronoiSettings, simulate

SMALL = {"variables": 3, "episodes": 4, "length": 1500, "independent": 500, "triplets": 20}


def run(seed=0, **settings):
    return simulate(VoronoiSettings.parse(SMALL | settings), seed)


def levels(variables):
    return 2 * np.arctanh(variables / (7 * np.pi / 8))


@pytest.fixture(scope="module")
def data():
    return run()


def test_a_touch_shows_in_the_very_next_frame_as_noise_alone(data):
    following, touched = levels(data["true_variables"][:, 1:]), data["true_interactions"] > 0
    assert following[touched].std() == pytest.approx(0.4, abs=0.02)
    assert following[~touched].std() > 0.7
    assert np.mean(~touched.any(axis=-1)) == pytest.approx(0.44, abs=0.02)


def test_minimal_interactions_have_the_fewest_patterns_and_tell_all_variables_apart():
    touched = run(variables=6, interactions="minimal", observation="hues")["true_interactions"]
    patterns = np.unique(touched.reshape(-1, 6), axis=0)
    assert len(patterns) == 4 and np.unique(patterns, axis=1).shape[1] == 6


def test_frames_are_bytes_and_the_test_sets_are_what_they_claim(data):
    assert data["observations"].shape == (4, 1500, 32, 32, 3)
    assert data["observations"].dtype == np.uint8
    assert np.abs(np.corrcoef(data["true_independent_variables"].T) - np.eye(3)).max() < 0.15
    first, second, mixed = np.moveaxis(data["true_triplet_variables"], 1, 0)
    mask = data["true_triplet_mask"]
    np.testing.assert_array_equal(mixed, np.where(mask, second, first))
    assert set(mask.sum(axis=1)) == {1, 2}


def test_the_seed_draws_episodes_and_a_change_leaves_the_rest_of_the_system(data):
    other, changed = run(seed=1, observation="hues"), run(changed=2)
    np.testing.assert_array_equal(other["true_edges"], data["true_edges"])
    assert not np.array_equal(other["actions"], data["actions"])
    assert not np.array_equal(changed["true_variables"], data["true_variables"])
    np.testing.assert_array_equal(*(one["true_triplet_observations"] for one in (changed, data)))


def test_a_wide_variable_is_touched_as_a_whole_and_has_one_target():
    data = run(wide=1, dimensions=3, targets=True, observation="hues")
    assert data["true_groups"].tolist() == [0, 0, 0, 1, 2]
    np.testing.assert_array_equal(data["targets"][..., [0, 0, 0, 1, 2]], data["true_interactions"])


def test_effects_within_a_step_have_no_cycle_and_a_touch_cuts_them():
    plain, data = (run(instant=chance, observation="hues", length=300) for chance in (0, 1))
    edges = data["true_instant_edges"]
    assert edges.sum() == 3 and not np.linalg.matrix_power(edges, 3).any()
    touched, last = data["true_interactions"] > 0, edges.sum(axis=1).argmax()
    same = np.isclose(*(one["true_variables"][:, 1:] for one in (plain, data)))
    assert same[touched].all() and same[~touched[..., last], last].mean() < 0.01


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"changed": 4}, "3 variables"), ({"wide": 4}, "3 variables"), ({"episodes": 10**6}, "fewer")],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        run(**settings)
