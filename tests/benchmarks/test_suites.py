"""The suites, as a user types them."""

import json
import math
import sys

import numpy as np
import pandas as pd
import pytest
from filming import filmed
from rig import recording
from scipy.signal import lfilter
from whyworld_benchmarks.camera.effects import EFFECTS
from whyworld_benchmarks.table import Table
from whyworld_benchmarks.video import costs

from whyworld.cli import main

_QUICKLY = "--effort quick --set steps=0 --set gate_steps=0 --json"


@pytest.fixture
def benchmark(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def benchmark(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["benchmark", *line.split()])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return benchmark


def test_recordings_measures_the_parts_that_are_there(benchmark, tmp_path):
    (tmp_path / "tep").mkdir()
    folder = tmp_path / "tclab/notre_dame"
    folder.mkdir(parents=True)
    names = {"position": "T1", "speed": "T2", "push": "Q1"}
    for seed, name in enumerate(["a_run_1", "a_run_2", "b_run_1", "b_run_2", "a_run_3", "stiff"]):
        log = recording(seed, 300, stiffness=6 if name == "stiff" else 1).rename(columns=names)
        log.assign(Q2=0).to_csv(folder / f"{name}.csv", index=False)
    printed = benchmark(f"recordings . {_QUICKLY}")
    table = json.loads(printed.out)
    assert table["seeds"] == [101] and "Fitted the first two runs" in printed.err
    assert any(note.startswith("Skipped crazypad") for note in table["notes"])
    assert any(note.startswith("The part tep failed") for note in table["notes"])
    (ours,), (ridge,) = table["runs"]["whyworld"], table["runs"]["ridge"]
    changed = "tclab: held-out runs called changed, of 2"
    assert ours[changed] >= 1 and ridge[changed] == 1
    assert "DoWhy" in table["runs"]
    again = benchmark(f"recordings . {_QUICKLY}")
    assert json.loads(again.out) == table and "tclab, seed 101: measured earlier" in again.err


def test_graphs_scores_each_file_beside_the_peers_that_are_asked_for(benchmark, tmp_path):
    folder = tmp_path / "graphs/netsim"
    folder.mkdir(parents=True)
    recording(0, 300).drop(columns="time").to_csv(folder / "rig.csv", index=False)
    (folder / "rig.truth").write_text("cause,effect\npush,speed\nspeed,position\nposition,speed\n")
    (folder / "other.csv").write_text("left out")
    line = f"graphs . {_QUICKLY} --set files=rig --set peers="
    runs = json.loads(benchmark(line + "Granger").out)["runs"]
    assert list(runs) == ["whyworld", "Granger"]
    assert all(run["netsim: rig, F1"] > 0.7 for (run,) in runs.values())
    assert runs["Granger"][0]["netsim: rig, AUROC"] == 1
    assert list(json.loads(benchmark(line + "none").out)["runs"]) == ["whyworld"]
    stopped = json.loads(benchmark(line + "Granger --set peer_seconds=0.001").out)["runs"]
    assert stopped["Granger"][0]["netsim: rig, F1"] is None
    assert stopped["Granger"][0]["netsim: rig, stopped with no answer after (s)"] is not None


def test_forecasts_simulates_a_test_file_and_scores_windows_of_it(benchmark, tmp_path):
    folder = tmp_path / "forecasts/tanks"
    folder.mkdir(parents=True)
    for seed, name in enumerate(["train", "test"]):
        u, noise = np.random.default_rng(seed).normal(size=(2, 400))
        y = lfilter([0, 1], [1, -0.8], u + 0.05 * noise)
        pd.DataFrame({"u": u, "y": y}).to_csv(folder / f"{name}.csv", index=False)
    runs = json.loads(benchmark(f"forecasts . {_QUICKLY}").out)["runs"]
    # The noise alone leaves 0.05 / 0.6, so a smaller error has seen the answers.
    for name in ("whyworld", "linear ARX", "cubic NARX"):
        assert 0.07 < runs[name][0]["tanks: RMSE (V)"] < 0.12
    (ours,) = runs["whyworld"]
    assert 0.7 < ours["recordings/tanks: ratio to the best of the others, 50 ahead"] < 1.2
    assert 75 < ours["recordings/tanks: 90% intervals cover (%), 1 to 50 ahead"] < 99


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_video_measures_a_whole_fit_and_leaves_no_frames_behind(benchmark, monkeypatch, tmp_path):
    small = costs.WORLDS["particles"] | {"episodes": 6, "size": 48}
    monkeypatch.setitem(costs.WORLDS, "particles", small)
    printed = benchmark(f"video --seeds 1 --set parts=cost*particles {_QUICKLY}")
    runs = json.loads(printed.out)["runs"]
    figures = {column: run["cost of particles: fit"] for column, (run,) in runs.items()}
    assert (figures["frames"], figures["variables"]) == (300, 8)
    assert figures["CPU seconds"] > 0 and 0.05 < figures["GB"] < 4
    assert not [*tmp_path.rglob("*.npz")]


def test_each_camera_effect_alters_the_frames_a_little_and_in_its_own_way():
    clip = filmed(0, 20)[0]
    altered = [alter(clip, np.random.default_rng(0)) for alter in EFFECTS.values()]
    gaps = [np.abs(frames.astype(float) - clip).mean() for frames in altered]
    assert {(frames.shape, frames.dtype) for frames in altered} == {(clip.shape, clip.dtype)}
    assert gaps[0] == 0 and len(set(gaps)) == 8 and 1 < min(gaps[1:]) <= max(gaps) < 20


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recordings", "faults/petshop, tep, crazypad, double_pendulum, tclab"),
        ("recordings . --set parts=tep", "holds none"),
        ("recordings . --methods rssm", "Leave out --methods"),
        ("interactions .", "Leave out the path"),
        ("interactions --set variables=1", "variables=1 is not allowed"),
        (
            "interactions --methods biscuit-nf --set relaxation=soft",
            "relaxation=soft is not allowed",
        ),
        ("baselines .", "Leave out the path"),
        ("baselines --set episodes=1", "episodes=1 is not allowed"),
        ("baselines --methods ivae --set action_penalty=1", "no setting 'action_penalty' of ivae"),
        ("theory .", "Leave out the path"),
        ("theory --set steps=3", "the only setting is parts"),
        ("theory --methods dms --set parts=ivae*", "no problem for the method 'dms'"),
        ("scale .", "Leave out the path"),
        ("pixels .", "Leave out the path"),
        ("pixels --set parts=kitchen", "There is no part 'kitchen'"),
        ("ablations --set interventions=1", "not seen in training"),
        ("ablations --set parts=relaxation* --methods vcd", "suits vcd"),
        ("ablations --set relaxation=tanh", "is a part here"),
        ("speed . --set parts=command-fit", "Leave out the path"),
        ("speed --set parts=command-tep", "a folder that holds any of: tep"),
        ("camera --set parts=apple", "give the folder that holds"),
        ("video --set parts=leaf,g1", "give the folder that holds g1"),
        ("graphs .", "graphs/lorenz96"),
        ("graphs . --set peers=oracle", "There is no part 'oracle'"),
        ("forecasts . --set parts=tanks,recordings", "forecasts/tanks, faults/air_handler"),
        ("forecasts . --methods rssm", "Leave out --methods"),
        ("speed --methods vcd", "Choose with --set parts"),
        ("changes .", "Leave out the path"),
        ("changes --set parts=healthy,sick", "There is no part 'sick'"),
        ("changes --set step=3", "There is no setting 'step'"),
        ("changes --set steps=-1", "steps=-1 is not allowed"),
        ("changes --methods lstm", "There is no method 'lstm'"),
        ("changes --set peers_python=nowhere/python", "is not a program"),
        ("control --methods rssm", "Leave out --methods"),
    ],
)
def test_mistakes_are_caught_before_any_work(benchmark, line, message):
    assert message in " ".join(benchmark(line, status=2).err.split())


def test_a_table_shows_ranges_gaps_and_notes():
    runs = {"a": [{"x": 1.0}, {"x": 2.0}, {"x": math.inf}], "b": 3 * [{"x": None}]}
    table = Table("Title", [1, 2, 3], runs, {}, ["A note."])
    assert str(table).endswith("x  2 (1 to inf)  not applicable\n\nA note.")
    assert table.to_dict()["runs"]["a"][2] == {"x": None}
