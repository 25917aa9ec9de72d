"""What a report takes from an input that may be too long to hold."""

import numpy as np

from whyworld.api.results.diagnosis import Diagnosis
from whyworld.data.long.stretches import (
    PIECE_FRAMES,
    Piece,
    gathered,
    pieces_of,
    spread_over,
)
from whyworld.data.trajectories import Trajectories

# Responses read 2,048 steps and forecasts 256 starts, so this many stretches leave them a choice.
_STRETCHES = 16


def pieces_to_study(seen: Trajectories, diagnosis: Diagnosis, forecast: int) -> list[Piece]:
    """Return whole episodes, or of a long input a stratified sample and the changed stretches.

    A `forecast` of so many frames fits in each piece that is cut from a longer episode.
    """
    length = max(PIECE_FRAMES, 4 * forecast)
    if seen.frames <= _STRETCHES * length:
        return [Piece(at, 0, len(episode)) for at, episode in enumerate(seen.episodes)]
    stretches, timeline = [*gathered(pieces_of(seen, length), length)], diagnosis._timeline
    starts = [timeline.starts[first.episode] + first.start for first, *_ in stretches]
    chosen = set(spread_over(len(stretches), _STRETCHES, np.random.default_rng(0)))
    for name in diagnosis.changed[:_STRETCHES]:
        start, frames = max(map(timeline.span, diagnosis._marks[name]), key=lambda span: span[1])
        chosen.add(int(np.searchsorted(starts, start + frames // 2, "right")) - 1)
    return [piece for at in sorted(chosen) for piece in stretches[at]]
