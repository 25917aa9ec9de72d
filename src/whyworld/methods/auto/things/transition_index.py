"""One choice of steps from a video, so that every stage means the same by a step's number."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int

from whyworld.core.mapped_memory import release
from whyworld.data.split import hold_out
from whyworld.data.windows import Series
from whyworld.models.codecs.images.codec import Frames
from whyworld.training.pairs import Pairs, PairSplit


class TransitionIndex(NamedTuple):
    """A transition index is a choice of a video's steps, as the numbers of their frames."""

    episodes: Sequence[Series]
    steps: PairSplit
    """With each frame's episode and time in its stead."""

    @classmethod
    def of(cls, episodes: Sequence[Series], seed: int) -> Self:
        """Choose the training and held-out steps of these episodes."""
        numbered = [
            episode._replace(
                values=np.array([(at, time) for time in range(len(episode.values))], float)
            )
            for at, episode in enumerate(episodes)
        ]
        return cls(episodes, PairSplit.of(*hold_out(numbered, seed)))

    def frames(self, steps: Int[np.ndarray, " step"], later: int) -> Frames:
        """Return the frames before these training steps, or with `later` at 1, after them."""
        spots = self.steps.training[later][steps].astype(int).tolist()
        frames = np.array([self.episodes[at].values[time] for at, time in spots])
        for at, _ in spots:
            release(self.episodes[at].values)
        return frames

    def pairs(self, series: Sequence[Series]) -> Pairs:
        """Return the training steps of `series`, which has a row for each frame."""
        return _filled(self.steps.training, series)

    def sample(self, series: Sequence[Series]) -> PairSplit:
        """Return the training and held-out steps of `series`."""
        return PairSplit(*(_filled(steps, series) for steps in self.steps))


def _filled(steps: Pairs, series: Sequence[Series]) -> Pairs:
    values = np.concatenate([episode.values for episode in series], dtype=np.float32)
    firsts = np.cumsum([0, *(len(episode.values) for episode in series)])
    spots = (part.astype(int).T for part in (steps.before, steps.after))
    before, after = (values[firsts[at] + time] for at, time in spots)
    return Pairs(before, after, steps.action)
