"""`read`: from files, tables and arrays to `Trajectories`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data.assembly import Assembler
from whyworld.data.columns.unlabelled import AUTO, UnlabelledError
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.data.recording import Recording
from whyworld.data.scratch import remove_old_copies
from whyworld.data.targets import as_actions, without_targets
from whyworld.data.trajectories import Trajectories
from whyworld.formats.inputs import Inputs
from whyworld.formats.sources import SourceReader

_NO_OPTIONS = ReadOptions()


def read(
    sources: Any,
    options: ReadOptions = _NO_OPTIONS,
    *,
    like: Schema | None = None,
    actions_optional: bool = False,
    judging: bool = False,
) -> Trajectories:
    """Read recordings as evenly spaced episodes with the same columns.

    `sources` is a file, a video, a folder, a DataFrame, an array, a mapping in the array format,
    `Trajectories`, a mapping from environment names to any of these, or a list of them.
    With `like`, a model's schema, the result has that model's columns and clock. With
    `actions_optional` too, an episode may have none of its actions, which are then NaN.
    For `judging` whether a system changed, some columns may be absent, and are then NaN.
    Categories come in parts, as a model takes them.
    """
    if like is not None and like.targets:
        return _with_targets(sources, options, like, actions_optional, judging)
    like, notes = like and like.in_columns(), Notes()
    actions_optional = actions_optional and like is not None
    sources = list(sources) if isinstance(sources, Iterator) else sources
    remove_old_copies()
    inputs = Inputs(sources, options)
    reader = SourceReader(options, like, notes, inputs, actions_optional, judging)
    assembler = Assembler(options, like, notes, inputs.images, inputs.numbers)
    recordings = _recordings(map(assembler.on_disk, reader.recordings(sources)), options, notes)
    assembler.align(recordings, actions_optional=actions_optional, judging=judging)
    return assembler.trajectories(recordings)


def _with_targets(
    sources: Any, options: ReadOptions, like: Schema, actions_optional: bool, judging: bool
) -> Trajectories:
    data = read(
        sources,
        options,
        like=without_targets(like),
        actions_optional=actions_optional,
        judging=judging,
    )
    if any(episode.targets is None for episode in data.episodes):
        note = "Where the data has no `targets`, nothing is taken to be intervened on."
        data = replace(data, notes=(*data.notes, note))
    return as_actions(data, like.targets)


def _recordings(found: Iterator[Recording], options: ReadOptions, notes: Notes) -> list[Recording]:
    """Return those that have episodes, or refuse if none has."""
    every: list[Recording] = []
    try:
        every += found
    except UnlabelledError as error:
        if not every:
            raise
        raise DataError(
            f"{every[0].file} has a column {AUTO!r} for --environment, but {error.file} has none. "
            "Add it there, or --rename it to have the regimes found instead."
        ) from None
    recordings = [recording for recording in every if recording.episodes]
    if not recordings:
        if every and (options.where or options.rows):
            raise DataError("No row is left by --where and --rows. Loosen or remove them.")
        if not every and (skipped := notes.sentences()):
            raise DataError(f"No episode is left. {' '.join(skipped)} Give other recordings.")
        raise DataError("No data was given. Name a file or a folder of recordings.")
    for recording in every:
        if not recording.episodes:
            notes.add("No row was left by --where and --rows", recording.file)
    return recordings
