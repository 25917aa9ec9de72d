"""The verbs on long inputs, with the sizes that count as long scaled down."""

import numpy as np
import pandas as pd
import pytest
from rig import COLUMNS, quick, recording
from scipy.signal import lfilter

import whyworld
from whyworld.api.fitting.review import Review
from whyworld.api.results import encoding
from whyworld.data.long import sample
from whyworld.data.split import hold_out
from whyworld.data.windows import Series
from whyworld.diagnosis import recording as sections
from whyworld.methods.auto.regimes import long_inputs

ROWS, ONSET = 60_000, 59_400


@pytest.fixture(scope="module")
def log():
    """The spring is three times as stiff in the last hundredth."""
    return recording(1, ROWS, np.where(np.arange(ROWS) < ONSET, 1, 3))


@pytest.fixture
def as_long(monkeypatch):
    def as_long(sampled=8000):
        monkeypatch.setattr(encoding, "LONG_FRAMES", 1000)
        monkeypatch.setattr(encoding, "_FRAMES_AT_ONCE", 1000)
        monkeypatch.setattr(sections, "_MOST_FRAMES", 5000)
        monkeypatch.setattr(sample, "most_frames", lambda data: sampled)
        monkeypatch.setattr(sample, "PIECE_FRAMES", 500)
        monkeypatch.setattr(long_inputs, "PIECE_FRAMES", 500)

    return as_long


def test_a_change_in_the_last_hundredth_does_not_pass_for_normal(log, as_long):
    as_long()
    model = whyworld.fit(log, **COLUMNS, **quick("auto"))
    assert model.to_dict()["frames"] == ROWS
    assert ":60000 of episode 0" in model.warnings[0] and "speed" in model.warnings[0]
    first, other = model.diagnose(log).mechanisms
    assert (first["variable"], other["changed"]) == ("speed", False)
    assert abs(first["onset"] - ONSET) < 20 and first["stretches"][-1]["stop"] == ROWS
    assert model.diagnose(log[:ONSET]).verdict == "unchanged"
    assert model.evaluate(log, horizon=5).forecasts[0]["model"] < 0.1


def test_an_odd_stretch_is_set_aside_where_each_gave_up_an_end():
    series = [Series(np.full((200, 1), at), np.zeros((200, 0)), 0) for at in range(4)]
    for part in hold_out(series, 0):
        assert [one.values[0, 0] for one in Review({2}, []).usual(series, part)] == [0, 1, 3]


def test_the_last_hundredth_is_found_as_a_regime_and_differs(as_long):
    as_long(sampled=1800)
    random = np.random.default_rng(0)
    push, noise = random.normal(size=(2, ROWS))
    gain = np.where(np.arange(ROWS) + 1 < ONSET, 1, 0.5)
    speed = lfilter([0, 1], [1, -0.5], gain * push + 0.1 * noise)
    position = lfilter([0, 1], [1, -0.5], speed + 0.1 * random.normal(size=ROWS))
    log = pd.DataFrame({"position": position, "speed": speed, "push": push})
    model = whyworld.fit(log, environment="auto", actions="push", **quick("auto"))
    ((stretch,),) = (regime["stretches"] for regime in model.regimes[1:])
    assert abs(stretch["start"] - ONSET) < 20 and stretch["stop"] == ROWS
    assert model.graph().changes == {"regime-2": ["speed"]}


def test_sections_give_what_the_whole_does(model, as_long, tmp_path):
    stiffness = {3: 4}
    runs = [recording(seed, 200, stiffness.get(seed, 1)) for seed in range(6)]
    runs.insert(1, recording(9, 9000))
    expected, codes = model.diagnose(runs), model.encode(runs)
    as_long()
    found = model.diagnose(runs)
    assert found.changed == expected.changed == ["speed"]
    assert [one["verdict"] == "changed" for one in found.episodes] == [at == 4 for at in range(7)]
    assert found.episodes[4]["mechanisms"][0]["onset"] < 20
    assert found.episodes[0].keys() == expected.episodes[0].keys()
    found.save_scores(tmp_path / "scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores[["episode", "row"]].equals(expected.scores[["episode", "row"]])
    assert scores.score.isna().equals(expected.scores.score.isna())
    assert np.isclose(scores.score, expected.scores.score, atol=0.01, equal_nan=True).mean() > 0.99

    np.testing.assert_allclose(model.encode(runs).variables, codes.variables)
    pd.testing.assert_frame_equal(model.encode(runs).to_frame(), codes.to_frame())
