"""The library of candidate features: each source's value and change, waves and signs."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from whyworld.methods.auto.discovery.equation import Equation
from whyworld.models.priors.features import Feature, Shape
from whyworld.stats.regression import least_squares

_RADIANS_PER_UNIT = (1.0, np.pi / 180, 2 * np.pi)
_SIGN_SHARPNESS = 12.0
_CLEAR_PERIOD = 0.1
_SNAP = 0.1


def waves(source: int, frequency: float, zero: float) -> list[Feature]:
    """Return a sine and a cosine of a source, whose phase is 0 where the user's column is."""
    phase = -frequency * zero % (2 * np.pi)
    return [Feature(source, 0, Shape.WAVE, frequency, phase + turn) for turn in (0, np.pi / 2)]


def sign(source: int, zero: float) -> Feature:
    """Return a smooth sign of a source, which switches where the user's column is 0."""
    return Feature(source, 0, Shape.SIGN, _SIGN_SHARPNESS, -_SIGN_SHARPNESS * zero)


def frequencies(
    equations: Sequence[Equation], spreads: Mapping[int, float | None]
) -> dict[int, float]:
    """Return radians per standard unit, for the sources in `spreads` that may be angles.

    Data that goes round at least once shows its period, whatever the unit. For the rest, that unit
    and the usual ones are tried, given each column's spread in the user's own.
    """
    extents = np.ptp(equations[0].steps.history[:, 0], axis=0)
    found, units = {}, [1.0, np.pi / 180]
    for source, spread in spreads.items():
        scan = np.pi / extents[source] * np.geomspace(1, 24, 48)
        gains = _wave_gains(equations, source, scan.tolist())
        best = scan[gains.argmax()]
        if best * extents[source] > 2 * np.pi and gains.max() > gains[0] + _CLEAR_PERIOD:
            fine = best * np.geomspace(0.93, 1.07, 15)
            found[source] = float(fine[_wave_gains(equations, source, fine.tolist()).argmax()])
            if spread:
                unit = found[source] / spread
                unit = next((u for u in _RADIANS_PER_UNIT if abs(u / unit - 1) < _SNAP), unit)
                found[source], units = unit * spread, [unit, *units]
    for source, spread in spreads.items():
        # Within one turn a sine and a cosine lose nothing, even if this is no angle.
        tried = [unit * (spread or 0) for unit in units]
        within = [frequency for frequency in tried if 1.5 < frequency * extents[source] < 2 * np.pi]
        if within:
            found.setdefault(source, within[0])
    return found


def _wave_gains(
    equations: Sequence[Equation], source: int, frequencies: Sequence[float]
) -> Float[np.ndarray, " frequency"]:
    """Return the nats a step, over all equations, from a wave alone and times each other value.

    The source's own terms are left out, so only a true period can make up for them.
    """
    total = np.zeros(len(frequencies))
    for equation in equations:
        rows, fit = equation.steps.groups[0], equation.fits[0]
        every = slice(None, None, max(len(fit.weights) // 1500, 1))
        kept = [
            all(f.source != source and f.shape == Shape.VALUE for f in t) for t in equation.terms
        ]
        inputs, target = equation.inputs[rows][every][:, kept], equation.target[rows][every]
        if len(target) < 20 * inputs.shape[1] or source in equation.steps.hidden:
            continue
        angle = equation.steps.history[rows, 0, source][every, None]
        # Without the robust weights: the far side of a turn is just where a line fits worst.
        before = _squared_error(inputs, target) + equation.floor**2
        for index, frequency in enumerate(frequencies):
            wider = np.hstack(
                [inputs, inputs * np.sin(frequency * angle), inputs * np.cos(frequency * angle)]
            )
            total[index] += np.log(before / (_squared_error(wider, target) + equation.floor**2)) / 2
    return total


def _squared_error(
    inputs: Float[np.ndarray, "row term"], target: Float[np.ndarray, " row"]
) -> float:
    solution = least_squares(inputs, target[:, None])[:, 0]
    return float(np.mean((target - inputs @ solution) ** 2))
