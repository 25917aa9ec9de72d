"""Every verb on a film of the particles."""

import numpy as np
import pytest
from browsing import opened, served, settled
from filming import noisy
from systems import fit

import whyworld

SMALL = {"observation": "images", "size": 48, "particles": 3, "interventions": 0}


def film(seed, **settings):
    return whyworld.simulate("particles", seed=seed, settings=SMALL | {"episodes": 10} | settings)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("filmed") / "m.safetensors"
    fit(film(0, episodes=40)).save(path)
    return whyworld.load(path)


@pytest.fixture(scope="module")
def data():
    return film(1)


def test_the_variables_are_places_and_forecasts_beat_persistence(model, data):
    assert model.variables == ["x1", "y1", "x2", "y2", "x3", "y3"]
    evaluation = model.evaluate(data, horizon=3, context=10)
    (forecast,), r2 = evaluation.forecasts, np.array(evaluation.recovery["maps"]["r2"])
    assert evaluation.recovery["mcc"] > 0.999 and (r2.max(axis=1) > 0.99).all()
    assert forecast["model"] < 0.6 * forecast["persistence"]
    assert forecast["hits_at_5"]["model"] > 0.8 > forecast["hits_at_5"]["persistence"]


def test_each_place_has_an_uncertainty_that_grows_with_noise(model, data):
    frames = np.array(data.episodes[0].observations[:20])
    clean, grainy = (
        np.nanmedian(model.uncertainty(f), axis=0) for f in (frames, noisy(frames, 12))
    )
    assert (
        clean.shape == (6,) and (clean > 0).all() and (clean < grainy).all() and clean.max() < 0.1
    )


def test_a_strip_puts_the_recording_above_the_forecast(model, data):
    forecast = model.predict(data, context=10, horizon=6)
    strip = forecast.strip(2, frames=3)
    assert strip.shape == (2 * 48, 3 * 48, 3)
    np.testing.assert_array_equal(strip[:48, -48:], data.episodes[2].observations[15])
    np.testing.assert_array_equal(strip[48:, -48:], forecast.observations[2, 15])
    with pytest.raises(whyworld.SettingError, match="from 0 to 9"):
        forecast.strip(10)


def test_a_traversal_moves_one_variable_and_sensitivity_shows_where(model, data):
    frame = data.episodes[0].observations[0]
    frames = model.traverse(frame, "y3", steps=5)
    z = model.encode({"observations": frames[None], "actions": np.zeros((1, 4, 2))}).variables[0]
    assert (np.diff(z[:, 5]) > 2).all() and np.nanstd(z[:, :5], axis=0).max() < 0.3
    pixels = np.argwhere(model.sensitivity(frame)[5] > 0)
    assert pixels.mean(axis=0) == pytest.approx(model.encode(data).variables[0, 0, [5, 4]], abs=1)


def test_a_change_is_named_pointed_at_and_relearned(model, data):
    assert model.diagnose(data).verdict == "unchanged"
    heavier, later = (film(seed, interventions=3, episodes=4) for seed in (2, 3))
    diagnosis = model.diagnose(heavier)
    first = diagnosis.mechanisms[0]
    assert first["variable"] in ("x1", "y1") and "shows around x =" in str(diagnosis)
    place = model.encode(heavier).variables[first["stretches"][0]["episode"], first["onset"], :2]
    assert [first["place"]["x"], first["place"]["y"]] == pytest.approx(place, abs=3)
    before, after = (
        one.evaluate(later, horizon=4, context=10).forecasts[0]["model"]
        for one in (model, model.adapt(heavier, progress=False))
    )
    assert after < 0.9 * before


def test_a_camera_that_moved_before_a_plain_background_is_not_a_fault(model, data):
    frames = np.array([episode.observations for episode in data.episodes])
    padded = np.pad(frames, ((0, 0), (0, 0), (2, 0), (2, 0), (0, 0)), "edge")
    actions = np.array([episode.actions for episode in data.episodes])
    diagnosis = model.diagnose({"observations": padded[:, :, :48, :48], "actions": actions})
    assert diagnosis.verdict == "cannot tell" and "may have moved" in str(diagnosis)
    assert diagnosis.picture["misalignment"] == pytest.approx(8**0.5, abs=0.7)


def test_the_published_methods_fit_images(data, tmp_path):
    small = {"steps": 2, "pretraining_steps": 100, "joint_steps": 2, "adapt_steps": 2}
    small |= {"hidden": 4, "latents": 6, "channels": 4, "pixels": 24, "window": 6}
    whyworld.fit(data, method="rssm", settings=small | {"start": "warm"}, progress=False)
    whyworld.fit(data, method="vcd", settings=small).save(tmp_path / "m.safetensors")
    model = whyworld.load(tmp_path / "m.safetensors").adapt(data, name="again", progress=False)
    assert (
        model.variables[0] == "z1" and (model.encode(data).variables.std(axis=(0, 1)) > 0.05).all()
    )
    assert model.predict(data, context=10, horizon=2).observations.shape == (10, 12, 48, 48, 3)


def test_both_pages_show_the_objects(model, tmp_path):
    heavier = film(2, interventions=3, episodes=4)
    model.report(heavier).save(tmp_path / "r.html")
    with opened((tmp_path / "r.html").as_uri()) as page:
        for name in ("places", "rollout", "reconstructions", "traversals", "triplets"):
            assert page.is_visible(f"#{name}-plot img")
    with served(model, heavier) as address, opened(address) as page:
        before = settled(page).get_attribute("#next", "src")
        side = page.locator("#marks").bounding_box()["width"]
        page.click("#marks", position={"x": side / 4, "y": side / 2})
        place = settled(page).locator("#variables .edited output").all_inner_texts()
        assert [*map(float, place)] == pytest.approx([11.5, 23.5], abs=0.3)
        assert page.get_attribute("#next", "src") != before
