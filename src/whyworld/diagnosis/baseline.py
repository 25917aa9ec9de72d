"""What a mechanism's errors and inputs look like in normal data, and new ones in those terms."""

from typing import NamedTuple, Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float

from whyworld.diagnosis.readings import Steps
from whyworld.models.priors.student import FREEDOM
from whyworld.stats.regression import robust_fit, solve, whitening

RANGE_MARGIN = 0.1
_FURTHER = 2.0
_ROWS_OF_TRUST = 400
_FAR_LONGER = 4
_DOUBT_PER_LOG_LONGER = 0.43
_SHOCK = 4.0
_OUTLIER = 5.0
_LOUDEST = 1e8
_ROWS_PER_READING = 10


class Residuals(NamedTuple):
    noise: Float[np.ndarray, "time latent"]
    """Errors in units of the usual one. NaN where there is none."""
    scales: Float[np.ndarray, "time latent"]
    readings: Float[np.ndarray, "time latent reading"]
    """Less their normal means."""
    white: Float[np.ndarray, "time latent reading"]
    """The same, uncorrelated and of unit size in normal data."""
    familiar: Bool[np.ndarray, "time latent"]
    """Whether all that the mechanism read is like something in normal data."""

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(part[rows] for part in self))

    def counted(self, blamed: Bool[np.ndarray, " latent"]) -> Bool[np.ndarray, "time+1 latent"]:
        """Frames that count as evidence, and last whether an unfamiliar next one would.

        New ground excuses a mechanism, unless it was its own error that led there. `blamed` is
        that last row of the frames before.
        """
        scored = np.isfinite(self.noise)
        known = np.vstack([np.ones_like(blamed), self.familiar & scored])
        shocks = np.vstack([blamed, np.abs(np.nan_to_num(self.noise)) > _SHOCK])
        latest = np.maximum.accumulate(known * np.arange(len(known))[:, None], axis=0)
        shocked = np.take_along_axis(shocks, latest, axis=0)
        return np.vstack([scored & (known | shocked)[1:], shocked[-1]])


def surprise(noise: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch"]:
    """Logarithmic in the error, so that one glitch does not outweigh a lasting change."""
    return np.log1p(noise**2 / FREEDOM)


def pull(noise: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch"]:
    """Linear in ordinary errors, so that those due to sensor noise cancel from step to step. A
    bounce or glitch pulls hardly at all."""
    return noise / (1 + (noise / _OUTLIER) ** 4)


class Baseline(eqx.Module):
    centre: Float[np.ndarray, "latent reading"]
    whitening: Float[np.ndarray, "latent reading reading"]
    bias: Float[np.ndarray, "latent reading"]
    """The share of the error that the readings explain, a cause in the same row above all."""
    narrowing: Float[np.ndarray, "latent"]
    """The error that is left then, as a multiple of the one that the model expects."""
    slopes: Float[np.ndarray, "latent reading"]
    """Each reading's usual effect."""
    lowest: Float[np.ndarray, "latent reading"]
    highest: Float[np.ndarray, "latent reading"]
    furthest: Float[np.ndarray, "latent"]
    """The largest squared length of the white readings."""

    @classmethod
    def of(cls, steps: Steps) -> Self:
        parts = [_baseline(*own) for own in zip(*(p.swapaxes(0, 1) for p in steps), strict=True)]
        return cls(*map(np.array, zip(*parts, strict=True)))

    def residuals(self, steps: Steps) -> Residuals:
        readings = steps.readings - self.centre.astype(np.float32)
        white = (readings.swapaxes(0, 1) @ self.whitening.astype(np.float32)).swapaxes(0, 1)
        distance = np.sum(white**2, axis=-1)
        margin = RANGE_MARGIN * (self.highest - self.lowest) + 1e-5
        outside = (readings < self.lowest - margin) | (readings > self.highest + margin)
        familiar = ~outside.any(axis=-1) & (distance < _FURTHER * self.furthest)
        # Even a straight line is less sure far from its data.
        scales = steps.scales * self.narrowing * np.sqrt(1 + distance / _ROWS_OF_TRUST)
        errors = steps.errors - np.sum(readings * self.bias, axis=-1)
        noise = (errors / scales).clip(-_LOUDEST, _LOUDEST)
        return Residuals(noise, scales, readings, white, familiar)

    def wary(self, residuals: Residuals, longer: float) -> Residuals:
        """For a run so many times longer than the normal data.

        It often dwells at the outskirts, which that data barely visited and where a fit is off.
        """
        typical = np.maximum(np.count_nonzero(np.abs(self.whitening).sum(axis=-1), axis=-1), 1)
        remote = np.clip(np.sum(residuals.white**2, axis=-1) / typical - 1, 0, 1)
        doubt = 1 + _DOUBT_PER_LOG_LONGER * np.log(max(longer / _FAR_LONGER, 1)) * remote
        return residuals._replace(noise=residuals.noise / doubt, scales=residuals.scales * doubt)


def _baseline(
    errors: Float[np.ndarray, " time"],
    scales: Float[np.ndarray, " time"],
    outcomes: Float[np.ndarray, " time"],
    readings: Float[np.ndarray, "time reading"],
) -> tuple[np.ndarray | float, ...]:
    scored, width = np.isfinite(errors), readings.shape[1]
    if not scored.any():
        zeros = np.zeros(width)
        return zeros, np.eye(width), zeros, 1.0, zeros, zeros, zeros, 0.0
    errors, scales, readings = errors[scored], scales[scored], readings[scored].astype(np.float64)
    centre = np.r_[0, readings[:, 1:].mean(axis=0)]
    readings = readings - centre
    spread = np.sqrt(np.mean(readings**2, axis=0))
    unit = np.where(spread > 1e-6, 1 / np.maximum(spread, 1e-6), 0)
    decorrelating = unit[:, None] * whitening(readings * unit)
    white = readings @ decorrelating
    bias, narrowing = np.zeros(width), 1.0
    if len(errors) > _ROWS_PER_READING * np.count_nonzero(unit):
        before = robust_fit(white[:, :0], errors / scales, 0.05).scale
        fit = robust_fit(white / scales[:, None], errors / scales, 0.05)
        # The model's scale has a floor, which must stay: so only the gain counts.
        bias, narrowing = decorrelating @ fit.coefficients, min(fit.scale / before, 1)
    slopes = decorrelating @ solve(white.T @ white, white.T @ outcomes[scored, None])[:, 0]
    extent = readings.min(axis=0), readings.max(axis=0), np.sum(white**2, axis=1).max()
    return centre, decorrelating, bias, narrowing, slopes, *extent
