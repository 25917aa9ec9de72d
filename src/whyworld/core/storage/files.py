"""Outputs are checked before the work starts, and appear whole or not at all."""

import errno
import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from whyworld.core.errors import OutputError
from whyworld.core.paths import PathLike, expanded
from whyworld.core.progress import note
from whyworld.core.text import printable

MODEL_SUFFIX = ".safetensors"
RESULT_SUFFIXES = (".npz", ".csv")
VIDEO_SUFFIX = ".mp4"
REPORT_SUFFIXES = (".html", ".htm")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 4096


def check_output(path: PathLike, suffixes: Sequence[str], inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse now what would fail, or destroy an input, once the work is done."""
    path = expanded(path)
    try:
        if path.is_dir():
            raise OutputError(f"{path} is a folder. Name a {suffixes[0]} file in it instead.")
        source = next((given for given in map(expanded, inputs) if _is_read(path, given)), None)
        if source is not None and os.path.lexists(path):
            raise OutputError(f"{path} is also an input. Choose another name for the output.")
        if path.suffix.lower() not in suffixes:
            raise OutputError(f"The name {path} must end in {' or '.join(suffixes)}.")
        if not path.parent.is_dir():
            raise OutputError(f"There is no folder {path.parent}. Make it, or write elsewhere.")
        # Only writing tells of a full disk, a quota or a server's permissions.
        with _beside(path) as (_, file):
            file.write(bytes(_PROBE_BYTES))
    except OSError as error:
        raise _cannot_write(path, error) from None
    if source is not None:
        note(printable(f"Later commands will take {path} for one of the recordings in {source}."))
    return path


def make_folder(path: PathLike) -> Path:
    """Make a folder with any missing parents, and return its path."""
    path = expanded(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _cannot_write(path, error) from None
    return path


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write under a temporary name, which becomes `path` only if the block succeeds."""
    try:
        with _beside(path) as (temporary, file):
            _inherit_access(temporary, path)
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()
            temporary.replace(path)
    except OSError as error:
        raise _cannot_write(path, error) from None


def _inherit_access(new: Path, old: Path) -> None:
    """Give a file the group and the mode of the one that it replaces, before it holds anything."""
    try:
        status = old.stat()
    except OSError:
        return
    mode = stat.S_IMODE(status.st_mode)
    if status.st_gid != new.stat().st_gid:
        try:
            os.chown(new, -1, status.st_gid)
        except PermissionError:
            # What one group was allowed must not pass to another.
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # Some file systems have no modes.
        new.chmod(mode)


@contextmanager
def _beside(path: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """A new hidden file for the length of the block. Only their owner can read `tempfile`'s."""
    temporary = path.with_name(f".whyworld-{secrets.token_hex(8)}.part")
    try:
        with temporary.open("xb") as file:
            yield temporary, file
    finally:
        with suppress(OSError):
            temporary.unlink()


def _is_read(path: Path, source: Path) -> bool:
    with suppress(OSError, ValueError):  # Reading that source says what is wrong.
        if not source.is_dir():
            return path.samefile(source)
        # A model or a report may be kept beside its recordings, since no reader takes it for one.
        if path.suffix.lower() not in (MODEL_SUFFIX, *REPORT_SUFFIXES):
            folders = Path(os.path.realpath(path)).parents
            return any(folder.samefile(source) for folder in folders)
    return False


def _cannot_write(path: Path, error: OSError) -> OutputError:
    remedy = "Free some room, or write elsewhere." if error.errno in NO_ROOM else "Write elsewhere."
    reason = error.strerror or error
    if error.errno in (errno.EACCES, errno.EROFS):
        reason = f"{reason}, so the folder {path.parent} seems to be read-only"
    return OutputError(f"Cannot write {path}: {reason}. Nothing was replaced. {remedy}")
