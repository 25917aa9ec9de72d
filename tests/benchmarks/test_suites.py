"""The suites, as a user types them."""

import json
import math

import pytest
from rig import recording
from whyworld_benchmarks.table import Table

from whyworld.cli import main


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
    printed = benchmark("recordings . --effort quick --set steps=0 --set gate_steps=0 --json")
    table = json.loads(printed.out)
    assert table["seeds"] == [101] and "Fitted the first two runs" in printed.err
    assert any(note.startswith("Skipped crazypad") for note in table["notes"])
    assert any(note.startswith("The part tep failed") for note in table["notes"])
    (ours,), (ridge,) = table["runs"]["whyworld"], table["runs"]["ridge"]
    changed = "tclab: held-out runs called changed, of 2"
    assert ours[changed] >= 1 and ridge[changed] == 1
    covered = "tclab: 90% intervals cover (%), 1 frame ahead"
    assert 30 < ours[covered] < 90 and ridge[covered] is None
    assert "DoWhy" in table["runs"]
    again = benchmark("recordings . --effort quick --set steps=0 --set gate_steps=0 --json")
    assert json.loads(again.out) == table and "tclab, seed 101: measured earlier" in again.err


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
        ("speed .", "Leave out the path"),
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
