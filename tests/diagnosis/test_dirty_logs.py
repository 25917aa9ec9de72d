"""Logs with holes, codes and wrong units get no confident answer that is wrong."""

import numpy as np
import pytest
from systems import edges, fit, oven

import whyworld

ROWS = 600
ROW = np.arange(ROWS)
LATE = ROW >= 300


def timed(seed, rows=ROWS, **changes):
    return oven(seed, rows, **changes).assign(time=np.arange(rows))


def put(table, rows, column, value):
    table = table.copy()
    table.loc[rows, column] = value
    return table


def watched(model, table):
    monitor = model.watch()
    return [*monitor.update(table), *monitor.finish()]


def alarms(model, table):
    return [alarm for alarm in watched(model, table) if alarm["verdict"] == "changed"]


def forecast(model, data, **options):
    return model.predict(data, context=20, horizon=50, **options).observations[0, 20:70]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("oven", numbered=False)
    runs = {"normal": timed(0, 3000), "ok": timed(1), "plan": timed(2, gain=0.5)}
    runs["last_fifth"] = timed(3, gain=np.where(ROW >= 0.8 * ROWS, 0.5, 1))
    for name, run in runs.items():
        run.to_csv(root / f"{name}.csv", index=False)
    return root


@pytest.fixture(scope="module")
def model(folder):
    return fit(folder / "normal.csv", actions="heater")


@pytest.fixture(scope="module")
def worn(model, folder):
    return model.adapt(folder / "last_fifth.csv", name="worn", progress=False)


def test_a_sensor_that_goes_blank_as_its_fault_starts_is_not_unchanged(model):
    fault = timed(4, leak=np.where(LATE, 0.4, 0.2))
    assert model.diagnose(fault).changed == ["wall"]
    for table in (put(fault, LATE, "wall", np.nan), fault.drop(columns="wall")):
        diagnosis = model.diagnose(table)
        verdicts = {one["variable"]: one["verdict"] for one in diagnosis.mechanisms}
        assert verdicts == {"core": "unchanged", "wall": "cannot tell"}
        assert diagnosis.verdict == "cannot tell"
        told = [(one["variable"], one["verdict"]) for one in watched(model, table)]
        assert told == [("wall", "cannot tell")]


@pytest.mark.parametrize(
    "spoil",
    [lambda x: x + 20 * x.std(), lambda x: 1000.0, lambda x: 1000 * x, lambda x: -9999.0],
    ids=["offset", "railed", "other units", "lasting code"],
)
@pytest.mark.parametrize("name", ["core", "wall"])
def test_a_gross_fault_raises_an_alarm(model, name, spoil):
    table = timed(1)
    table[name] = spoil(table[name])
    assert model.diagnose(table).changed[0] == name
    assert alarms(model, table)[0]["variable"] == name


@pytest.mark.parametrize("rows", [[300], ROW % 20 == 5], ids=["one", "a twentieth"])
@pytest.mark.parametrize("code", [-9999, 9.9e37])
@pytest.mark.parametrize("name", ["core", "heater"])
def test_error_codes_are_no_change(model, name, code, rows):
    table = put(timed(1), rows, name, code)
    diagnosis = model.diagnose(table)
    assert diagnosis.verdict == "unchanged"
    assert any(f"Values of {name} like" in note for note in diagnosis.notes)
    assert watched(model, table) == []


@pytest.mark.parametrize("size", [6, 30, 1000])
@pytest.mark.parametrize("name", ["core", "heater"])
def test_one_spike_in_a_cause_is_no_change_of_its_effect(model, name, size):
    table = timed(10)
    table.loc[300, name] += size * table[name].std()
    assert model.diagnose(table).verdict == "unchanged"
    assert watched(model, table) == []


def test_a_file_of_nothing_but_a_code_does_not_enter_a_fit():
    data = whyworld.read([oven(0), oven(1).assign(core=9999.0)], actions="heater")
    assert np.isnan(data.episodes[1].observations[:, 0]).all()


