import numpy as np
import pytest

from whyworld.training.interactions import untangling
from whyworld.training.interactions.pairs import Sample

APART = np.array([[1, 0], [0, 1], [0, 0]], bool)
TOGETHER = np.array([[1, 1], [1, 1], [0, 0]], bool)


@pytest.mark.parametrize(
    ("touched", "costs", "kept"),
    [(APART, [2.0], 0), (TOGETHER, [2.0, 1.0], 1), (TOGETHER, [1.0, 2.0], 0)],
)
def test_shared_touches_get_a_second_start_and_the_likelier_stays(
    monkeypatch, touched, costs, kept
):
    monkeypatch.setattr(untangling, "_attempt", lambda *given: (costs[given[-1]], given[-1]))
    monkeypatch.setattr(untangling, "_touched", lambda *_: touched)
    assert untangling.untangle(Sample(None, None), mixed=True, octaves=0, steps=1, seed=0) == kept
