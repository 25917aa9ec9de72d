"""Quick looks at whether anything in a video stands still but for jumps."""

from collections.abc import Sequence

import numpy as np

from whyworld.core.mapped_memory import release
from whyworld.data.windows import Series
from whyworld.methods.auto.things.jumps import ica_directions
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames, pooled

_STEPS = 3000
_SIDE = 16
_COMPONENTS = 32
# Gaussian changes give 0.67.
_STILL = 0.35
_SLOW = 0.8
_PIXEL_MOVED = 0.1
# The place of what is no object flickers as other things change, in about half of the steps.
_NEARLY_ALWAYS = 0.8


def keeps_moving(objects: AbstractImageCodec, episodes: Sequence[Series]) -> bool:
    """Return whether some object moves in nearly every step, as no switch or parked thing does."""
    runs = objects.encode_each(_some_runs(episodes, _STEPS // 6, 0))
    changes = np.abs(np.concatenate([np.diff(run, axis=0) for run in runs]))
    return bool(len(changes) and np.mean(changes > _PIXEL_MOVED, axis=0).max() > _NEARLY_ALWAYS)


def _some_runs(episodes: Sequence[Series], steps: int, seed: int) -> list[Frames]:
    each = max(steps // len(episodes), 20)
    chosen = np.random.default_rng(seed).permutation(len(episodes))[: steps // each]
    return [episodes[index].values[: each + 1] for index in chosen.tolist()]


def has_still_things(episodes: Sequence[Series], seed: int) -> bool:
    """Return whether some independent component of the frames is slow, and still but for jumps."""
    from sklearn.utils.extmath import randomized_svd

    runs = []
    for frames in _some_runs(episodes, _STEPS, seed):
        runs.append(np.array([pooled(frame[None], _SIDE).ravel() for frame in frames]))
        release(frames)
    pixels = np.concatenate(runs)
    changes = np.concatenate([np.diff(run, axis=0) for run in runs])
    if len(changes) < 2 or not changes.any():
        return False
    _, sizes, axes = randomized_svd(changes, _COMPONENTS, random_state=0)
    axes = axes[sizes > 1e-3 * sizes[0]].T
    units = axes @ ica_directions(changes @ axes, seed)
    changes, spreads = changes @ units, (pixels @ units).var(axis=0)
    squares = np.mean(changes**2, axis=0)
    still = np.median(np.abs(changes), axis=0) < _STILL * squares**0.5
    return bool(np.any(still & (squares < _SLOW * spreads)))
