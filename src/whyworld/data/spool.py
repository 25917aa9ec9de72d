"""Arrays that stay on disk, so that memory does not grow with the data."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from whyworld.core.errors import DataError
from whyworld.data.scratch import scratch_file, writing_scratch

CHUNK_BYTES = 2**22
# Every map holds a file descriptor, of which a process may have as few as 256.
MOST_FILES_MAPPED = 32
_USABLE_SHARE = 0.9
_ALIGNMENT = 64
_READ_IN_PLACE = "save them as uint8 in a few files with numpy.savez, which are read in place"


class Spool:
    """A spool hands out read-only memory maps, with few descriptors however many arrays there are.

    Arrays are appended to a nameless temporary file, which lasts as long as any view of it. A map
    cannot grow, so a full file is followed by one as large as all before it. The files lie in the
    system's temporary folder, or else `in_scratch`, which is surely a disk.
    """

    def __init__(self, *, in_scratch: bool = False) -> None:
        self._in_scratch = in_scratch
        self._file: IO[bytes] | None = None
        self._map = np.empty(0, np.uint8)
        self._used = self._total = self._files_mapped = 0

    def map(self, path: Path, offset: int, size: int) -> np.ndarray | None:
        """Return bytes of a file in place, or None once too many files are mapped."""
        if self._files_mapped == MOST_FILES_MAPPED:
            return None
        self._files_mapped += 1
        return np.asarray(np.memmap(path, np.uint8, "r", offset, (size,)))

    def append(self, parts: Iterable[np.ndarray], shape: tuple[int, ...], name: str) -> np.ndarray:
        """Return the uint8 array of this shape that `parts` make up, one after the other."""
        size = math.prod(shape)
        if not self._in_scratch:
            check_room(size, name)
        with self._writing(name):
            file = self._with_room(size)
            start = file.seek(self._used)
        for part in parts:
            with self._writing(name):
                file.write(np.ascontiguousarray(part, np.uint8).data)
                file.flush()
        if file.tell() != start + size:
            raise DataError(f"{name} is damaged: its images are incomplete. Copy it again.")
        self._used += size + -size % _ALIGNMENT
        self._total += size
        return self._map[start : start + size].reshape(shape)

    def array(
        self, parts: Iterable[np.ndarray], shape: tuple[int, ...], dtype: DTypeLike, name: str
    ) -> np.ndarray:
        """Do as `append` does, for values of any type."""
        dtype = np.dtype(dtype)
        raw = (np.ascontiguousarray(part, dtype).reshape(-1).view(np.uint8) for part in parts)
        size = math.prod(shape) * dtype.itemsize
        return self.append(raw, (size,), name).view(dtype).reshape(shape)

    def kept(self, values: np.ndarray, name: str) -> np.ndarray:
        """Return a copy of an array, on disk."""
        return self.array(chunks(values), values.shape, values.dtype, name)

    def _writing(self, name: str) -> AbstractContextManager[None]:
        return writing_scratch() if self._in_scratch else _writing_images(name)

    def _with_room(self, size: int) -> IO[bytes]:
        if self._file is None or self._used + size > len(self._map):
            self._file = scratch_file() if self._in_scratch else tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.truncate(max(size, self._total, 1))
            self._map, self._used = np.asarray(np.memmap(self._file, np.uint8, "r")), 0
        return self._file


def check_room(size: int, name: str, remedy: str = _READ_IN_PLACE) -> None:
    """Refuse images that would not fit in the system's temporary folder."""
    if size == 0:
        return
    folder = tempfile.gettempdir()
    free = shutil.disk_usage(folder).free
    if size > _USABLE_SHARE * free:
        raise DataError(
            f"The images of {name} take {size / 2**20:,.0f} MiB once unpacked, and {folder} has "
            f"{free / 2**20:,.0f} MiB free. Set TMPDIR to a folder with more room, or {remedy}."
        )


def is_mapped(array: object) -> bool:
    """Tell whether an array is a view of a file."""
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    return isinstance(array, np.memmap)


def chunks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield views along the first axis that are small enough to copy."""
    rows = max(CHUNK_BYTES // max(array[:1].nbytes, 1), 1)
    return (array[start : start + rows] for start in range(0, len(array), rows))


@contextmanager
def _writing_images(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"The images of {name} cannot be unpacked to {tempfile.gettempdir()}: "
            f"{error.strerror}. Set TMPDIR to a folder with more room."
        ) from None
