"""The options that turn `fit`, `diagnose` and `backtest` to a fleet of machines."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import whyworld
from whyworld.core.errors import SettingError

Each = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Names the machine of each row. Each has a model of its own."),
]
IsFleet = Annotated[
    bool, Option("--fleet", help="Each file or folder in DATA is a machine, with its own model.")
]
Workers = Annotated[
    int | None, Option(metavar="N", help="Processes for a fleet. Default: one per core.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run a fleet on the Dask cluster at this address.")
]
Models = Annotated[
    Path, Argument(metavar="MODEL", help="A file that fit or adapt wrote, or a fleet's folder.")
]
ModelsOutput = Annotated[
    Path,
    Option(
        "--output",
        "-o",
        metavar="MODEL",
        help="The .safetensors file to write, or a fleet's folder.",
    ),
]
Results = Annotated[
    Path | None,
    Option("--output", "-o", metavar="DIR", help="For a fleet's results. Default: its own folder."),
]
PageOrResults = Annotated[
    Path | None,
    Option("--output", "-o", metavar="OUT", help="An .html page to write, or a fleet's results."),
]


def fleet_at(
    folder: Path,
    is_fleet: bool,
    workers: int | None,
    scheduler: str | None,
    output: Path | None = None,
    **for_one_model: object,
) -> "whyworld.Fleet | None":
    """Return the fleet if there is one, and refuse the options that are of no use either way."""
    for_fleets = {"workers": workers, "scheduler": scheduler, "output": output}
    for name, value in (for_one_model if is_fleet else for_fleets).items():
        if value is not None and value is not False:
            use = "one model, not for a fleet" if is_fleet else "a fleet, which --each gives"
            raise SettingError(f"--{name.replace('_', '-')} is for {use}. Leave it out.")
    return whyworld.Fleet(folder, workers=workers, scheduler=scheduler) if is_fleet else None
