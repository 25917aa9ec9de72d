"""Taking a camera's light, view and noise out of frames."""

import numpy as np
import pytest
from filming import as_bytes, filmed, moved, noisy, shaded

from whyworld.models.camera.background import Background
from whyworld.models.camera.correction import Changes, Corrector
from whyworld.models.camera.usual import Usual

TRAINING, LATER = filmed(0, 200)[0], filmed(1, 12)[0]


def learned(frames):
    background = Background.of(frames)
    appearances = [background.appearance(f.astype(np.float32), np.zeros(2)) for f in frames]
    return background, Usual.of(appearances)


@pytest.fixture(scope="module")
def camera():
    return learned(TRAINING)


def error(frames, wanted):
    return np.abs(frames.astype(float) - wanted).mean()


def test_usual_frames_are_left_exactly_as_they_are(camera):
    corrected, changes = Corrector(*camera).correct(LATER)
    np.testing.assert_array_equal(corrected, LATER)
    assert not changes.any()


@pytest.mark.parametrize(
    ("alter", "name", "size"),
    [
        (lambda frames: as_bytes(0.8 * frames), "light", np.log(0.8)),
        (shaded, "shading", 0.3),
        (lambda frames: moved(frames, [1.5, -3.2]), "shift", np.hypot(1.5, 3.2)),
        (noisy, "noise", 5),
    ],
)
def test_a_change_is_measured_and_taken_out(camera, alter, name, size):
    corrected, changes = Corrector(*camera).correct(altered := alter(LATER))
    assert getattr(Changes(*changes[-1]), name) == pytest.approx(size, rel=0.2)
    assert error(corrected, LATER) < 0.25 * error(altered, LATER)


@pytest.mark.parametrize(
    "alter", [lambda frames: as_bytes(0.97 * frames), shaded, lambda f: moved(f, [0, 1]), noisy]
)
def test_few_calm_frames_are_measured_and_yet_a_change_is_seen_at_once(camera, monkeypatch, alter):
    calm, measure, measured = filmed(2, 200)[0], Background.appearance, []
    monkeypatch.setattr(Background, "appearance", lambda *all: measured.append(1) or measure(*all))
    _, changes = Corrector(*camera).correct(np.concatenate([calm, alter(LATER[:1])]))
    assert np.flatnonzero(changes.any(axis=1)).tolist() == [len(calm)]
    assert len(measured) < len(calm) / 3


def test_a_lamp_that_was_switched_in_training_belongs_to_the_scene():
    def lit(frames):
        return as_bytes(frames * np.where(np.arange(len(frames)) % 3, 1, 0.6)[:, None, None, None])

    camera, later = learned(lit(TRAINING)), lit(LATER)
    np.testing.assert_array_equal(Corrector(*camera).correct(later)[0], later)
    assert error(Corrector(*camera).correct(as_bytes(0.9 * later))[0], later) < 0.5


def test_the_result_does_not_depend_on_how_frames_are_batched(camera):
    frames, corrector = (
        moved(noisy(LATER), np.random.default_rng(0).normal(size=(12, 2))),
        Corrector(*camera),
    )
    parts = zip(*map(corrector.correct, np.split(frames, [1, 5])), strict=True)
    for whole, part in zip(Corrector(*camera).correct(frames), parts, strict=True):
        np.testing.assert_array_equal(whole, np.concatenate(part))


def test_a_steady_camera_is_brought_back_to_its_own_view_and_not_to_an_error_of_registration():
    _, usual = learned(noisy(TRAINING, 3))
    assert usual.shifts.values.any()
    view, distance = usual.nearest_view(np.array([2.0, -2.0]))
    assert not view.any() and distance == pytest.approx(2, abs=0.2)
    shaken = learned(moved(TRAINING, np.random.default_rng(0).uniform(-1, 1, (200, 2))))[1]
    np.testing.assert_allclose(shaken.nearest_view(np.array([2.0, -2.0]))[0], [1, -1], atol=0.35)


def test_a_shake_before_a_plain_background_shows_as_blur():
    def plain(frames):
        return np.where(frames[..., :1] > frames[..., 1:2], frames, 128).astype(np.uint8)

    camera, later = learned(plain(TRAINING)), plain(LATER)
    assert not Corrector(*camera).correct(later)[1].any()
    shaken = moved(later, np.random.default_rng(0).normal(size=(12, 2)))
    changes = Changes(*Corrector(*camera).correct(shaken)[1][-1])
    assert changes.blur and changes.misalignment and not changes.shift
