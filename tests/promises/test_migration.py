"""A model of format 1 does all that a new one does, through converted thresholds."""

from functools import cache

import numpy as np
import pytest
from promises.saved import FOLDER, MODEL
from rig import recording
from systems import oven

import whyworld
from whyworld.core.storage.archive import FORMAT_VERSION, read_archive

HEALTHY, STIFF = recording(10, 400), recording(11, 400, 4)


@cache
def old(name="auto"):
    assert read_archive(FOLDER / name / MODEL)[1]["format"] == 1
    return whyworld.load(FOLDER / name / MODEL)


def in_a_loop(seed, **changes):
    run = oven(seed, feedback=1.0, drive=0.3, **changes)
    return run.assign(wall=np.abs(run["wall"] - 50))


def watched(model, table):
    monitor = model.watch()
    return [*monitor.update(table), *monitor.finish()]


def test_it_diagnoses_and_says_what_a_new_fit_would_add():
    for seed in range(10, 20):
        assert old().diagnose(recording(seed, 400)).verdict == "unchanged"
    diagnosis = old().diagnose(STIFF)
    assert diagnosis.changed == ["speed"]
    assert any("format 1" in note and "A new fit adds" in note for note in diagnosis.notes)


def test_it_still_sees_a_change_that_is_small_beside_the_noise():
    assert old().diagnose(recording(12, 400, 1.1)).changed == ["speed"]


def test_each_of_its_environments_has_thresholds():
    for against, stiffness in (("soft", 0.3), ("stiff", 4)):
        assert old().diagnose(recording(12, 400, stiffness), against=against).verdict == "unchanged"
        assert old().diagnose(HEALTHY, against=against).changed == ["speed"]


def test_it_watches():
    assert watched(old(), HEALTHY) == []
    (alarm,) = watched(old(), recording(11, 400, np.where(np.arange(400) < 200, 1, 4)))
    assert alarm["variable"] == "speed" and 200 <= alarm["row"] < 300
    railed = watched(old(), HEALTHY.assign(position=1e5))
    assert "changed" in {alarm["verdict"] for alarm in railed}


def test_under_a_controller_it_tells_the_plant_from_the_rule():
    model = old("auto-networks")
    for seed in range(10, 14):
        diagnosis = model.diagnose(in_a_loop(seed))
        assert [one["verdict"] for one in diagnosis.controller] == ["unchanged"]
        assert diagnosis.verdict == "unchanged"
    weak = model.diagnose(in_a_loop(9, gain=0.4))
    assert weak.changed == ["core"] and weak.controller[0]["verdict"] == "unchanged"


@pytest.mark.parametrize("spreads", [20, 1000])
def test_a_reading_far_out_of_range_is_no_new_ground(spreads):
    run = in_a_loop(10)
    run["wall"] += spreads * run["wall"].std()
    assert old("auto-networks").diagnose(run).changed == ["wall"]


def test_it_is_backtested_without_baselines():
    result = old().backtest(HEALTHY, {"stiff": STIFF}, culprits={"stiff": "speed"})
    (ours,) = result.detectors
    assert (ours["false_alarms"], ours["caught"], ours["culprit_first"]) == (0, 1, 1)
    assert any("format 1" in note for note in result.notes)


def test_it_adapts_and_the_result_is_saved(tmp_path):
    old().adapt(recording(12, 400, 2), name="firm", progress=False).save(tmp_path / MODEL)
    model, firm = whyworld.load(tmp_path / MODEL), recording(13, 400, 2)
    assert model.diagnose(firm, against="firm").verdict == "unchanged"
    assert model.diagnose(HEALTHY, against="firm").changed == ["speed"]
    assert model.diagnose(firm).mechanisms == old().diagnose(firm).mechanisms


@pytest.mark.parametrize(
    ("name", "table"), [("auto", STIFF), ("auto-networks", in_a_loop(9, gain=0.4))]
)
def test_saved_again_it_is_of_the_present_format_and_answers_the_same(name, table, tmp_path):
    old(name).save(tmp_path / MODEL)
    assert read_archive(tmp_path / MODEL)[1]["format"] == FORMAT_VERSION

    def answers(model):
        forecast = model.predict(table, context=20, horizon=20)
        results = model, model.graph(), model.diagnose(table)
        return [one.to_dict() for one in results], watched(model, table), forecast.observations

    np.testing.assert_equal(answers(whyworld.load(tmp_path / MODEL)), answers(old(name)))
