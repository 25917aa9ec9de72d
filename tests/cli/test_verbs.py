"""The verbs, as a user types them."""

import json
import os
import subprocess
import sys
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import whyworld_benchmarks as benchmarks
from rig import quick, recording

from whyworld.cli import cache, main
from whyworld.data.options import ReadOptions


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


def test_fit_says_what_it_used_and_writes_a_model(run, logs):
    settings = [f"--set={key}={value}" for key, value in quick("rssm")["settings"].items()]
    printed = run(
        "fit", logs.runs, "-o", "m.safetensors", "--actions", "push", "--method", "rssm", *settings
    )
    assert "Observations: position, speed\nActions: push" in printed.err
    assert "the reference is normal" in printed.err and "Method: rssm" in printed.out
    assert json.loads(run("inspect", "m.safetensors", "--json").out)["settings"]["hidden"] == 4


def test_fit_notes_a_constant_action_and_a_copy_and_goes_on(run):
    data = recording(0)
    data.assign(idle=0.0, twin=data["speed"]).to_csv("odd.csv", index=False)
    settings = [f"--set={key}={value}" for key, value in quick("auto")["settings"].items()]
    printed = run("fit", "odd.csv", "-o", "m.safetensors", "--actions", "push,idle", *settings)
    assert "never change: idle" in printed.err
    assert "exact copies of each other: speed, twin" in printed.err
    edges = json.loads(run("graph", "m.safetensors", "--json").out)["edges"]
    assert "idle" not in {edge["from"] for edge in edges}


def test_simulate_then_inspect(run):
    run("simulate", "particles", "-o", "p.npz", "--set", "episodes=2", "--set", "interventions=0,3")
    assert np.load("p.npz")["observations"].shape == (4, 50, 12)
    assert json.loads(run("inspect", "p.npz", "--json").out)["reference"] == "undisturbed"
    assert "4 episodes of 50 frames" in run("inspect", "p.npz").out


def test_list(run):
    assert "multi-rssm" in run("list").out
    assert json.loads(run("list", "--json").out)["worlds"][0]["name"] == "particles"


def test_graph_in_every_form(run, model_file):
    graph = json.loads(run("graph", model_file, "--json").out)
    assert graph.keys() >= {"variables", "actions", "edges", "changes"}
    assert graph["edges"][0].keys() == {"from", "to", "confidence", "lag", "sign", "strength"}
    assert "push (+" in run("graph", model_file).out
    assert '"push" -> "speed"' in run("graph", model_file, "--dot").out
    assert 'source="push" target="speed"' in run("graph", model_file, "--graphml").out


def test_diagnose_exits_zero_on_a_change_and_scores_every_row(run, model_file, logs):
    result = json.loads(run("diagnose", model_file, logs.stiff, "--json", "--scores", "s.csv").out)
    assert result["verdict"] == "changed"
    assert result["mechanisms"][0].keys() >= {"variable", "changed", "score", "size", "onset"}
    assert result["episodes"][0].keys() >= {"file", "verdict", "mechanisms", "inputs"}
    scores = pd.read_csv("s.csv")
    assert set(scores) >= {"file", "row", "score", "changed", "position", "speed"}
    assert len(scores) == 260 and scores["changed"].max() == 1
    assert "Against soft" in run("diagnose", model_file, logs.runs, "--against", "soft").out


def test_adapt_then_predict(run, model_file, logs):
    run("adapt", model_file, logs.stiff, "-o", "new.safetensors", "--name", "repaired")
    forecast = ("predict", "new.safetensors", logs.stiff, "--context", 20, "--horizon", "1s")
    assert "Forecasting as: repaired" in run(*forecast, "-o", "out.npz").err
    assert "Forecasting as: soft" in run(*forecast, "-o", "out.csv", "--as", "soft").err
    assert np.load("out.npz")["observations"].shape == (1, 30, 2)
    table = pd.read_csv("out.csv")
    assert table["time"].iloc[-1] == pytest.approx(2.9) and table["forecast"].sum() == 10
    assert (table["speed_lower"] < table["speed"])[20:].all()


