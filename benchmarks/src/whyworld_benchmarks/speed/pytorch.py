"""The baselines in PyTorch, which are no part of the package and run in a process of their own."""

import json
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import jax
import numpy as np
from jaxtyping import PyTree

from whyworld_benchmarks.speed.settings import SpeedSettings


class NoBaselineError(Exception):
    """Its message names the cause and the remedy."""


class Baseline:
    """A model that has taken its first steps, and waits to be timed."""

    def __init__(self, process: subprocess.Popen[str], told: IO[str], patience: float) -> None:
        self._process, self._told, self._patience = process, told, patience
        self.first: dict[str, Any] = self._answer()

    def seconds(self, steps: int) -> float:
        """Of one among so many more."""
        with suppress(BrokenPipeError):
            print(steps, file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> Any:
        assert self._process.stdout is not None
        late = threading.Event()
        alarm = threading.Timer(self._patience, lambda: (late.set(), self._process.kill()))
        alarm.start()
        try:
            line = self._process.stdout.readline()
        finally:
            alarm.cancel()
        if line:
            return json.loads(line)
        if late.is_set():
            raise NoBaselineError(
                f"was stopped after {self._patience:g} s. Allow more with --set peer_seconds=N."
            )
        status = self._process.wait()
        self._told.seek(0)
        last = (self._told.read().strip().splitlines() or [f"status {status}"])[-1]
        if last.startswith("ModuleNotFoundError"):
            raise NoBaselineError(
                "is not installed. Run pip install torch numpy, here or in an environment whose "
                "Python you name with --set peers_python=PATH."
            )
        raise NoBaselineError(f"failed: {last}")


@contextmanager
def baseline(own: SpeedSettings, model: str, given: PyTree) -> Iterator[Baseline]:
    script = own.baselines.expanduser() / "train.py"
    if not script.is_file():
        raise NoBaselineError(
            "was not run, since its baselines are not installed with whyworld. Name the folder "
            "benchmarks/pytorch of whyworld's source with --set baselines=FOLDER."
        )
    arrays = {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(given)
    }
    with TemporaryDirectory(prefix="whyworld-peer-") as folder:
        np.savez(asked := Path(folder, "given.npz"), allow_pickle=False, **arrays)
        python = shutil.which(Path(own.peers_python).expanduser()) or own.peers_python
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            Path(folder, "told.txt").open("w+", errors="replace") as told,
            subprocess.Popen([python, script, model, asked], stderr=told, **pipes) as process,
        ):
            try:
                yield Baseline(process, told, own.peer_seconds)
            finally:
                process.kill()
