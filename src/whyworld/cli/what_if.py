"""The options that turn a forecast into a what-if."""

from typing import Annotated

from typer import Option

from whyworld.core.errors import SettingError

Do = Annotated[
    list[str] | None,
    Option(
        "--do",
        metavar="NAME=VALUE",
        help="Set a variable or an action after the context: to a number, or to its column in a "
        "file. Repeatable.",
    ),
]
Cut = Annotated[
    list[str] | None,
    Option("--cut", metavar='"A->B"', help="After the context, B sees A stand still. Repeatable."),
]
Counterfactual = Annotated[
    bool,
    Option("--counterfactual", help="Keep the recording's noise: what would have happened in it."),
]
RecordedAs = Annotated[
    str | None,
    Option(
        metavar="ENVIRONMENT",
        help="Where the recording of a counterfactual was made. Default: as for --as.",
    ),
]


def values(assignments: list[str] | None) -> dict[str, str]:
    """Parse the values of --do into a mapping."""
    result = {}
    for assignment in assignments or []:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if not name or not value:
            raise SettingError(f"--do takes NAME=VALUE, as in heater=0, not {assignment!r}.")
        if name in result:
            raise SettingError(f"--do sets {name} twice. Leave out one.")
        result[name] = value
    return result
