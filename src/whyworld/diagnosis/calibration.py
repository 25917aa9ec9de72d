"""What normal data does to each mechanism, environment by environment."""

from collections.abc import Sequence
from dataclasses import replace

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool

from whyworld.data.split import subsample
from whyworld.data.windows import Series
from whyworld.diagnosis.baseline import Baseline, Residuals
from whyworld.diagnosis.limits import Limits
from whyworld.diagnosis.readings import Kind, Readers, Steps, compare
from whyworld.models.effects import gains
from whyworld.models.world_model import WorldModel
from whyworld.spec.threads import side_by_side

_FRAMES = 60_000
_CELLS = 10_000_000


class Calibration(eqx.Module):
    readers: Readers
    baselines: tuple[Baseline, ...]
    limits: tuple[Limits, ...]
    """Both have one entry per environment."""

    def residuals(
        self, model: WorldModel, series: Sequence[Series], environment: int
    ) -> list[Residuals]:
        steps = compare(model, self.readers, series, environment)
        return [self.baselines[environment].residuals(one) for one in steps]


def calibrate(
    model: WorldModel,
    training: Sequence[Series],
    held_out: Sequence[Series],
    same_row: Bool[np.ndarray, "latent source"],
) -> Calibration:
    readers = Readers.of(model, same_row)
    frames = affordable_frames(readers) // 2
    others = max(one.environment for one in training)

    def measure(environment: int) -> tuple[Baseline, Limits]:
        # Nearly every diagnosis is against the reference.
        most = frames if environment == 0 else frames // min(max(others, 3), 5)
        seen, unseen = (
            subsample([one for one in part if one.environment == environment], most)
            for part in (training, held_out)
        )
        steps = joined(compare(model, readers, [*seen, *unseen], environment))
        fitted = np.arange(len(steps.errors)) < sum(len(one.values) for one in seen)
        baseline = _with_gains(Baseline.of(steps), model, readers, seen)
        return baseline, Limits.of(baseline.residuals(steps), fitted, model.clock)

    return Calibration(readers, *zip(*side_by_side(measure, range(1 + others)), strict=True))


def _with_gains(
    baseline: Baseline, model: WorldModel, readers: Readers, series: Sequence[Series]
) -> Baseline:
    """A smooth input's effect is in the last step too, so a regression leaves it almost no slope.
    Only the mechanism knows it, unless the input acts within the row."""
    if model.prior.structure().edges is None:
        return baseline
    own = np.take_along_axis(gains(model, series), readers.source, axis=1)
    prompt = (
        (readers.source[..., None] == readers.source[:, None]) & (readers.lag == 0)[:, None]
    ).any(axis=-1)
    lagged = (readers.kind == Kind.VALUE) & ~prompt
    return replace(baseline, slopes=np.where(lagged, own, baseline.slopes))


def extend(calibration: Calibration, model: WorldModel, series: Sequence[Series]) -> Calibration:
    """For a model just adapted to `series`. Those are few, and flatter it: so the limits are
    never below the reference's, and familiar ground only grows."""
    frames = affordable_frames(calibration.readers)
    steps = joined(
        compare(model, calibration.readers, subsample(series, frames), series[0].environment)
    )
    known = calibration.baselines[0]
    residuals = known.residuals(steps)
    scored = np.isfinite(residuals.noise)
    readings = residuals.readings * scored[..., None]
    baseline = replace(
        known,
        lowest=np.minimum(known.lowest, readings.min(axis=0)),
        highest=np.maximum(known.highest, readings.max(axis=0)),
        furthest=np.maximum(known.furthest, (np.sum(residuals.white**2, -1) * scored).max(axis=0)),
    )
    own = Limits.of(residuals, np.ones(len(scored), bool), model.clock)
    limits = replace(jax.tree.map(np.maximum, own, calibration.limits[0]), steps=own.steps)
    return Calibration(
        calibration.readers, (*calibration.baselines, baseline), (*calibration.limits, limits)
    )


def affordable_frames(readers: Readers) -> int:
    return min(_FRAMES, _CELLS // readers.source.size)


def joined(steps: Sequence[Steps]) -> Steps:
    return Steps(*map(np.concatenate, zip(*steps, strict=True)))
