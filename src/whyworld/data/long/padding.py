"""A result with a row for each frame of each episode, gathered on disk."""

import numpy as np
from numpy.typing import DTypeLike

from whyworld.data.scratch import scratch_file, writing_scratch
from whyworld.data.spool import chunks


class Padded:
    """A padded array of (episode, time, value) is written to disk in the order of its episodes."""

    def __init__(self, shape: tuple[int, int, int], dtype: DTypeLike, blank: float) -> None:
        self._shape, self._blank, self._rows = shape, np.array(blank, dtype), 0
        with writing_scratch():
            self._file = scratch_file()

    def append(self, episode: int, rows: np.ndarray) -> None:
        """Add the next rows of an episode."""
        self._pad_to(episode)
        self._write(rows)

    def finished(self) -> np.ndarray:
        """Pad the rest, and return the array as a read-only map."""
        self._pad_to(self._shape[0])
        with writing_scratch(), self._file:
            self._file.flush()
            if not np.prod(self._shape):
                return np.empty(self._shape, self._blank.dtype)
            return np.asarray(np.memmap(self._file, self._blank.dtype, "r", shape=self._shape))

    def _pad_to(self, episode: int) -> None:
        if (lacking := episode * self._shape[1] - self._rows) > 0:
            for part in chunks(np.broadcast_to(self._blank, (lacking, self._shape[2]))):
                self._write(part)

    def _write(self, rows: np.ndarray) -> None:
        with writing_scratch():
            self._file.write(rows.astype(self._blank.dtype, copy=False).tobytes())
        self._rows += len(rows)
