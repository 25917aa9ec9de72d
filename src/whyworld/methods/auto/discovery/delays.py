"""Causes that take more than one step to act."""

from collections.abc import Sequence

import numpy as np

from whyworld.data.clock import coarsen, filled
from whyworld.data.split import least_typical_length, subsample
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.equation import Equation
from whyworld.methods.auto.discovery.growth import smallest_gain
from whyworld.stats.regression import least_squares

_ROWS = 6000
_SCANNED_FRAMES = 40_000
# Products of two cells, which bounds the scan to about a second.
_MOST_PRODUCTS = 1e10
# A cause is looked for this far back, as a share of a run.
_FURTHEST = 1 / 8
# Up to here every lag is tried. That may use up a sixteenth of each run.
_USUAL_LAGS, _USUAL_SHARE = 24, 1 / 16


def lags_to_search(series: Sequence[Series], clock: int) -> int:
    """Return how many steps back the search should look.

    Past the usual lags, it is as far as a peak of the prewhitened cross-correlation (Box and
    Jenkins) calls for.
    """
    length = least_typical_length(series) // clock
    usual = min(int(_USUAL_SHARE * length), _USUAL_LAGS)
    coarse = [coarsen(episode, clock) for episode in subsample(series, _SCANNED_FRAMES * clock)]
    runs = [np.hstack([filled(e.values), e.actions])[::clock][:_SCANNED_FRAMES] for e in coarse]
    table, latents = np.concatenate(runs), series[0].values.shape[1]
    age = np.concatenate([np.arange(len(run)) for run in runs])
    furthest = int(min(_FURTHEST * length, _MOST_PRODUCTS / table.size / latents))
    if furthest <= usual:
        return usual
    innovations = np.zeros(table.shape, np.float32)
    rows = np.flatnonzero(age >= 2)
    for source, values in enumerate(table.T):
        past = np.column_stack([np.ones(len(rows)), values[rows - 1], values[rows - 2]])
        errors = values[rows] - past @ least_squares(past, values[rows, None])[:, 0]
        innovations[rows, source] = errors / (errors.std() + 1e-12)
    peaks, lags = np.zeros((2, latents, table.shape[1]))
    effects, squares = innovations[:, :latents].copy(), innovations**2
    energies = effects**2
    for lag in range(furthest + 1):
        # So early in its run, a row has no cause this far back.
        early = np.flatnonzero(age == lag)
        effects[early] = energies[early] = 0
        before = slice(len(table) - lag)
        # Each sum is judged by its own terms, so that two glitches make no peak.
        scores = (effects[lag:].T @ innovations[before]) ** 2
        scores /= energies[lag:].T @ squares[before] + 1e-12
        lags[scores > peaks], peaks = lag, np.maximum(scores, peaks)
    is_clear = peaks > 2 * np.log(100 * peaks.size * furthest)
    return max(usual, int(lags[is_clear].max(initial=0)))


def delays(equation: Equation, least_gain: float) -> dict[int, int]:
    """Return the lag of each source that explains more when it is read some steps ago."""
    steps, found = equation.steps, {}
    weights = np.concatenate([fit.weights for fit in equation.fits])
    every = max(len(steps) // _ROWS, 1)
    for source in set(steps.varying) - {equation.latent}:
        others, gains = equation.inputs[:, ~equation.reads(source)], np.zeros(steps.lags)
        for group in steps.groups:
            rows = slice(group.start, group.stop, every)
            root = np.sqrt(weights[rows])[:, None]
            known = others[rows] * root
            table = np.column_stack([steps.history[rows, :, source], equation.target[rows]]) * root
            table -= known @ least_squares(known, table)
            squares, moments = np.einsum("rl,rl->l", table, table), table[:, -1] @ table
            explained = moments[:-2] ** 2 / (squares[:-2] + 1e-9 * len(table))
            # The present comes with its change. A delayed reading must beat both alone.
            explained[0] = moments[:2] @ least_squares(table[:, :2], table[:, -1:])[:, 0]
            left = squares[-1] + len(table) * equation.floor**2
            gains -= len(table) * every * np.log1p(-np.minimum(explained / left, 1 - 1e-9)) / 2
        gains /= len(steps)
        if gains.max() - gains[0] > max(least_gain, smallest_gain(equation, len(gains))):
            found[source] = int(gains.argmax())
    return found
