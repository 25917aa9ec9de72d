"""From whatever the user hands over to one recording per file, table or set of arrays."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whyworld.core.errors import DataError, WhyworldError
from whyworld.core.paths import expanded
from whyworld.core.schema import Schema
from whyworld.data.actions import among
from whyworld.data.columns.matching import check_model_takes, match_columns
from whyworld.data.columns.names import Columns, natural_order
from whyworld.data.columns.roles import renames_for
from whyworld.data.columns.selection import select
from whyworld.data.images.regions import framing
from whyworld.data.kinds.parts import in_columns
from whyworld.data.notes import Notes, listed
from whyworld.data.options import ReadOptions
from whyworld.data.readings.pivot import with_column_per_tag
from whyworld.data.recording import DEFAULT_ENVIRONMENT, Recording
from whyworld.data.spool import check_room
from whyworld.data.tables.episodes import table_recording
from whyworld.data.tables.table import Table, from_frame, looks_transposed, transposed_error
from whyworld.data.targets import apart
from whyworld.data.trajectories import Trajectories
from whyworld.formats import columnar
from whyworld.formats.archives import reader as archives
from whyworld.formats.archives.ithor import is_companion
from whyworld.formats.arrays.files import spooled_bytes
from whyworld.formats.arrays.format import array_recording
from whyworld.formats.datasets.dataset import Request
from whyworld.formats.datasets.reader import read_data_set
from whyworld.formats.datasets.recordings import recordings_of
from whyworld.formats.folders import walk
from whyworld.formats.inputs import Inputs
from whyworld.formats.names import (
    ARRAY_SUFFIXES,
    bare_name,
    environment_of,
    in_full,
    is_arrays,
    is_data_set,
    is_picture,
    is_table,
    needs_extra,
)
from whyworld.formats.registry import TEXT
from whyworld.formats.video.clips import Clip, ClipFinder, files_of, outweigh
from whyworld.formats.video.reader import clip_recording

_USUAL_EXTRA_SUFFIXES = (
    ".parquet",
    ".xlsx",
    ".hdf5",
    ".bag",
    ".mcap",
    ".mat",
    ".ulg",
    ".tdms",
    ".mf4",
)
_UNREAD_SUFFIXES = (".pkl", ".zip", ".json", ".jsonl", ".safetensors")


@dataclass(frozen=True)
class SourceReader:
    """A source reader walks folders, lists and mappings, and hands each file to its adapter."""

    options: ReadOptions
    like: Schema | None
    notes: Notes
    inputs: Inputs
    actions_optional: bool = False
    columns_optional: bool = False
    _kinds: Counter[str] = field(default_factory=Counter)
    _paths: set[tuple[Path, str | None]] = field(default_factory=set)

    def recordings(self, source: Any, label: str | None = None) -> Iterator[Recording]:
        """Yield a source's recordings. `label` is the environment that a mapping gave."""
        if isinstance(source, str | os.PathLike):
            yield from self._path(source, label)
        elif isinstance(source, Trajectories):
            yield self._labelled(self._trajectories(in_columns(apart(source))), label)
        elif isinstance(source, pd.DataFrame | pd.Series):
            table = from_frame(
                pd.DataFrame(source), self._name("DataFrame"), self.options.transpose
            )
            yield self._table(table, DEFAULT_ENVIRONMENT, label)
        elif columnar.is_arrow_table(source):
            table = columnar.from_arrow(source, self._name("table"), self.options, self.notes)
            yield self._table(table, DEFAULT_ENVIRONMENT, label)
        elif isinstance(source, Mapping) and "observations" in source:
            yield self._arrays(source, self._name("array"), DEFAULT_ENVIRONMENT, label)
        elif isinstance(source, Mapping):
            for name, inner in source.items():
                if isinstance(inner, np.ndarray) and inner.ndim < 2:
                    raise DataError(
                        f"A mapping needs the key 'observations', or a recording per environment, "
                        f"but {name!r} is one column. For named columns, pass a DataFrame."
                    )
                yield from self.recordings(inner, str(name))
        elif hasattr(source, "__array__") and np.ndim(source) > 0:
            arrays = {"observations": np.asanyarray(source)}
            yield self._arrays(arrays, self._name("array"), DEFAULT_ENVIRONMENT, label)
        elif isinstance(source, list | tuple | Iterator):
            for inner in self._without_action_tables(list(source)):
                yield from self.recordings(inner, label)
        else:
            raise DataError(
                f"Data of the type {type(source).__name__} cannot be read. Give a path, a "
                "DataFrame, a NumPy array, or a list or mapping of those."
            )

    @cached_property
    def _archives(self) -> archives.ArchiveReader:
        return archives.ArchiveReader(self.notes, self.inputs.images)

    @cached_property
    def _clips(self) -> ClipFinder:
        return ClipFinder(self.options)

    def _without_action_tables(self, sources: list[Any]) -> list[Any]:
        """A pattern such as runs/* names the tables of actions along with their videos."""
        paths = {
            at: in_full(expanded(source))
            for at, source in enumerate(sources)
            if isinstance(source, str | os.PathLike)
        }
        if not any(map(is_table, paths.values())):
            return sources
        with suppress(OSError):  # Reading that path says what is wrong.
            clips = filter(None, map(self._clips.at, paths.values()))
            tables = {clip.table for clip in clips if clip.table}
            return [source for at, source in enumerate(sources) if paths.get(at) not in tables]
        return sources

    def _name(self, kind: str) -> str:
        self._kinds[kind] += 1
        return f"the {kind}" if self._kinds[kind] == 1 else f"{kind} {self._kinds[kind]}"

    def _path(self, source: str | os.PathLike[str], label: str | None) -> Iterator[Recording]:
        path = expanded(source)
        try:
            if source == "" or not path.exists():
                raise DataError(f"There is no file or folder {str(source)!r}. Check the path.")
            if is_companion(path):
                self.notes.add("Skipped as not recordings", str(path))
                return
            found = self._folder(path) if path.is_dir() else [self._clips.at(path) or path]
            plain = None
            for item in found:
                if not _needs_extra(item):
                    for recording in self._read(item, label):
                        plain = plain or recording
                        yield recording
            for item in filter(_needs_extra, found):
                yield from self._beside(plain, item, label) if plain else self._read(item, label)
        except OSError as error:
            raise DataError(
                f"{error.filename or path} cannot be read: {error.strerror}. "
                "Check the path and its permissions."
            ) from None

    def _read(self, item: Path | Clip, label: str | None) -> Iterator[Recording]:
        file = item.path if isinstance(item, Clip) else archives.whole_recording(item)
        if (file.resolve(), label) in self._paths:
            self.notes.add("A file that was given twice was read once", str(file))
            return
        self._paths.add((file.resolve(), label))
        if isinstance(item, Clip):
            yield self._clip(item, label)
        elif is_data_set(file):
            request = Request(self.options, self.like, self._expected)
            data = read_data_set(file, request, self.notes)
            if isinstance(data, Table):
                yield self._table(data, environment_of(file), label)
            else:
                recordings = recordings_of(data, request, self.notes)
                yield from (self._labelled(recording, label) for recording in recordings)
        elif (layout := archives.layout_of(file)) is None:
            yield self._file(file, label)
        elif archived := self._archives.read(layout, file):
            arrays, environment = archived
            yield self._arrays(arrays, str(file), environment, label)

    def _beside(self, plain: Recording, item: Path | Clip, label: str | None) -> list[Recording]:
        """Among text and arrays, a workbook or the like is as often a summary as a recording."""
        try:
            recordings = [*self._read(item, label)]
            matched = match_columns([plain, *recordings], self.options, self.like, Notes())
        except WhyworldError as error:
            self.notes.add(f"Skipped {item}. {error}")
            return []
        if {*plain.observations} - {*matched[0].observations}:
            self.notes.add(f"Skipped {item}, which lacks some columns of {plain.file}")
            return []
        return recordings

    def _folder(self, folder: Path) -> list[Path] | list[Clip]:
        every = sorted(walk(folder, self.notes), key=natural_order)
        every = [path for path in every if not is_companion(path)]
        files = [
            path
            for path in every
            if is_table(path) or is_arrays(path) or is_data_set(path) or path.is_dir()
        ]
        clips = self._clips.among(every)
        in_clips = files_of(clips)
        # Pictures alone may be plots, but a workbook among videos is hardly the recording.
        filmed = any(clip.table or not clip.frames for clip in clips)
        others = [path for path in set(files) - in_clips if not (filmed and _needs_extra(path))]
        if outweigh(clips, len(others)):
            self._note_skipped(folder, [path for path in every if path not in in_clips])
            return clips
        if not files:
            raise DataError(
                f"The folder {folder} holds no recordings. Their names should end in "
                f"{listed(TEXT.suffixes + ARRAY_SUFFIXES + _USUAL_EXTRA_SUFFIXES)}, or they should "
                "be videos or numbered PNG or JPEG frames; give any other file by its own path."
            )
        self._note_skipped(folder, sorted(set(every) - set(files), key=natural_order))
        if clips:
            self.notes.add(
                "Videos and frames among other recordings are read only by their own paths, "
                "with their actions in a table of the same name",
                str(folder),
            )
        images = (path for path in map(archives.image_file, files) if path.suffix.lower() == ".npz")
        check_room(spooled_bytes(images), str(folder))
        return _without_copies(files, self.notes)

    def _note_skipped(self, folder: Path, skipped: list[Path]) -> None:
        if skipped:
            names = listed((str(path.relative_to(folder)) for path in skipped), 4)
            self.notes.add(f"Skipped as not recordings: {names}", str(folder))

    def _clip(self, clip: Clip, label: str | None) -> Recording:
        table = None
        if clip.table is not None:
            table = self.inputs.table(clip.table, self.notes, keep_blank_end=False)
        like = self._expected(Columns((), str(clip.path)) if table is None else table.columns)
        return self._labelled(clip_recording(clip, table, self.options, like, self.notes), label)

    def _file(self, path: Path, label: str | None) -> Recording:
        folder, suffix = environment_of(path), path.suffix.lower()
        if is_picture(path):
            raise DataError(
                f"{path} is a single picture. Give the folder that holds an episode's frames."
            )
        if suffix in _UNREAD_SUFFIXES:
            raise DataError(
                f"{path} is a {suffix} file, which cannot be read as data. "
                "Save the recordings as CSV or .npz."
            )
        if suffix in ARRAY_SUFFIXES:
            return self._arrays(self.inputs.arrays(path), str(path), folder, label)
        # With neither times nor actions, the rows that are to be forecast are wholly blank.
        like = self.like
        untimed = like is not None and like.time_column is None
        bare = untimed and (self.actions_optional or not (like and like.actions))
        table = self.inputs.table(path, self.notes, keep_blank_end=bare)
        return self._table(table, folder, label)

    def _table(self, table: Table, otherwise: str, label: str | None) -> Recording:
        check_model_takes(None, self.like, table.columns.file)
        table = with_column_per_tag(table, self.options, self.like, self.notes, self.inputs.numbers)
        like = self._expected(table.columns)
        recording = table_recording(
            table, otherwise, self.options, like, self.notes, self.inputs.numbers
        )
        return self._labelled(recording, label)

    def _selected(self, recording: Recording, options: ReadOptions) -> Recording:
        if recording.image is not None:
            about = recording.image, options, self.like, recording.file, self.notes
            recording = replace(recording, **framing(*about, earlier=recording.region)._asdict())
        check_model_takes(recording.image, self.like, recording.file)
        columns = Columns(recording.observations + recording.actions, recording.file)
        is_whole = recording.actions and (self.actions_optional or recording.layout == "array")
        return select(recording, options, self.like if is_whole else self._expected(columns))

    def _expected(self, columns: Columns) -> Schema | None:
        """The model's schema, less the columns that are optional and absent."""
        like = self.like
        if like is None or not (self.actions_optional or self.columns_optional):
            return like
        renamed = columns.renamed(renames_for(self.options, like))
        if self.columns_optional:
            return like if self.options.chooses_signals else among(like, renamed)
        if any(renamed.find(name) is not None for name in like.actions):
            return like
        return like.model_copy(update={"actions": ()})

    def _arrays(
        self, arrays: Mapping[str, Any], file: str, otherwise: str, label: str | None
    ) -> Recording:
        options, arrays = self.options, dict(arrays)
        given = options.actions
        if hasattr(given, "__array__") and np.asarray(given).dtype.kind not in "UO":
            arrays["actions"], options = given, replace(options, actions=None)
        values = arrays.get("observations")
        if isinstance(values, np.ndarray) and values.ndim == 2:
            values = arrays["observations"] = values.T if options.transpose else values
            if self.like is None and not options.transpose and looks_transposed(*values.shape):
                raise transposed_error(file, *values.shape)
            if len(arrays) == 1 and (options.time or options.episode or options.environment):
                return self._table(from_frame(pd.DataFrame(values), file, False), otherwise, label)
        image = None if self.like is None else self.like.image
        recording = array_recording(arrays, file, otherwise, self.notes, self.inputs.images, image)
        return self._labelled(self._selected(recording, options), label)

    def _trajectories(self, data: Trajectories) -> Recording:
        schema = data.schema
        for note in data.notes:
            self.notes.add(note)
        recording = Recording(
            data.episodes[0].file if data.episodes else "the data",
            schema.layout,
            schema.observations,
            schema.actions,
            list(data.episodes),
            step=schema.step,
            stride=schema.stride,
            time_column=schema.time_column,
            episode_column=schema.episode_column,
            environment_column=schema.environment_column,
            truth=data.truth,
            renames=schema.renames,
            reference=schema.reference if len(schema.environments) > 1 else None,
            image=schema.image,
            disturbances=schema.disturbances,
            time_unit=schema.time_unit,
            counters=schema.counters,
            labels=schema.labels,
            angles=schema.angles,
            jitter=bool(schema.jitter),
            camera=schema.camera,
            region=schema.region,
            measurements=schema.measurements,
        )
        return self._selected(recording, self.options)

    def _labelled(self, recording: Recording, label: str | None) -> Recording:
        if label is None or self.options.environment is not None:
            return recording
        episodes = [
            replace(episode, environment=label, is_labelled=True) for episode in recording.episodes
        ]
        return replace(recording, episodes=episodes, reference=None)


def _needs_extra(item: Path | Clip) -> bool:
    return isinstance(item, Path) and needs_extra(item)


def _without_copies(files: list[Path], notes: Notes) -> list[Path]:
    """Beside run1.csv, run1.xlsx is taken for the same recording."""
    names, copies = set(), set()
    for file in sorted(filter(Path.is_file, files), key=_needs_extra):
        name = file.parent, bare_name(file)
        if name in names and _needs_extra(file):
            notes.add("Skipped as a copy of the file of the same name beside it", str(file))
            copies.add(file)
        names.add(name)
    return [file for file in files if file not in copies]
