"""LeRobot's data sets, versions 2 and 3. Its own loader needs PyTorch."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from jaxtyping import Int
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from whyworld.core.errors import DataError
from whyworld.core.extras import check_extra
from whyworld.data import limits
from whyworld.data.columns.names import natural_order
from whyworld.data.notes import Notes, listed
from whyworld.formats.datasets.arrow import load_signals
from whyworld.formats.datasets.dataset import Camera, DataSet, Signals, is_grid, joined, under
from whyworld.formats.datasets.paths import inside
from whyworld.formats.names import in_full
from whyworld.formats.parquet import load_parquet

_FIELD = re.compile(r"\{(\w+)(:0?\d?d)?\}")
# The first name of each is LeRobot's own. The rest are those of openpi's and other converters.
_OBSERVED = ("observation", "observations", "state", "states")
_COMMANDED = ("action", "actions")
_BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")
Entry = dict[str, Any]
"""What the index says of one episode."""


class _FeatureInfo(BaseModel):
    dtype: str
    shape: tuple[int, ...] = ()
    names: Any = None


class _Info(BaseModel):
    codebase_version: Annotated[str, Field(pattern=r"^v[23]\.")]
    fps: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    features: dict[str, _FeatureInfo]
    data_path: str
    video_path: str | None = None
    chunks_size: PositiveInt = 1000
    total_episodes: int = 0


@dataclass(frozen=True)
class _Folder:
    path: Path
    info: _Info

    @cached_property
    def entries(self) -> list[Entry]:
        meta = self.path / "meta"
        if self.info.codebase_version.startswith("v2"):
            lines = self._named("meta/episodes.jsonl").read_bytes().splitlines()
            entries = [json.loads(line) for line in lines if line.strip()]
        else:
            entries = []
            for file in sorted(meta.glob("episodes/*/*.parquet"), key=natural_order):
                table = load_parquet(file)
                kept = [name for name in table.column_names if not name.startswith("stats/")]
                entries += table.select(kept).to_pylist()
        # A recording that was stopped and taken up again may list an episode twice.
        entries = [*{entry["episode_index"]: entry for entry in entries}.values()]
        if len(entries) < max(self.info.total_episodes, 1):
            raise DataError(
                f"{meta} lists {len(entries)} episodes, where info.json counts "
                f"{self.info.total_episodes}. Copy the whole folder again, or record an episode."
            )
        return sorted(entries, key=lambda entry: entry["episode_index"])

    def file(self, entry: Entry, camera: str | None = None) -> Path:
        """An episode's table, or its video from a camera."""
        group, index = f"videos/{camera}" if camera else "data", entry["episode_index"]
        fields = {
            "episode_index": index,
            "episode_chunk": index // self.info.chunks_size,
            "video_key": camera,
            "chunk_index": entry.get(f"{group}/chunk_index"),
            "file_index": entry.get(f"{group}/file_index"),
        }
        # Not str.format, whose fields can reach into objects and pad without end.
        template = (self.info.video_path or "") if camera else self.info.data_path
        return self._named(
            _FIELD.sub(lambda field: format(fields[field[1]], (field[2] or ":")[1:]), template)
        )

    def _named(self, name: str) -> Path:
        return inside(self.path, name, self.path / "meta" / "info.json")


def read_lerobot(path: Path, notes: Notes) -> DataSet:
    """Read the folder of a LeRobot data set."""
    with _understanding(path):
        folder = _Folder(
            path, _Info.model_validate(json.loads((path / "meta/info.json").read_bytes()))
        )
        features, file = folder.info.features, str(path)
        filmed = [key for key, feature in features.items() if feature.dtype in ("video", "image")]
        keys = [
            key
            for key, feature in features.items()
            if not (key in filmed or is_grid(feature.shape))
        ]
        lengths = [int(entry["length"]) for entry in folder.entries]
        width = sum(int(np.prod(features[key].shape)) for key in keys)
        limits.check_width(width, file)
        limits.check_rows(sum(lengths), file)
        limits.check_size(8 * width * sum(lengths), limits.MAX_ARRAY_BYTES, file)
        tables = _Tables(folder, keys)
        episodes = {
            f"episode {entry['episode_index']}": tables.episode(entry) for entry in folder.entries
        }
    numeric = [key for key in keys if features[key].dtype != "string"]
    observed, actions = _in_role(_OBSERVED, numeric), _in_role(_COMMANDED, numeric)
    own = {*observed, *actions, *_BOOKKEEPING, *under("next", numeric)}
    if others := [key for key in numeric if key not in own]:
        notes.add(f"Features that are read only if an option names them: {listed(others)}", file)
    if lacking := [key for key in observed + actions if key not in next(iter(episodes.values()))]:
        raise DataError(f"The tables of {path} lack `{lacking[0]}`. Copy the data set again.")
    signals = joined(episodes, lengths, observed, actions, file, notes)
    places = {key: _places(features[key], signals[key]) for key in signals if key in features}
    times = [episode.get("timestamp") for episode in episodes.values()]
    cameras: dict[str, Camera] = {
        key: _video(folder, key, times) if features[key].dtype == "video" else _stills(folder, key)
        for key in filmed
    }
    places = {key: names for key, names in places.items() if names}
    step, name = 1 / folder.info.fps, in_full(path).name
    return DataSet(file, name, signals, lengths, observed, actions, places, step, cameras=cameras)


