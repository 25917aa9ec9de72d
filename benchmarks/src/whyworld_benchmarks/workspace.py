"""The folder in which a benchmark keeps its figures, its simulated data and its models."""

import json
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

import whyworld
from whyworld import catalogue
from whyworld.api.recordings import content_digest
from whyworld.core.errors import DataError, ModelFileError
from whyworld.core.paths import expanded
from whyworld.core.storage import provenance
from whyworld.core.storage.digests import digest
from whyworld.core.storage.files import MODEL_SUFFIX, make_folder, replacing
from whyworld.data.options import ReadOptions
from whyworld.data.trajectories import Trajectories

_SIMULATING = ("worlds", "formats", "data", "core")
_NOT_FITTING = ("cli", "report")
_OPTIONAL = ("gymnasium", "mujoco", "av", "causalts", "dowhy", "pysindy", "tigramite", "torch")
_Value = TypeVar("_Value")


class Fit(NamedTuple):
    model: "whyworld.Model"
    seconds: float
    """Of the fit when it was made."""
    cpu_seconds: float
    reused: bool


class Workspace:
    """A file's name is a digest of all that its content depends on, the code included.

    So nothing stale is ever read, editing a suite refits no model, and editing a method simulates
    nothing again. Files appear whole or not at all, and several runs may share the folder.
    """

    def __init__(self, folder: Path, *, fresh: bool = False) -> None:
        self.folder, self._fresh = expanded(folder), fresh
        self._renewed: set[Path] = set()
        sources, self.versions = provenance.sources(), provenance.versions(_OPTIONAL)
        fitting = {name: one for name, one in sources.items() if name not in _NOT_FITTING}
        simulating = [sources[name] for name in _SIMULATING]
        sources |= {"benchmarks": provenance.contents(sorted(Path(__file__).parent.rglob("*.py")))}
        self.source = digest(sources)
        self._code = {"records": sources, "models": fitting, "data": simulating}

    def remembered(self, key: Mapping[str, Any], work: Callable[[], _Value]) -> _Value:
        """What `work` gave for this key, as it comes back from JSON."""
        path = self._place("records", key, ".json")
        if (record := _read(path)) is None:
            record = _write(path, {"key": key, "value": work()})
        return record["value"]

    def simulate(self, world: str, seed: int, settings: Mapping[str, Any]) -> Trajectories:
        entry = catalogue.world(world)
        parsed = entry.settings().parse(settings).model_dump(mode="json", exclude_unset=True)
        path = self._place("data", (world, seed, parsed, plug_in_code(world=world)), ".npz")
        with suppress(DataError):
            return whyworld.read(path)
        whyworld.simulate(world, seed=seed, settings=settings, output=path)
        # From the file, so that images stay on disk and a resumed run sees the very same.
        return whyworld.read(path)

    def fit(self, data: object, *, method: str, settings: Mapping[str, Any], **rest: Any) -> Fit:
        """Takes what `whyworld.fit` does."""
        options = {one.name: rest.pop(one.name) for one in fields(ReadOptions) if one.name in rest}
        data = whyworld.read(data, **options)
        parsed = catalogue.method(method).recipe().settings.parse(settings).model_dump(mode="json")
        key = content_digest(data), method, parsed, rest, plug_in_code(method=method)
        path, timing = (self._place("models", key, suffix) for suffix in (MODEL_SUFFIX, ".json"))
        if (cost := _read(timing)) is not None:
            with suppress(ModelFileError):
                return Fit(whyworld.load(path), cost["seconds"], cost["cpu_seconds"], True)
        started, cpu_started = time.perf_counter(), time.process_time()
        model = whyworld.fit(data, method=method, settings=settings, progress=False, **rest)
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
        model.save(path)
        _write(timing, {"method": method, "seconds": seconds, "cpu_seconds": cpu_seconds})
        return Fit(model, seconds, cpu_seconds, False)

    def _place(self, kind: str, key: object, suffix: str) -> Path:
        name = digest(key, self._code[kind], self.versions)
        path = make_folder(self.folder / kind) / f"{name}{suffix}"
        if self._fresh and path not in self._renewed:
            self._renewed.add(path)
            path.unlink(missing_ok=True)
        return path


def stamp(folders: Collection[Path]) -> str:
    """Changes whenever a file in them does, without reading any."""
    files = sorted(file for folder in folders for file in folder.rglob("*") if file.is_file())
    return digest([(str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns) for f in files])


def plug_in_code(*, method: str | None = None, world: str | None = None) -> str:
    return provenance.contents(catalogue.outside_files(method=method, world=world))


def _read(path: Path) -> dict[str, Any] | None:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def _write(path: Path, content: Mapping[str, Any]) -> dict[str, Any]:
    text = json.dumps(content, default=lambda value: np.asarray(value).tolist())
    with replacing(path) as file:
        file.write(text.encode())
    return json.loads(text)
