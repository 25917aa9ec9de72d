"""The arguments and options that several verbs share."""

import functools
import inspect
from collections.abc import Callable, Collection
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from whyworld.catalogue import DEFAULT_METHOD
from whyworld.core.errors import SettingError

Verb = Callable[..., None]

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file that fit or adapt wrote.")]
DataFiles = Annotated[list[Path], Argument(metavar="DATA", help="Files or folders.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
Effort = Annotated[str, Option(metavar="quick|normal|thorough", help="How long to train.")]
Context = Annotated[
    str | None,
    Option(metavar="N|0.5s", help="Frames to forecast from. Default: what the model needs."),
]
As = Annotated[
    str | None,
    Option(
        "--as",
        metavar="ENVIRONMENT",
        help="One, or a sum like A+B. Default: the data's own if the model knows it, else the "
        "last adapted, else the reference.",
    ),
]
Method = Annotated[str, Option(metavar="NAME", help="See `whyworld list`.")]
Variables = Annotated[
    str | None,
    Option(
        metavar="columns|latent",
        help="Each column is a variable (default for tables), or a mixture of variables that "
        "are to be found (default for arrays).",
    ),
]
Require = Annotated[
    list[str] | None, Option(metavar='"A->B"', help="An edge that exists. Repeatable.")
]
Forbid = Annotated[
    list[str] | None, Option(metavar='"A->B"', help="An edge that does not. Repeatable.")
]
Resume = Annotated[bool, Option("--resume", help="Go on from where the same fit was stopped.")]
Coordinator = Annotated[
    str | None,
    Option(
        metavar="HOST:PORT|slurm",
        help="Share the fit among processes: the address of process 0, or slurm under srun.",
    ),
]
Processes = Annotated[int | None, Option(metavar="N", help="How many share the fit.")]
ProcessId = Annotated[int | None, Option(metavar="N", help="Which of them this is, from 0.")]
Against = Annotated[
    str | None, Option(metavar="ENVIRONMENT", help="What to compare with. Default: reference.")
]
FalseAlarm = Annotated[
    float, Option(metavar="RATE", help="How often a healthy recording may be called changed.")
]
ReportOutput = Annotated[
    Path, Option("--output", "-o", metavar="OUT.html", help="The page to write.")
]
ModelOutput = Annotated[
    Path, Option("--output", "-o", metavar="MODEL", help="The .safetensors file to write.")
]
TableOutput = Annotated[
    Path, Option("--output", "-o", metavar="OUT", help="The .npz or .csv file to write.")
]
ForecastOutput = Annotated[
    Path,
    Option("--output", "-o", metavar="OUT", help="The .npz, .csv or, for images, .mp4 to write."),
]

_TEXT, _TEXTS = str | None, list[str] | None
_DATA_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "observations": (
        _TEXTS,
        "COLUMNS",
        "What was measured: names, globs or positions from 1, separated by commas. "
        "Default: every column of numbers or labels with no other role, or beside a video none.",
    ),
    "actions": (_TEXTS, "COLUMNS", "What was commanded."),
    "disturbances": (
        _TEXTS,
        "COLUMNS",
        "Measured inputs that nothing drives and nobody commands, such as the weather.",
    ),
    "kinds": (
        _TEXTS,
        "COLUMN=KIND",
        "number, category, angle, radians or degrees. Repeatable. Default: guessed.",
    ),
    "time": (_TEXT, "COLUMN", "The clock."),
    "time_unit": (
        _TEXT,
        "UNIT",
        "What the clock's numbers count: ns, us, ms, s, min, h, days or hhmmss. Default: guessed.",
    ),
    "episode": (_TEXT, "COLUMN", "Labels each run. Default: a file is an episode."),
    "environment": (
        _TEXT,
        "COLUMN",
        "Labels each condition. Default: the file's folder. With fit, auto finds them.",
    ),
    "reference": (_TEXT, "ENVIRONMENT", "The environment that the others are compared with."),
    "rename": (_TEXTS, "OLD=NEW", "Rename a column. Repeatable."),
    "rows": (_TEXT, "A:B", "Keep these rows of each file, counting from 0 and excluding B."),
    "where": (_TEXTS, "COMPARISON", 'Keep the stretches where it holds, as in "speed > 0".'),
    "stride": (int | None, "N", "Keep every Nth frame, and average the actions between."),
    "command_timeout": (
        float | None,
        "SECONDS",
        "In bags and logs, an action falls to zero after this long a silence. inf holds it.",
    ),
    "size": (_TEXT, "N|HxW", "Resize frames to this longest side, or this height and width."),
    "region": (
        _TEXT,
        "X,Y,W,H",
        "Keep this part of each frame: its left and top edges, width and height, in the pixels "
        "of the file. A model remembers it.",
    ),
    "transpose": (bool, None, "The file has a row per signal."),
    "long": (
        _TEXT,
        "TAG,VALUE",
        "The file has a row per reading, with these columns, or none. Default: guessed.",
    ),
    "encoding": (_TEXT, "NAME", "Of the text. Default: UTF-8."),
    "separator": (_TEXT, "CHARACTER", "Between cells. Default: guessed."),
    "decimal": (_TEXT, "CHARACTER", "The decimal mark. Default: guessed."),
    "dayfirst": (bool, None, "Dates are written day first."),
}


def with_data_options(verb: Verb, *, without: Collection[str] = ()) -> Verb:
    """Give a verb the options of `read`. Those that the user gave arrive in its `**options`."""
    added = [
        _keyword(
            name,
            Annotated[
                kind,
                Option(
                    f"--{name.replace('_', '-')}",
                    metavar=metavar,
                    help=text,
                    rich_help_panel="Data",
                ),
            ],
            False if kind is bool else None,
        )
        for name, (kind, metavar, text) in _DATA_OPTIONS.items()
        if name not in without
    ]

    def given(values: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in values.items()
            if value is not None and value is not False
        }

    return _with_options(verb, added, given)


def with_fit_options(verb: Verb) -> Verb:
    """Give a verb the options that say what to fit. They arrive as `whyworld.fit` takes them."""
    added = [
        _keyword("method", Method, DEFAULT_METHOD),
        _keyword("variables", Variables, None),
        _keyword("effort", Effort, "normal"),
        _keyword("seed", Seed, 0),
        _keyword("settings", Set, None),
        _keyword("require", Require, None),
        _keyword("forbid", Forbid, None),
    ]

    def parsed(values: dict[str, Any]) -> dict[str, Any]:
        edges = {name: values[name] or () for name in ("require", "forbid")}
        return values | edges | {"settings": settings(values["settings"])}

    return _with_options(verb, added, parsed, first=True)


def _keyword(name: str, annotation: Any, default: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _with_options(
    verb: Verb,
    added: list[Parameter],
    convert: Callable[[dict[str, Any]], dict[str, Any]],
    *,
    first: bool = False,
) -> Verb:
    """Typer reads the options off the signature, and the help lists them in its order."""
    signature = inspect.signature(verb)
    declared = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in signature.parameters.values()
        if parameter.kind is not parameter.VAR_KEYWORD
    ]
    every = sorted(
        added + declared if first else declared + added, key=lambda p: p.default is not p.empty
    )

    @functools.wraps(verb)
    def run(**arguments: Any) -> None:
        values = {parameter.name: arguments.pop(parameter.name) for parameter in added}
        verb(**arguments, **convert(values))

    run.__signature__ = signature.replace(parameters=every)  # pyright: ignore[reportAttributeAccessIssue]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
    return run


def settings(assignments: list[str] | None) -> dict[str, str]:
    """Parse the values of --set into a mapping."""
    result = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise SettingError(f"--set takes KEY=VALUE, and {assignment!r} has no '='.")
        result[key.strip().replace("-", "_")] = value.strip()
    return result