def test_encode_pads_ragged_episodes(run, model_file, logs):
    run("encode", model_file, logs.runs, "-o", "out.npz")
    run("encode", model_file, logs.runs, "-o", "out.csv")
    saved = np.load("out.npz")
    assert saved["variables"].shape == (3, 240, 2) and saved["length"].tolist() == [200, 220, 240]
    assert len(pd.read_csv("out.csv")) == 660


def test_evaluate_takes_several_horizons(run, model_file, logs):
    scoring = ("evaluate", model_file, logs.normal)
    result = json.loads(run(*scoring, "--horizon", "1,0.7s", "--horizon", "10", "--json").out)
    assert [one["horizon"] for one in result["forecasts"]] == [1, 7, 10]
    assert result["recovery"] is None
    assert "persistence" in run(*scoring).out


def test_demo_tells_its_story_and_keeps_its_files(run, monkeypatch):
    demo = import_module("whyworld.api.demo")
    monkeypatch.setattr(demo, "_EPISODES", {"training": 4, "changed": 2, "changed-later": 2})
    monkeypatch.setattr(demo, "_FIT", quick("vcd"))
    printed = run("demo", "--out", "kept").out
    assert "x4" in printed and "mechanisms of x1, y1, x2, y2" in printed
    assert "after adapting" in printed
    run(*printed.splitlines()[-2].split()[1:])
    assert "kept/report.html" in printed and "<h1>" in Path("kept/report.html").read_text("utf-8")


def test_benchmark_hands_over_its_options(run, monkeypatch):
    def suite(name, **options):
        return SimpleNamespace(to_dict=lambda: [name, *options["seeds"], *options["methods"]])

    monkeypatch.setattr(benchmarks, "run", suite, raising=False)
    printed = run("benchmark", "particles", "--seeds", "2", "--methods", "vcd,rssm", "--json")
    assert json.loads(printed.out) == ["particles", 0, 1, "vcd", "rssm"]


