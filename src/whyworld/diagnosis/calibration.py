"""How surprised each mechanism gets when nothing is wrong."""

from collections.abc import Sequence

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, Int

from whyworld.data.split import subsample
from whyworld.data.windows import Series
from whyworld.models.inference import OneStep, encode, one_step
from whyworld.models.world_model import WorldModel

LENGTHS = 4 * 2 ** np.arange(12)
"""Of the stretches that are tested, in steps of the model's clock."""
TAIL = 0.1
_FRAMES = 60_000
_FEWEST_STRETCHES = 12
# A normal distribution's top tenth starts this many sd up, and lies this far beyond on average.
_NORMAL_EDGE, _NORMAL_EXCESS = 1.28, 0.47


class Calibration(eqx.Module):
    """Per environment, the upper tail of the mean surprise over stretches of each length."""

    usual: Float[np.ndarray, "environment latent"]
    edge: Float[np.ndarray, "environment length latent"]
    """Where the top tenth of normal stretches begins."""
    excess: Float[np.ndarray, "environment length latent"]
    """How far past the edge they lie on average. The tail is taken to be exponential."""
    peak: Float[np.ndarray, "environment length latent"]
    """The highest of all, for tails that are heavier than that."""
    error: Float[np.ndarray, "environment latent"]
    """The mean absolute one-step error."""
    seen: Float[np.ndarray, "environment 2 source"]
    """The lowest and highest value of each variable and action."""
    frames: Int[np.ndarray, " environment"]


def surprise(step: OneStep) -> Float[np.ndarray, "time latent"]:
    """Logarithmic in the error, so that one glitch does not outweigh a lasting change."""
    return np.log1p((step.errors / step.scales) ** 2 / 3)


def stretch_means(values: Float[np.ndarray, " time"], length: int) -> Float[np.ndarray, " start"]:
    totals = np.concatenate([[0], np.cumsum(values)])
    return (totals[length:] - totals[:-length]) / length


def sources(model: WorldModel, series: Sequence[Series]) -> list[Float[np.ndarray, "time source"]]:
    return [np.hstack([one.values, one.actions]) for one in encode(model, series)]


def calibrate(
    model: WorldModel, training: Sequence[Series], held_out: Sequence[Series]
) -> Calibration:
    parts = [
        _calibrate(
            model,
            [one for one in training if one.environment == environment],
            [one for one in held_out if one.environment == environment],
        )
        for environment in range(max(one.environment for one in training) + 1)
    ]
    return jax.tree.map(lambda *rows: np.concatenate(rows), *parts)


def extend(calibration: Calibration, model: WorldModel, series: Sequence[Series]) -> Calibration:
    """For a model just adapted to `series`, which flatters it: so never below the reference."""
    new = _calibrate(model, series, ())
    new = Calibration(
        usual=np.maximum(new.usual, calibration.usual[:1]),
        edge=np.maximum(new.edge, calibration.edge[:1]),
        excess=np.maximum(new.excess, calibration.excess[:1]),
        peak=np.maximum(new.peak, calibration.peak[:1]),
        error=new.error,
        seen=new.seen,
        frames=new.frames,
    )
    return jax.tree.map(lambda *rows: np.concatenate(rows), calibration, new)


def _calibrate(
    model: WorldModel, training: Sequence[Series], held_out: Sequence[Series]
) -> Calibration:
    table = np.concatenate(sources(model, [*training, *held_out]))
    training, held_out = subsample(training, _FRAMES // 2), subsample(held_out, _FRAMES // 2)
    steps = one_step(model, [*training, *held_out], model.prior.scenario(training[0].environment))
    surprises = np.concatenate([surprise(step) for step in steps])
    errors = np.abs(np.concatenate([step.errors for step in steps]))
    fitted = np.arange(len(surprises)) < sum(len(one.values) for one in training)

    tails, usual, error = [], [], []
    for values, sizes in zip(surprises.T, errors.T, strict=True):
        scored = np.isfinite(values)
        seen, unseen = values[scored & fitted], values[scored & ~fitted]
        if len(seen) and len(unseen):
            # Fitted rows show how runs differ, but are predicted better than new ones will be.
            seen = seen + max(unseen.mean() - seen.mean(), 0)
        values = np.concatenate([seen, unseen]) if scored.any() else np.ones(1)
        tails.append(_tails(values, model.clock))
        usual.append(values.mean())
        error.append(sizes[scored].mean() if scored.any() else 0.0)
    edge, excess, peak = np.transpose(tails, (2, 1, 0))
    extremes = np.nan_to_num([np.fmin.reduce(table), np.fmax.reduce(table)])
    parts = usual, edge, excess, peak, error, extremes, np.isfinite(surprises).sum(axis=0).max()
    return Calibration(*(np.array([part]) for part in parts))


def _tails(values: Float[np.ndarray, " time"], clock: int) -> Float[np.ndarray, "length 3"]:
    """Lengths that the data cannot measure take the spread of the longest that it can."""
    tails = []
    for length in clock * LENGTHS:
        if tails and len(values) < _FEWEST_STRETCHES * length:
            tails.append(tails[-1])
            continue
        means = stretch_means(values, min(int(length), len(values)))
        edge = np.quantile(means, 1 - TAIL)
        excess = np.mean(means[means >= edge] - edge)
        # With few stretches the measured tail is often too light, and a normal one is the least.
        least = means.mean() + _NORMAL_EDGE * means.std(), _NORMAL_EXCESS * means.std()
        tails.append([*np.maximum((edge, excess), least), means.max()])
    return np.array(tails)
