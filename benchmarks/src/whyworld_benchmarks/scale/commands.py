"""A verb run as a user would run it, in a process of its own, and what it cost."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from compileall import compile_dir
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import whyworld
from whyworld.core.errors import DataError, SettingError
from whyworld.core.storage.files import make_folder
from whyworld_benchmarks.suite import Trial
from whyworld_benchmarks.table import Figures

_SECONDS_BETWEEN_LOOKS = 0.01
_UNIT = "import pandas, scipy.linalg"


class Run(NamedTuple):
    printed: str
    """On stdout."""
    seconds: float
    cpu_seconds: float
    gigabytes: float
    """The most memory seen in use, without the pages mapped from files (RssAnon)."""

    def json(self) -> Any:
        return json.loads(self.printed)

    def figures(self, label: str) -> Figures:
        return {
            f"{label}, seconds": round(self.seconds, 1),
            f"{label}, CPU seconds": round(self.cpu_seconds, 1),
            f"{label}, GB": round(self.gigabytes, 2),
        }


@contextmanager
def scratch(trial: Trial) -> Iterator[Path]:
    """A folder for large files. The system's own for temporary ones may lie in memory."""
    with tempfile.TemporaryDirectory(dir=make_folder(trial.workspace.folder)) as name:
        yield Path(name).absolute()


def fit_options(trial: Trial) -> list[str]:
    settings = (f"--set={name}={value}" for name, value in trial.settings.items())
    return [f"--effort={trial.effort}", f"--seed={trial.seed}", *settings]


def run_verb(*words: object, cache: Path, source: Path | None = None) -> Run:
    """`cache` stands for the user's cache folder. With a new one, everything is done afresh.

    `source` is a folder that holds another version of whyworld, to run in place of this one.
    """
    arguments = ["-m", "whyworld", *map(str, words)]
    return run_python(f"whyworld {words[0]}", arguments, cache=cache, source=source)


def run_python(
    name: str, arguments: Sequence[str], *, cache: Path, source: Path | None = None
) -> Run:
    """Run this Python with byte code for whyworld, as `pip install` leaves it."""
    if sys.platform != "linux":
        raise SettingError("This benchmark reads memory from /proc. Run it on Linux.")
    environment = {**os.environ, "XDG_CACHE_HOME": str(cache)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    if source is not None:
        environment["PYTHONPATH"] = str(source)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    compile_dir(source or Path(whyworld.__file__).parent, quiet=2)
    command = [sys.executable, *arguments]
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as told:
        started, before, most = time.perf_counter(), _cpu_of_children(), 0
        with subprocess.Popen(command, env=environment, stdout=printed, stderr=told) as process:
            while process.poll() is None:
                most = max(most, _unmapped_bytes(process.pid))
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        seconds = time.perf_counter() - started
        printed.seek(0)
        told.seek(0)
        if process.returncode:
            last = " ".join(told.read().splitlines()[-3:])
            raise DataError(f"`{name}` ended with status {process.returncode}. {last}")
        return Run(printed.read(), seconds, _cpu_of_children() - before, most / 1e9)


def unit_seconds(cache: Path, rounds: int = 5) -> float:
    """Return the CPU time of two usual imports, which is the unit for comparing machines."""
    return median(run_python(_UNIT, ["-c", _UNIT], cache=cache).cpu_seconds for _ in range(rounds))


def _cpu_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _unmapped_bytes(process: int) -> int:
    """Zero for a process that has just ended."""
    with suppress(OSError):
        for line in Path(f"/proc/{process}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                return int(line.split()[1]) * 1024
    return 0
