"""`unroll` on a linear prior, whose every answer can be worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np

from whyworld import extend
from whyworld.models.scenario import Clamps, Cuts, Noise
from whyworld.models.unroll import unroll


class Linear(extend.AbstractPrior):
    weights: jax.Array
    memory = 1

    @property
    def latents(self):
        return len(self.weights)

    def start(self, scenario, *, key):
        return self.weights

    def step(self, carry, z, drive):
        return carry, extend.GaussianBelief(carry @ jnp.r_[z, drive.action], jnp.ones_like(z))

    def structure(self):
        return extend.Structure(edges=None, changes=None)


def cart():
    """A position sums a speed, which sums a push."""
    return Linear(jnp.array([[1.0, 1, 0], [0, 1, 1]]))


def pushed(**parts):
    """From a speed of 1, with a push of 1 in each of four steps."""
    values = np.tile([0.0, 1, 1], (4, 1))
    held = np.tile([False, False, True], (4, 1))
    return cart().scenario(0)._replace(clamps=Clamps(values, held), **parts)


def test_means_are_fed_back_wherever_no_clamp_holds():
    scenario = pushed()
    assert unroll(cart(), scenario).path[:, 0].tolist() == [0, 1, 3, 6]
    scenario.clamps.held[2, 1] = True
    rollout = unroll(cart(), scenario)
    assert rollout.path[:, :2].T.tolist() == [[0, 1, 3, 4], [1, 2, 1, 2]]
    assert rollout.expected[2, 1] == 3 and rollout.beliefs.mean[-1].tolist() == [6, 3]


def test_a_cut_edge_passes_on_the_value_from_before_the_cut():
    edges, active = np.zeros((3, 3), bool), np.arange(4)[:, None].repeat(3, axis=1) >= 2
    edges[0, 1] = True
    path = unroll(cart(), pushed(cuts=Cuts.of(edges, active))).path
    assert path[:, :2].T.tolist() == [[0, 1, 3, 5], [1, 2, 3, 4]]


def test_a_policy_chooses_the_actions_that_are_not_clamped():
    brake, scenario = Linear(jnp.array([[0.0, 0, -0.5]])), pushed()
    scenario.clamps.held[1:, 2] = False
    assert unroll(cart(), scenario, brake).path[:, 2].tolist() == [1, -1, -0.5, -0.25]


def test_the_noise_of_a_recording_gives_that_recording_back():
    recording = np.random.default_rng(0).normal(size=(4, 3))
    observed = cart().scenario(0).clamped(Clamps(recording, np.ones((4, 3), bool)))
    _, actual, expected, _ = unroll(cart(), observed)
    free = observed.clamped(Clamps(recording, np.zeros((4, 3), bool)))
    path = unroll(cart(), free._replace(noise=Noise(actual, expected))).path
    np.testing.assert_array_equal(path, actual)
