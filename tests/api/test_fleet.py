"""A fleet gives each machine a model and a verdict, whatever the other machines do."""

import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from rig import quick, recording

import whyworld
from whyworld.api.fleet.excerpts import LAYOUT
from whyworld.api.fleet.jobs import Job
from whyworld.api.fleet.machines import content_of, machines_in
from whyworld.api.fleet.names import file_stem
from whyworld.api.fleet.processes import in_processes
from whyworld.cli import main
from whyworld.data.options import ReadOptions

FORMULA = "=1+1/../A"
STIFFNESS = {"007": 1, "7": 4, FORMULA: 1}
FIT = {"actions": "push", "effort": "quick", "settings": quick("auto")["settings"]}


def interleaved(logs):
    table = pd.concat(log.assign(unit=name) for name, log in logs.items())
    return table.sort_values("time", kind="stable")


def verdicts(ranking):
    return [(row["machine"], row["verdict"]) for row in ranking.machines]


@pytest.fixture(scope="module")
def fitted_fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    logs = {name: recording(seed, 400, STIFFNESS[name]) for seed, name in enumerate(STIFFNESS)}
    logs["broken"] = recording(0, 400).astype({"speed": object})
    logs["broken"].loc[5, "speed"] = "#ERR"
    interleaved(logs).to_csv(folder / "history.csv", index=False)
    fleet = whyworld.Fleet(folder / "models", workers=1)
    return folder, logs, fleet.fit(folder / "history.csv", each="unit", **FIT)


