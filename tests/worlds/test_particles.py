import numpy as np
import pytest

from whyworld.core.errors import SettingError
from whyworld.worlds.particles import motion
from whyworld.worlds.particles.motion import Physics, accelerations, advance, physics, true_edges
from whyworld.worlds.particles.recording import simulate
from whyworld.worlds.particles.settings import ParticleSettings

FRAME = 0.04
TABLE_3 = [
    "",
    *("x1 y1 x2 y2", "x2 y2 x3 y3"),
    *("x1 y1 x4 y4", "x2 y2", "x3 y3 x4 y4") * 2,
    *("x1 y1 x2 y2", "x2 y2 x3 y3"),
    *("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"),
]


def run(seed=0, **settings):
    return simulate(ParticleSettings.parse({"episodes": 4, "length": 10} | settings), seed)


def test_targets_are_those_of_the_papers_table():
    data = run(interventions=range(19))
    assert [" ".join(data["true_names"][row]) for row in data["true_targets"]] == TABLE_3


def test_the_papers_world_has_26_edges_and_11_targets():
    data = run()
    assert data["true_edges"][:, :8].sum() == 26
    assert data["true_edges"][:, 8:].sum() == 2
    assert data["true_targets"].sum() == 11


@pytest.mark.parametrize("particles", [3, 4, 7])
def test_edges_agree_with_the_numerical_jacobian(particles):
    def force(sources):
        return accelerations(physics(particles), sources[:-2].reshape(-1, 2), sources[-2:]).ravel()

    sources = np.random.default_rng(0).normal(size=2 * particles + 2)
    nudges = 1e-6 * np.eye(len(sources))
    jacobian = np.stack([force(sources + nudge) - force(sources) for nudge in nudges], axis=1)
    np.testing.assert_array_equal(jacobian != 0, true_edges(particles))


def test_particles_bounce_off_the_walls():
    paths = run(interventions=0, episodes=20, length=200, run=200)["true_variables"]
    distance = np.abs(paths)
    assert 2.99 < distance.max() <= 3
    assert not ((distance[:, 1:] == 3) & (distance[:, :-1] == 3)).any()


@pytest.mark.parametrize("intervention", range(11, 19))
def test_a_constraint_holds_only_its_coordinate(intervention):
    data = run(interventions=intervention)
    still = (np.ptp(data["true_variables"], axis=1) == 0).all(axis=0)
    np.testing.assert_array_equal(still, data["true_targets"][0])


def test_an_action_shows_in_the_very_next_frame():
    # One seed gives both policies the same start, so only their first actions differ.
    calm, wild = (
        run(interventions=0, episodes=50, length=2, run=2, policy=policy)
        for policy in ("logging", "exploring")
    )
    moved = wild["true_variables"] - calm["true_variables"]
    pushed = 3 * np.tanh(wild["actions"][:, 0] / 3) - 3 * np.tanh(calm["actions"][:, 0] / 3)
    assert not moved[:, 0].any()
    assert not moved[:, 1, :6].any()
    assert np.median(moved[:, 1, 6:] / pushed) == pytest.approx(FRAME**2 / 2, rel=0.1)


@pytest.mark.parametrize("particles", [3, 6])
def test_every_intervention_works_with_other_particle_counts(particles):
    data = run(particles=particles, interventions=range(19))
    assert data["observations"].shape == (19 * 4, 10, 3 * particles)
    assert np.isfinite(data["observations"]).all()
    assert data["true_targets"].any(axis=1).tolist() == [False] + [True] * 18


def test_the_seed_changes_the_episodes_but_not_the_mixing():
    first, second = run(0), run(1)
    np.testing.assert_array_equal(first["true_mixing"], second["true_mixing"])
    np.testing.assert_array_equal(first["observations"], run(0)["observations"])
    assert not np.allclose(first["observations"], second["observations"])


def test_noise_touches_only_the_sensors():
    clean, noisy = run(), run(noise=0.05)
    np.testing.assert_array_equal(clean["true_variables"], noisy["true_variables"])
    assert (noisy["observations"] - clean["observations"]).std() == pytest.approx(0.05, rel=0.1)


def test_a_repeated_intervention_is_refused():
    with pytest.raises(SettingError, match="once"):
        run(interventions="1,1")


def test_advancing_frame_by_frame_is_the_simulation():
    law = Physics(*(part[None] for part in physics(4, 5)))
    positions, actions = motion.run(law, 60, 3.0, np.random.default_rng(0))[:2]
    start = np.random.default_rng(0).normal(size=(2, 1, 4, 2))
    position, velocity = start[0], 2 * start[1]
    for frame in range(60):
        np.testing.assert_allclose(position, positions[:, frame], atol=1e-9)
        position, velocity = advance(law, position, velocity, actions[:, frame])


def test_discs_bounce_off_each_other_and_the_truth_says_when():
    data = run(interventions=0, episodes=30, length=40, run=40, radius=0.4)
    places = data["true_variables"].reshape(30, 40, 4, 2)
    first, second = data["true_contact_pairs"].T
    distances = np.linalg.norm(places[:, :, first] - places[:, :, second], axis=-1)
    touching = data["true_contacts"] > 0
    assert distances[:, 0].min() >= 0.8
    assert 0.55 < distances.min() < 0.78
    assert touching[distances[:, 1:] < 0.799].all()
    assert distances[:, 1:][touching].max() < 1.1


@pytest.mark.parametrize("settings", [{"radius": 0.8}, {"stiffness": 50}])
def test_impossible_collisions_are_refused(settings):
    with pytest.raises(SettingError, match="radius"):
        run(**settings)
