import numpy as np
import pytest

from whyworld.methods.biscuit import disentangling
from whyworld.methods.biscuit.directions import guess_unmixing
from whyworld.methods.biscuit.disentangling import disentangle
from whyworld.training.pairs import Pairs, PairSplit

APART = np.array([[1, 0], [0, 1], [0, 0]], bool)
TOGETHER = np.array([[1, 1], [1, 1], [0, 0]], bool)


@pytest.mark.parametrize(
    ("touched", "costs", "kept"),
    [(APART, [2.0], 0), (TOGETHER, [2.0, 1.0], 1), (TOGETHER, [1.0, 2.0], 0)],
)
def test_shared_touches_get_a_second_start_and_the_likelier_stays(
    monkeypatch, touched, costs, kept
):
    def attempt(*arguments, is_fixed, seed):
        assert (arguments[-1] is not None) == is_fixed == (seed == 0)
        return costs[seed], touched, seed

    monkeypatch.setattr(disentangling, "_attempt", attempt)
    monkeypatch.setattr(disentangling, "guess_unmixing", lambda *_: np.eye(2))
    assert disentangle(None, blocks=1, is_linear=True, octaves=0, steps=1, seed=0) == kept


def mixed(touched):
    """Gaussian variables, each of which follows another unless a kind of action resets it."""
    random = np.random.default_rng(0)
    kinds = random.integers(3, size=(20_000, 1))
    before, noise = random.normal(size=(2, len(kinds), 3))
    reset = np.array(touched, bool)[kinds[:, 0]]
    after = np.where(reset, noise, 0.8 * np.roll(before, 1, axis=1) + 0.6 * noise)
    turn = np.linalg.qr(random.normal(size=(3, 3)))[0]
    assert np.abs(turn).max(axis=1).min() < 0.9
    pairs = Pairs(*map(np.float32, (before @ turn, after @ turn, kinds)))
    return PairSplit(pairs.take(slice(2000, None)), pairs.take(slice(2000))), turn


def test_a_linear_mixture_is_unmixed_and_stays_so_though_no_action_touches_a_variable_alone():
    codes, turn = mixed([[0, 0, 0], [1, 1, 0], [0, 1, 1]])
    flow = disentangle(codes, blocks=1, is_linear=True, octaves=0, steps=100, seed=0).flow
    unmixed = np.asarray(flow(np.float32([turn, 3 * turn]))[0])
    assert np.abs(unmixed[0]).max(axis=1).min() > 0.99
    np.testing.assert_allclose(unmixed[1], 3 * unmixed[0], atol=1e-4)


def test_actions_that_touch_nothing_give_no_directions():
    assert guess_unmixing(mixed(np.zeros((3, 3)))[0], 0) is None