@pytest.fixture
def site(fitted_fleet, tmp_path, monkeypatch):
    """A copy of the models, in the working folder."""
    folder, logs, ranking = fitted_fleet
    shutil.copytree(folder / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    fleet = whyworld.Fleet("models", workers=1)
    return SimpleNamespace(history=folder / "history.csv", logs=logs, first=ranking, fleet=fleet)


@pytest.fixture
def command(capsys):
    def command(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return command


def test_one_bad_machine_comes_first_and_the_others_get_models(site):
    bad, *good = site.first.machines
    assert (bad["machine"], bad["verdict"], bad["model"]) == ("broken", "failed", None)
    assert f"{site.history}[broken], row 5" in bad["error"] and bad["error"] in str(site.first)
    assert {(row["verdict"], row["frames"], row["variables"]) for row in good} == {
        ("fitted", 400, 2)
    }
    assert set(site.fleet.machines) == set(STIFFNESS)
    assert site.fleet.model(FORMULA).variables == ["position", "speed"]
    written = pd.read_csv("models/fit.csv", dtype=str)
    assert set(written["machine"]) == {"broken", "007", "7", f"'{FORMULA}"}
    assert all(Path("models", name).is_file() for name in written["model"].dropna())


def test_a_rerun_does_only_what_changed_failed_or_was_lost(site, monkeypatch):
    asked = []

    def fit(data, **_):
        asked.append(len(pd.read_csv(data[0], sep=";")))
        raise RuntimeError("a bug")

    def tried(**changed):
        asked.clear()
        return site.fleet.fit(site.history, each="unit", **FIT | changed), len(asked)

    monkeypatch.setattr(whyworld, "fit", fit, raising=False)
    again, count = tried()
    assert (again.reused, count) == (3, 1) and again.machines[1:] == site.first.machines[1:]
    assert again.machines[0]["error"] == "RuntimeError: a bug"
    with Path("models/7.safetensors").open("ab") as file:
        file.write(b"damage")
    assert verdicts(tried()[0])[:2] == [("7", "failed"), ("broken", "failed")]
    with pytest.raises(whyworld.DataError, match="No machine has a result"):
        tried(seed=1)
    assert len(asked) == 4 and site.fleet.model("007").variables


def test_each_machine_is_judged_by_its_own_model_and_the_worst_comes_first(site, command):
    today = {"007": recording(7, 200, 2), "7": recording(8, 200, 4), FORMULA: recording(9, 200, 4)}
    interleaved(today | {"new": recording(1)}).to_csv("today.csv", index=False)
    line = "diagnose models today.csv --each unit --workers 1 -o results --json"
    first = json.loads(command(line).out)
    expected = [(FORMULA, "changed"), ("007", "changed"), ("new", "failed"), ("7", "unchanged")]
    assert verdicts(SimpleNamespace(**first)) == expected
    alone = site.fleet.model("007").diagnose(today["007"])
    assert first["machines"][1]["score"] == pytest.approx(alone.mechanisms[0]["score"], rel=1e-3)
    assert first["machines"][1]["changed"] == ", ".join(alone.changed)
    with Path("results/007.diagnose.json").open() as file:
        assert json.load(file)["result"]["episodes"][0]["file"].endswith("/today.csv[007]")

    interleaved({"7": today["7"], FORMULA: recording(9, 200)}).to_csv("today.csv", index=False)
    second = json.loads(command(line).out)
    assert second["reused"] == 1
    assert [row["verdict"] for row in second["machines"]] == ["no data", "unchanged", "unchanged"]


def test_a_backtest_of_a_folder_of_machines_counts_each_ones_mistakes(site, command):
    files = {"good/007/a": 1, "good/007/b": 1, "bad/007/a": 4, "good/7": 4, "bad/7": 4}
    for seed, (name, stiffness) in enumerate(files.items(), 20):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        recording(seed, 200, stiffness).to_csv(f"{name}.csv", index=False)
    line = "backtest models --healthy good --faulty bad --culprits culprits.json --workers 1 --json"
    for culprits, first in ((["speed"], 1), ({"a.csv": ["position"]}, 0)):
        with Path("culprits.json").open("w") as file:
            json.dump({"007": culprits}, file)
        wrong, absent, right = json.loads(command(line).out)["machines"]
        assert (wrong["machine"], wrong["verdict"], wrong["missed"]) == ("7", "wrong", 1)
        assert (absent["machine"], absent["verdict"]) == (FORMULA, "no data")
        assert (right["verdict"], right["healthy"], right["culprit_first"]) == ("right", 2, first)


def test_dataframes_name_their_machines_by_a_column_an_index_or_a_mapping(site):
    today = {"007": recording(7, 200), "7": recording(8, 200)}
    table = interleaved(today)
    expected = [("7", "changed"), (FORMULA, "no data"), ("007", "unchanged")]
    assert verdicts(site.fleet.diagnose(table, each="unit")) == expected
    assert verdicts(site.fleet.diagnose(table.set_index("unit"), each="unit")) == expected
    assert verdicts(site.fleet.diagnose(today)) == expected


def test_a_machines_rows_are_read_as_they_would_be_in_a_file_of_their_own(tmp_path, capsys):
    rows = [
        (run, 10 * t, f"{t % 7},25", "on" if t % 3 else "off")
        for run in ("1.1", "1.10")
        for t in range(30)
    ]
    alone = ["run|time|level|valve", "|ms|V|", *("|".join(map(str, row)) for row in rows)]
    shared = [f"{alone[0]}|unit", f"{alone[1]}|", f"{alone[2]}|"]
    shared += [line for row in alone[2:] for line in (f"{row}|a", f"{row.replace(',25', '?')}|b")]
    for name, text in (("alone", alone), ("shared", shared)):
        (tmp_path / f"{name}.csv").write_text("\n".join(text), "utf-16")
    options = {"episode": "run", "separator": "|", "encoding": "utf-16", "decimal": ","}
    (own,) = machines_in(tmp_path / "shared.csv", "unit", ReadOptions(**options))["a"]
    assert "1 row without a machine" in capsys.readouterr().err
    expected = whyworld.read(tmp_path / "alone.csv", **options)
    found = whyworld.read(own.excerpt().write(tmp_path / "worker"), **options | LAYOUT)
    assert found.schema == expected.schema and found.schema.step == pytest.approx(0.01)
    assert len(found) == 2
    for ours, theirs in zip(found.episodes, expected.episodes, strict=True):
        np.testing.assert_array_equal(ours.observations, theirs.observations)


@pytest.mark.parametrize("clock", [pd.to_timedelta, pd.to_datetime])
def test_the_clock_of_a_parquet_table_survives_the_split(tmp_path, clock):
    pytest.importorskip("pyarrow")
    table = interleaved({1: recording(0, 50), 2: recording(1, 50)})
    table.assign(time=clock(table["time"], unit="s")).to_parquet(
        tmp_path / "a.parquet", index=False
    )
    (own,) = machines_in(tmp_path, "unit", ReadOptions())["2"]
    found = whyworld.read(own.excerpt().write(tmp_path / "worker"), **LAYOUT)
    assert found.schema.step == pytest.approx(0.1) and found.frames == 50


def test_a_folder_counts_as_changed_by_its_content_and_not_by_its_dates(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    before = content_of(tmp_path)
    os.utime(tmp_path / "a.csv", (0, 0))
    assert content_of(tmp_path) == before
    (tmp_path / "a.csv").write_text("x\n2\n")
    os.utime(tmp_path / "a.csv", (0, 0))
    assert content_of(tmp_path) != before


def test_file_names_are_safe_and_distinct_even_where_case_is_ignored():
    names = ["pump", "Pump", "PUMP", "a/b", "a\\b", "a b", "a-b", "..", ".", "-o", "con", "nul.x"]
    names += ["é", "e\u0301", "泵", "a\0", "a\n", "\udcff", "x" * 300, "x" * 301, file_stem("Pump")]
    stems = [*map(file_stem, names)]
    assert stems[0] == "pump" and "con" not in stems
    assert len({stem.casefold() for stem in stems}) == len(names)
    assert all(re.fullmatch(r"\w[\w+-]{0,99}", stem, re.ASCII) for stem in stems)


def test_a_machine_that_kills_its_process_fails_alone():
    class Fatal:
        def __iter__(self):
            os._exit(1)

    class Reporter:
        def __iter__(self):
            raise whyworld.DataError(f"{os.getpid()} {os.environ['OPENBLAS_NUM_THREADS']}")

    def job_of(machine):
        return Job("fit", machine, Fatal() if machine == "3" else Reporter(), {}, None)

    outcomes = [*in_processes(map(str, range(30)), job_of, 2)]
    errors = {one.machine: one.error for one in outcomes}
    assert len(outcomes) == len(errors) == 30 and "process died" in errors.pop("3")
    processes, threads = map(set, zip(*(error.split() for error in errors.values()), strict=True))
    # Two before its death in the pool, two before its death alone, and two after.
    assert threads == {"1"} and len(processes) <= 6 and str(os.getpid()) not in processes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit HISTORY --each unit -o m.safetensors", "Name a folder"),
        ("fit HISTORY --each units -o m", "Did you mean 'unit'"),
        ("fit HISTORY --each unit -o m --set stepz=1", "no setting 'stepz'"),
        ("fit HISTORY --each unit -o m --resume", "--resume is for one model"),
        ("fit HISTORY --each unit -o m --workers 0", "from 1"),
        ("fit HISTORY --each unit -o m --workers 2 --scheduler x", "Leave out --workers"),
        ("fit HISTORY -o m.safetensors --workers 2", "--workers is for a fleet"),
        ("fit . --fleet -o m", "would lie among the recordings"),
        ("fit empty --fleet -o m", "No machine was found"),
        ("fit nowhere --fleet -o m", "There is no file or folder"),
        ("diagnose empty HISTORY --each unit", "holds no models"),
        ("diagnose models HISTORY", "name the machines with --each"),
        ("diagnose models HISTORY --each unit --scores s.csv", "--scores is for one model"),
    ],
)
def test_mistakes_are_caught_before_any_machine_is_tried(site, command, line, message):
    Path("empty").mkdir()
    printed = command(line.replace("HISTORY", str(site.history)), status=2)
    assert message in " ".join(printed.err.split()) and not Path("m").exists()
