"""Calls to other people's libraries, each in a process of its own and under a time limit.

tigramite and causalts are GPL, so they are never imported here. The others go the same way, which
lets all of them live in an environment whose requirements differ from ours.
"""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from whyworld.core.errors import SettingError
from whyworld.report.text import listing
from whyworld_benchmarks.peers import worker


class Outside:
    """A peer that is missing, fails or runs out of time is not called again."""

    def __init__(self, python: str, seconds: float) -> None:
        # Not resolved: an environment's Python is a link to one that lacks its packages.
        found = shutil.which(Path(python).expanduser())
        if found is None:
            raise SettingError(
                f"peers_python={python} is not a program. Name the python of the environment "
                "that has the peers."
            )
        self._python, self._seconds = found, seconds
        self._missing: list[str] = []
        self._failures: dict[str, str] = {}

    @property
    def absent(self) -> list[str]:
        return [*self._missing, *self._failures]

    @property
    def absences(self) -> tuple[list[str], dict[str, str]]:
        return list(self._missing), dict(self._failures)

    def recall(self, missing: list[str], failures: Mapping[str, str]) -> None:
        """The `absences` of an earlier run, whose figures lack those peers."""
        self._missing = list(dict.fromkeys([*self._missing, *missing]))
        self._failures |= failures

    def notes(self) -> list[str]:
        notes = [f"{peer} {failure}" for peer, failure in self._failures.items()]
        if self._missing:
            notes.append(
                f"Not installed: {listing(self._missing)}. Run pip install './benchmarks[peers]', "
                "here or in an environment whose Python you name with --set peers_python=PATH."
            )
        return notes

    def call(self, peer: str, question: Mapping[str, Any]) -> dict[str, np.ndarray] | None:
        """The arrays that the peer's function in `worker` returns, or None if there are none."""
        try:
            return self.attempt(peer, question)
        except subprocess.TimeoutExpired:
            self._failures[peer] = (
                f"was stopped after {self._seconds:g} s. Allow more with --set peer_seconds=N."
            )
            return None

    def attempt(self, peer: str, question: Mapping[str, Any]) -> dict[str, np.ndarray] | None:
        """This is `call`, but a peer that runs out of time raises and may be asked again."""
        if peer in self.absent:
            return None
        with TemporaryDirectory(prefix="whyworld-peer-") as folder:
            asked, answered = Path(folder, "question.npz"), Path(folder, "answer.npz")
            np.savez(asked, **question)
            command = [self._python, worker.__file__, peer, asked, answered]
            # An idle thread of OpenBLAS spins, which would add to a peer's CPU seconds.
            environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
            done = subprocess.run(
                command,
                capture_output=True,
                errors="replace",
                timeout=self._seconds,
                env=environment,
            )
            if done.returncode == worker.NOT_INSTALLED:
                self._missing.append(peer)
            elif done.returncode or not answered.exists():
                last_words = done.stderr.strip().splitlines() or [f"status {done.returncode}"]
                self._failures[peer] = f"failed: {last_words[-1]}"
            else:
                with np.load(answered) as answer:
                    return dict(answer)
        return None
