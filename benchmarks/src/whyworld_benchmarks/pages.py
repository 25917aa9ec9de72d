"""How long `report` and `explore` keep a user waiting, each started as a new command."""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

import whyworld
from whyworld.core.errors import SettingError
from whyworld_benchmarks.pendulum import POSITIONS, TORQUES, VELOCITIES
from whyworld_benchmarks.recordings.tep import normal_run
from whyworld_benchmarks.suite import (
    OURS,
    Columns,
    SuiteSettings,
    Trial,
    chosen_parts,
    split_settings,
    tabulate,
)
from whyworld_benchmarks.table import Figures, Plan, Table

_CLICKS = 50
_COMMAND = (sys.executable, "-m", "whyworld")
_SIMULATED = {
    "voronoi": ({"independent": 0, "triplets": 0}, {"changed": 2, "episodes": 2}),
    "particles": ({"observation": "images", "episodes": 200}, {"interventions": 9, "episodes": 8}),
}
"""The settings to fit on, and how the recordings to look at differ."""

_Case = Callable[[Trial, Path], tuple[whyworld.Model, Path]]
"""Given a folder to write in, a model and recordings of a change."""


def pages(plan: Plan) -> Table:
    own, settings = split_settings(plan, SuiteSettings)
    if plan.methods is not None:
        raise SettingError("This benchmark is of the default method. Leave out --methods.")
    cases: dict[str, _Case] = {world: partial(_simulated, world) for world in _SIMULATED}
    if plan.path is not None:
        cases["double_pendulum"] = partial(_pendulum, plan.path / "double_pendulum" / "builds")
        cases["tep"] = partial(_tep, plan.path / "tep")
    parts = {name: partial(_measure, cases[name]) for name in chosen_parts(own, cases)}
    read = [plan.path / name for name in ("double_pendulum", "tep")] if plan.path else []
    return tabulate("Reports and the page to explore", plan, own, settings, parts, folders=read)


def _simulated(world: str, trial: Trial, folder: Path) -> tuple[whyworld.Model, Path]:
    usual, changes = _SIMULATED[world]
    usual, path = {**usual, "system": trial.seed}, folder / "changed.npz"
    whyworld.simulate(world, seed=trial.seed + 1, settings=usual | changes, output=path)
    return trial.fit(world, trial.simulate(world, trial.seed, **usual)), path


def _pendulum(builds: Path, trial: Trial, folder: Path) -> tuple[whyworld.Model, Path]:
    normal = whyworld.read(builds / "A0", observations=POSITIONS + VELOCITIES, actions=TORQUES)
    return trial.fit("all of A0", normal), builds / "C0"


def _tep(runs: Path, trial: Trial, folder: Path) -> tuple[whyworld.Model, Path]:
    return trial.fit("d00.dat", normal_run(runs)), runs / "d04_te.dat"


def _measure(case: _Case, trial: Trial) -> Columns:
    with tempfile.TemporaryDirectory() as name:
        model, data = case(trial, Path(name))
        saved, page = Path(name, "model.safetensors"), Path(name, "report.html")
        model.save(saved)
        started = time.perf_counter()
        command = [*_COMMAND, "report", saved, data, "-o", page]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        figures: Figures = {
            "report, seconds": round(time.perf_counter() - started, 1),
            "report, MB": round(page.stat().st_size / 1e6, 2),
        }
        return {OURS: figures | _clicks(saved, data, np.random.default_rng(trial.seed))}


def _clicks(model: Path, data: Path, random: np.random.Generator) -> Figures:
    """Each click goes to a new moment and moves a variable, so that nothing is cached."""
    command, started = [*_COMMAND, "explore", model, data, "--no-browser"], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            address = next(word for word in server.stdout.readline().split() if "://" in word)
            connection = http.client.HTTPConnection(urlsplit(address).netloc)
            token = address.partition("token=")[2]
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            connection.request("GET", "/api/overview", headers=headers)
            overview, ready = json.load(connection.getresponse()), time.perf_counter() - started
            first, waits = overview["variables"][0], []
            for frame in random.integers(overview["episodes"][0]["frames"], size=_CLICKS).tolist():
                value = random.uniform(first["lowest"], first["highest"])
                body = json.dumps({"episode": 0, "frame": frame, "values": {0: value}}).encode()
                started = time.perf_counter()
                connection.request("POST", "/api/forecast", body, headers)
                assert "forecast" in json.load(connection.getresponse())
                waits.append(1000 * (time.perf_counter() - started))
        finally:
            server.terminate()
    return {
        "explore, seconds to start": round(ready, 1),
        "explore, median click (ms)": round(float(np.median(waits))),
        f"explore, slowest of {_CLICKS} clicks (ms)": round(max(waits)),
    }
