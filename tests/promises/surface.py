"""What the manual shows, as the code has it now and as `surface.txt` promises it.

Running this module records additions. It never removes a line from the record.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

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
from whyworld.api.fleet.jobs import Verb
from whyworld.api.fleet.ranking import FAILED, lacking, ranked
from whyworld.api.manifest import Manifest
from whyworld.cli import app
from whyworld.core.schema import Schema
from whyworld.data.options import ReadOptions

ROOT = Path(__file__).parents[2]
RECORD = Path(__file__).with_name("surface.txt")
HEADER = """\
# What programs may rely on: the names that the manual shows. A line is never removed or changed.
# `make promises` adds new ones, except under `members of`, where you add what you document.
# An argument that may be given by position has its place before it. In JSON, [] is each entry of a
# list, and * is a name from the data. The example table has the columns position and speed.
"""
# The keys of these objects are the user's names. Those of `settings` are recorded with each method.
BY_NAME = {"changes", "controller_changes", "labels", "angles", "columns", "do", "environments"}
BY_NAME |= {"settings", "runs", "details", "published", "versions", "not_applicable"}
BY_NAME |= {"detectable"}


def parameters(function):
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def arguments(function):
    """Yield each argument with its place and its default."""
    for place, parameter in enumerate(parameters(function), 1):
        text = str(parameter.replace(annotation=parameter.empty))
        yield f"{place}: {text}" if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else text


def python_names():
    """Yield the calls whose whole signatures are in the generated reference."""
    for module in (whyworld, extend):
        yield from ((f"python {module.__name__}", name) for name in module.__all__)
    calls = {f"whyworld.{name}": getattr(whyworld, name) for name in whyworld.__all__}
    for name in ("register_method", "register_world"):
        calls[f"whyworld.extend.{name}"] = getattr(extend, name)
    calls["whyworld.Fleet"] = whyworld.Fleet.__init__
    for kind in (whyworld.Model, whyworld.Fleet):
        for name, member in inspect.getmembers(kind):
            if not name.startswith("_"):
                yield f"python whyworld.{kind.__name__}", name
                calls[f"whyworld.{kind.__name__}.{name}"] = member
    for path, call in calls.items():
        if inspect.isfunction(call):
            yield from ((f"python {path}()", argument) for argument in arguments(call))
    yield from (("python **options", text.partition(": ")[2]) for text in arguments(ReadOptions))


def command_line():
    root = typer.main.get_command(app)
    shared = {one.name.replace("_", "-") for one in dataclasses.fields(ReadOptions)}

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


def extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    yield from (("extras", name) for name in project["optional-dependencies"] if name != "dev")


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
        ("backtest", rig, "--healthy", saved("auto")[1], "--faulty", stiff),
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
    model = whyworld.load(rig)
    yield from (("json fit and adapt", key) for key in keys(model.to_dict()))
    # The keys within these two are those of their own verbs.
    report = model.report(run).to_dict() | {"diagnosis": None, "graph": None}
    yield from (("json report and compare", key) for key in keys(report))
    for verb in get_args(Verb):
        ranking = ranked(verb, [lacking(verb, "pump", None, FAILED, None)], 0)
        yield from ((f"json {verb} of a fleet", key) for key in keys(ranking.to_dict()))
    yield from (("json demo", one.name) for one in dataclasses.fields(Demo))
    yield from (("json benchmark", one) for one in Table("", [], {}, {}).to_dict())


def listed():
    """Return what the manual lists in full, as pairs of a heading and a line under it."""
    with tempfile.TemporaryDirectory() as folder:
        parts = python_names(), command_line(), settings(), json_keys(Path(folder))
        return {entry for part in (*parts, extras(), model_file()) for entry in part}


def ways_to_call(name, function):
    """Yield `name(2: x)` for an argument given by position, and `name(x=)` for one by keyword."""
    for place, parameter in enumerate(parameters(function), 1):
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}({place}: {parameter.name})"
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{name}({parameter.name}=)"


def members(thing):
    """Yield the attributes of a class or an instance, and the arguments of its methods."""
    kind = thing if isinstance(thing, type) else type(thing)
    names = set() if kind is thing else set(getattr(thing, "__dict__", ()))
    for base in kind.__mro__:
        if base.__module__.startswith("whyworld"):
            names |= {*vars(base), *inspect.get_annotations(base)}
    for name in (name for name in names if not name.startswith("_")):
        yield name
        if inspect.isroutine(method := getattr(kind, name, None)) and callable(method):
            yield from ways_to_call(name, method)


def handed_out():
    """Return the objects that users get from the library. Their classes' names are not promised."""
    model, data = whyworld.load(saved("auto")[0]), recording(5, 260, 4)
    dynamics, touching = model.dynamics(), whyworld.load(saved("biscuit-nf")[0])
    planner = model.planner(goal={"speed": 0}, limits={"push": (-1, 1)}, horizon=2, samples=8)
    planner.act([500, 0])
    returned = {
        f"model.{verb}()": getattr(model, verb)(data)
        for verb in ("diagnose", "encode", "report", "to_gymnasium")
    }
    return returned | {
        "demo()": get_type_hints(whyworld.demo)["return"],
        "score()": get_type_hints(whyworld.score)["return"],
        "fleet.diagnose()": get_type_hints(whyworld.Fleet.diagnose)["return"],
        "inspect()": whyworld.inspect(data),
        "list()": whyworld.list(),
        "read()": whyworld.read(data),
        "read().episodes[]": whyworld.read(data).episodes[0],
        "model.backtest()": model.backtest(saved("auto")[1], data),
        "model.dynamics()": dynamics,
        "model.dynamics().linearise()": dynamics.linearise(dynamics.start([500, 0]), [0]),
        "model.evaluate()": model.evaluate(data, horizon=1),
        "model.graph()": model.graph(),
        "model.interaction_map()": touching.interaction_map([500, 0], resolution=2),
        "model.planner()": planner,
        "model.planner().plan": planner.plan,
        "model.predict()": model.predict(saved("auto")[1], context=CONTEXT),
        "model.watch()": model.watch(),
        "task.training[]": get_args(get_type_hints(extend.Task)["training"])[0],
        "scenario": get_type_hints(extend.AbstractPrior.start)["scenario"],
        "drive": get_type_hints(extend.AbstractPrior.step)["drive"],
    }


def available():
    """Return every member of results and of a plug-in's parts. The manual shows only some."""
    parts = {name: getattr(extend, name) for name in extend.__all__}
    classes = {f"extend.{name}": part for name, part in parts.items() if isinstance(part, type)}
    found = {
        (f"members of {owner}", member)
        for owner, thing in (handed_out() | classes).items()
        for member in members(thing)
    }
    calls = (call for name, part in parts.items() for call in ways_to_call(name, part))
    return found | {("members of extend", call) for call in calls}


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
    before, now = promised(), listed()
    RECORD.write_text(HEADER + written(before | now), "utf-8")
    print(f"Recorded {len(now - before)} additions.{written(now - before)}")
