"""The verbs, as a Python user calls them."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from rig import COLUMNS, STEP, quick, recording

import whyworld
from whyworld import DataError, ModelFileError, SettingError
from whyworld.core.storage.archive import read_archive, write_archive


def test_the_graph_holds_the_physics_under_the_users_names(model):
    graph = model.graph().to_dict()
    edges = {(edge["from"], edge["to"]): edge for edge in graph["edges"]}
    assert graph["variables"] == ["position", "speed"] and graph["actions"] == ["push"]
    assert edges["push", "speed"]["sign"] == 1 and edges["position", "speed"]["sign"] == -1
    assert edges["push", "speed"]["lag"] == 1 and edges["push", "speed"]["confidence"] > 0.5
    assert "speed" in graph["changes"]["soft"] and "normal" not in graph["changes"]
    assert set(nx.parse_graphml(model.graph().to_graphml()).edges) == set(edges)


def test_a_method_without_a_graph_says_so(fitted):
    with pytest.raises(SettingError, match="rssm learns no graph"):
        fitted("rssm").graph()


def test_diagnosis_names_the_mechanism_and_counts_rows_of_the_file(model, logs):
    diagnosis = model.diagnose(logs.stiff, rows="100:")
    assert diagnosis.verdict == "changed" and diagnosis.changed[0] == "speed"
    assert diagnosis.mechanisms[0]["onset"] >= 100
    assert diagnosis.scores["row"].tolist() == list(range(100, 260))
    assert {one["name"] for one in diagnosis.inputs} == {"position", "speed", "push"}
    assert diagnosis.episodes[0]["file"].endswith("today.csv")


@pytest.mark.parametrize(
    "times",
    [STEP * np.r_[0:40, 43:103], STEP / 4 * np.arange(100), STEP * 2.5 * np.arange(100)],
    ids=["lost rows", "finer", "coarser"],
)
def test_tables_have_one_line_per_original_row(model, times):
    data = recording(5, 100).assign(time=times)
    for table in (model.diagnose([data, data]).scores, model.encode([data, data]).to_frame()):
        assert table["row"].tolist() == 2 * list(range(100))
        assert table["episode"].tolist() == 100 * [0] + 100 * [1]


def test_lost_rows_do_not_displace_the_others(model):
    data = recording(5).drop(index=[30, 31, 32, 90])
    table = model.encode([data[:50], data[50:]]).to_frame()
    np.testing.assert_allclose(table["speed"], data["speed"], atol=1e-9)


def test_a_saved_forecast_is_data_for_its_model(model, tmp_path):
    forecast = model.predict([recording(5, 30), recording(6, 25)], context=20)
    forecast.save(tmp_path / "out.npz")
    again = model.predict(tmp_path / "out.npz", context=20)
    np.testing.assert_array_equal(again.observations, forecast.observations)
    np.testing.assert_allclose(again.time, forecast.time)
    assert again.environments == forecast.environments


def test_a_saved_forecast_is_not_strided_twice(tmp_path):
    arrays = {"observations": recording(0)[["position", "speed"]], "actions": recording(0)["push"]}
    model = whyworld.fit(arrays, stride=2, variables="columns", **quick("auto"))
    forecast = model.predict(arrays, context=20, horizon=90)
    forecast.save(tmp_path / "out.npz")
    again = model.predict(tmp_path / "out.npz", context=20)
    np.testing.assert_array_equal(again.observations, forecast.observations)


def test_vcd_fits_one_environment_and_adapts_to_a_second(logs, tmp_path):
    whyworld.fit(logs.normal, **quick("vcd"), **COLUMNS).save(tmp_path / "one.safetensors")
    model = whyworld.load(tmp_path / "one.safetensors")
    assert model.graph().changes == {}
    assert list(model.adapt(logs.stiff).graph().changes) == ["stiff"]


def test_adapting_mends_the_forecast(model, adapted):
    later = recording(20, stiffness=4)
    before, after = (one.evaluate(later, horizon=10) for one in (model, adapted("auto")))
    assert (before.environments, after.environments) == (["normal"], ["stiff"])
    assert after.forecasts[0]["model"] < before.forecasts[0]["model"] / 2
    assert after.forecasts[0]["ridge"] < before.forecasts[0]["ridge"] / 2


def test_a_known_environment_is_forecast_as_itself(adapted, logs):
    assert adapted("auto").predict(logs.normal, context=20, horizon=10).environments == ["normal"]


def test_the_new_environment_gets_an_unused_name(fitted, logs):
    assert fitted("rssm").adapt(logs.normal).environments[-1] == "adapted"
    with pytest.raises(SettingError, match="already has an environment 'soft'"):
        fitted("rssm").adapt(logs.stiff, name="soft")


def test_columns_are_encoded_in_their_own_units(model):
    data = recording(5)
    table = model.encode(data).to_frame()
    np.testing.assert_allclose(table[["position", "speed"]], data[["position", "speed"]], atol=1e-9)


def test_intervals_widen_and_cover_most_of_what_happens(model):
    runs = [recording(seed, 80)[50:] for seed in range(30, 70)]
    prediction = model.predict(runs, context=20)
    actual = np.array([run[["position", "speed"]] for run in runs])
    assert (np.diff(prediction.upper - prediction.lower, axis=1) > -1e-9).all()
    assert 0.6 < ((prediction.lower <= actual) & (actual <= prediction.upper))[:, 20:].mean() < 1


def test_a_forecast_past_the_end_holds_the_last_action_and_says_so(model, capsys):
    given = recording(5, 30)
    longer = pd.concat([given, *[given[-1:]] * 10]).assign(time=STEP * np.arange(40))
    prediction = model.predict(given, context=20, horizon="2s")
    assert "last action is held" in capsys.readouterr().err
    np.testing.assert_array_equal(
        prediction.observations, model.predict(longer, context=20).observations
    )
    np.testing.assert_allclose(prediction.time[0], longer["time"])


def test_persistence_is_scored_at_exactly_the_horizon(model):
    data = recording(5)
    near, far = model.evaluate(data, context=20, horizon=[1, "0.7s"]).forecasts
    values = data[["position", "speed"]].to_numpy()
    expected = np.sqrt(np.mean((values[26:] - values[19:-7]) ** 2, axis=0)) / values.std(axis=0)
    assert (near["horizon"], far["horizon"], far["starts"]) == (1, 7, 174)
    assert far["persistence"] == pytest.approx(expected.mean())
    assert far["columns"]["speed"]["persistence"] == pytest.approx(expected[1])
    assert max(far["model"], far["ridge"]) < far["persistence"] / 3


def test_a_score_with_nothing_to_measure_is_not_applicable(model):
    evaluation = model.evaluate(recording(5).assign(position=1.0, speed=2.0), horizon=10)
    assert evaluation.forecasts[0]["model"] is None and "not applicable" in str(evaluation)


def test_the_same_seed_gives_the_same_file(fitted, logs, tmp_path):
    def saved(model):
        model.save(tmp_path / "model.safetensors")
        return (tmp_path / "model.safetensors").read_bytes()

    again, other = (whyworld.fit(logs.runs, seed=n, **quick("rssm"), **COLUMNS) for n in (0, 1))
    assert saved(again) == saved(fitted("rssm"))
    assert (other.predict(logs.normal).upper != again.predict(logs.normal).upper).any()


def test_bare_arrays_get_latent_variables_and_need_no_actions(capsys):
    values = recording(0)[["position", "speed"]].to_numpy(copy=True)
    values[[30, 90], 0] = np.nan
    model = whyworld.fit(values, **quick("rssm"))
    assert capsys.readouterr().err == "Missing values in o1: 2.\n"
    assert model.variables == ["z1", "z2", "z3"]
    assert np.isfinite(model.predict(values[:20], context=20, horizon=10).observations).all()


def test_hostile_names_stay_text(tmp_path, capsys):
    names = {"position": "=1+1", "speed": '[red]a"\x1b[2J\\', "push": "<script>"}
    data = recording(0).rename(columns=names)
    options = quick("vcd") | {"progress": True}
    model = whyworld.fit(data, actions="<script>", time="time", **options)
    graph = model.graph()
    shown = capsys.readouterr().err + str(graph) + str(model) + str(model.diagnose(data))
    assert "\x1b" not in shown and shown.count('[red]a"\\x1b[2J') >= 4
    assert '"[red]a\\"\\\\x1b[2J\\\\" -> "=1+1";' in graph.to_dot()
    assert "<script>" in nx.read_graphml(io.StringIO(graph.to_graphml()))
    model.encode(data).save(tmp_path / "out.csv")
    assert "'=1+1" in pd.read_csv(tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (recording(0, 20), "too few rows to fit: the data has 19 usable steps"),
        ({"normal": recording(0), "brief": recording(1, 9)}, "the environment brief has 8"),
        (recording(0).assign(speed=np.nan), "no value at all"),
        (recording(0).assign(position=1.0, speed=2.0), "Nothing varies"),
    ],
)
def test_data_that_cannot_be_fitted_is_refused(data, message):
    with pytest.raises(DataError, match=message):
        whyworld.fit(data, **COLUMNS)


def test_samples_without_time_are_refused():
    with pytest.raises(DataError, match="every episode has a single frame"):
        whyworld.fit({"observations": np.arange(80.0).reshape(40, 1, 2)})


def test_too_many_variables_are_refused():
    with pytest.raises(DataError, match="limit of 1000 variables"):
        whyworld.fit(np.random.default_rng(0).normal(size=(1200, 1001)), variables="columns")


def test_a_misspelt_option_is_named(model, logs):
    with pytest.raises(SettingError, match="no option 'contxt'"):
        model.predict(logs.normal, contxt=3)


def test_a_file_with_an_unknown_part_is_refused(model_file, tmp_path):
    arrays, content = read_archive(model_file)
    content["parts"]["world"]["kind"] = "from-the-future"
    write_archive(tmp_path / "new.safetensors", arrays, content)
    with pytest.raises(ModelFileError, match="does not know"):
        whyworld.load(tmp_path / "new.safetensors")


def test_a_model_and_its_file_are_inspected_alike(model, model_file):
    assert whyworld.inspect(model).to_dict() == whyworld.inspect(model_file).to_dict()
    assert whyworld.inspect(model).to_dict()["environments"] == ["normal", "soft"]
