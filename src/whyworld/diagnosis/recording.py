"""A recording of any length, whose signals are worked out a section at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from whyworld.data.windows import Series
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.signals import History, Signals

# Working memory grows with a section's frames times the statistics.
_CELLS = 3_000_000
_FEWEST_FRAMES, _MOST_FRAMES = 4096, 65_536

Replay = Callable[[Sequence[Series]], Signals]
"""A replay runs the model over episodes of its own variables."""


class Excerpt(NamedTuple):
    """An excerpt is a stretch of a recording, after the frames that its residuals depend on."""

    start: int
    stop: int
    signals: Signals

    @property
    def lead(self) -> int:
        return len(self.signals.age) - (self.stop - self.start)

    def history(self, calibration: Calibration) -> History:
        """Return the excerpt's signals in the form that tests read."""
        return History(self.signals, calibration.periods)


class SignalReader(NamedTuple):
    """A reader gives the signals of episodes laid end to end, in sections of any size."""

    read: Callable[[int], Signals]
    """From a section's number to its signals, after their `context`."""
    section: int
    """The frames in a section."""
    context: int
    origin: int
    """The frames of its sections that come before its own frame 0."""
    frames: int
    replay: Replay | None = None
    """Given where the variables are readings, to ask what other readings would have shown."""

    @classmethod
    def of(
        cls,
        frames: int,
        read: Callable[[int, int], Signals],
        calibration: Calibration,
        replay: Replay | None = None,
    ) -> Self:
        """`read` gives the signals from one frame up to another."""
        size, context = _CELLS // max(len(calibration.owners), 1), calibration.context
        size = min(max(size, _FEWEST_FRAMES), _MOST_FRAMES)

        @lru_cache(2)
        def section(number: int) -> Signals:
            return read(max(number * size - context, 0), min((number + 1) * size, frames))

        return cls(section, size, context, 0, frames, replay)

    def part(self, start: int, stop: int) -> "SignalReader":
        """Return a stretch of the recording, whose frames count from its own start."""
        return self._replace(origin=self.origin + start, frames=stop - start)

    def excerpts(self, start: int, stop: int) -> Iterator[Excerpt]:
        """Yield these frames, in as many parts as they have sections."""
        start, stop = self.origin + max(start, 0), self.origin + min(stop, self.frames)
        for number in range(start // self.section, -(-stop // self.section)):
            first, last = max(start, number * self.section), min(stop, (number + 1) * self.section)
            skipped = max(number * self.section - self.context, 0)
            signals = self.read(number).cut(max(first - self.context - skipped, 0), last - skipped)
            yield Excerpt(first - self.origin, last - self.origin, signals)

    def around(self, start: int, stop: int) -> Excerpt:
        """Return all its frames in the section that holds the middle of these."""
        middle = (start + stop) // 2
        first = middle - (middle + self.origin) % self.section
        return next(self.excerpts(first, first + self.section))
