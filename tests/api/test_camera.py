"""One model of a region of a video and of a measured column: its camera, its verbs and `watch`."""

import json

import av
import numpy as np
import pytest
from filming import HEIGHT, WIDTH, as_bytes, filmed, moved, noisy, shaded
from PIL import Image
from systems import fit

import whyworld
from whyworld.cli import main

FRAMES = 64
HEALTHY, WEAK = filmed(10, FRAMES), filmed(11, FRAMES, push=0.3)


def framed(frames):
    """With a flickering screen beside the scene, which the region leaves out."""
    screen = np.random.default_rng(0).integers(0, 255, (len(frames), 1, 1, 3), np.uint8)
    return np.concatenate([np.broadcast_to(screen, (len(frames), HEIGHT, 16, 3)), frames], axis=2)


def clip(frames, table):
    return {
        "observations": framed(frames)[None],
        "actions": table[["push_x", "push_y"]].to_numpy(),
        "action_names": ["push_x", "push_y"],
        "measurements": table["heat"].to_numpy(),
        "measurement_names": ["heat"],
    }


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("camera") / "m.safetensors"
    clips = [clip(*filmed(seed)) for seed in range(6)]
    fit(clips, region=(16, 0, WIDTH, HEIGHT), effort="quick").save(path)
    return path


@pytest.fixture(scope="module")
def model(model_path):
    return whyworld.load(model_path)


def test_a_picture_as_in_training_is_said_to_be_so(model):
    diagnosis = model.diagnose(clip(*HEALTHY))
    assert diagnosis.verdict == "unchanged" and not diagnosis.picture["changed"]
    assert model.to_dict()["region"] == [16, 0, WIDTH, HEIGHT]


@pytest.mark.parametrize(
    ("alter", "key", "words"),
    [
        (lambda frames: as_bytes(0.8 * frames), "light", "20% dimmer"),
        (shaded, "shading", "shadow"),
        (lambda frames: moved(frames, [2, -1]), "shift", "moved by 2.2 pixels"),
        (noisy, "noise", "more noise"),
    ],
)
def test_the_camera_is_named_and_neither_causes_nor_hides_a_fault(model, alter, key, words):
    healthy, weak = (model.diagnose(clip(alter(f), table)) for f, table in (HEALTHY, WEAK))
    assert healthy.verdict == "unchanged" and weak.verdict == "changed"
    assert healthy.picture[key] and words in str(healthy)


def test_a_picture_that_is_too_poor_cannot_be_told(model):
    report = model.report(clip(noisy(HEALTHY[0][:32], 60), HEALTHY[1][:32]))
    assert report.diagnosis.verdict == "cannot tell"
    assert "the picture has changed" in str(report) and "more noise" in report.to_html()


def test_a_measured_column_is_a_variable_beside_those_of_the_video(model, tmp_path):
    data, heat = clip(*HEALTHY), HEALTHY[1]["heat"]
    causes = [edge["from"] for edge in model.graph().edges if edge["to"] == "heat"]
    assert model.variables[-1] == "heat" and set(causes) & set(model.variables[:-1])
    np.testing.assert_allclose(model.encode(data).variables[0, :, -1], heat, atol=1e-5)
    forecast = model.predict(data, context=20, horizon=5)
    assert forecast.observations.shape == (1, 25, HEIGHT, WIDTH, 3)
    np.testing.assert_allclose(forecast.to_frame()["heat"], heat[:25], atol=0.3)
    forecast.save(tmp_path / "p.npz")
    assert model.encode(tmp_path / "p.npz").length.tolist() == [25]
    errors = model.evaluate(data, horizon=3).forecasts[0]["columns"]["heat"]
    assert errors["model"] < 0.3 * errors["persistence"]
    hot = clip(*filmed(12, cooling=0.1))
    assert model.diagnose(hot).changed == ["heat"]
    adapted = model.adapt(hot, name="hot", progress=False)
    assert adapted.diagnose(clip(*filmed(13, cooling=0.1)), against="hot").verdict == "unchanged"


def watched(model, frames, table, size):
    monitor, alarms = model.watch(), []
    for first in range(0, len(frames), size):
        alarms += monitor.update(framed(frames)[first : first + size], table[first : first + size])
    return alarms + monitor.finish()


def test_frames_from_python_raise_the_same_alarms_in_any_batches(model):
    assert watched(model, as_bytes(0.8 * HEALTHY[0]), HEALTHY[1], 50) == []
    alarms, singly = (watched(model, *WEAK, size) for size in (FRAMES, 1))
    assert alarms[0]["verdict"] == "changed" and not alarms[0]["picture"]["changed"]
    assert [(a["row"], a["variable"]) for a in alarms] == [
        (a["row"], a["variable"]) for a in singly
    ]
    with pytest.raises(whyworld.DataError, match="3 frames and 2 rows"):
        model.watch().update(framed(WEAK[0][:3]), WEAK[1][:2])


def watch(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main(["watch", *map(str, arguments)])
    printed = capsys.readouterr()
    return [json.loads(line) for line in printed.out.splitlines()], printed.err


def in_turn(monkeypatch, *steps):
    """Take the next step whenever `watch` waits, and press Ctrl-C after the last."""
    waiting = list(steps)

    def wait(seconds):
        if seconds and not waiting:
            raise KeyboardInterrupt
        if seconds:
            waiting.pop(0)()

    monkeypatch.setattr("time.sleep", wait)


def test_a_folder_is_followed_as_it_fills(model, model_path, tmp_path, monkeypatch, capsys):
    (folder := tmp_path / "run").mkdir()
    WEAK[1].to_csv(tmp_path / "run.csv", index=False)

    def write(numbers):
        for number in numbers:
            Image.fromarray(framed(WEAK[0])[number]).save(folder / f"f{number}.png")

    half_written = (folder / "f9.png").touch
    steps = lambda: write(range(9)), half_written, lambda: write(range(9, FRAMES))
    in_turn(monkeypatch, *steps)
    alarms, notes = watch(capsys, model_path, folder)
    assert alarms[0]["row"] == watched(model, *WEAK, FRAMES)[0]["row"]
    assert f"Watched {FRAMES} frames" in notes and "Damaged" not in notes


def test_a_transport_stream_is_followed_as_it_grows(model_path, tmp_path, monkeypatch, capsys):
    path = tmp_path / "run.ts"
    WEAK[1].to_csv(tmp_path / "run.csv", index=False)
    with av.open(str(path), "w") as box:
        stream = box.add_stream("libx264rgb", 25, options={"qp": "0", "preset": "ultrafast"})
        stream.height, stream.width, stream.pix_fmt = HEIGHT, WIDTH + 16, "rgb24"
        for frame in framed(WEAK[0]):
            box.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        box.mux(stream.encode())
    whole, notes = watch(capsys, model_path, path, "--no-follow")
    assert whole[0]["verdict"] == "changed" and f"Watched {FRAMES} frames" in notes
    content = path.read_bytes()
    path.write_bytes(content[:10_001])
    in_turn(monkeypatch, lambda: path.write_bytes(content))
    assert watch(capsys, model_path, path)[0][0]["row"] == whole[0]["row"]
