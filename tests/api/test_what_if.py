"""Setting values, cutting edges and keeping a recording's noise."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rig import STEP, recording

import whyworld
from whyworld.cli import main

# One shape throughout, so that little is compiled.
ROWS, CONTEXT = 60, 4
COLUMNS = ["position", "speed"]


def ask(model, data=None, **arguments):
    return model.predict(recording(7, ROWS) if data is None else data, context=CONTEXT, **arguments)


def warned(forecast, words):
    return any(words in warning for warning in forecast.what_if["warnings"])


def test_a_variable_that_is_set_drives_its_effects(model):
    forecast = ask(model, do={"speed": 0.2})
    position, speed = forecast.observations[0].T
    np.testing.assert_array_equal(speed[:CONTEXT], recording(7, ROWS)["speed"][:CONTEXT])
    assert (speed[CONTEXT:] == 0.2).all() and (forecast.upper[0, CONTEXT:, 1] == 0.2).all()
    np.testing.assert_allclose(np.diff(position[CONTEXT:]), 100 * STEP * 0.2, rtol=0.05)
    assert forecast.what_if["replayed"] == ["push"] and "speed = 0.2" in str(forecast)


def test_a_course_sets_nothing_where_it_is_blank(model):
    course = np.r_[np.full(20, np.nan), np.zeros(10), np.nan]
    plain, path = ask(model).observations[0], ask(model, do={"speed": course}).observations[0]
    np.testing.assert_allclose(path[:20], plain[:20], atol=1e-3)
    assert not path[20:30, 1].any() and path[30:, 1].all()


@pytest.mark.parametrize("clock", [1, 3])
def test_setting_an_action_is_forecasting_a_log_that_has_it(model, clock):
    model = whyworld.Model(replace(model._fitted, world=replace(model._fitted.world, clock=clock)))
    edited = recording(7, ROWS)
    edited.loc[CONTEXT:, "push"] *= -0.5
    forecast = ask(model, do={"push": edited["push"]})
    np.testing.assert_allclose(forecast.observations, ask(model, edited).observations, atol=1e-3)
    np.testing.assert_array_equal(forecast._recordings.episodes[0].actions[:, 0], edited["push"])
    assert forecast.what_if["replayed"] == []


def test_a_cut_edge_passes_on_the_last_value_while_its_cause_moves_on(model):
    position, speed = ask(model, cut="speed->position").observations[0].T
    np.testing.assert_allclose(
        np.diff(position[CONTEXT - 1 :]), 100 * STEP * speed[CONTEXT - 1], atol=0.1
    )
    assert np.ptp(speed[CONTEXT:]) > 1


def test_a_counterfactual_takes_a_recording_to_another_environment(model):
    soft, rerun = recording(7, ROWS, stiffness=0.3), recording(7, ROWS)[COLUMNS].to_numpy()
    kept = ask(model, soft, as_environment="normal", counterfactual=True, recorded_as="soft")
    left, gap = (np.std(one - rerun, axis=0) for one in (kept.observations[0], soft[COLUMNS]))
    assert (left < gap / 10).all()
    assert kept.what_if["recorded_as"] == ["soft"] and kept.what_if["warnings"] == []


def test_a_counterfactual_of_nothing_is_the_recording_and_says_so(model):
    stiff = recording(7, ROWS, stiffness=4)
    stiff.loc[30:31, "speed"] = np.nan
    forecast = ask(model, stiff, counterfactual=True, horizon=500)
    seen = stiff[COLUMNS].notna().to_numpy()
    np.testing.assert_allclose(forecast.observations[0][seen], stiff[COLUMNS].to_numpy()[seen])
    assert np.isfinite(forecast.observations).all()
    assert warned(forecast, "nothing differs") and warned(forecast, "differs from normal in speed")


def test_leaving_the_data_is_warned_of_in_the_users_units(model):
    assert ask(model, do={"push": 0.3}).what_if["warnings"] == []
    far = ask(model, do={"position": 9000})
    assert far.what_if["warnings"][0].startswith("position leaves the range")
    assert warned(far, "it reaches 9,000")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"do": {"sped": 1}}, "no variable or action"),
        ({"do": "speed=1"}, "names and values"),
        ({"do": {"speed": "1,5"}}, "neither a number"),
        ({"do": {"speed": None}}, "finite number"),
        ({"do": {"speed": [[1, 2]]}}, "one for each frame"),
        ({"do": {"speed": 1e30}}, "too far"),
        ({"do": {"speed": [1, np.nan]}}, "no value in frames 4 to 59"),
        ({"cut": "speed"}, "takes an edge"),
        ({"cut": "push->position"}, "no edge push->position"),
        ({"recorded_as": "soft"}, "Add --counterfactual"),
        ({"counterfactual": True, "recorded_as": "hard"}, "no environment 'hard'"),
        ({"counterfactual": True, "rows": "0:4", "horizon": 5}, "nothing recorded after"),
    ],
)
def test_a_mistake_is_named(model, arguments, message):
    with pytest.raises(whyworld.WhyworldError, match=message):
        ask(model, **arguments)


def test_the_command_reads_a_course_and_says_what_it_did(model_file, tmp_path, monkeypatch, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["predict", str(model_file), "log.csv", f"--context={CONTEXT}", *arguments])
        return stop.value.code, capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    log = recording(7, ROWS)
    log.to_csv("log.csv", index=False)
    log.assign(speed=np.where(log.index // 10 == 2, 0.25, np.nan)).to_csv("plan.csv", index=False)
    status, printed = run("-o", "out.csv", "--do", "speed=plan.csv", "--do", "push=0", "--json")
    assert status == 0 and json.loads(printed.out)["what_if"]["do"] == {"speed": None, "push": 0}
    assert np.flatnonzero(pd.read_csv("out.csv")["speed"] == 0.25).tolist() == [*range(20, 30)]
    for arguments, message in [
        (["-o", "out.csv", "--do", "speed"], "NAME=VALUE"),
        (["-o", "out.csv", "--do", "sped=1"], "no variable or action"),
        (["-o", "plan.csv", "--do", "speed=plan.csv"], "also an input"),
    ]:
        status, printed = run(*arguments)
        assert status == 2 and message in printed.err
