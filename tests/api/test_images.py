"""Every verb on a model of video, whose world is a small Voronoi."""

import json

import numpy as np
import pytest
from browsing import opened, served, settled

import whyworld
from whyworld.cli import main
from whyworld.worlds.voronoi import VoronoiSettings, _System


def recorded(seed, **settings):
    small = {"variables": 2, "episodes": 4, "length": 500, "independent": 1000, "triplets": 100}
    return whyworld.simulate("voronoi", seed=seed, settings=small | settings)


@pytest.fixture(scope="module")
def model():
    return whyworld.fit(recorded(0, episodes=30), settings={"steps": 600}, progress=False)


@pytest.fixture(scope="module")
def data():
    return recorded(1)


@pytest.fixture(scope="module")
def frames(data):
    return np.array(data.episodes[0].observations)


def variables(model, frames):
    clip = {"observations": frames[None], "actions": np.zeros((1, len(frames) - 1, 2))}
    return model.encode(clip).variables[0]


def test_the_variables_their_touches_and_the_graph_are_found(model, data):
    evaluation = model.evaluate(data, horizon=1)
    scores, (forecast,) = evaluation.recovery, evaluation.forecasts
    assert scores["variables"] == 2 and scores["graph_distance"] <= 1 and not model.warnings
    assert scores["r2"]["diag"] > 0.9 and scores["r2"]["sep"] < 0.05
    assert scores["interaction_f1"] > 0.93
    assert scores["triplet_error"]["floor"] < scores["triplet_error"]["model"] < 0.1
    assert forecast["model"] < forecast["persistence"] and "R², diag / sep" in str(evaluation)


def test_maps_actions_and_encodings_agree(model, data, frames):
    chart = model.interaction_map(frames[0], resolution=16)
    assert chart.chances.shape == (16, 16, 2) and not chart.touched[0, 0].any()
    for index, name in enumerate(model.variables):
        chances = model.touches(frames[0], model.action_for(frames[0], name))
        assert np.flatnonzero(chances > 0.5).tolist() == [index]
    touched = model.touches(frames[:-1], data.episodes[0].actions[:-1]) > 0.5
    np.testing.assert_array_equal(model.encode(data).interactions[0], touched)


def test_a_mixture_takes_each_variable_from_its_frame(model, frames):
    first, second = frames[:100], frames[100:200]
    mixed = variables(model, model.mix(first, second, "z2"))
    wanted = np.column_stack([variables(model, first)[:, 0], variables(model, second)[:, 1]])
    assert np.median(np.abs(mixed - wanted)) < 0.1


def test_the_next_frame_is_the_forecast_and_a_touch_wipes_out_the_past(model, data, frames):
    forecast = model.predict(data, context=20, horizon=1).observations[0]
    np.testing.assert_array_equal(forecast[:20], frames[:20])
    following = model.next_frame(frames[19], data.episodes[0].actions[19])
    np.testing.assert_allclose(following.astype(int), forecast[20], atol=1)
    actions = model.action_for(frames[0], "z1"), [-1, -1]
    touched, alone = (variables(model, model.next_frame(frames[:100], one)) for one in actions)
    assert touched[:, 0].std() < 0.3 * alone[:, 0].std()


def test_voronois_tiles_are_not_taken_for_objects(data):
    with pytest.raises(whyworld.SettingError, match="No object"):
        whyworld.fit(data, settings={"lens": "objects"}, progress=False)


def test_a_changed_law_is_named_and_relearned(model, data):
    assert model.diagnose(data).verdict == "unchanged"
    changed, later = recorded(2, changed=1, episodes=1), recorded(3, changed=1)
    true, learned = data.episodes[0].truth["variables"][:, 0], model.encode(data).variables[0]
    own = model.variables[np.abs(np.corrcoef(true, learned.T)[0, 1:]).argmax()]
    assert model.diagnose(changed).changed == [own]
    adapted = model.adapt(changed, progress=False)
    assert adapted.graph().to_dict()["changes"] == {"changed-1": [own]}
    assert adapted.diagnose(later, against="changed-1").verdict == "unchanged"


def test_a_saved_model_works_on_the_command_line(model, data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("m.safetensors")
    for line in (
        "simulate voronoi -o v.npz --set variables=2 --set episodes=2 --set length=40",
        "encode m.safetensors v.npz -o z.npz",
        "predict m.safetensors v.npz -o p.npz --context 5",
        "predict m.safetensors v.npz -o p.mp4 --context 5",
        "graph m.safetensors --json",
    ):
        capsys.readouterr()
        with pytest.raises(SystemExit, match="0"):
            main(line.split())
    assert json.loads(capsys.readouterr().out) == model.graph().to_dict()
    np.testing.assert_array_equal(np.load("z.npz")["variables"], model.encode("v.npz").variables)
    assert np.load("z.npz")["interactions"].shape == (2, 39, 2)
    assert np.load("p.npz")["observations"].shape == (2, 40, 32, 32, 3)
    assert whyworld.read("p.mp4").episodes[0].observations.shape == (80, 32, 32, 3)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m, f: m.touches(f / 255, [0, 0]), "takes uint8"),
        (lambda m, f: m.touches(f, [0]), "robot_x, robot_y"),
        (lambda m, f: m.next_frame(f, [0, np.nan]), "missing or infinite"),
        (lambda m, f: m.uncertainty(f), "lens=objects"),
        (lambda m, f: m.mix(f, f, "z9"), "no variable 'z9'"),
        (lambda m, f: m.mix([f, f], [f, f, f], "z1"), "do not match"),
        (lambda m, f: m.interaction_map([f, f]), "one frame"),
        (lambda m, f: m.interaction_map(f, resolution=10**6), "from 2 to 1024"),
        (lambda m, f: m.watch().update(f), "a row of robot_x, robot_y for each"),
    ],
)
def test_mistakes_get_their_cause(model, frames, ask, message):
    with pytest.raises(whyworld.WhyworldError, match=message):
        ask(model, frames[0])


def test_a_click_touches_the_tile_under_it_and_the_report_maps_them(model, data, frames, tmp_path):
    model.report(data).save(tmp_path / "r.html")
    with opened((tmp_path / "r.html").as_uri()) as page:
        assert page.is_visible("#interactions-plot img") and page.is_visible("#triplets-plot img")
    true, learned = data.episodes[0].truth["variables"], variables(model, frames)
    with served(model, data) as address, opened(address) as page:
        side, shown = settled(page).locator("#marks").bounding_box()["width"], set()
        for tile, (x, y) in enumerate(_System.of(VoronoiSettings(variables=2)).tiles.sites / 32):
            name = model.variables[np.abs(np.corrcoef(true[:, tile], learned.T)[0, 1:]).argmax()]
            page.click("#marks", position={"x": side * x, "y": side * (1 - y)})
            assert settled(page).inner_text("#touched") == f"This action touches {name}."
            shown.add(following := page.get_attribute("#next", "src"))
        page.click("#advance")
        assert len(shown) == 2 and settled(page).get_attribute("#now", "src") == following
