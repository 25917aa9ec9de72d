import numpy as np

from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.transitions import coarseness


def test_a_sensor_that_repeats_itself_is_coarse_and_one_with_blanks_is_not():
    random = np.random.default_rng(0)
    fine = random.normal(size=1000).cumsum()
    blanks = np.where(random.random(1000) < 0.3, np.nan, fine)
    values = np.column_stack([fine, blanks, 5 * np.round(fine / 5)])
    floors = coarseness([Series(values, np.zeros((1000, 0)), 0)])[0]
    assert (floors > 0).tolist() == [False, False, True]
