"""The example plug-in, installed or registered as a user would."""

import json
import tomllib
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import whyworld
from whyworld import catalogue, extend
from whyworld.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    """Writes the metadata that pip would, and forgets what a test registers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.syspath_prepend(tmp_path)

    def install(name, groups):
        folder = tmp_path / f"{name.replace('-', '_')}-1.0.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        sections = (
            f"[{group}]\n" + "".join(f"{key} = {value}\n" for key, value in points.items())
            for group, points in groups.items()
        )
        (folder / "entry_points.txt").write_text("".join(sections))
        monkeypatch.syspath_prepend(tmp_path)
        return folder / "entry_points.txt"

    yield install
    catalogue._OUTSIDE_METHODS.registered.clear()
    catalogue._OUTSIDE_WORLDS.registered.clear()


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


def test_the_installed_example_serves_the_verbs_and_its_models_need_it(install, run):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    points = install(project["name"], project["entry-points"])
    listed = run("list").out
    assert "from whyworld-example" in listed and "world tanks" in listed and "leak=0" in listed
    run("simulate tanks -o normal.npz")
    run("simulate tanks -o leak.npz --seed 1 --set leak=0.5")
    run("fit normal.npz -o m.safetensors --method lasso")
    recovery = json.loads(run("evaluate m.safetensors normal.npz --horizon 1 --json").out)[
        "recovery"
    ]
    assert recovery["edges"] == {"right": 5, "missed": 0, "false": 0}
    assert recovery["action_edges"] == {"right": 1, "missed": 0, "false": 0}
    diagnosis = json.loads(run("diagnose m.safetensors leak.npz --json").out)
    assert [one["variable"] for one in diagnosis["mechanisms"] if one["changed"]] == ["tank3"]
    model = whyworld.load("m.safetensors")
    assert model.adapt("leak.npz").environments == ["normal", "leaking"]

    points.unlink()
    assert "'lasso', which is not installed" in run("graph m.safetensors", status=2).err
    assert "Method: lasso" in run("inspect m.safetensors").out

    recipe = import_module("lasso_method").LASSO
    extend.register_method("lasso", recipe)
    assert whyworld.load("m.safetensors").graph().to_dict() == model.graph().to_dict()
    extend.register_method("lasso", replace(recipe, parts={}), replace=True)
    assert "does not list" in run("graph m.safetensors", status=2).err
    with pytest.raises(whyworld.OutputError, match=r"LinearPrior.*recipe's `parts`"):
        model.save("again.safetensors")


def test_the_example_method_enters_a_benchmark(run):
    extend.register_method("lasso", import_module("lasso_method").LASSO)
    sizes = "--set episodes=4 --set run=200 --set interventions=0 --set lasso.steps=50"
    line = f"benchmark particles --methods lasso --seeds 1 --effort quick {sizes} --json"
    result = json.loads(run(line).out)
    (figures,) = result["runs"]["lasso"]
    # The twelve columns span the eight variables, but principal components do not unmix them.
    assert figures["variables"] == 8 and 0.3 < figures["MCC"] < 0.95
    again = run(line)
    assert json.loads(again.out) == result and "measured earlier" in again.err


def test_a_registered_world_is_simulated_and_bad_entries_are_refused():
    tanks = import_module("tank_world").TANKS
    extend.register_world("mine", tanks, "three tanks")
    first, second = (whyworld.simulate("mine", settings={"tanks": 4}) for _ in range(2))
    np.testing.assert_array_equal(first.episodes[0].observations, second.episodes[0].observations)
    assert len(first.schema.observations) == 4 and "mine: three tanks" in str(whyworld.list())
    for name, world, message in [
        ("mine", tanks, "already a world"),
        ("voronoi", tanks, "has its own"),
        ("gym", tanks, "has its own"),
        ("My world", tanks, "cannot be called"),
        (None, tanks, "cannot be called"),
        ("other", print, "extend.Simulator"),
        ("other", replace(tanks, settings=dict), "extend.Settings"),
    ]:
        with pytest.raises(whyworld.SettingError, match=message):
            extend.register_world(name, world)
    with pytest.raises(whyworld.SettingError, match="has its own"):
        extend.register_method("auto", import_module("lasso_method").LASSO, replace=True)


def test_faulty_plug_ins_are_named_and_harm_nothing_else(install, run):
    # Dask imports it, and it then answers for the standard library with classes of its own.
    pytest.importorskip("importlib_metadata")
    worlds = {"twice": "tank_world:TANKS", "particles": "tank_world:TANKS", "lost": "absent:X"}
    install("one", {"whyworld.worlds": worlds})
    install("two", {"whyworld.worlds": {"twice": "tank_world:TANKS"}})
    printed = run("list")
    assert "springs" in printed.out and "twice" not in printed.out
    assert "its own world 'particles'" in printed.err and "'lost' cannot be" in printed.err
    assert "Several packages" in run("simulate twice -o d.npz", status=2).err
    assert "No module named 'absent'" in run("simulate lost -o d.npz", status=2).err


def test_every_public_name_exists():
    assert all(getattr(extend, name).__name__ == name for name in extend.__all__)
