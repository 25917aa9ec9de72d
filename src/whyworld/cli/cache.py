"""Compiled programs, kept on disk from one command to the next.

JAX is told through the environment, so that a verb that does not need it need not import it.
"""

import os
import time
import warnings
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 2**29
_SECONDS_BETWEEN_TRIMS = 24 * 3600
_OPEN_TO_OTHERS = 0o022


def keep_compiled_programs() -> None:
    """Have JAX keep what it compiles in the user's cache folder.

    Unless the user has told JAX where. Without a usable folder, everything is compiled anew.
    """
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "whyworld"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(folder):
            _trim(folder)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            # The default of a second would leave out the many small programs of a forecast.
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
            # An entry that was cut short, or a full disk, costs only a compilation.
            warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation")


def _is_private(folder: Path) -> bool:
    """Whoever can write there can run code as the user."""
    status = folder.stat()
    return os.name != "posix" or (
        status.st_uid == os.getuid() and not status.st_mode & _OPEN_TO_OTHERS
    )


def _trim(folder: Path) -> None:
    """The oldest go. JAX's own limit would lock and list the folder at every compilation."""
    stamp = folder / "trimmed"
    if stamp.exists() and time.time() - stamp.stat().st_mtime < _SECONDS_BETWEEN_TRIMS:
        return
    stamp.touch()
    room, entries = _MOST_BYTES, [(path.stat(), path) for path in folder.glob("*-cache")]
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (room := room - status.st_size) < 0:
            path.unlink(missing_ok=True)