def test_error_codes_do_not_hide_a_change(model):
    table = put(timed(2, gain=0.5), ROW % 20 == 5, "core", -9999)
    assert model.diagnose(table).changed == ["core"]


def test_a_forecast_does_not_start_from_an_error_code(model):
    table = timed(1)
    spoiled = forecast(model, put(table, [19], "core", -9999))
    np.testing.assert_allclose(spoiled, forecast(model, table), atol=0.3 * table["core"].std())


@pytest.mark.parametrize("style", ["%.3f", "%.3g"])
def test_a_half_written_last_number_is_no_change(model, tmp_path, style):
    table = timed(1)[["time", "heater", "wall", "core"]]
    text = table.to_csv(index=False, float_format=style)
    (path := tmp_path / "cut.csv").write_text(text[: text.rindex(",") + 2])
    diagnosis = model.diagnose(path)
    assert diagnosis.verdict == "unchanged"
    assert any("cut off" in note for note in diagnosis.notes)


def test_a_quiet_fit_on_a_dirty_log_keeps_its_graph_and_every_caution(model, capsys):
    table = put(timed(0, 3000), slice(5, None, 20), "core", -9999)
    table = put(put(table, [700], "heater", -9999), [900], "wall", 9.9e37)
    dirty = fit(table, actions="heater")
    assert set(edges(dirty)) == set(edges(model))
    printed = capsys.readouterr().err
    for name in ("core", "wall", "heater"):
        assert f"Values of {name} like" in printed
        assert any(f"Values of {name} like" in warning for warning in dirty.warnings)


@pytest.mark.parametrize(
    "table",
    [put(timed(1), LATE, "heater", np.nan), timed(1, 2 * ROWS)[::2]],
    ids=["blank command", "half the rate"],
)
def test_what_was_not_recorded_is_no_change(model, table):
    assert model.diagnose(table).verdict == "cannot tell"
    assert alarms(model, table) == []


def test_a_command_that_turns_to_an_error_code_is_no_change(model):
    table = put(timed(1), LATE, "heater", -9999)
    assert model.diagnose(table).verdict == "cannot tell"
    assert alarms(model, table) == []


def test_adapting_learns_from_the_changed_stretch(model, worn):
    table = timed(2, gain=0.5)
    truth = table[["core", "wall"]][20:70].to_numpy()
    before, after = (np.abs(forecast(one, table) - truth).mean() for one in (model, worn))
    assert after < 0.5 * before
    assert worn.diagnose(table, against="worn").verdict == "unchanged"
    assert worn.warnings == model.warnings


def test_quiet_adapting_says_that_it_learned_nothing_and_what_was_missing(model, capsys):
    same = model.adapt(put(timed(1), [300], "wall", -9999), name="same", progress=False)
    printed = capsys.readouterr().err
    for caution in ("Nothing was found to differ", "Values of wall like"):
        assert caution in printed and any(caution in warning for warning in same.warnings)


def test_a_forecast_takes_the_label_or_else_what_fits_and_never_the_folder(worn, folder):
    assert worn.environments == [folder.name, "worn"]
    ok, plan = folder / "ok.csv", folder / "plan.csv"
    for data, file, right, wrong in (
        (plan, plan, "worn", folder.name),
        (ok, ok, folder.name, "worn"),
        ({"worn": ok}, ok, "worn", folder.name),
        ({folder.name: plan}, plan, folder.name, "worn"),
    ):
        found = forecast(worn, data)
        np.testing.assert_array_equal(found, forecast(worn, file, as_environment=right))
        assert not np.allclose(found, forecast(worn, file, as_environment=wrong))


def test_a_report_on_a_normal_run_after_adapting_forecasts_it_as_before(model, worn, folder):
    def error(model, data):
        (text,) = (one["text"] for one in model.report(data).trust if "ahead, the" in one["text"])
        return text.split("against")[0]

    ok = folder / "ok.csv"
    assert error(worn, ok) == error(model, ok) != error(worn, {"worn": ok})
