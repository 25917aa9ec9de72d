"""Outputs are checked before the work starts, and appear whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from whyworld.spec.errors import OutputError

PathLike = str | os.PathLike[str]
MODEL_SUFFIX = ".safetensors"
RESULT_SUFFIXES = (".npz", ".csv")
VIDEO_SUFFIX = ".mp4"
REPORT_SUFFIXES = (".html", ".htm")


def check_output(path: PathLike, suffixes: Sequence[str], inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse now what would fail, or destroy an input, once the work is done."""
    path = Path(path).expanduser()
    try:
        if path.is_dir():
            raise OutputError(f"{path} is a folder. Name a {suffixes[0]} file in it instead.")
        if path.exists() and any(_is_read(path, Path(source)) for source in inputs):
            raise OutputError(f"{path} is also an input. Choose another name for the output.")
        if path.suffix.lower() not in suffixes:
            raise OutputError(f"The name {path} must end in {' or '.join(suffixes)}.")
        if not path.parent.is_dir():
            raise OutputError(f"There is no folder {path.parent}. Make it, or write elsewhere.")
    except OSError as error:
        raise _cannot_write(path, error) from None
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise OutputError(f"The folder {path.parent} is read-only. Write elsewhere.")
    return path


def make_folder(path: PathLike) -> Path:
    path = Path(path).expanduser()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _cannot_write(path, error) from None
    return path


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write under a temporary name, which becomes `path` only if the block succeeds."""
    # Not `tempfile`, whose files only their owner can read.
    temporary = path.with_name(f".whyworld-{secrets.token_hex(8)}.part")
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise _cannot_write(path, error) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _is_read(path: Path, source: Path) -> bool:
    source = source.expanduser()
    if source.is_dir():
        # A model or a report may be kept beside its recordings, since no reader takes it for one.
        harmless = path.suffix in (MODEL_SUFFIX, *REPORT_SUFFIXES)
        return not harmless and path.resolve().is_relative_to(source.resolve())
    return source.exists() and path.samefile(source)


def _cannot_write(path: Path, error: OSError) -> OutputError:
    return OutputError(f"Cannot write {path}: {error.strerror or error}. Nothing was replaced.")
