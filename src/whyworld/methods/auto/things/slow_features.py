"""Slow feature analysis (Wiskott and Sejnowski, 2002) of a video's colour measurements."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import eigh

_MOST_FEATURES = 224
_FAINT = 0.1
_FAINT_COMPONENT = 16
# As if each measurement had noise of this variance, so that a feature cannot rest on fine print.
_NOISE = 0.2


class SlowFeatures(NamedTuple):
    """Slow features are uncorrelated, of unit spread with the noise, and slowest first."""

    centre: Float[np.ndarray, " measurement"]
    weight: Float[np.ndarray, "measurement feature"]
    noise: Float[np.ndarray, "feature feature"]
    picture: Float[np.ndarray, "feature component"]
    """Covariances with the picture's principal components."""

    def __call__(self, measured: np.ndarray) -> Float[np.ndarray, "frame feature"]:
        """Return the slow features of these measurements."""
        return (measured - self.centre) @ self.weight


def slow_feature_analysis(
    runs: Sequence[Float[np.ndarray, "frame measurement"]], components: int
) -> SlowFeatures:
    """Return the linear features that change least from one frame to the next.

    The first `components` measurements are principal components.
    """
    frames = sum(map(len, runs))
    centre = sum(run.sum(axis=0, dtype=np.float64) for run in runs) / frames
    centre = np.asarray(centre, np.float32)
    spread, change = np.zeros((2, len(centre), len(centre)))
    for first in range(0, len(runs), few := max(len(runs) * 4096 // frames, 1)):
        parts = [run - centre for run in runs[first : first + few]]
        values, steps = np.concatenate(parts), np.concatenate([np.diff(p, axis=0) for p in parts])
        spread += values.T @ values / frames
        change += steps.T @ steps / (frames - len(runs))
    variances, floors = spread.diagonal(), np.full(len(centre), _FAINT**2)
    floors[:components] = variances[min(_FAINT_COMPONENT, components - 1)]
    noise = np.diag(_NOISE * (variances + floors))
    last = min(_MOST_FEATURES, len(centre)) - 1
    weight = eigh(change + 2 * noise, spread + noise, subset_by_index=(0, last))[1]
    return SlowFeatures(
        centre,
        weight.astype(np.float32),
        weight.T @ noise @ weight,
        weight.T @ spread[:, :components],
    )
