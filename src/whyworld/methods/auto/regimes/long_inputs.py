"""Regimes of a long input: learned from a sample in which a rare one shows, then sought in all."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from whyworld.core.kinds import shortest
from whyworld.core.progress import bar
from whyworld.core.scaling import Scaling
from whyworld.data.long.stretches import (
    PIECE_FRAMES,
    Stretch,
    frames_in,
    sections_of,
    spread_over,
    taken,
)
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.diagnosis.oddity import oddness, signature
from whyworld.methods.auto.regimes.search import Span, joined, learn_regimes
from whyworld.stats.regression import least_squares

_USUAL_STRETCHES = 48
_ODD_STRETCHES = 16
_FEWEST_USUAL = 12
_FRAMES_AT_ONCE = 2**18


def long_regimes(
    data: Trajectories,
    as_series: Callable[[Trajectories], list[Series]],
    scaling: Scaling,
    is_mixed: bool,
    seed: int,
) -> list[list[Span]]:
    """Return each episode's spans, by regimes learned from usual and outlying stretches."""

    def series_of(stretches: Sequence[Stretch]) -> list[Series]:
        return as_series(taken(data, (piece for stretch in stretches for piece in stretch)))

    stretches, random = list(sections_of(data, PIECE_FRAMES)), np.random.default_rng(seed)
    periods = scaling.periods_of(data.schema.periods)
    chosen = spread_over(len(stretches), _USUAL_STRETCHES, random)
    causes, moves = map(np.nan_to_num, _steps(series_of([stretches[at] for at in chosen]), periods))
    # However poor a straight line is as a law, it errs otherwise where the law is another.
    slopes = least_squares(causes, moves)
    scales = np.maximum((moves - causes @ slopes).std(axis=0), 1e-9)
    signatures = []
    for stretch in stretches:
        causes, moves = _steps(series_of([stretch]), periods)
        signatures.append(signature((moves - causes @ slopes) / scales, causes))
    scores = oddness(np.array(signatures), np.array([*map(frames_in, stretches)]))
    if odd := np.flatnonzero(scores.max(axis=1) > 1).tolist():
        odd = [odd[at] for at in spread_over(len(odd), _ODD_STRETCHES, random)]
        # A regime with a very small share of the sample would not be split off.
        usual = max(_USUAL_STRETCHES * len(odd) // _ODD_STRETCHES, _FEWEST_USUAL)
        chosen = spread_over(len(stretches), usual, random) + odd

    sample = series_of([stretches[at] for at in sorted(set(chosen))])
    sort = learn_regimes(sample, None if is_mixed else scaling, seed)
    parts: list[list[list[Span]]] = [[] for _ in data.episodes]
    with bar("Sorting the frames", data.frames) as advance:
        for section in sections_of(data, _FRAMES_AT_ONCE):
            for piece, spans in zip(section, sort(series_of([section])), strict=True):
                is_part = piece.frames < len(data.episodes[piece.episode])
                parts[piece.episode].append(spans or [Span(0, piece.frames, 0)] * is_part)
            advance(frames_in(section))
    return list(map(joined, parts))


def _steps(
    series: Sequence[Series], periods: Float[np.ndarray, " column"] | None
) -> tuple[Float[np.ndarray, "step cause"], Float[np.ndarray, "step column"]]:
    """Return each frame with its action and its last move, and the move that follows."""
    values = np.concatenate([episode.values for episode in series])
    moves = np.diff(values, axis=0, append=values[-1:])
    moves[np.cumsum([len(episode.values) for episode in series]) - 1] = np.nan
    actions, ones = (
        np.concatenate([episode.actions for episode in series]),
        np.ones((len(values), 1)),
    )
    return np.hstack([shortest(values, periods), actions, np.roll(moves, 1, axis=0), ones]), moves
