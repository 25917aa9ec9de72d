"""The examples of a page, run in their order among tiny files of the names that they use.

Fits and simulations get the least budgets. CI runs the quick parts, and `make examples` all.
"""

import shutil
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from docs.examples import PAGES, ROOT, Command, examples
from rig import quick, recording
from systems import oven

import whyworld
from whyworld import catalogue, extend
from whyworld.cli import main
from whyworld.core.settings import Settings
from whyworld.core.storage.video import write_video
from whyworld.report.explore import server

ARM = {"position": "joint_1", "speed": "joint_2", "push": "torque_1"}
SMALL_WORLDS = {"episodes": 4, "length": 100, "run": 100, "independent": 100, "triplets": 0}


def write(name, table):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(name, index=False)


def arm(logs):
    for path in logs.runs.glob("*/*.csv"):
        write(Path("runs", path.relative_to(logs.runs)), pd.read_csv(path).rename(columns=ARM))
    for name in ("last-week", "later"):
        shutil.copytree("runs/normal", name)
    for name in ("today.csv", "live.csv", "plan.csv"):
        write(name, pd.read_csv(logs.stiff).rename(columns=ARM))


def fitted_arm(logs):
    arm(logs)
    whyworld.fit("runs", actions="torque_1", output="arm.safetensors")
    write("run.csv", recording(0, 5300))


def arm_and_clips(logs):
    arm(logs)
    film = {"observation": "images", "size": 24, "particles": 3, "interventions": 0}
    for number, episode in enumerate(whyworld.simulate("particles", settings=film).episodes):
        write(f"clips/run{number}.csv", pd.DataFrame(episode.actions, columns=["x", "y"]))
        write_video(Path(f"clips/run{number}.mp4"), episode.observations, 10)


def ovens(logs):
    looped = partial(oven, feedback=1.0, drive=0.3)
    model = whyworld.fit({"normal": [looped(seed) for seed in range(4)]}, actions="heater")
    model.save("oven.safetensors")
    for seed, name in enumerate(("today", "plan", "faulty")):
        write(f"{name}.csv", looped(seed, 200, gain=0.6 if name == "faulty" else 1))


def unlabelled(logs):
    for seed, stiffness in enumerate((1, 3, 1)):
        write(f"logs/{seed}.csv", recording(seed, 400, stiffness))


def machine(logs):
    random = np.random.default_rng(0)
    labels = {"gear": ["low", "high", "reverse"], "valve": ["on", "off"], "fan": [1, 2, 3]}
    labels = {name: random.choice(own, 30).repeat(10) for name, own in labels.items()}
    run = recording(0, 300)
    write("runs/a.csv", pd.DataFrame({"joint_1": (10 * run["speed"].cumsum()) % 360, **labels}))


def sensors(logs):
    run = recording(0, 400)
    np.savez("sensors.npz", observations=run[["position", "speed"]], actions=run[["push"]])


def cells(logs):
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    condition = np.repeat(["control", "drug", "both"], 100)
    a = a + 2 * (condition != "control")
    table = {"a": a, "b": b + a * (condition != "both"), "condition": condition}
    write("cells.csv", pd.DataFrame(table))


QUICK = {
    "index.md": [arm],
    "diagnosis.md": [fitted_arm],
    "monitoring.md#Watching a stream": [fitted_arm],
    "monitoring.md#Logs with no labels": [unlabelled],
    "forecasts.md#What if": [ovens],
}
SLOW = {
    "README.md": [arm_and_clips],
    "data.md": [machine],
    "extending.md": [],
    "forecasts.md": [ovens],
    "methods.md": [sensors, cells],
    "monitoring.md": [fitted_arm, unlabelled],
    "video.md": [],
    "worlds.md": [],
}
# Their commands need a second process, a robot's bag, or hours.
NOT_RUN = {"formats.md", "large-fits.md", "results.md"}


def test_every_page_with_examples_is_run():
    assert {page for page in PAGES if any(examples(page))} <= {*QUICK, *SLOW, *NOT_RUN}


@pytest.fixture
def in_brief(monkeypatch, tmp_path):
    """Budgets are small where an example leaves them open, and `explore` stops once it is ready."""
    parse = Settings.parse.__func__
    methods = {catalogue.method(name).recipe().settings: name for name in catalogue.METHODS}

    def with_budget(kind, values):
        if kind in methods:
            budget = quick(methods[kind])["settings"]
            values = {key: budget[key] for key in budget if key.endswith("steps")} | dict(values)
        elif kind.__module__.startswith("whyworld.worlds"):
            values = dict(values)
            for key in SMALL_WORLDS.keys() & kind.model_fields.keys():
                least = SMALL_WORLDS[key]
                values[key] = min(int(values.get(key, least)), 5 * least)
        return parse(kind, values)

    monkeypatch.setattr(Settings, "parse", classmethod(with_budget))
    monkeypatch.setattr(server, "serve", lambda playground, *_, **__: playground.overview())
    monkeypatch.syspath_prepend(ROOT / "examples/plugin")
    monkeypatch.chdir(tmp_path)
    yield
    catalogue._OUTSIDE_METHODS.registered.clear()
    catalogue._OUTSIDE_WORLDS.registered.clear()


@pytest.mark.parametrize(
    "page", [*QUICK, *(pytest.param(page, marks=pytest.mark.slow) for page in SLOW)]
)
def test_the_examples_of_a_page_run(page, logs, in_brief):
    for prepare in (QUICK | SLOW)[page]:
        prepare(logs)
    names = {"my_encoder": lambda frames: frames.reshape(*frames.shape[:-3], -1)[..., ::512] / 255}
    if page == "extending.md":
        # In place of `pip install`.
        extend.register_method("lasso", import_module("lasso_method").LASSO)
        extend.register_world("tanks", import_module("tank_world").TANKS)
    for example in examples(page):
        if not isinstance(example, Command):
            exec(example, names)
        elif example.alone:
            with pytest.raises(SystemExit, match=r"^0$"):
                main(example.words + ["--no-follow"] * (example.words[0] == "watch"))
