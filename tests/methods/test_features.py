"""A cluttered scene: a slide follows its command, on a bench that is laid anew for each episode."""

import sys
from dataclasses import replace
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage
from systems import EQUATIONS_ONLY

import whyworld
from whyworld.core.progress import keeping_warnings
from whyworld.methods.auto import video
from whyworld.methods.auto.features.pretrained import backbone_of, fetch_backbone
from whyworld.models.codecs.images.projection import PCACodec

SIDE, LENGTH = 24, 80
QUICKLY = {"settings": EQUATIONS_ONLY | {"pretrained": False, "latents": 3}, "progress": False}


def workbench(seed, episodes):
    """The second command does nothing. Returns the slide's place too."""
    random, columns = np.random.default_rng(seed), np.arange(SIDE)
    commands = ndimage.gaussian_filter1d(random.normal(0, 2, (episodes, LENGTH, 2)), 2, axis=1)
    places = np.roll(commands[..., 0], 1, axis=1)
    benches = ndimage.gaussian_filter(
        random.normal(size=(episodes, 1, SIDE, SIDE, 3)), 1, axes=(2, 3)
    )
    frames = np.repeat(120 + 100 * benches, LENGTH, axis=1)
    slide = np.exp(-(((columns - SIDE / 2 - 3 * places[..., None]) / 5) ** 2))
    frames[:, :, 8:16] = 20 + 220 * slide[:, :, None, :, None]
    frames = (frames + random.normal(0, 2, frames.shape)).clip(0, 255).astype(np.uint8)
    return {"observations": frames, "actions": commands[:, :-1]}, places


def tiny_resnet():
    """Random weights under torchvision's names, with four channels to a layer."""
    random, weights = np.random.default_rng(0), {}
    layers = [("conv1", "bn1", 3, 7), ("layer2.0.downsample.0", "layer2.0.downsample.1", 4, 1)]
    for block in ("layer1.0", "layer1.1", "layer2.0", "layer2.1"):
        layers += [(f"{block}.conv{at}", f"{block}.bn{at}", 4, 3) for at in (1, 2)]
    for convolution, norm, inputs, side in layers:
        weights[f"{convolution}.weight"] = random.normal(0, 0.5 / side, (4, inputs, side, side))
        for name in ("weight", "bias", "running_mean", "running_var"):
            weights[f"{norm}.{name}"] = random.uniform(0.5, 1.5, 4)
    return {name: array.astype(np.float32) for name, array in weights.items()}


@pytest.fixture(scope="module")
def model():
    return whyworld.fit(workbench(0, 14)[0], **QUICKLY)


def test_what_an_action_poses_is_a_variable_on_benches_that_were_never_seen(model):
    arrays, places = workbench(1, 4)
    assert model.variables == ["pose1", "scene1", "scene2"]
    assert np.corrcoef(model.encode(arrays).variables[..., 0].ravel(), places.ravel())[0, 1] > 0.97
    assert ("a1", "pose1") in {(edge["from"], edge["to"]) for edge in model.graph().edges}


def test_two_episodes_give_no_threshold_and_so_no_alarm(monkeypatch, model):
    later = workbench(1, 10)[0]
    assert model.diagnose(later | {"actions": 2 * later["actions"]}).verdict == "changed"
    monkeypatch.setitem(globals(), "LENGTH", 300)
    settings = QUICKLY["settings"] | {"lens": "features"}
    few = whyworld.fit(workbench(2, 2)[0], **QUICKLY | {"settings": settings})
    diagnosis = few.diagnose(later)
    assert {episode["verdict"] for episode in diagnosis.episodes} == {"cannot tell"}
    assert any("too few episodes" in note for note in diagnosis.notes)
    alarms = few.watch().update(later["observations"][0, :-1], later["actions"][0])
    assert {alarm["verdict"] for alarm in alarms} == {"cannot tell"}


def test_a_forecast_keeps_the_bench_of_the_last_frame_and_moves_the_slide(model):
    arrays, _ = workbench(1, 4)
    (forecast,) = model.evaluate(arrays, horizon=8, context=10).forecasts
    assert forecast["model"] < 0.95 * forecast["persistence"]
    frames = model.predict(arrays, context=10, horizon=1).observations
    assert np.abs(frames[:, 10, :6] - 1.0 * frames[:, 9, :6]).mean() < 4


