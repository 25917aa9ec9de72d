"""What `diagnose` blames in plants that break a detector's usual assumptions."""

import numpy as np
import pandas as pd
import pytest
from systems import edges, fit
from whyworld_benchmarks.changes.plants import ACTIONS, PLANTS, Log


def chain(log, *, bias=0.0, push=0.0):
    u = log.command(-1, 1)
    first = log.lag(3 * u, 0.2)
    second = log.lag(1.5 * first + push * log.after, 0.2)
    third = log.lag(1.5 * second, 0.2)
    return pd.DataFrame({"a": first, "b": second + bias * log.after, "c": third, "u": u})


def probed(log, *, bias=0.0):
    u = log.command(-1, 1)
    tank = log.lag(5 * u, 0.2, 0.9)
    probes = {"left": tank + log.noise(0.1), "right": tank + log.noise(0.1) + bias * log.after}
    return pd.DataFrame({**probes, "outlet": log.lag(tank, 0.1), "u": u})


def log(seed, rows=600):
    return Log(np.random.default_rng(seed), rows)


@pytest.fixture(scope="module")
def model():
    return fit(chain(log(0, 1500)), actions="u")


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("sum", 0),
        ("running total", 0),
        ("noise with load", 0),
        # Here the balance's sharpest test belongs to the sound branch.
        ("running total", [102, 1]),
        ("sum", [102, 6]),
        ("dead band", [102, 0]),
        ("limit", [102, 4]),
    ],
)
def test_healthy_runs_pass_and_each_fault_has_its_culprit_first(name, seed):
    plant, random = PLANTS[name], np.random.default_rng(seed)
    outcomes = dict(plant.outcomes(fit(plant.normal(random), actions=ACTIONS), random))
    assert outcomes == dict.fromkeys(["healthy", *plant.runs], True)


@pytest.mark.parametrize(("fault", "change"), [("sensor", "bias"), ("process", "push")])
def test_a_bad_sensor_is_told_from_a_changed_process(model, fault, change):
    diagnosis = model.diagnose(chain(log(1), **{change: 2}))
    assert diagnosis.changed == ["b"] and diagnosis.suspects == [["b"]]
    assert diagnosis.mechanisms[0]["fault"] == fault


def test_a_larger_fault_never_scores_lower(model):
    for change in ("bias", "push"):
        results = (model.diagnose(chain(log(1), **{change: size})) for size in 2.0 ** np.r_[:16:3])
        scores = [{m["variable"]: m["score"] for m in one.mechanisms}["b"] for one in results]
        assert scores == sorted(scores) and scores[-1] > 1


def test_five_rows_rank_the_culprit_first(model):
    assert model.diagnose(chain(log(1), bias=10)[400:405]).mechanisms[0]["variable"] == "b"


def test_data_that_lacks_a_column_is_judged_on_the_rest(model):
    assert model.diagnose(chain(log(1), push=2).drop(columns="c")).changed == ["b"]
    healthy = model.diagnose(chain(log(1)).drop(columns="c"))
    verdicts = {one["variable"]: one["verdict"] for one in healthy.mechanisms}
    assert verdicts == {"a": "unchanged", "b": "unchanged", "c": "cannot tell"}
    assert healthy.verdict == "cannot tell"


def test_neither_of_two_probes_drives_the_other_and_the_biased_one_is_first():
    model = fit(probed(log(0, 1500)), actions="u")
    assert not {("left", "right"), ("right", "left")} & set(edges(model))
    assert model.diagnose(probed(log(1))).verdict == "unchanged"
    assert model.diagnose(probed(log(2), bias=2)).changed[0] == "right"
