"""A crumb that clicks throw about, beside a larger tray that moves in the other steps."""

import numpy as np
import pytest

from whyworld.data.windows import Series
from whyworld.models.things.locator import places_in
from whyworld.models.things.survey import Survey
from whyworld.training.interactions.pairs import Pairs
from whyworld.training.things.drafts import Draft
from whyworld.training.things.locating import numbered, place_things

STEPS = 600


def drawn(crumb, tray):
    frame = np.full((24, 24, 3), 90, np.uint8)
    frame[tray[1] : tray[1] + 5, tray[0] : tray[0] + 5] = 240, 240, 240
    # A speck of the crumb's own shade, which must not pull its place aside.
    frame[tray[1] + 2, tray[0] + 2] = 230, 200, 150
    if crumb is not None:
        frame[crumb[1] : crumb[1] + 2, crumb[0] : crumb[0] + 2] = 230, 200, 150
    return frame


def placed(aim):
    random = np.random.default_rng(0)
    crumbs, trays = random.integers(19, size=(2, STEPS // 2 + 1, 2))
    times = np.arange(STEPS + 1)
    crumbs, trays = crumbs[(times + 1) // 2], trays[times // 2]
    frames = np.array([drawn(*both) for both in zip(crumbs, trays, strict=True)])
    episodes = [Series(frames, aim(crumbs + random.random(crumbs.shape), random), 0)]
    numbers, survey = Pairs.of(numbered(episodes)), Survey.of(list(frames[:200]), 0)
    touched = numbers.before[:, 1] % 2 == 0
    found = place_things(survey, episodes, numbers, [Draft(np.eye(3), ~touched)], touched[None])
    return found, survey


@pytest.mark.parametrize("axes", [[[1, 0], [0, 1]], [[0, -0.1], [0.1, 0]]])
def test_a_small_thing_is_placed_whatever_the_axes_of_the_clicks(axes):
    found, survey = placed(lambda spots, _: spots @ axes)
    frames = np.array([drawn((3, 15), (15, 2)), drawn((17, 4), (2, 12)), drawn(None, (2, 12))])
    places = places_in(frames, survey, found.locators)
    np.testing.assert_allclose(places[:2], [[3.5, 15.5], [17.5, 4.5]], atol=0.05)
    np.testing.assert_array_equal(places[2], found.locators[0].home)
    np.testing.assert_array_equal(found.drafts[0].weight, np.roll(np.eye(5), 2, axis=1))


def test_a_thing_that_is_moved_from_elsewhere_gets_no_place():
    found, _ = placed(lambda spots, random: random.random(spots.shape))
    assert not found.locators
    np.testing.assert_array_equal(found.drafts[0].weight, np.eye(3))
