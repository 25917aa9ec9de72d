"""A crumb that clicks throw about, beside a larger tray that moves in the other steps."""

import numpy as np
import pytest

from whyworld.data.windows import Series
from whyworld.methods.auto.things.locating import place_things
from whyworld.methods.auto.things.readouts import LinearReadout
from whyworld.methods.auto.things.transition_index import TransitionIndex
from whyworld.models.codecs.images.things.features import ColourFeatures
from whyworld.models.codecs.images.things.locator import places_in

STEPS = 600


def drawn(crumb, tray):
    frame = np.full((24, 24, 3), 90, np.uint8)
    frame[tray[1] : tray[1] + 5, tray[0] : tray[0] + 5] = 240, 240, 240
    # A speck of the crumb's own shade, which must not pull its place aside.
    frame[tray[1] + 2, tray[0] + 2] = 230, 200, 150
    if crumb is not None:
        frame[crumb[1] : crumb[1] + 2, crumb[0] : crumb[0] + 2] = 230, 200, 150
    return frame


def placed(rough, cameras=1):
    """The crumb is touched. The second of two things has the `rough` coordinates."""
    random = np.random.default_rng(0)
    crumbs, trays = random.integers(19, size=(2, STEPS // 2 + 1, 2))
    times = np.arange(STEPS + 1)
    crumbs, trays = crumbs[(times + 1) // 2], trays[times // 2]
    frames = filmed(zip(crumbs, trays, strict=True), cameras)
    episodes = [Series(frames, np.zeros((len(frames), 1)), 0)]
    index, colours = TransitionIndex.of(episodes, 0), ColourFeatures.of(list(frames[:200]), 0)
    times = index.steps.training.before[:, 1].astype(int)
    states = rough(crumbs, trays)[times] + random.normal(0, 3, (len(times), 2))
    touched = times % 2 == 0
    readouts = [
        LinearReadout(np.eye(2)[:, :1], ~touched),
        LinearReadout(np.eye(2), np.ones_like(touched)),
    ]
    return place_things(colours, index, states, readouts, touched[None]), colours


def filmed(scenes, cameras):
    """A second camera sees it all in a mirror."""
    frames = np.array([drawn(*scene) for scene in scenes])
    return np.concatenate([frames, frames[:, :, ::-1]][:cameras], axis=-1)


@pytest.mark.parametrize("cameras", [1, 2])
def test_a_small_thing_is_placed_and_the_place_goes_to_what_follows_it(cameras):
    found, colours = placed(lambda crumbs, trays: crumbs, cameras)
    frames = filmed([((3, 15), (15, 2)), ((17, 4), (2, 12)), (None, (2, 12))], cameras)
    places = places_in(frames, colours, found.locators)
    true = np.array([[3.5, 15.5, 19.5, 15.5], [17.5, 4.5, 5.5, 4.5]])
    np.testing.assert_allclose(places[:2], true[:, : 2 * cameras], atol=0.05)
    np.testing.assert_array_equal(places[2], found.locators[0].home)
    assert [one.weight.shape[1] for one in found.readouts] == [1, 4]
    np.testing.assert_array_equal(found.readouts[1].weight[:2], [[0, 0, 1, 0], [0, 0, 0, 1]])


def test_a_place_that_no_thing_follows_is_left_out():
    found, _ = placed(lambda crumbs, trays: trays)
    assert not found.locators
    np.testing.assert_array_equal(found.readouts[1].weight, np.eye(2))
