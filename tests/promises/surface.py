"""The public surface as it is now, and as `surface.txt` promises it. Run this to record additions.

Nothing here removes a line from the record.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import re
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Literal, get_args, get_origin

import numpy as np
import pandas as pd
import typer
import whyworld_benchmarks as benchmarks
from promises.saved import CONTEXT, FOLDER, MODEL, input_of
from rig import recording
from whyworld_benchmarks.table import Table

import whyworld
from whyworld import catalogue, extend
from whyworld.api.demo import Demo
from whyworld.api.fitted import LAYOUTS
from whyworld.api.manifest import Manifest
from whyworld.api.scoring.arrays import Scores
from whyworld.cli import app
from whyworld.core.schema import Schema
from whyworld.data.options import ReadOptions
from whyworld.data.trajectories import Episode
from whyworld.report.explore.protocol import Question
from whyworld.report.explore.server import application

ROOT = Path(__file__).parents[2]
RECORD = Path(__file__).with_name("surface.txt")
HEADER = """\
# What programs may rely on. A line is never removed or changed, and `make promises` adds new ones.
# An argument that may be given by position has its place before it. In JSON, [] is each entry of a
# list, and * is a name from the data. The example table has the columns position and speed.
"""
# The keys of these objects are the user's names. Those of `settings` are recorded with each method.
BY_NAME = {"changes", "controller_changes", "labels", "angles", "columns", "do", "environments"}
BY_NAME |= {"settings", "runs", "details", "published", "versions", "not_applicable"}


def arguments(function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, one in enumerate(parameters, 1):
        text = re.sub(r" at 0x\w+", "", str(one.replace(annotation=one.empty)))
        by_position = one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
        yield f"{place}: {text}" if by_position else text


def members(name, thing):
    """Of a class or an instance, but for what it inherits from other libraries."""
    kind = thing if isinstance(thing, type) else type(thing)
    own = set() if kind is thing else set(getattr(thing, "__dict__", ()))
    for base in kind.__mro__:
        if base.__module__.startswith("whyworld"):
            own |= {*vars(base), *inspect.get_annotations(base)}
    for member in sorted(one for one in own if not one.startswith(("_", "model_"))):
        yield f"python {name}", member
        if inspect.isroutine(function := getattr(kind, member, None)) and callable(function):
            yield from ((f"python {name}.{member}()", one) for one in arguments(function))


def python_names():
    for module in (whyworld, extend):
        for name in module.__all__:
            yield f"python {module.__name__}", name
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            if isinstance(thing, type):
                yield from members(path, thing)
            # Users make a method's parts themselves, and are handed the library's.
            if inspect.isfunction(thing) or module is extend:
                yield from ((f"python {path}()", one) for one in arguments(thing))
    arrays = {one.name for one in dataclasses.fields(Episode)} & {"observations", "actions"}
    yield from (("python whyworld.Trajectories.episodes[]", one) for one in arrays)
    yield from (("python **options", one.partition(": ")[2]) for one in arguments(ReadOptions))


def command_line():
    root = typer.main.get_command(app)
    shared = {one.name for one in dataclasses.fields(ReadOptions)}

    def described(command):
        places = (one for one in command.params if one.param_type_name == "argument")
        for place, one in enumerate(places, 1):
            name = one.metavar if one.required else f"[{one.metavar}]"
            yield f"{place}: {name}" + " ..." * (one.nargs < 0)
        for one in command.params:
            if one.param_type_name == "option":
                default = "" if one.default is None or one.is_flag else f"={one.default}"
                suffix = default + " ..." * one.multiple + " (required)" * one.required
                yield from (flag + suffix for flag in (*one.opts, *one.secondary_opts))

    data = {
        one for one in described(root.commands["inspect"]) if one[2:].removesuffix(" ...") in shared
    }
    yield from (("command DATA OPTIONS", one) for one in data)
    yield from (("command whyworld", one) for one in (*described(root), *root.commands))
    for verb, command in root.commands.items():
        own = set(described(command))
        own = own - data | {"DATA OPTIONS"} if data <= own else own
        yield from ((f"command whyworld {verb}", one) for one in own)
    yield from (("command whyworld benchmark SUITE", one) for one in benchmarks._SUITES)


def choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return [choice for one in get_args(annotation) for choice in choices(one)]


def settings():
    kinds = {f"method {name}": one.recipe().settings for name, one in catalogue.METHODS.items()}
    kinds |= {f"world {name}": one.settings() for name, one in catalogue.WORLDS.items()}
    for owner, kind in kinds.items():
        for key, field in kind.model_fields.items():
            for one in [f"{key}={choice}" for choice in choices(field.annotation)] or [key]:
                yield f"settings of the {owner}", one


def installation():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    yield from (("extras", one) for one in project["optional-dependencies"])


def routes():
    for route in application(None).routes:
        for method in getattr(route, "methods", ["GET"]):
            yield "routes of explore", f"{method} {route.path or '/'}"
    yield from (("routes of explore", f"POST /api/forecast {one}") for one in Question.model_fields)


def model_file():
    for name, layout in LAYOUTS.items():
        yield from ((f"saved {name}", one) for one in layout.attributes)
    yield from (("saved manifest", one) for one in Manifest.model_fields)
    yield from (("saved manifest", f"data.{one}") for one in Schema.model_fields)


def keys(value, path=""):
    if isinstance(value, list):
        for one in value:
            yield from keys(one, f"{path}[]")
    elif isinstance(value, dict) and path.rpartition(".")[2] in BY_NAME:
        for one in value.values():
            if path.endswith(("columns", "environments")):
                yield from keys(one, f"{path}.*")
    elif isinstance(value, dict):
        for key, one in value.items():
            yield (own := f"{path}.{key}".lstrip("."))
            yield from keys(one, own)


def printed(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        app([str(word) for word in words], standalone_mode=False)
    return output.getvalue()


def saved(name):
    return FOLDER / name / MODEL, input_of(FOLDER / name)


def json_keys(folder):
    """Several models answer, since some keys appear only with contacts, regimes or images."""
    rig, stiff, truth = saved("auto")[0], folder / "stiff.csv", folder / "truth.npz"
    run = recording(5, 260, 4)
    run.assign(time=pd.to_datetime(run["time"], unit="s")).to_csv(stiff, index=False)
    world = {"particles": 3, "observation": "state", "interventions": "0,3", "episodes": 4}
    whyworld.simulate("particles", settings=world, output=truth)
    forecast, found = ("--context", CONTEXT, "-o", folder / "forecast.npz"), folder / "found.npz"
    asked = [
        ("list",),
        ("inspect", stiff),
        ("inspect", truth),
        ("inspect", saved("auto-kinds")[1], "--kinds", "gear=category"),
        ("inspect", saved("auto-regimes")[0]),
        ("graph", saved("auto-contacts")[0]),
        ("graph", saved("auto-networks")[0]),
        ("diagnose", rig, stiff, "--scores", folder / "scores.csv"),
        ("encode", saved("auto-contacts")[0], truth, "-o", found),
        ("predict", *saved("auto"), *forecast, "--do", "push=0"),
        ("predict", *saved("auto"), "--context", CONTEXT, "-o", folder / "forecast.csv"),
        ("evaluate", saved("auto-contacts")[0], truth, "--horizon", 1),
        ("score", found, truth),
        ("diagnose", *saved("auto-objects")),
        ("evaluate", *saved("auto-objects"), "--horizon", 1),
        ("encode", *saved("auto-tiles"), "-o", folder / "touches.npz"),
        ("encode", *saved("auto"), "-o", folder / "found.csv"),
    ]
    for verb, *rest in asked:
        yield from (
            (f"json {verb}", one) for one in keys(json.loads(printed(verb, *rest, "--json")))
        )
    for line in printed("watch", rig, stiff, "--no-follow").splitlines():
        yield from (("json watch", one) for one in json.loads(line))
    writers = {"found": "encode", "touches": "encode", "forecast": "predict", "scores": "diagnose"}
    for path in (path for name in writers for path in folder.glob(f"{name}.*")):
        held = pd.read_csv(path) if path.suffix == ".csv" else dict(np.load(path))
        yield from ((f"{path.suffix} of {writers[path.stem]}", one) for one in held)
    yield from (("json demo", one.name) for one in dataclasses.fields(Demo))
    yield from (("json benchmark", one) for one in Table("", [], {}, {}).to_dict())


def results():
    """What the calls return, by the call. The names of their classes are not promised."""
    model, data = whyworld.load(saved("auto")[0]), recording(5, 260, 4)
    report, dynamics = model.report(data), model.dynamics()
    planner = model.planner(goal={"speed": 0}, limits={"push": (-1, 1)}, horizon=2, samples=8)
    planner.act([500, 0])
    touching = whyworld.load(saved("biscuit-nf")[0])
    returned = {
        "inspect()": whyworld.inspect(data),
        "list()": whyworld.list(),
        "demo()": Demo,
        "model.diagnose()": report.diagnosis,
        "model.dynamics()": dynamics,
        "model.dynamics().linearise()": dynamics.linearise(dynamics.start([500, 0]), [0]),
        "model.encode()": model.encode(data),
        "model.evaluate()": model.evaluate(data, horizon=1),
        "model.graph()": model.graph(),
        "model.interaction_map()": touching.interaction_map([500, 0], resolution=2),
        "model.planner()": planner,
        "model.planner().plan": planner.plan,
        "model.predict()": model.predict(*saved("auto")[1:], context=CONTEXT),
        "model.report()": report,
        "model.to_gymnasium()": model.to_gymnasium(data),
        "model.watch()": model.watch(),
        "score()": Scores,
    }
    for call, result in returned.items():
        yield from members(f"result of {call}", result)
    yield from (("json fit and adapt", one) for one in keys(model.to_dict()))
    # The keys within these two are those of their own verbs.
    own = report.to_dict() | {"diagnosis": None, "graph": None}
    yield from (("json report and compare", one) for one in keys(own))


def present():
    """Pairs of a heading and a line under it."""
    with tempfile.TemporaryDirectory() as folder:
        parts = python_names(), results(), command_line(), settings(), json_keys(Path(folder))
        return {one for part in (*parts, installation(), routes(), model_file()) for one in part}


def promised():
    found, heading = set(), None
    for line in RECORD.read_text("utf-8").splitlines():
        if line.startswith("    "):
            found.add((heading, line.strip()))
        elif line and not line.startswith("#"):
            heading = line
    return found


def written(entries):
    under = defaultdict(list)
    for heading, line in sorted(entries):
        under[heading].append(f"    {line}\n")
    return "".join(f"\n{heading}\n{''.join(lines)}" for heading, lines in under.items())


if __name__ == "__main__":
    before, now = promised(), present()
    RECORD.write_text(HEADER + written(before | now), "utf-8")
    print(f"Recorded {len(now - before)} additions.{written(now - before)}")
