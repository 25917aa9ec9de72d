"""Choosing how many frames make one step."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whyworld.data.clock import coarsen
from whyworld.data.split import least_typical_length, subsample
from whyworld.data.windows import Series, WindowSource
from whyworld.methods.auto.discovery.transitions import coarseness, pace
from whyworld.stats.regression import robust_fit
from whyworld.stats.selection import Moments

_CLOCKS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 100)
# With fewer, a mechanism's memory would use up over a quarter of each run.
_STEPS_PER_EPISODE = 12
_FEWEST_STEPS = 150
_RUN = 3
_WINDOWS = 3000
_MOST_CAUSES = 8
_MOST_VOTERS = 64
_QUIET = 0.15
_DRIVEN = 0.75
_COARSEST_JUMP = 0.25
_ROOMY = 50
_BRISK_STEP = 0.08
_SLOWEST_STEP = 0.005


def choose_clock(series: Sequence[Series]) -> int:
    """Return the finest clock at which sensor noise stops hiding what drives the variables.

    A coarser one than that blurs direct and indirect causes. Process noise is no reason to coarsen,
    and nor is a variable that nothing else drives at any clock.
    """
    frames = sum(len(episode.values) for episode in series)
    coarsest = min(least_typical_length(series) // _STEPS_PER_EPISODE, frames // _FEWEST_STEPS)
    if coarsest < 2:
        return 1
    series = subsample(series, 100_000)
    length = least_typical_length(series)
    floors, jumps = coarseness(series)
    # A step should span much of a coarse sensor's jump. Larger jumps are held samples instead.
    least_moves = np.where(jumps < _COARSEST_JUMP, 0.7 * jumps, 0)
    wanted: dict[int, int] = {}
    driven = np.zeros(len(floors), bool)
    tried = 1
    voters = set(np.random.default_rng(0).permutation(len(floors))[:_MOST_VOTERS].tolist())
    clocks = [clock for clock in _CLOCKS if clock <= coarsest]
    for clock in clocks:
        coarse = [coarsen(episode, clock) for episode in series]
        source = WindowSource(coarse, _RUN + 2, whole=_RUN + 2, stride=clock)
        if len(source) < _FEWEST_STEPS // 2:
            break
        tried = clock
        size = min(_WINDOWS, len(source))
        windows = source.windows(np.random.default_rng(0).permutation(source.starts)[:size])
        table = np.concatenate([windows.values, windows.actions], axis=-1, dtype=np.float64)
        moves = pace(series, clock, clock)
        tables = [table[windows.environment == label] for label in np.unique(windows.environment)]
        motions = [*map(_motion, tables)]
        for latent in voters - set(wanted):
            floor = floors[latent] / np.sqrt(clock) + 1e-6
            noise, unexplained = _shares(tables, motions, latent, floor)
            driven[latent] = unexplained < _DRIVEN
            if noise < _QUIET and moves[latent] >= least_moves[latent]:
                wanted[latent] = clock
        if len(wanted) == len(voters):
            break
    votes = [wanted.get(int(latent), tried) for latent in np.flatnonzero(driven)]
    chosen = int(np.quantile(votes, 0.7, method="higher")) if votes else 1
    roomy = [clock for clock in clocks if clock == 1 or clock * _ROOMY <= length]
    if chosen > 1:
        # Frames are being averaged anyway, and a longer step makes for steadier forecasts.
        brisk = (k for k in roomy if np.median(pace(series, k, k)[driven]) >= _BRISK_STEP)
    else:
        brisk = (k for k in roomy if pace(series, k, k).max() >= _SLOWEST_STEP)
    return max(chosen, next(brisk, roomy[-1]))


def _motion(rows: Float[np.ndarray, "window time source"]) -> Float[np.ndarray, "2 source step"]:
    """Return each source's value and change before each step, in standard units."""
    now, before = rows[:, 1:-1], rows[:, :-2]
    motion = np.stack([now, now - before]).reshape(2, -1, rows.shape[-1]).mT.copy()
    return (motion - motion.mean(axis=-1)[..., None]) / (motion.std(axis=-1)[..., None] + 1e-9)


def _shares(
    tables: Sequence[Float[np.ndarray, "_ time source"]],
    motions: Sequence[Float[np.ndarray, "2 source _"]],
    latent: int,
    floor: float,
) -> tuple[float, float]:
    """Return the shares of a variable's innovation that are sensor noise, and unexplained.

    Errors due to sensor noise cancel over consecutive steps, and others do not. Each is the median
    over the environments.
    """
    shares = []
    for rows, motion in zip(tables, motions, strict=True):
        target = rows[:, 2:, latent].ravel()
        # Not the others' changes: a second sensor on the same motion would explain the noise away.
        inputs = np.vstack([np.ones(len(target)), motion[:, latent], motion[0]]).T
        chosen = [0, 1, 2]
        fit = autoregression = robust_fit(inputs[:, chosen], target, floor, rounds=6)
        for _ in range(min(_MOST_CAUSES, len(rows) // 50)):
            moments = Moments.of_rows(inputs, fit.residuals, fit.weights)
            gains = moments.fit(chosen, ridge=1e-6).gains
            if gains.max() < 0.02 * moments.total:
                break
            chosen.append(int(gains.argmax()))
            fit = robust_fit(inputs[:, chosen], target, floor, rounds=5)
        calm = fit.weights.reshape(-1, _RUN).min(axis=1)
        errors = fit.residuals.reshape(-1, _RUN)
        kept = (calm @ errors.sum(axis=1) ** 2 + 1e-18) / (calm @ (errors**2).sum(axis=1) + 1e-18)
        left = (fit.weights @ fit.residuals**2 + 1e-18) / (
            autoregression.weights @ autoregression.residuals**2 + 1e-18
        )
        chance = 2 / np.sqrt(len(rows))
        shares.append((max(1 - kept - chance, 0) * left, left))
    noise, unexplained = np.median(shares, axis=0)
    return float(noise), float(unexplained)
