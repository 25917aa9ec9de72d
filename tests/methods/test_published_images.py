import jax
import jax.numpy as jnp
import numpy as np
import pytest

from whyworld.methods.vcd.images import _isometric, _PretrainingLoss
from whyworld.models.codecs.broadcast import BroadcastCodec
from whyworld.models.codecs.images.histograms import HistogramCodec
from whyworld.models.codecs.images.projection import PCACodec
from whyworld.training.loop import Budget, descend
from whyworld.worlds.particles.discs import Scene, paper_colours, plain

# No multiple of a patch, and not square.
HEIGHT, WIDTH = 18, 22


def frames_of(places):
    frames = Scene(plain(WIDTH), paper_colours(2), 5).draw(places)[:, :HEIGHT]
    return (frames.reshape(len(places), -1) / 127.5 - 1).astype(np.float32)


PLACES = np.random.default_rng(0).uniform(3, [WIDTH - 3, HEIGHT - 3], (1000, 2, 2))
FRAMES = frames_of(PLACES)


@pytest.fixture(scope="module")
def codec():
    centre = FRAMES.mean(axis=0).reshape(HEIGHT, WIDTH, 3)
    return descend(
        BroadcastCodec.create(centre, 8, 16, key=jax.random.key(0)),
        _PretrainingLoss(0.25),
        lambda random, steps: FRAMES[random.integers(100, len(FRAMES), size=(steps, 16))],
        Budget(800, 3e-3, 0.1, "soap"),
        label="Pretraining",
        seed=0,
    )


def test_the_pretrained_codec_places_and_draws_every_disc(codec):
    frames, places = FRAMES[:100], PLACES[:100].reshape(100, -1)
    codes = codec.encode_frames(frames)
    assert np.mean((codec.decode_frames(codes) - frames) ** 2) < 0.3 * frames.var(axis=0).mean()
    lines = np.c_[codes, np.ones(len(codes))]
    left = places - lines @ np.linalg.lstsq(lines, places)[0]
    assert (left.var(axis=0) < 0.1 * places.var(axis=0)).all()


def test_isometric_codes_draw_the_same_frames_and_weigh_every_direction_alike(codec):
    frames = jnp.asarray(FRAMES[:32])
    isometric = _isometric(codec, frames)
    codes = isometric.encode(frames).mean
    drawn = codec.decode(codec.encode(frames).mean)
    np.testing.assert_allclose(isometric.decode(codes), drawn, atol=1e-3)
    slopes = jax.jit(jax.vmap(jax.jacfwd(lambda z: isometric.decode(z))))(codes)
    metric = np.einsum("fpi,fpj->ij", slopes, slopes)
    np.testing.assert_allclose(metric / metric[0, 0], np.eye(8), atol=0.01)


def test_histograms_keep_the_colour_of_a_small_thing_that_pixels_lose():
    random, count = np.random.default_rng(0), 600
    places, is_red = random.uniform(3, 29, (count, 4, 2)), random.random(count) < 0.5
    frames = Scene(plain(32), paper_colours(3), 10).draw(places[:, 1:])
    for frame, (column, row), red in zip(frames, places[:, 0].astype(int), is_red, strict=True):
        frame[row : row + 2, column : column + 2] = (200, 0, 0) if red else (0, 0, 200)

    def accuracy(codec):
        lines = np.c_[codec.encode_frames(frames), np.ones(count)]
        guesses = lines[400:] @ np.linalg.lstsq(lines[:400], is_red[:400].astype(float))[0]
        return np.mean((guesses > 0.5) == is_red[400:])

    codec = HistogramCodec.of([frames], 0)
    assert accuracy(codec) > 0.95 and accuracy(PCACodec.of([frames], 0)) < 0.75
    errors = codec.decode_frames(codec.encode_frames(frames)).astype(float) - frames
    assert np.mean(errors**2) < 0.5 * frames.var(axis=0).mean()
