"""Recordings without labels are sorted by their laws, and by nothing else."""

import numpy as np
import pandas as pd
import pytest
from rig import COLUMNS, STEP, quick, recording

import whyworld
from whyworld.api.fitting.regimes import labelled, read_labelled
from whyworld.methods.auto.regimes import contrast

AUTO = {**COLUMNS, "environment": "auto"}


def regimes_of(runs, **options):
    """For each regime, the places of its recordings in `runs`."""
    data = whyworld.read(runs, **options)
    place = {episode.file: at for at, episode in enumerate(data.episodes)}
    return [[place[one.file] for one in found.stretches] for found in labelled(data, None, 0)[1]]


def test_fit_says_where_each_regime_is_and_what_differs(tmp_path):
    sizes = {"stiffness": (1, 3, 1), "rows": (430, 350, 300)}
    parts = [
        recording(seed, rows, k) for seed, (k, rows) in enumerate(zip(*sizes.values(), strict=True))
    ]
    long = pd.concat(parts, ignore_index=True).assign(time=STEP * np.arange(1080))
    long.loc[100:104, "speed"] = np.nan
    # The folders' names are no labels.
    runs = {"x/long": long, "x/stiff": recording(5, 200, 3), "y/usual": recording(6, 200)}
    for name, run in runs.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        run.to_csv(tmp_path / f"{name}.csv", index=False)
    whyworld.fit(tmp_path, **AUTO, **quick("auto")).save(tmp_path / "m.safetensors")
    model = whyworld.load(tmp_path / "m.safetensors")

    usual, stiff = model.regimes
    assert model.environments == [usual["name"], stiff["name"]] == ["regime-1", "regime-2"]
    assert stiff["differs"] == ["speed"]
    inside, whole = stiff["stretches"]
    assert (inside["start"], inside["stop"]) == pytest.approx((430, 780), abs=10)
    assert whole == {"file": str(tmp_path / "x/stiff.csv"), "episode": 0, "start": 0, "stop": 200}
    assert usual["frames"] + stiff["frames"] == 1480
    assert f"long.csv rows {inside['start']}:{inside['stop']}" in str(model)
    assert model.diagnose(recording(7, 200, 3)).to_dict()["closest"] == "regime-2"


def test_one_law_in_other_states_is_one_regime(monkeypatch):
    random, runs = np.random.default_rng(0), []
    for centre in (-3, 3) * 3:
        push, level = centre + random.uniform(-1, 1, 300), np.zeros(300)
        for t in range(299):
            # No short equation follows this, so each region does gain from its own coefficients.
            level[t + 1] = 0.5 * level[t] + np.sin(2.5 * push[t]) + 0.05 * random.normal()
        runs.append(pd.DataFrame({"level": level, "push": push}))
    assert regimes_of(runs, actions="push") == [[0, 1, 2, 3, 4, 5]]

    monkeypatch.setattr(contrast, "_overlap", lambda steps, *_: (np.ones(len(steps.frame)), 0.5))
    assert len(regimes_of(runs, actions="push")) > 1, "shared states were never needed"


def test_a_held_variable_is_a_regime_and_an_idle_machine_is_not():
    def run(seed, **constants):
        other = recording(seed + 50)["speed"]
        return recording(seed).assign(other=other).assign(**constants)

    usual = [run(seed) for seed in range(4)]
    held = [run(seed, other=0.1) for seed in (4, 5)]
    idle = [run(seed, other=0.0, position=500.0, speed=0.0, push=0.0) for seed in (4, 5)]
    assert regimes_of(usual + held, actions="push") == [[0, 1, 2, 3], [4, 5]]
    assert len(regimes_of(usual + idle, actions="push")) == 1


def test_mixed_arrays_with_a_chosen_reference_and_a_scrap():
    runs = [recording(seed, 120, 1 if seed < 5 else 4).to_numpy() for seed in range(8)]
    arrays = {
        "observations": np.array([run[:, 1:3] @ [[0.01, 0.02], [1, -1]] for run in runs]),
        "actions": np.array([run[:-1, 3:] for run in runs]),
        "length": np.array([2] + [120] * 7),
    }
    options = {"environment": "auto", "reference": "regime-2"}
    data, regimes = read_labelled(arrays, options, "auto", None, 0)
    assert data.schema.environments == ("regime-2", "regime-1")
    assert [[s.episode for s in one.stretches] for one in regimes] == [[5, 6, 7], [0, 1, 2, 3, 4]]


def test_a_column_called_auto_is_still_a_column():
    table = recording(0).assign(auto=np.repeat(["on", "off"], 100))
    for source in (table, whyworld.read(table, **AUTO)):
        data, regimes = read_labelled(source, AUTO, "auto", None, 0)
        assert data.schema.environments == ("off", "on") and not regimes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: whyworld.read(recording(0), **AUTO), "only `fit` finds regimes"),
        (lambda: whyworld.fit([recording(0).assign(auto=1), recording(1)], **AUTO), "has none"),
        (lambda: whyworld.fit(recording(0, 12), **AUTO), "too few rows"),
        (lambda: whyworld.fit(recording(0), method="dcdi", **AUTO), "steps in time"),
        (lambda: whyworld.fit(np.zeros((2, 9, 16, 16, 3), np.uint8), environment="auto"), "images"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(whyworld.WhyworldError, match=message):
        call()
