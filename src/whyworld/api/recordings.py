"""Recordings, read or simulated."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from whyworld import catalogue
from whyworld.api.arguments import check_seed
from whyworld.core.errors import SettingError
from whyworld.core.progress import warn
from whyworld.core.schema import Schema
from whyworld.core.storage.digests import digest
from whyworld.core.storage.files import PathLike, check_output
from whyworld.core.storage.npz import write_npz
from whyworld.core.text import printable
from whyworld.data.kinds.parts import in_columns
from whyworld.data.notes import Caution
from whyworld.data.options import ReadOptions
from whyworld.data.trajectories import Trajectories
from whyworld.formats import reading
from whyworld.report.text import tell

Data = Any
"""Anything that `read` takes."""


def read(data: Data, **options: Any) -> Trajectories:
    """Read files, videos, folders, DataFrames, arrays, a dict in the array format, or a list.

    The options are those of the command line: observations, actions, disturbances, kinds, time,
    time_unit, episode, environment, reference, rename, rows, where, stride, command_timeout, size,
    region, transpose, long, encoding, separator, decimal and dayfirst. The result's `notes` say
    what was guessed or mended.
    """
    return in_columns(reading.read(data, read_options(options), like=None))


def read_with_notes(
    data: Data,
    options: Mapping[str, Any],
    like: Schema | None = None,
    *,
    actions_optional: bool = False,
    judging: bool = False,
) -> Trajectories:
    """Read data for a verb, and print what was guessed or mended."""
    result = reading.read(
        data, read_options(options), like=like, actions_optional=actions_optional, judging=judging
    )
    for note in result.notes:
        if isinstance(note, Caution):
            warn(printable(note), keep=printable(note.brief))
        else:
            tell(note)
    return result


def simulate(
    world: str,
    *,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
) -> Trajectories:
    """Episodes of a simulated world, with their ground truth. `output` names an .npz to write.

    `gym:ID` records the Gymnasium environment of that ID.
    """
    path = None if output is None else check_output(output, [".npz"])
    entry = catalogue.world(world)
    arrays: dict[str, np.ndarray] = entry.simulator()(
        entry.settings().parse(settings or {}), check_seed(seed)
    )
    notes = [str(note) for note in arrays.pop("notes", ())]
    tell(*notes)
    data = read(arrays)
    if path is not None:
        write_npz(path, arrays)
    return replace(data, notes=(*notes, *data.notes))


def content_digest(data: Trajectories) -> str:
    """Return a digest of all that fitting can see. Of files, only which episodes share one."""
    files = {
        name: rank for rank, name in enumerate(sorted({episode.file for episode in data.episodes}))
    }
    unseen = {"truth": None, "origin": None}
    episodes = [vars(episode) | {"file": files[episode.file]} | unseen for episode in data.episodes]
    return digest(data.schema.model_dump(mode="json"), episodes)


def read_options(options: Mapping[str, Any]) -> ReadOptions:
    """Return the data options given as keywords, or refuse an unknown one."""
    known = [field.name for field in fields(ReadOptions)]
    for name in options:
        if name not in known:
            raise SettingError(
                f"There is no option {name!r}. The data options are: {', '.join(known)}."
            )
    return ReadOptions(**options)
