import numpy as np

from whyworld.core.knowledge import Knowledge
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.screening import screened
from whyworld.methods.auto.discovery.transitions import transitions

COUNT = 70


def steps():
    """Variable 0 follows a line of 10, 1 the size of 11, and 2 the product of 12 and 13."""
    values = np.random.default_rng(0).normal(size=(3000, COUNT))
    causes = values[:-1].T
    effects = causes[10], np.abs(causes[11]), causes[12] * causes[13]
    values[1:, :3] = np.transpose(effects) + 0.2 * values[1:, :3]
    return transitions([Series(values, np.zeros((3000, 0)), 0)], 1, 3, 3000)


def test_causes_of_any_shape_pass_and_few_others_do():
    allowed = ~screened(steps(), Knowledge.none(COUNT)).forbidden
    assert allowed[[0, 1, 2, 2], [10, 11, 12, 13]].all()
    assert allowed.diagonal().all()
    assert allowed.sum() < 2 * COUNT


def test_what_the_user_knows_stands():
    known = Knowledge.none(COUNT)
    known.required[0, 50] = known.forbidden[0, 10] = True
    found = screened(steps(), known)
    assert found.forbidden[0, [50, 10]].tolist() == [False, True]
    assert np.array_equal(found.required, known.required)
