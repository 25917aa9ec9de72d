"""A quick look at whether anything in a video stands still but for jumps."""

from collections.abc import Sequence

import numpy as np

from whyworld.data.windows import Series
from whyworld.models.lens import pooled
from whyworld.spec.pages import release
from whyworld.training.things.jumps import jumpy

_STEPS = 3000
_SIDE = 16
_COMPONENTS = 32
# Gaussian changes give 0.67.
_STILL = 0.35
_SLOW = 0.8


def has_still_things(episodes: Sequence[Series], seed: int) -> bool:
    from sklearn.utils.extmath import randomized_svd

    runs, each = [], max(_STEPS // len(episodes), 20)
    for index in np.random.default_rng(seed).permutation(len(episodes))[: _STEPS // each]:
        frames = episodes[index].values[: each + 1]
        runs.append(pooled(frames, _SIDE).reshape(len(frames), -1))
        release(frames)
    pixels = np.concatenate(runs)
    changes = np.concatenate([np.diff(run, axis=0) for run in runs])
    if len(changes) < 2 or not changes.any():
        return False
    _, sizes, axes = randomized_svd(changes, _COMPONENTS, random_state=0)
    axes = axes[sizes > 1e-3 * sizes[0]].T
    units = axes @ jumpy(changes @ axes, seed)
    changes, spreads = changes @ units, (pixels @ units).var(axis=0)
    squares = np.mean(changes**2, axis=0)
    still = np.median(np.abs(changes), axis=0) < _STILL * squares**0.5
    return bool(np.any(still & (squares < _SLOW * spreads)))
