"""An MkDocs hook that writes the reference's commands, calls and settings from the code.

Run as a script, it prints the whole page.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

import whyworld
from whyworld import catalogue, extend
from whyworld.cli import app

_MARKER = re.compile(r"<!-- generated: (\w+) -->")
_DATA_PANEL = "Data"
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_VERBS = typer.main.get_command(app).commands


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Replace each marker in a page with the section that it names."""
    return _MARKER.sub(lambda marker: "\n\n".join(_SECTIONS[marker[1]]()), markdown)


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    titles = list(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in [titles, ["---"] * len(titles), *rows])


def _is_data_option(parameter: Any) -> bool:
    return getattr(parameter, "rich_help_panel", None) == _DATA_PANEL


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def _usage(parameter: Any) -> str:
    if _is_argument(parameter):
        name = parameter.metavar + "..." * (parameter.nargs < 0)
        return name if parameter.required else f"[{name}]"
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return f"{flags} {parameter.metavar or ''}".strip()


def _options(parameters: Iterable[Any]) -> str:
    rows = []
    for parameter in parameters:
        is_plain = parameter.default is None or getattr(parameter, "is_flag", False)
        default = "required" if parameter.required else "" if is_plain else f"`{parameter.default}`"
        rows.append([f"`{_usage(parameter)}`", default, parameter.help or ""])
    return _table(["Option", "Default", "Meaning"], rows)


def _commands() -> Iterator[str]:
    yield "`whyworld --version` prints the version."
    for verb, command in _VERBS.items():
        arguments = [_usage(parameter) for parameter in command.params if _is_argument(parameter)]
        yield f"### whyworld {verb}"
        yield f"`{' '.join(['whyworld', verb, *arguments])}`"
        yield command.help
        yield _options(parameter for parameter in command.params if not _is_data_option(parameter))
        if taken := {parameter.name for parameter in command.params if _is_data_option(parameter)}:
            others = [option for option in _shared_options() if option.name not in taken]
            exceptions = ", ".join(f"`{option.opts[0]}`" for option in others)
            yield f"It takes [the data options](#data-options){exceptions and ' but '}{exceptions}."


def _shared_options() -> list[Any]:
    return [parameter for parameter in _VERBS["inspect"].params if _is_data_option(parameter)]


def _data_options() -> Iterator[str]:
    yield "In Python these are keywords, which a signature shows as `**options`."
    yield _options(_shared_options())


def _call(name: str, member: Callable[..., Any] | property) -> Iterator[str]:
    yield f"### {name}"
    if not isinstance(member, property):
        parameters = inspect.signature(member).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
        yield f"```text\n{name}{inspect.Signature(bare)}\n```"
    yield inspect.getdoc(member) or ""


def _python() -> Iterator[str]:
    for name in whyworld.__all__:
        if inspect.isfunction(function := getattr(whyworld, name)):
            yield from _call(f"whyworld.{name}", function)
    for kind in (whyworld.Trajectories, whyworld.Model):
        yield f"### whyworld.{kind.__name__}"
        yield inspect.getdoc(kind) or ""
    for name, member in vars(whyworld.Model).items():
        if not name.startswith("_"):
            yield from _call(f"model.{name}", member)
    yield from _call("whyworld.Fleet", whyworld.Fleet)
    for name, member in vars(whyworld.Fleet).items():
        if not name.startswith("_"):
            yield from _call(f"fleet.{name}", member)
    for function in (extend.register_method, extend.register_world):
        yield from _call(f"extend.{function.__name__}", function)


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [f"`{choice}`" for choice in get_args(annotation)]
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _setting(name: str, field: FieldInfo) -> list[str]:
    bounds = [
        f"{sign} {getattr(constraint, key)}"
        for constraint in field.metadata
        for key, sign in _BOUNDS.items()
        if hasattr(constraint, key)
    ]
    default = "" if field.default in (None, "") else f"`{field.default}`"
    allowed = ", ".join(_choices(field.annotation) + bounds)
    return [f"`{name}`", default, allowed, field.description or ""]


def _settings(name: str, summary: str, fields: Mapping[str, FieldInfo]) -> Iterator[str]:
    yield f"### {name}"
    yield f"`{name}`: {summary}."
    rows = (_setting(key, field) for key, field in fields.items())
    yield _table(["Setting", "Default", "Allowed", "Meaning"], rows)


def _method_settings() -> Iterator[str]:
    for name, method in catalogue.METHODS.items():
        yield from _settings(name, method.summary, method.recipe().settings.model_fields)


def _world_settings() -> Iterator[str]:
    for name, world in catalogue.WORLDS.items():
        yield from _settings(name, world.summary, world.settings().model_fields)


_SECTIONS = {
    "commands": _commands,
    "data_options": _data_options,
    "python": _python,
    "method_settings": _method_settings,
    "world_settings": _world_settings,
}

if __name__ == "__main__":
    print(on_page_markdown(Path(__file__).with_suffix(".md").read_text("utf-8")))
