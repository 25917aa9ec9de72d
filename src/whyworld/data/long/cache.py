"""Large inputs, converted once: a folder of `.npy` shards for each part of a file."""

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyworld.core.errors import DataError
from whyworld.data.spool import Spool

Shard = tuple[Any, np.ndarray]
"""What JSON can say about an array, and the array."""

MOST_BYTES = 20 * 2**30
_INDEX = "index.json"
_UNFINISHED = ".part"
_SECONDS_UNTIL_ABANDONED = 24 * 3600
_COARSEST_STAMP = 2.0
_KEY_LENGTH = 32


def user_folder() -> Path:
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(root, "whyworld", "data")


def key_of(files: Sequence[Path], settings: object) -> str:
    """No edit leaves a file's `ctime` as it was, not even one that puts its `mtime` back."""
    states = [(str(file.resolve()), file.stat()) for file in files]
    identity = [(name, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in states]
    text = repr((identity, settings, _readers()))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:_KEY_LENGTH]


def wait_until_settled(files: Sequence[Path]) -> None:
    """Within one tick of a file system's clock, a second edit would get the same stamp."""
    age = time.time() - max(file.stat().st_ctime for file in files)
    time.sleep(_COARSEST_STAMP - age if 0 <= age < _COARSEST_STAMP else 0)


@cache
def _readers() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest() + pd.__version__


class Entry(NamedTuple):
    folder: Path
    facts: list[Any]
    """Of each shard."""

    @property
    def files(self) -> list[str]:
        return [*(f"{number}.npy" for number in range(len(self.facts))), _INDEX]

    def array(self, number: int) -> np.ndarray:
        try:
            return np.load(self.folder / f"{number}.npy", mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError):
            shutil.rmtree(self.folder, ignore_errors=True)
            raise DataError(
                f"{self.folder} was removed or damaged while it was read. Run the command again."
            ) from None


class Cache(NamedTuple):
    folder: Path

    def find(self, key: str) -> Entry | None:
        """None unless it is whole."""
        try:
            index = json.loads((self.folder / key / _INDEX).read_bytes())
            entry = Entry(self.folder / key, index["facts"])
            sizes = [(entry.folder / name).stat().st_size for name in entry.files[:-1]]
            if sizes != index["sizes"]:
                return None
        except (OSError, ValueError, KeyError, TypeError):
            return None
        with suppress(OSError):
            os.utime(entry.folder)
        return entry

    def keep(self, key: str, shards: Iterable[Shard]) -> Entry:
        facts, sizes = [], []
        with self.new_entry(key) as folder:
            for own, array in shards:
                with self.writing(), (folder / f"{len(facts)}.npy").open("wb") as file:
                    np.save(file, array, allow_pickle=False)
                    sizes.append(file.tell())
                    file.flush()
                    # After a power cut, a file may have its length and none of its content.
                    os.fsync(file.fileno())
                facts.append(json.loads(json.dumps(own)))
            with self.writing():
                (folder / _INDEX).write_text(json.dumps({"facts": facts, "sizes": sizes}))
        return Entry(self.folder / key, facts)

    @contextmanager
    def new_entry(self, key: str) -> Iterator[Path]:
        """A folder to fill, which gets its name only if the block succeeds."""
        with self.writing():
            self.create()
            folder = Path(tempfile.mkdtemp(_UNFINISHED, dir=self.folder))
        try:
            yield folder
            if self.find(key) is None:
                shutil.rmtree(self.folder / key, ignore_errors=True)
                # Another process may have been quicker, with the same content.
                with suppress(OSError):
                    folder.rename(self.folder / key)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.refusal(error.strerror or "there is no room") from None

    def refusal(self, reason: str) -> DataError:
        return DataError(
            f"Large data is unpacked to {self.folder}, which cannot be written: {reason}. "
            "Make room there, or set XDG_CACHE_HOME to another folder."
        )

    def spool(self) -> Spool:
        """For what lasts only as long as it is used. The usual place for that may be memory."""
        # Images that are only mapped need none, so it is for the first to write to complain.
        with suppress(OSError):
            self.create()
        return Spool(self.folder, self.refusal)

    def trim(self) -> None:
        """Those used longest ago go first."""
        room = MOST_BYTES
        with suppress(OSError):
            for used, folder in sorted((-f.stat().st_mtime, f) for f in self.folder.iterdir()):
                if folder.suffix == _UNFINISHED:
                    is_spare = time.time() + used > _SECONDS_UNTIL_ABANDONED
                else:
                    room -= sum(file.stat().st_size for file in folder.glob("*"))
                    is_spare = room < 0
                if is_spare:
                    shutil.rmtree(folder, ignore_errors=True)

    def create(self) -> None:
        # The folder above also holds compiled programs, and is not used if others can write there.
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(0o700, exist_ok=True)
