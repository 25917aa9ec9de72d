"""Finding objects in pictures that no world of ours draws."""

import numpy as np
import pytest
from whyworld.methods.auto.objects.scene import find_objects

from whyworld.analysis.scores.recovery import match

FINE, SIDE = 4, 48


def box(colour, height, width):
    return np.full((FINE * height, FINE * width, 3), colour)


FLAG = np.concatenate([box((250, 250, 250), 4, 9), box((230, 20, 20), 4, 9)])
SHAPES = [box((10, 10, 10), 9, 5), FLAG, box((250, 220, 0), 3, 3)]


def drawn(shapes, lingering=0.0, noise=0.0, count=300):
    """Boxes at quarter pixels, the later in front, before stripes. Returns (x, y) of each too."""
    random = np.random.default_rng(0)
    places = random.integers(0, FINE * (SIDE - 9), (count, len(shapes), 2))
    places[random.random(count) < lingering, 0] = 60
    stripes = np.resize(random.integers(70, 170, (7, 3)), (SIDE, SIDE, 3))
    frames = np.tile(stripes.repeat(FINE, 0).repeat(FINE, 1).astype(np.uint8), (count, 1, 1, 1))
    for frame, own in zip(frames, places, strict=True):
        for shape, (x, y) in zip(shapes, own, strict=True):
            frame[y : y + shape.shape[0], x : x + shape.shape[1]] = shape
    frames = frames.reshape(count, SIDE, FINE, SIDE, FINE, 3).mean(axis=(2, 4))
    frames += noise * random.normal(size=frames.shape)
    return frames.round().clip(0, 255).astype(np.uint8), places.reshape(count, -1) / FINE


@pytest.mark.parametrize("trouble", [{}, {"lingering": 0.6}, {"noise": 4.0}])
def test_each_object_is_placed_within_a_fraction_of_a_pixel(trouble):
    frames, true = drawn(SHAPES, **trouble)
    objects, share = find_objects([frames], 0)
    found = objects.encode_frames(frames)
    assert found.shape == true.shape and share > 0.9 and np.isnan(found).mean() < 0.02
    errors = found[:, match(true, found)] - true
    assert np.nanquantile(np.abs(errors - np.nanmedian(errors, axis=0)), 0.9) < 0.2


def test_the_one_in_front_is_drawn_last_and_one_that_is_absent_is_not_drawn():
    frames, true = drawn(SHAPES[:2])
    objects, _ = find_objects([frames], 0)
    assert match(true, objects.encode_frames(frames)).tolist() == [0, 1, 2, 3]
    empty = objects.palette.background
    assert np.isnan(objects.encode_frames(empty)).all()
    np.testing.assert_array_equal(objects.decode(np.full(4, np.nan)), empty)


def test_grey_frames_will_do():
    frames, _ = drawn([box(0, 6, 6), box(255, 6, 6)])
    objects, share = find_objects([np.ascontiguousarray(frames[..., :1])], 0)
    assert len(objects.sprites) == 2 and share > 0.9


def test_objects_do_not_claim_twins_or_a_moving_camera():
    frames, _ = drawn([SHAPES[0]] * 2)
    panned = np.array([np.roll(one, time, axis=1) for time, one in enumerate(frames)])
    for video in (frames, panned):
        found = find_objects([video], 0)
        assert found is None or found[1] < 0.6
