"""One function per verb: check the output, call the library, print.

The library is reached through `whyworld`'s lazy names, so that a verb imports only what it needs.
"""

import gc
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, cast, get_args

from typer import Argument, Context, Exit, Option, Typer
from typer.core import TyperCommand

import whyworld
from whyworld.api.arguments import DEFAULT_FALSE_ALARM, check_choice
from whyworld.cli import fleet as fleets
from whyworld.cli import options as shared
from whyworld.cli import what_if
from whyworld.cli.cache import keep_compiled_programs
from whyworld.cli.options import settings, with_data_options, with_fit_options
from whyworld.core.errors import SettingError
from whyworld.core.storage.files import (
    MODEL_SUFFIX,
    REPORT_SUFFIXES,
    RESULT_SUFFIXES,
    VIDEO_SUFFIX,
    check_output,
)
from whyworld.report.text import counted, listing, tell

_DEMO = Path("whyworld-demo")

app = Typer(
    help="Learn a causal world model from recordings: what drives what, what changed, what comes "
    "next. Start with `whyworld demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Without Rich's boxes, a mistake is one plain message, and the user's text stays text.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show(result: Any, as_json: bool) -> None:
    if not as_json:
        print(result)
        return
    # A diagnosis of very many episodes comes to more text than should be held at once.
    words = json.JSONEncoder(indent=2, allow_nan=False).iterencode(result.to_dict())
    while text := "".join(islice(words, 2**20)):
        print(text, end="")
    print()


def _load(model: Path) -> "whyworld.Model":
    """JAX is imported here. Its objects never die, and walking them takes a fifth of a forecast."""
    gc.disable()
    try:
        return whyworld.load(model)
    finally:
        gc.freeze()
        gc.enable()


def _inputs(model: Path, data: list[Path], options: dict[str, Any]) -> Iterator[Path]:
    from whyworld.api.recordings import read_options
    from whyworld.formats.folders import paths_read

    return paths_read([model, *data], read_options(options))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"whyworld {whyworld.__version__}")
        raise Exit


@app.callback()
def _root(
    context: Context,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    # A benchmark's times include compiling, and must not depend on what ran before.
    if context.invoked_subcommand != "benchmark":
        keep_compiled_programs()


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="For the report, data and models.")] = _DEMO,
    seed: shared.Seed = 0,
    as_json: shared.Json = False,
) -> None:
    """Simulate, fit, diagnose, adapt and report, in one go."""
    _show(whyworld.demo(out, seed=seed), as_json)


@app.command("list")
def list_contents(as_json: shared.Json = False) -> None:
    """Name the methods and the worlds."""
    _show(whyworld.list(), as_json)


@app.command()
def simulate(
    world: Annotated[str, Argument(metavar="WORLD", help="See `whyworld list`.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DATA", help="The .npz to write.")],
    seed: shared.Seed = 0,
    assignments: shared.Set = None,
) -> None:
    """Record episodes of a simulated world, with their ground truth."""
    data = whyworld.simulate(world, seed=seed, settings=settings(assignments), output=output)
    tell(f"Wrote {output}: {counted(len(data), 'episode')} of {listing(data.schema.environments)}.")