@pytest.mark.parametrize(
    "verb",
    [
        "inspect",
        "fit",
        "diagnose",
        "adapt",
        "encode",
        "predict",
        "evaluate",
        "report",
        "compare",
        "explore",
    ],
)
def test_every_verb_on_data_has_every_data_option(run, verb):
    text = run(verb, "--help").out
    flags = [f"--{one.name.replace('_', '-')} " for one in fields(ReadOptions)]
    assert [flag for flag in flags if flag not in text] == []


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit good.csv -o m.safetensors --observations position,sped", "sped"),
        ("fit text.csv -o m.safetensors --observations position,speed", "oops"),
        ("fit short.csv -o m.safetensors", "too few rows"),
        ("fit nowhere.csv -o m.safetensors", "nowhere.csv"),
        ("fit good.csv -o missing/m.safetensors", "no folder missing"),
        ("fit good.csv -o m.pkl", "must end in .safetensors"),
        ("fit good.csv -o m.safetensors --method magic", "no method 'magic'"),
        ("fit good.csv -o m.safetensors --effort heroic", "quick, normal, thorough"),
        ("fit good.csv -o m.safetensors --seed -1", "seed"),
        ("fit good.csv -o m.safetensors --set colour=red", "no setting 'colour'"),
        ("fit good.csv -o m.safetensors --set steps", "KEY=VALUE"),
        ("simulate mars -o d.npz", "no world 'mars'"),
        ("graph cut.safetensors", "damaged"),
        ("inspect cut.safetensors", "damaged"),
        ("graph good.csv", "not a whyworld model"),
        ("graph nowhere.safetensors", "no model file"),
        ("graph rig.safetensors --dot --json", "only one"),
        ("predict rig.safetensors other.csv -o out.npz", "speed"),
        ("diagnose rig.safetensors good.csv --against mars", "no environment 'mars'"),
        ("diagnose rig.safetensors good.csv --false-alarm 5", "between 0 and 1"),
        ("diagnose rig.safetensors good.csv --scores good.csv", "also an input"),
        ("adapt rig.safetensors good.csv -o rig.safetensors", "also an input"),
        ("adapt rig.safetensors good.csv --rows 0:2 -o m.safetensors", "too few rows"),
        ("encode rig.safetensors . -o good.csv", "also an input"),
        ("predict rig.safetensors good.csv -o out.npz --context 500", "shorter --context"),
        ("predict rig.safetensors good.csv -o out.npz --horizon soon", "neither a number"),
        ("predict rig.safetensors good.csv -o out.npz --as mars", "no environment 'mars'"),
        ("evaluate rig.safetensors good.csv --horizon 60s", "the longest has 200"),
        ("evaluate rig.safetensors good.csv --horizon 0", "must come to 1"),
        ("benchmark particles --seeds many", "--seeds takes"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(
    run, model_file, tmp_path, command, message
):
    good = recording(0)
    text = good.astype({"speed": object})
    text.loc[7, "speed"] = "oops"
    tables = {"good": good, "short": good[:10], "text": text, "other": good.drop(columns="speed")}
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    (tmp_path / "rig.safetensors").write_bytes(model_file.read_bytes())
    (tmp_path / "cut.safetensors").write_bytes(model_file.read_bytes()[:-100])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    printed = run(*command.split(), status=2)
    assert printed.out == "" and printed.err.count("Error: ") == 1
    assert message in printed.err.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_light_verbs_do_not_import_jax(model_file, logs, tmp_path):
    script = """
import sys
from whyworld.cli import main
model, data, output = sys.argv[1:]
simulate = ["simulate", "particles", "-o", output, "--set", "episodes=1"]
for command in (["--help"], ["list"], simulate, ["inspect", data], ["inspect", model]):
    try:
        main(command)
    except SystemExit as stop:
        assert stop.code == 0 and "jax" not in sys.modules, command
        assert command != ["--help"] or not {"numpy", "pydantic"} & sys.modules.keys()
"""
    arguments = [model_file, logs.runs, tmp_path / "p.npz"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


def test_a_forecast_imports_little_and_keeps_its_programs_privately(fitted, logs, tmp_path):
    # A model of equations compiles nothing.
    fitted("rssm").save(model_file := tmp_path / "network.safetensors")
    script = """
import sys
from whyworld.cli import main
try:
    main()
finally:
    assert not {"optax", "networkx", "scipy.special", "matplotlib"} & sys.modules.keys()
"""
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    arguments = ["predict", model_file, logs.normal, "-o", tmp_path / "forecast.csv"]
    environment["XDG_CACHE_HOME"] = str(tmp_path)
    subprocess.run([sys.executable, "-c", script, *arguments], env=environment, check=True)
    assert list((tmp_path / "whyworld").glob("*-cache"))
    assert (tmp_path / "whyworld").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("mode", "left"), [(0o700, ["new"]), (0o777, ["new", "old"])])
def test_the_cache_is_trimmed_and_is_not_used_if_others_can_write(
    mode, left, tmp_path, monkeypatch
):
    folder = tmp_path / "whyworld"
    folder.mkdir()
    folder.chmod(mode)
    for moment, name in enumerate(["old", "new"]):
        (folder / f"{name}-cache").write_bytes(bytes(10))
        os.utime(folder / f"{name}-cache", (moment, moment))
    monkeypatch.setattr(cache, "_MOST_BYTES", 15)
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    cache.keep_compiled_programs()
    assert sorted(path.name[:3] for path in folder.glob("*-cache")) == left
    assert ("JAX_COMPILATION_CACHE_DIR" in os.environ) == (mode == 0o700)


def test_the_module_runs_as_the_command():
    command = [sys.executable, "-m", "whyworld", "inspect", "nowhere.csv"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and result.stderr.startswith("Error: ")


def test_the_help_cuts_no_summary_short_and_brackets_an_optional_argument_once(run):
    assert "...\n" not in run("--help").out.partition("Commands:")[2]
    assert not any("[[" in run(verb, "--help").out for verb in ("compare", "watch", "benchmark"))
