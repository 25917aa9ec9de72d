import numpy as np
import pytest

from whyworld.methods.biscuit import disentangling
from whyworld.methods.biscuit.directions import guess_unmixing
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
    def attempt(*_, guided, seed):
        assert guided == (seed == 0)
        return costs[seed], touched, seed

    monkeypatch.setattr(disentangling, "_attempt", attempt)
    assert (
        disentangling.disentangle(PairSplit(None, None), blocks=1, octaves=0, steps=1, seed=0)
        == kept
    )


def test_the_first_guess_unmixes_gaussian_variables_that_no_action_touches_alone():
    random = np.random.default_rng(0)
    kinds = random.integers(3, size=(20_000, 1))
    touched = np.array([[0, 0, 0], [1, 1, 0], [0, 1, 1]], bool)[kinds[:, 0]]
    before, noise = random.normal(size=(2, len(kinds), 3))
    after = np.where(touched, noise, 0.8 * np.roll(before, 1, axis=1) + 0.6 * noise)
    turn = np.linalg.qr(random.normal(size=(3, 3)))[0]
    unmixing = guess_unmixing(Pairs(before @ turn, after @ turn, kinds.astype(float)), random)
    assert np.abs(turn).max(axis=1).min() < 0.9
    assert np.abs(turn @ unmixing).max(axis=1).min() > 0.99
