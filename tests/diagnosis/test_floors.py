"""What the errors that a changed picture leaves do to a test."""

import numpy as np

from whyworld.diagnosis.floors import allowance, no_less_than_typical

OWN_PAST = np.array([[0, 0, 1, 0], [0, 1, 1, 0]])


def test_a_picture_that_hides_the_usual_frames_hides_the_doubtful_ones_too():
    scale, slopes = np.array([1.0, 100.0]), np.zeros(1)
    poor, fair = (
        allowance(np.full((2, 1), floor), OWN_PAST, slopes, scale, 1.0, True)
        for floor in (5.0, 0.5)
    )
    assert poor.is_blind.all() and not fair.is_blind.any() and (fair.scale > scale).all()


def test_a_variable_that_the_trials_spared_gets_the_pooled_error_in_its_own_units():
    raised = no_less_than_typical(np.array([[0.0, 2.0, 0.0]]), {0: 10.0, 1: 1.0})
    np.testing.assert_allclose(raised, [[10 * 2**0.5, 2, 0]])
