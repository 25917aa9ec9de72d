"""Fixed-size windows over ragged series: all that compiled code ever sees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Series(NamedTuple):
    """One episode in standard units, or in a codec's."""

    values: Float[np.ndarray, "time value"]
    """NaN marks a missing value."""
    actions: Float[np.ndarray, "time action"]
    environment: int
    start: float = np.nan
    """The date of the first frame, in frames since 1970 by the wall clock, where it is known."""
    floors: Float[np.ndarray, "time variable"] | None = None
    """For video: the error with which a changed picture may show each variable."""

    def cut(self, start: int, stop: int | None = None) -> "Series":
        """Return the frames from `start` up to `stop`."""
        rows = slice(start, stop)
        floors = None if self.floors is None else self.floors[rows]
        return type(self)(
            self.values[rows], self.actions[rows], self.environment, self.start + start, floors
        )


class Windows(NamedTuple):
    """A batch of windows is finite everywhere, since even a masked NaN poisons a gradient."""

    values: Float[np.ndarray, "*batch time value"]
    seen: Bool[np.ndarray, "*batch time value"]
    """False for missing cells, and past the episode's end."""
    actions: Float[np.ndarray, "*batch time action"]
    environment: Int[np.ndarray, "*batch"]


class WindowSource:
    """Windows of `length` frames, `stride` rows apart, that never cross an episode's end.

    A window starts only where its first `whole` frames exist and have no missing cell.
    """

    def __init__(
        self, series: Sequence[Series], length: int, *, whole: int, stride: int = 1
    ) -> None:
        values = np.concatenate([episode.values for episode in series])
        sizes = np.array([len(episode.values) for episode in series])
        self._seen = np.isfinite(values)
        self._values = np.nan_to_num(values).astype(np.float32)
        self._actions = np.nan_to_num(
            np.concatenate([episode.actions for episode in series])
        ).astype(np.float32)
        self._last = np.repeat(np.cumsum(sizes) - 1, sizes)
        self._environment = np.repeat([episode.environment for episode in series], sizes).astype(
            np.int32
        )
        self._offsets = stride * np.arange(length)

        rows = np.arange(len(values))
        complete = np.count_nonzero(~self._seen, axis=1) == 0
        usable = np.ones(len(values), bool)
        for offset in self._offsets[:whole]:
            usable &= (rows + offset <= self._last) & complete[np.minimum(rows + offset, rows[-1])]
        self.starts = rows[usable]
        labels = self._environment[self.starts]
        self._by_environment = [self.starts[labels == label] for label in np.unique(labels)]

    def __len__(self) -> int:
        return len(self.starts)

    def windows(self, starts: Int[np.ndarray, "*batch"]) -> Windows:
        """Return the windows that begin at these rows."""
        rows = starts[..., None] + self._offsets
        last = self._last[starts][..., None]
        inside = rows <= last
        rows = np.minimum(rows, last)
        return Windows(
            self._values.take(rows, axis=0),
            self._seen.take(rows, axis=0) & inside[..., None],
            self._actions.take(rows, axis=0),
            self._environment[starts],
        )

    def draw(self, random: np.random.Generator, steps: int, size: int, groups: int) -> Windows:
        """Return a random batch of windows for each of so many steps."""
        return self.windows(self.choose(random, steps, size, groups))

    def choose(
        self, random: np.random.Generator, steps: int, size: int, groups: int
    ) -> Int[np.ndarray, "step group window"]:
        """Return the starts of batches of about `size` windows.

        Each group is from one environment, so that a step fetches its mechanisms once, not once
        per window. With more environments than `groups`, they take turns.
        """
        count = len(self._by_environment)
        groups = min(groups, count)
        turns = np.concatenate(
            [random.permutation(count) for _ in range(steps * groups // count + 1)]
        )
        starts = [
            random.choice(self._by_environment[turn], max(size // groups, 1))
            for turn in turns[: steps * groups]
        ]
        return np.reshape(starts, (steps, groups, -1))
