"""What every method in the catalogue must do."""

import json

import numpy as np
import pytest
from rig import recording

import whyworld
from whyworld import catalogue
from whyworld.api.playground import Playground
from whyworld.api.recordings import read_with_notes
from whyworld.report.explore.protocol import Question

TIMELESS = [name for name in catalogue.METHODS if catalogue.method(name).recipe().timeless]
every_method = pytest.mark.parametrize("method", catalogue.METHODS)
with_time = pytest.mark.parametrize("method", [m for m in catalogue.METHODS if m not in TIMELESS])
without_time = pytest.mark.parametrize("method", TIMELESS)
FORECAST = {"context": 20, "horizon": 10}


def check_prints(*results):
    for result in results:
        assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()
        assert "object at" not in str(result)


@every_method
def test_a_loaded_model_is_the_one_that_was_saved(method, adapted, logs, tmp_path):
    first, second = tmp_path / "first.safetensors", tmp_path / "second.safetensors"
    model = adapted(method)
    model.save(first)
    loaded = whyworld.load(first)
    loaded.save(second)
    assert first.read_bytes() == second.read_bytes()
    assert loaded.diagnose(logs.stiff).to_dict() == model.diagnose(logs.stiff).to_dict()
    if method not in TIMELESS:
        before, after = (one.predict(logs.stiff, **FORECAST) for one in (model, loaded))
        np.testing.assert_array_equal(before.observations, after.observations)
        np.testing.assert_array_equal(before.upper, after.upper)


@every_method
def test_every_result_is_finite_and_prints(method, fitted, logs):
    model = fitted(method)
    encoding, diagnosis = model.encode(logs.normal), model.diagnose(logs.stiff)
    assert encoding.variables.shape == (1, 200, 2) and np.isfinite(encoding.variables).all()
    assert {one["variable"] for one in diagnosis.mechanisms} == {"position", "speed"}
    check_prints(model, encoding, diagnosis)
    if method not in TIMELESS:
        prediction = model.predict(logs.normal, **FORECAST)
        evaluation = model.evaluate(logs.normal, **FORECAST)
        assert prediction.observations.shape == (1, 30, 2) and np.isfinite(prediction.lower).all()
        assert evaluation.forecasts[0]["model"] > 0
        check_prints(prediction, evaluation)


@without_time
@pytest.mark.parametrize("verb", ["predict", "evaluate", "report"])
def test_a_method_without_time_says_that_it_cannot_forecast(method, verb, fitted, logs):
    with pytest.raises(whyworld.SettingError, match="samples without time"):
        getattr(fitted(method), verb)(logs.normal)


@pytest.mark.parametrize(
    ("method", "question", "message"),
    [
        ("rssm", {"cut": "speed->position"}, "no edge to cut"),
        ("citris", {"counterfactual": True}, "no counterfactuals"),
    ],
)
def test_a_method_that_cannot_answer_a_what_if_refuses(method, question, message, fitted, logs):
    with pytest.raises(whyworld.SettingError, match=message):
        fitted(method).predict(logs.normal, **question)


@without_time
def test_samples_score_the_same_among_others_and_after_adapting(method, fitted, adapted, logs):
    short, longer = recording(10, 40), recording(11, 70)
    alone = fitted(method).diagnose(short).episodes[0]["mechanisms"]
    assert fitted(method).diagnose([longer, short]).episodes[1]["mechanisms"] == alone
    assert adapted(method).diagnose(short).episodes[0]["mechanisms"] == alone


@with_time
def test_padding_and_batch_size_change_nothing(method, fitted):
    model = fitted(method)
    short, others = recording(10, 30), [recording(11, 45), recording(12, 38)]
    alone, together = (model.predict(data, context=20) for data in (short, [*others, short]))
    assert together.length.tolist() == [45, 38, 30]
    assert np.isnan(together.observations[2, 30:]).all()
    np.testing.assert_allclose(together.observations[2, :30], alone.observations[0], atol=2e-3)
    np.testing.assert_array_equal(
        model.encode([*others, short]).variables[2, :30], model.encode(short).variables[0]
    )


@with_time
def test_frames_after_the_context_are_ignored_and_actions_are_not(method, fitted):
    given = recording(10, 30)
    blank, pushed, pulled = given.copy(), given.copy(), given.copy()
    blank.loc[20:, ["position", "speed"]] = np.nan
    pushed.loc[22:, "push"], pulled.loc[22:, "push"] = 2, -2
    usual, without, forwards, backwards = (
        fitted(method).predict(data, context=20).observations[0]
        for data in (given, blank, pushed, pulled)
    )
    np.testing.assert_array_equal(without, usual)
    np.testing.assert_array_equal(usual[:20], given[["position", "speed"]][:20])
    np.testing.assert_array_equal(forwards[:22], usual[:22])
    # The true speeds end 4.6 apart, so this takes a model that has learned the push's sign.
    assert forwards[-1, 1] - backwards[-1, 1] > 0.3


@with_time
def test_a_report_and_the_playground_serve_every_method(method, fitted, logs):
    model = fitted(method)
    data = read_with_notes(logs.normal, {}, like=model._fitted.manifest.data)
    report = model.report(data)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["finding"] == report.finding
    answer = Playground(model._fitted, data).answer(Question(episode=0, frame=30, values={0: 1}))
    assert answer["forecast"][0][0] == pytest.approx(1) and np.isfinite(answer["forecast"]).all()


@with_time
def test_adapting_leaves_earlier_environments_bit_for_bit(method, fitted, adapted, logs):
    old, new = fitted(method), adapted(method)
    assert old.environments == ["normal", "soft"]
    assert new.environments == ["normal", "soft", "stiff"]
    normal, stiff = (
        new.predict(logs.stiff, as_environment=name, **FORECAST).observations
        for name in ("normal", "stiff")
    )
    assert (normal != stiff).any(), "a model that did not adapt would make this test vacuous"
    for environment in old.environments:
        before, after = (
            one.predict(logs.normal, as_environment=environment, **FORECAST) for one in (old, new)
        )
        np.testing.assert_array_equal(before.observations, after.observations)
        np.testing.assert_array_equal(before.upper, after.upper)
