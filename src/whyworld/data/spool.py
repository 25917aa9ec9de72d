"""Arrays that stay on disk, so that memory does not grow with the data."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from whyworld.core.errors import DataError

CHUNK_BYTES = 2**22
# Every map holds a file descriptor, of which a process may have as few as 256.
MOST_FILES_MAPPED = 32
_USABLE_SHARE = 0.9
_ALIGNMENT = 64
_READ_IN_PLACE = "save them as uint8 in a few files with numpy.savez, which are read in place"


class Spool:
    """Hands out read-only memory maps, with few descriptors however many arrays there are.

    Arrays are appended to an anonymous temporary file, which lasts as long as any view of it. A
    map cannot grow, so a full file is followed by one as large as all before it.
    """

    def __init__(
        self, folder: Path | None = None, refusal: Callable[[str], DataError] | None = None
    ) -> None:
        """`refusal` turns the reason why a `folder` of one's own cannot be written into advice."""
        self._folder, self._refusal = folder, refusal
        self._file: IO[bytes] | None = None
        self._map = np.empty(0, np.uint8)
        self._used = self._total = self._files_mapped = 0

    def map(self, path: Path, offset: int, size: int) -> np.ndarray | None:
        """Bytes of a file in place, or None once too many files are mapped."""
        if self._files_mapped == MOST_FILES_MAPPED:
            return None
        self._files_mapped += 1
        return np.asarray(np.memmap(path, np.uint8, "r", offset, (size,)))

    def append(self, parts: Iterable[np.ndarray], shape: tuple[int, ...], name: str) -> np.ndarray:
        """The uint8 array of this shape that `parts` make up, one after the other."""
        size = math.prod(shape)
        if self._folder is None:
            check_room(size, name)
        try:
            file = self._with_room(size)
            start = file.seek(self._used)
        except OSError as error:
            raise self._cannot_write(name, error) from None
        for part in parts:
            try:
                file.write(np.ascontiguousarray(part, np.uint8).data)
                file.flush()
            except OSError as error:
                raise self._cannot_write(name, error) from None
        if file.tell() != start + size:
            raise DataError(f"{name} is damaged: its images are incomplete. Copy it again.")
        self._used += size + -size % _ALIGNMENT
        self._total += size
        return self._map[start : start + size].reshape(shape)

    def array(
        self, parts: Iterable[np.ndarray], shape: tuple[int, ...], dtype: DTypeLike, name: str
    ) -> np.ndarray:
        """As `append`, for numbers of any kind."""
        dtype = np.dtype(dtype)
        raw = (np.ascontiguousarray(part, dtype).reshape(-1).view(np.uint8) for part in parts)
        size = math.prod(shape) * dtype.itemsize
        return self.append(raw, (size,), name).view(dtype).reshape(shape)

    def kept(self, values: np.ndarray, name: str) -> np.ndarray:
        return self.array(chunks(values), values.shape, values.dtype, name)

    def held(self, mapped: np.ndarray, name: str) -> np.ndarray:
        """A file's map, or else a copy that needs no descriptor of its own."""
        if mapped.ndim < 2 or mapped.dtype.kind not in "biuf":
            return np.array(mapped)
        if self._files_mapped == MOST_FILES_MAPPED or mapped.nbytes < CHUNK_BYTES:
            return self.kept(mapped, name)
        self._files_mapped += 1
        return np.asarray(mapped)

    def _cannot_write(self, name: str, error: OSError) -> DataError:
        return self._refusal(str(error.strerror)) if self._refusal else _cannot_spool(name, error)

    def _with_room(self, size: int) -> IO[bytes]:
        if self._file is None or self._used + size > len(self._map):
            self._file = tempfile.TemporaryFile(prefix="whyworld-", dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.truncate(max(size, self._total, 1))
            self._map, self._used = np.asarray(np.memmap(self._file, np.uint8, "r")), 0
        return self._file


def check_room(size: int, name: str, remedy: str = _READ_IN_PLACE) -> None:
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
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    return isinstance(array, np.memmap)


def chunks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Views along the first axis that are small enough to copy."""
    rows = max(CHUNK_BYTES // max(array[:1].nbytes, 1), 1)
    return (array[start : start + rows] for start in range(0, len(array), rows))


def _cannot_spool(name: str, error: OSError) -> DataError:
    return DataError(
        f"The images of {name} cannot be unpacked to {tempfile.gettempdir()}: {error.strerror}. "
        "Set TMPDIR to a folder with more room."
    )
