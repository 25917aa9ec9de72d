"""What `diagnose` says of faults whose place, time and size are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score
from systems import chain, fit, held, oven, run
from whyworld_benchmarks.changes.systems import SYSTEMS, record

ROWS = np.arange(1000)


@pytest.fixture(scope="module")
def model():
    return fit([oven(seed) for seed in range(4)], actions="heater")


def test_healthy_runs_keep_to_the_rate_that_was_asked_for(model):
    healthy = [oven(seed, 200) for seed in range(100, 200)]
    strict, lax = (
        [one["verdict"] for one in model.diagnose(healthy, false_alarm=rate).episodes]
        for rate in (0.01, 0.3)
    )
    assert strict.count("unchanged") >= 97
    assert 3 <= lax.count("changed") <= 45


def test_a_long_healthy_run_raises_no_alarm_and_the_rate_is_called_unconfirmed(model):
    diagnosis = model.diagnose(oven(7, 50_000))
    assert diagnosis.verdict == "unchanged"
    assert diagnosis.supported_false_alarm > 0.5 and "too little" in diagnosis.notes[-1]


def test_a_weaker_input_is_named_with_its_onset_and_loss(model):
    diagnosis = model.diagnose(oven(5, gain=np.where(ROWS < 400, 1, 0.5)))
    core = diagnosis.mechanisms[0]
    assert diagnosis.changed == ["core"] and core["shape"] == "step"
    assert core["onset"] == pytest.approx(400, abs=10)
    assert diagnosis.inputs[0]["name"] == core["input"] == "heater"
    assert core["effect"] == pytest.approx(-0.5, abs=0.04)
    assert f"heater does {-core['effect']:.0%} less" in str(diagnosis)


def test_passing_faults_get_their_stretches_and_a_size_in_the_users_units(model):
    faulty = ((ROWS >= 200) & (ROWS < 300)) | ((ROWS >= 700) & (ROWS < 760))
    diagnosis = model.diagnose(oven(5, draught=0.4 * faulty))
    wall = diagnosis.mechanisms[0]
    spans = [row for one in wall["stretches"] for row in (one["start"], one["stop"])]
    assert diagnosis.changed == ["wall"] and spans == pytest.approx([201, 301, 701, 761], abs=5)
    shift = (oven(5, draught=0.4 * faulty) - oven(5))["wall"][faulty].mean()
    assert wall["test"] == "level" and wall["size"] == pytest.approx(abs(shift), rel=0.25)
    scores = diagnosis.scores.dropna()
    assert roc_auc_score(faulty[scores["row"]], scores["score"]) > 0.97
    assert np.mean(scores["changed"] == faulty[scores["row"]]) > 0.97


def test_a_drift_is_told_from_a_step(model):
    diagnosis = model.diagnose(oven(5, draught=0.4 * np.clip((ROWS - 300) / 700, 0, 1)))
    assert diagnosis.changed == ["wall"] and diagnosis.mechanisms[0]["shape"] == "drift"


def test_an_effect_is_sized_by_the_mechanism_though_the_last_step_predicts_it_as_well():
    def cart(seed, gain, kept=0.95):
        smooth = gaussian_filter1d(np.random.default_rng(seed).normal(size=3000), 15)
        push = smooth / smooth.std()
        speed = lfilter([0, 0.1 * gain], [1, -kept], push)
        noise = 0.002 * np.random.default_rng(seed + 9).normal(size=3000)
        return pd.DataFrame({"speed": speed + lfilter([1], [1, -0.95], noise), "u": push})

    model = fit(cart(0, 1), actions="u")
    (found,) = model.diagnose(cart(1, 0.8)).mechanisms
    assert found["input"] == "u" and found["effect"] == pytest.approx(-0.2, abs=0.04)
    # Two fifths more drag is no "2% less".
    (found,) = model.diagnose(cart(1, 1, kept=0.93)).mechanisms
    assert found["changed"] and found["input"] == "speed" and found["effect"] is None


def test_a_long_run_that_dwells_where_the_fit_saw_little_is_healthy_until_it_is_not():
    tanks, random = SYSTEMS["tanks"], np.random.default_rng(0)
    model = fit(record(tanks, random, 4, 250), actions="pump*")
    (healthy,), (weak,) = record(tanks, random, 1, 100_000), record(tanks, random, 1, 300, gain=0.7)
    assert model.diagnose(healthy).verdict == "unchanged"
    assert set(model.diagnose([healthy, weak]).changed) == {"level1", "level3"}


def test_new_ground_is_not_called_a_change():
    def law(x, u, noise):
        return 0.5 * x + np.clip(u[-1], -4, 4) + 0.1 * noise

    def beyond(random, rows):
        return 8 + held(5)(random, rows)

    model = fit(run(law, "x", 2000, 0, held(5)), actions="u")
    diagnosis = model.diagnose(run(law, "x", 300, 1, beyond))
    assert diagnosis.verdict == "cannot tell" and "new ground" in diagnosis.notes[0]


def test_too_few_rows_cannot_tell(model):
    assert model.diagnose(oven(5, 5)).verdict == "cannot tell"


def test_a_big_change_does_not_hide_a_small_one():
    model = fit(run(chain(), "ABC", 3000, 0))

    def verdicts(**big):
        diagnosis = model.diagnose(run(chain(b=0.8, **big), "ABC", 1500, 1))
        return {one["variable"]: one["verdict"] for one in diagnosis.mechanisms}

    assert verdicts(a=-0.7) == verdicts(lift=1) == dict(A="changed", B="changed", C="unchanged")
    # These take B's cause onto new ground.
    for found in (verdicts(lift=3), verdicts(lift=6)):
        assert found["A"] == "changed" and found["B"] != "unchanged"


def test_the_verdict_does_not_depend_on_the_seed():
    normal = [run(chain(), "ABC", 300, seed) for seed in range(6)]
    faulty = run(chain(a=0.2, b=1.0), "ABC", 600, 9)
    results = [fit(normal, seed=seed).diagnose(faulty) for seed in (*range(10), 0)]
    assert all(set(one.changed) == {"A", "B"} for one in results)
    assert results[0].to_dict() == results[-1].to_dict()


def test_the_closest_environment_is_named():
    model = fit(
        {"normal": oven(0), "weak": oven(1, gain=0.5), "leaky": oven(2, leak=0.4)}, actions="heater"
    )
    today = oven(3, gain=0.5)
    diagnosis = model.diagnose(today)
    assert (diagnosis.changed, diagnosis.closest) == (["core"], "weak")
    assert model.diagnose(today, against="weak").verdict == "unchanged"


def test_the_monitor_is_quiet_until_a_fault_and_then_speaks_once(model):
    rows = np.arange(21_000)
    monitor = model.watch()
    alarms = monitor.update(oven(5, len(rows), gain=np.where(rows < 20_000, 1, 0.5)))
    (alarm,) = alarms + monitor.finish()
    assert (alarm["variable"], alarm["kind"]) == ("core", "plant")
    assert 20_000 <= alarm["row"] < 20_100 and alarm["onset"] == pytest.approx(20_000, abs=20)


def test_a_stuck_sensor_is_a_change(model):
    data = oven(5)
    data["wall"] = data["wall"].mask(pd.Series(ROWS > 600)).ffill()
    assert model.diagnose(data).changed == ["wall"]


def test_what_differs_between_normal_runs_is_no_change():
    gains = 1 + 0.05 * np.random.default_rng(3).normal(size=44)
    runs = [oven(seed, gain=gain) for seed, gain in enumerate(gains)]
    model = fit(runs[:4], actions="heater")
    assert [one["verdict"] for one in model.diagnose(runs[4:]).episodes].count("changed") == 0
    assert model.diagnose(oven(50, gain=0.2)).changed == ["core"]
