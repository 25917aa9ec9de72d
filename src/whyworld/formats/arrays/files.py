"""NumPy's files. Images are mapped, the rest is loaded, and nothing is ever unpickled."""

import lzma
import math
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.spool import CHUNK_BYTES, MOST_FILES_MAPPED, Spool

_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, TokenError, SyntaxError)
_DAMAGE += (ValueError, EOFError, OSError, RuntimeError, MemoryError)
_IMAGE_KEYS = ("observations", "images", "imgs", "frames")
_MOST_COLOURS = 4
_HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}
# A zip member's own header ends with the lengths of the two fields that precede its data.
_MEMBER_HEADER = struct.Struct("<26xHH")


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


def load_arrays(
    path: Path, spool: Spool, keys: Collection[str] | None = None, numbers: Spool | None = None
) -> dict[str, np.ndarray]:
    """Return the arrays of an `.npz`, or those among `keys`; or an `.npy` as observations.

    With a spool for `numbers`, tables of those go there, and not into memory.
    """
    try:
        if path.suffix.lower() == ".npy":
            return {"observations": _load_npy(path, spool, numbers)}
        return _load_npz(path, spool, keys, numbers)
    except (PermissionError, DataError):
        raise
    except _DAMAGE as error:
        if "allow_pickle" in str(error):
            raise DataError(
                f"{path} holds Python objects, which are never loaded since they can run code. "
                "Save arrays of numbers or strings, and pad ragged episodes and give `length`."
            ) from None
        raise DataError(
            f"{path} is damaged, or is not a NumPy file. Copy it again, or save it with "
            "numpy.savez."
        ) from None


def check_arrays(path: Path, transpose: bool) -> None:
    """Refuse observations past a limit, from their header alone."""
    if (header := _array_headers(path).get("observations")) is None or header.dtype.hasobject:
        return
    file, shape = str(path), header.shape
    if len(shape) > 3:
        is_grey = len(shape) == 4 and shape[-1] > _MOST_COLOURS
        limits.check_frame(shape[-2:] if is_grey else shape[-3:], file)
        if len(shape) == 5:
            limits.check_channels(min(shape[2], shape[4]), file)
        return
    *rows, columns = (*shape, 1) if len(shape) < 2 else shape
    if len(shape) == 2 and transpose:
        rows, columns = [columns], rows[0]
    limits.check_width(columns, file)
    limits.check_rows(math.prod(rows), file)
    if header.dtype.kind != "f":
        # These become floats of 8 bytes each.
        limits.check_size(8 * math.prod(shape), limits.MAX_ARRAY_BYTES, file)


def _array_headers(path: Path) -> dict[str, _Header]:
    """Those that can be read. Loading names any damage."""
    headers = {}
    with suppress(*_DAMAGE, KeyError), ExitStack() as stack:
        if path.suffix.lower() == ".npy":
            streams = [("observations", stack.enter_context(path.open("rb")))]
        else:
            archive = stack.enter_context(zipfile.ZipFile(path))
            streams = ((_key(member), archive.open(member)) for member in archive.infolist())
        for key, stream in streams:
            headers[key] = _Header(*_HEADER_READERS[np.lib.format.read_magic(stream)](stream))
    return headers


def array_keys(path: Path) -> set[str]:
    """Return the names in an `.npz`, or none if it is anything else. Loading names any damage."""
    if path.suffix.lower() == ".npz" and path.is_file():
        with suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
            return set(map(_key, archive.infolist()))
    return set()


def is_packed(path: Path) -> bool:
    """Tell whether a file is a compressed `.npz`."""
    with suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
        return any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist())
    return False


def holds_images(path: Path) -> bool:
    """Tell from its headers whether a NumPy file holds images."""
    with suppress(*_DAMAGE):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as stream:
                return _image_header(stream, "") is not None
        with zipfile.ZipFile(path) as archive:
            return any(
                _image_header(archive.open(member), _key(member)) for member in archive.infolist()
            )
    return False