def _in_role(groups: tuple[str, ...], keys: list[str]) -> list[str]:
    """Return the features under the first of these groups that has any."""
    return next(filter(None, (under(group, keys) for group in groups)), [])


@contextmanager
def _understanding(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        reason = "its files in meta/ are damaged, or do not fit its tables"
        if isinstance(error, ValidationError) and (place := error.errors()[0]["loc"]):
            reason = f"`{place[0]}` in meta/info.json is missing or has another form"
        raise DataError(
            f"{path} cannot be read as a LeRobot data set of version 2 or 3: {reason}. "
            "Copy it again, or convert it with LeRobot."
        ) from None


class _Tables:
    """Reads a file once for all the episodes in a row that share it."""

    def __init__(self, folder: _Folder, keys: list[str]) -> None:
        columns = [*dict.fromkeys([*keys, "episode_index"])]
        self._folder, self._load = folder, lru_cache(1)(partial(load_signals, columns=columns))

    def episode(self, entry: Entry) -> Signals:
        file, index = self._folder.file(entry), entry["episode_index"]
        signals = self._load(file)
        rows = np.flatnonzero(signals["episode_index"].ravel() == index)
        if len(rows) != entry["length"] or not len(rows):
            raise DataError(
                f"{file} has {len(rows)} rows of episode {index}, which should have "
                f"{entry['length']}. Copy the data set again."
            )
        return {key: values[rows] for key, values in signals.items()}


def _places(feature: _FeatureInfo, values: np.ndarray) -> list[str]:
    """Return the names of the joints, with their groups' names only where they would clash."""
    paths = [*_name_paths(feature.names)]
    for names in ([path[-1] for path in paths], [".".join(path) for path in paths]):
        if values.ndim == 2 and len(names) == len(set(names)) == values.shape[1]:
            return names
    return []


def _name_paths(names: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Names come as a list, as lists in a list, as {"motors": [...]}, or as {"pan": 0, ...}."""
    if isinstance(names, list):
        yield from (path for inner in names for path in _name_paths(inner, above))
    elif isinstance(names, dict) and all(isinstance(at, int) for at in names.values()):
        yield from ((*above, name) for name in sorted(names, key=names.__getitem__))
    elif isinstance(names, dict):
        for group, inner in names.items():
            yield from _name_paths(inner, (*above, group))
    elif names is not None:
        yield (*above, str(names))


def _stills(folder: _Folder, key: str) -> Camera:
    tables = _Tables(folder, [key])

    def frames(episode: int, wanted: Int[np.ndarray, " wanted"]) -> Iterator[bytes]:
        with _understanding(folder.path):
            return iter(tables.episode(folder.entries[episode])[f"{key}.bytes"][wanted])

    return frames


def _video(folder: _Folder, key: str, times: list[Any]) -> Camera:
    def frames(episode: int, wanted: Int[np.ndarray, " wanted"]) -> Iterator[Any]:
        check_extra(
            "video", f"Reading the camera {key} of {folder.path}", DataError, part_of="lerobot"
        )
        from whyworld.formats.video.video_file import pictures_at

        entry = folder.entries[episode]
        with _understanding(folder.path):
            start = float(entry.get(f"videos/{key}/from_timestamp", 0))
            path, moments = folder.file(entry, key), times[episode].ravel()[wanted].astype(float)
        return pictures_at(path, start + moments, 1 / folder.info.fps)

    return frames