@app.command()
@with_data_options
def inspect(
    paths: Annotated[list[Path], Argument(metavar="DATA|MODEL", help="Recordings, or one model.")],
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Show what was read, what was guessed and what looks wrong."""
    _show(whyworld.inspect(paths[0] if len(paths) == 1 else paths, **options), as_json)


@app.command()
@with_data_options
@with_fit_options
def fit(
    data: shared.DataFiles,
    output: fleets.ModelsOutput,
    each: fleets.Each = None,
    is_fleet: fleets.IsFleet = False,
    workers: fleets.Workers = None,
    scheduler: fleets.Scheduler = None,
    resume: shared.Resume = False,
    coordinator: shared.Coordinator = None,
    processes: shared.Processes = None,
    process_id: shared.ProcessId = None,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Learn a world model from recordings."""
    alone: dict[str, Any] = {"resume": resume, "coordinator": coordinator}
    alone |= {"processes": processes, "process_id": process_id}
    if fleet := fleets.fleet_at(output, is_fleet or each is not None, workers, scheduler, **alone):
        _show(fleet.fit(data, each=each, **options), as_json)
        return
    check_output(output, [MODEL_SUFFIX], data)
    model = whyworld.fit(data, output=output, **alone, **options)
    from whyworld.training.processes import process_index

    if process_index() == 0:
        tell(f"Wrote {output}.")
        _show(model, as_json)


@app.command()
def graph(
    model: shared.ModelFile,
    as_json: shared.Json = False,
    dot: Annotated[bool, Option("--dot", help="Print it for Graphviz.")] = False,
    graphml: Annotated[bool, Option("--graphml", help="Print it as GraphML.")] = False,
) -> None:
    """Show what drives what, and what differs between environments."""
    if as_json + dot + graphml > 1:
        raise SettingError("Give only one of --json, --dot and --graphml.")
    result = _load(model).graph()
    _show(result.to_dot() if dot else result.to_graphml() if graphml else result, as_json)


@app.command()
@with_data_options
def diagnose(
    model: fleets.Models,
    data: shared.DataFiles,
    against: shared.Against = None,
    false_alarm: shared.FalseAlarm = DEFAULT_FALSE_ALARM,
    scores: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write the scores of every row.")
    ] = None,
    each: fleets.Each = None,
    workers: fleets.Workers = None,
    scheduler: fleets.Scheduler = None,
    output: fleets.Results = None,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Say which mechanisms changed, when and by how much."""
    is_fleet = each is not None or model.is_dir()
    if fleet := fleets.fleet_at(model, is_fleet, workers, scheduler, output, scores=scores):
        options |= {"against": against, "false_alarm": false_alarm}
        _show(fleet.diagnose(data, each=each, output=output, **options), as_json)
        return
    if scores is not None:
        check_output(scores, [".csv"], _inputs(model, data, options))
    options |= {"against": against, "false_alarm": false_alarm}
    result = _load(model).diagnose(data, **options)
    if scores is not None:
        result.save_scores(scores)
        tell(f"Wrote {scores}.")
    _show(result, as_json)


class _TakesPatterns(TyperCommand):
    """This command lets `--healthy` and `--faulty` take all the files of a shell's pattern."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words, flag = list[str](), None
        for word in args:
            if word.startswith("-") or word.endswith(MODEL_SUFFIX):
                flag = word if word in ("--healthy", "--faulty") else None
            elif flag and words[-1] != flag:
                words.append(flag)
            words.append(word)
        return super().parse_args(ctx, words)


@app.command(cls=_TakesPatterns)
@with_data_options
def backtest(
    model: fleets.Models,
    healthy: Annotated[list[Path], Option(metavar="DATA...", help="Recordings without a fault.")],
    faulty: Annotated[list[Path], Option(metavar="DATA...", help="Recordings with one.")],
    culprits: Annotated[
        Path | None,
        Option(metavar="FILE", help='JSON like {"leak.csv": ["flow"]}: the columns to blame.'),
    ] = None,
    against: shared.Against = None,
    false_alarm: shared.FalseAlarm = DEFAULT_FALSE_ALARM,
    each: fleets.Each = None,
    workers: fleets.Workers = None,
    scheduler: fleets.Scheduler = None,
    output: fleets.PageOrResults = None,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Count false alarms and faults caught, beside simple baselines."""
    options |= {"culprits": culprits, "against": against, "false_alarm": false_alarm}
    if fleet := fleets.fleet_at(model, each is not None or model.is_dir(), workers, scheduler):
        _show(fleet.backtest(healthy, faulty, each=each, output=output, **options), as_json)
        return
    if output is None:
        _show(_load(model).backtest(healthy, faulty, **options), as_json)
        return
    check_output(output, REPORT_SUFFIXES, [model, *healthy, *faulty])
    save(_load(model).backtest(healthy, faulty, **options), output, as_json)


@app.command()
@with_data_options
def adapt(
    model: shared.ModelFile,
    data: shared.DataFiles,
    output: shared.ModelOutput,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="Of the new environment. Default: the data's own."),
    ] = None,
    seed: shared.Seed = 0,
    assignments: shared.Set = None,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Teach a model one more environment."""
    check_output(output, [MODEL_SUFFIX], [model, *data])
    options |= {"name": name, "seed": seed, "settings": settings(assignments)}
    save(_load(model).adapt(data, **options), output, as_json)


@app.command()
@with_data_options
def encode(
    model: shared.ModelFile,
    data: shared.DataFiles,
    output: shared.TableOutput,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Write the model's variables for every frame."""
    check_output(output, RESULT_SUFFIXES, _inputs(model, data, options))
    save(_load(model).encode(data, **options), output, as_json)


@app.command()
@with_data_options
def predict(
    model: shared.ModelFile,
    data: shared.DataFiles,
    output: shared.ForecastOutput,
    context: shared.Context = None,
    horizon: Annotated[
        str | None, Option(metavar="N|0.5s", help="How far. Default: the rest of each episode.")
    ] = None,
    as_environment: shared.As = None,
    closed_loop: Annotated[
        bool,
        Option(
            "--closed-loop", help="Let the learned controller choose actions, even if recorded."
        ),
    ] = False,
    do: what_if.Do = None,
    cut: what_if.Cut = None,
    counterfactual: what_if.Counterfactual = False,
    recorded_as: what_if.RecordedAs = None,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Forecast from the first frames and the actions, or ask what if."""
    values = what_if.values(do)
    inputs = _inputs(model, [*data, *map(Path, values.values())], options)
    options |= {"closed_loop": closed_loop, "do": values, "cut": cut or ()}
    options |= {"counterfactual": counterfactual, "recorded_as": recorded_as}
    check_output(output, (*RESULT_SUFFIXES, VIDEO_SUFFIX), inputs)
    options |= {"context": context, "horizon": horizon, "as_environment": as_environment}
    save(_load(model).predict(data, **options), output, as_json)


@app.command()
@with_data_options
def evaluate(
    model: shared.ModelFile,
    data: shared.DataFiles,
    horizon: Annotated[
        list[str] | None, Option(metavar="N|0.5s", help="How far. Repeat it, or use commas.")
    ] = None,
    context: shared.Context = None,
    as_environment: shared.As = None,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Score forecasts, and recovery where the truth is known."""
    options |= {"context": context, "horizon": horizon or None, "as_environment": as_environment}
    _show(_load(model).evaluate(data, **options), as_json)


@app.command()
@with_data_options
def score(
    found: Annotated[
        Path, Argument(metavar="FOUND.npz", help="Your variables, interactions, edges or targets.")
    ],
    data: shared.DataFiles,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Score what any other model found against the truth."""
    _show(whyworld.score(found, data, **options), as_json)


@app.command()
def benchmark(
    suite: Annotated[str, Argument(metavar="SUITE", help="Such as particles or ablations.")],
    path: Annotated[
        Path | None, Argument(metavar="PATH", help="Recordings, for a suite that needs them.")
    ] = None,
    seeds: Annotated[
        str | None, Option(metavar="N|A,B,...", help="How many seeds, from 0, or which.")
    ] = None,
    methods: Annotated[str | None, Option(metavar="A,B,...", help="Which methods.")] = None,
    effort: shared.Effort = "normal",
    assignments: shared.Set = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT.json", help="Write the result too.")
    ] = None,
    work: Annotated[
        Path | None,
        Option(metavar="DIR", help="For figures, data and models. Default: whyworld-benchmarks."),
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Use nothing that earlier runs left.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Measure one of the tables in the docs. Run it again to resume."""
    if output is not None:
        check_output(output, [".json"])
    chosen_seeds = None if seeds is None else _seeds(seeds)
    from whyworld.core.settings import Effort

    check_choice("effort", effort, get_args(Effort))
    from importlib.metadata import entry_points

    runner = next(iter(entry_points(group="whyworld.benchmarks")), None)
    if runner is None:
        raise SettingError(
            "The benchmarks are not installed. In a checkout of whyworld's source, run "
            "pip install . ./benchmarks"
        )
    result = runner.load()(
        suite,
        path=path,
        seeds=chosen_seeds,
        methods=None if methods is None else _items(methods),
        effort=cast(Effort, effort),
        settings=settings(assignments),
        work=work,
        fresh=fresh,
    )
    if output is None:
        _show(result, as_json)
    else:
        save(result, output, as_json)


def save(result: Any, output: Path, as_json: bool) -> None:
    """Write a result, say so, and print it."""
    result.save(output)
    tell(f"Wrote {output}.")
    _show(result, as_json)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _seeds(text: str) -> list[int]:
    items = _items(text)
    if items and all(item.isdecimal() and len(item) <= 6 for item in items):
        seeds = [int(item) for item in items] if "," in text else [*range(int(items[0]))]
        if seeds:
            return seeds
    raise SettingError(f"--seeds takes a count, like 3, or a list, like 4,5,6, not {text!r}.")
