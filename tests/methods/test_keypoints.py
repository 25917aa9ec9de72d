"""Finding bodies and their joints in pictures that no world of ours draws."""

import numpy as np
from whyworld_benchmarks.video.scores import own_variables

from whyworld.analysis.scores.recovery import match
from whyworld.methods.auto.keypoints.recipe import find_bodies

FINE, SIDE = 4, 48


def box(colour, height, width):
    return np.full((FINE * height, FINE * width, 3), colour)


FLAG = np.concatenate([box((250, 250, 250), 4, 9), box((230, 20, 20), 4, 9)])
SHAPES = [box((10, 10, 10), 9, 5), FLAG, box((250, 220, 0), 3, 3)]


def drawn(shapes, lingering=0.0, noise=0.0, count=100):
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


def capsules(starts, ends, radius, side=32):
    """Red rods from `starts` to `ends`, which are complex, by frame and rod."""
    pixels = np.arange(side) + 1j * np.arange(side)[:, None]
    starts, along = starts[..., None, None], (ends - starts)[..., None, None] + 1e-9
    distances = np.abs(pixels - starts - ((pixels - starts) / along).real.clip(0, 1) * along)
    cover = (radius + 0.5 - distances).clip(0, 1).max(axis=1)[..., None]
    return np.rint(200 + cover * np.array([0, -170, -170])).astype(np.uint8)


def arm(angles):
    """Two links of one colour. Angles are anticlockwise on the screen."""
    ends = 16 + 16j + np.cumsum(7 * np.exp(-1j * np.cumsum(angles, axis=1)), axis=1)
    return capsules(np.column_stack([np.full(len(ends), 16 + 16j), ends[:, 0]]), ends, 1.0)


def twins(count, seed=0):
    speeds, phases = np.random.default_rng(seed).uniform([[0.1], [0]], [[0.25], [6]], (2, 4))
    places = 12 + 8 * np.sin(np.arange(count)[:, None] * speeds + phases)
    return capsules(places.view(complex), places.view(complex), 2.0, 24), places


def test_each_body_is_placed_within_a_fraction_of_a_pixel_despite_noise_and_lingering():
    frames, true = drawn(SHAPES[1:], lingering=0.6, noise=4.0)
    found = find_bodies([frames], 0).encode_frames(frames)
    assert found.shape == true.shape and np.isnan(found).mean() < 0.05
    errors = found[:, match(true, found)] - true
    assert np.nanquantile(np.abs(errors - np.nanmedian(errors, axis=0)), 0.9) < 0.2


def test_grey_bodies_are_drawn_again_and_an_absent_one_is_missing():
    frames = np.ascontiguousarray(drawn([box(0, 6, 6), box(255, 6, 6)])[0][..., :1])
    codec = find_bodies([frames], 0)
    redrawn, empty = codec.decode(codec.encode_frames(frames)), codec.tracker.backdrop.frame
    assert codec.names == ("x1", "y1", "x2", "y2")
    assert np.std(redrawn - 1.0 * frames) < 0.2 * np.std(empty - 1.0 * frames)
    assert np.isnan(codec.encode_frames(empty)).all()
    np.testing.assert_array_equal(codec.decode(np.full(4, np.nan)), empty)


def test_an_arm_of_one_colour_gives_an_angle_for_each_joint_unless_it_is_folded():
    angles = np.random.default_rng(0).uniform([-np.pi, -2.2], [np.pi, 2.2], (160, 2))
    codec, true = find_bodies([arm(angles[:120])], 0), angles[120:]
    assert codec.names == tuple(codec.angles) == ("turn1", "joint1_1")
    found, variances = codec.encode(arm(true))
    errors = np.abs(np.angle(np.exp(1j * (found - true))))
    assert errors.max() < 0.1 and np.median(errors) < 3 * np.median(variances) ** 0.5 < 0.1
    assert np.isnan(codec.encode_frames(arm(np.array([[1, np.pi]])))[0, 1])


def test_twins_are_two_bodies_that_keep_their_names_when_they_cross():
    frames, true = twins(150, 2)
    assert np.abs(np.diff(true.view(complex))).min() < 3
    found = find_bodies([frames], 0).encode_frames(frames)
    assert found.shape == true.shape and own_variables(true, found)[1].min() > 0.99


def test_a_body_that_swells_is_placed_by_its_centroid():
    times = np.arange(100)[:, None]
    places = 16 + 16j + 8 * np.sin(times / 7) + 8j * np.sin(times / 5)
    frames = capsules(places, places, 4.5 + 1.5 * np.sin(times / 3)[..., None, None])
    codec = find_bodies([frames], 0)
    assert codec.tracker.supple == (0,)
    assert np.abs(codec.encode_frames(frames) - places.view(float)).max() < 0.2


def test_a_speck_of_one_pixel_is_a_body():
    places = np.random.default_rng(0).integers(0, 24, (60, 2))
    frames = np.zeros((60, 24, 24, 3), np.uint8)
    frames[np.arange(60), places[:, 1], places[:, 0]] = 255
    np.testing.assert_allclose(find_bodies([frames], 0).encode_frames(frames), places, atol=0.3)


def test_there_are_no_bodies_where_nothing_moves_or_everything_does():
    still = drawn(SHAPES[:1], count=1)[0].repeat(20, axis=0)
    flashing = still.copy()
    flashing[:9] = 255
    assert find_bodies([still], 0) is None and find_bodies([flashing], 0) is None