@pytest.mark.parametrize(
    ("is_cluttered", "show_much", "lens", "chosen"),
    [
        (True, False, None, "features"),
        (True, False, "things", "things"),
        (True, True, None, "things"),
        (False, False, None, "things"),
    ],
)
def test_things_are_refused_only_if_they_forecast_next_to_nothing_of_clutter(
    monkeypatch, is_cluttered, show_much, lens, chosen
):
    """Principal components stand in for the things: those of every bench, or a faint one alone."""

    class ChoiceMadeError(Exception):
        pass

    def choosing(name):
        def stop(*_):
            raise ChoiceMadeError(name)

        return stop

    def find_things(task, _):
        if show_much:
            return SimpleNamespace(codec=PCACodec.of(task.frames, 0))
        codec = video.ForecastTrial(task.video, task.seed).components
        return SimpleNamespace(codec=replace(codec, components=codec.components[:, -1:]))

    monkeypatch.setattr(video, "find_bodies", lambda *_: None)
    monkeypatch.setattr(video, "_find_things", find_things)
    monkeypatch.setattr(video, "run_stages", choosing("things"))
    monkeypatch.setattr(video, "find_features", choosing("features"))
    arrays = workbench(0, 14)[0]
    if not is_cluttered:
        arrays["observations"][:, :, :8] = arrays["observations"][:, :, 16:] = 120
    with pytest.raises(ChoiceMadeError, match=chosen):
        whyworld.fit(arrays, settings=QUICKLY["settings"] | {"lens": lens})


def test_variables_that_miss_the_picture_and_the_actions_are_warned_of():
    arrays = workbench(0, 14)[0]
    settings = QUICKLY["settings"] | {"lens": "objects"}
    places = np.random.default_rng(0).integers(0, SIDE - 3, (14, LENGTH, 2))
    # A patch leaps about, while the slide stays dim and the bench is one.
    frames = arrays["observations"][[0] * 14] // 32 * 2 + arrays["observations"][:, :1] // 32 * 2
    for frame, (y, x) in zip(frames.reshape(-1, SIDE, SIDE, 3), places.reshape(-1, 2), strict=True):
        frame[y : y + 3, x : x + 3] = 255
    warnings = whyworld.fit(
        arrays | {"observations": frames}, **QUICKLY | {"settings": settings}
    ).warnings
    assert any("no better than the mean frame" in warning for warning in warnings)
    assert any(warning.startswith("No action reaches any variable") for warning in warnings)


def test_the_backbone_folds_its_normalisation_and_takes_any_number_of_grey_frames():
    weights, frames = tiny_resnet(), workbench(0, 1)[0]["observations"][0, :9, ..., :1]
    backbone = backbone_of(weights)
    features = backbone(frames)
    assert features.shape == (9, 3, 3, 4) and features.std(axis=0).max() > 0
    np.testing.assert_allclose(backbone(frames[-1:].repeat(3, -1))[0], features[-1], atol=1e-4)
    gain, bias, mean, variance = (
        weights[f"bn1.{name}"] for name in ("weight", "bias", "running_mean", "running_var")
    )
    plain = weights["conv1.weight"].sum(axis=(1, 2, 3))
    folded = backbone.stem(np.ones((1, 16, 16, 3), np.float32), 2)[0, 4, 4]
    np.testing.assert_allclose(folded, gain * (plain - mean) / variance**0.5 + bias, atol=1e-3)


def test_without_the_extra_or_the_hub_there_is_a_warning_and_no_backbone(monkeypatch):
    def offline(*_):
        raise ConnectionError

    hub = SimpleNamespace(hf_hub_download=offline, __spec__=ModuleSpec("huggingface_hub", None))
    for module, message in ((None, "whyworld[pretrained]"), (hub, "could not be fetched")):
        monkeypatch.setitem(sys.modules, "huggingface_hub", module)
        with keeping_warnings() as warnings:
            assert fetch_backbone() is None and message in warnings[0]


def test_the_pretrained_features_move_with_what_they_show():
    pytest.importorskip("huggingface_hub")
    if (backbone := fetch_backbone()) is None:
        pytest.skip("The hub cannot be reached.")
    frames = np.full((3, 96, 96, 3), 128, np.uint8)
    frames[1, 32:48, 32:48] = frames[2, 32:48, 48:64] = 255, 0, 0
    blank, left, right = backbone(frames)
    assert blank.shape == (12, 12, 128)
    assert np.corrcoef((left - blank)[:, :-2].ravel(), (right - blank)[:, 2:].ravel())[0, 1] > 0.9