def spooled_bytes(paths: Iterable[Path]) -> int:
    """Estimate from their headers how much room the images of these `.npz` files need."""
    packed, stored = 0, []
    for path in paths:
        with suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if _key(member) in _IMAGE_KEYS and _image_header(archive.open(member), ""):
                    if member.compress_type == zipfile.ZIP_STORED:
                        stored.append(member.file_size)
                    else:
                        packed += member.file_size
    return packed + sum(stored[MOST_FILES_MAPPED:])


def _load_npy(path: Path, spool: Spool, numbers: Spool | None) -> np.ndarray:
    size = path.stat().st_size
    with path.open("rb") as stream:
        if header := _image_header(stream, "observations"):
            return _mapped(stream, header, size, 0, path, spool)
        limits.check_size(size, limits.MAX_ARRAY_BYTES, str(path))
        return _loaded(stream, size, path, numbers)


def _load_npz(
    path: Path, spool: Spool, keys: Collection[str] | None, numbers: Spool | None
) -> dict[str, np.ndarray]:
    arrays, loaded = {}, 0
    with zipfile.ZipFile(path) as archive:
        members = {_key(member): member for member in archive.infolist()}
        members = {key: members[key] for key in members if keys is None or key in keys}
        for key, member in members.items():
            with archive.open(member) as stream:
                loaded += 0 if _image_header(stream, key) else member.file_size
        limits.check_size(loaded, limits.MAX_ARRAY_BYTES, str(path))
        for key, member in members.items():
            with archive.open(member) as stream:
                if header := _image_header(stream, key):
                    start = _stored_at(path, member)
                    arrays[key] = _mapped(stream, header, member.file_size, start, path, spool)
                else:
                    arrays[key] = _loaded(stream, member.file_size, path, numbers)
    return arrays


def _loaded(stream: IO[bytes], end: int, path: Path, numbers: Spool | None) -> np.ndarray:
    stream.seek(0)
    if numbers is not None and (reader := _HEADER_READERS.get(np.lib.format.read_magic(stream))):
        header = _Header(*reader(stream))
        if header.dtype.kind == "f" and len(header.shape) > 1 and min(header.shape) > 0:
            return _mapped(stream, header, end, None, path, numbers)
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def _key(member: zipfile.ZipInfo) -> str:
    return member.filename.removesuffix(".npy")


def _image_header(stream: IO[bytes], key: str) -> _Header | None:
    """The header that the stream starts with, if it is that of images."""
    reader = _HEADER_READERS.get(np.lib.format.read_magic(stream))
    if reader is None:
        return None
    header = _Header(*reader(stream))
    pixels = header.dtype == np.uint8 if key.startswith("true_") else header.dtype.kind in "biuf"
    return header if pixels and len(header.shape) > 3 and min(header.shape) > 0 else None


def _stored_at(path: Path, member: zipfile.ZipInfo) -> int | None:
    """Where the member's bytes start in the file, unless they are compressed."""
    if member.compress_type != zipfile.ZIP_STORED:
        return None
    if member.compress_size != member.file_size:
        raise zipfile.BadZipFile
    with path.open("rb") as file:
        file.seek(member.header_offset)
        lengths = _MEMBER_HEADER.unpack(file.read(_MEMBER_HEADER.size))
        return file.tell() + sum(lengths)


def _mapped(
    stream: IO[bytes], header: _Header, end: int, start: int | None, path: Path, spool: Spool
) -> np.ndarray:
    """The array after the header, in a stream of `end` bytes that lies at `start` in the file."""
    size = math.prod(header.shape) * header.dtype.itemsize
    if stream.tell() + size > end:
        raise EOFError
    if len(header.shape) > 3:
        # In every order of axes, these two are sides or channels.
        limits.check_frame(header.shape[-2:], str(path))
    raw = None if start is None else spool.map(path, start + stream.tell(), size)
    if raw is None:
        sizes = (min(CHUNK_BYTES, size - done) for done in range(0, size, CHUNK_BYTES))
        parts = (np.frombuffer(stream.read(count), np.uint8) for count in sizes)
        raw = spool.append(parts, (size,), str(path))
    return raw.view(header.dtype).reshape(header.shape, order="F" if header.fortran_order else "C")
