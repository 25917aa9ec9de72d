"""The features worth trying for each source: its value and change, waves, signs and delays."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whyworld.models.features import Feature, Shape
from whyworld.training.discovery.equation import Equation
from whyworld.training.discovery.growth import smallest_gain
from whyworld.training.discovery.regression import solve

_RADIANS_PER_UNIT = (1.0, np.pi / 180, 2 * np.pi)
_SIGN_SHARPNESS = 12.0
_ROWS = 6000
_CLEAR_PERIOD = 0.1


def waves(source: int, frequency: float, zero: float) -> list[Feature]:
    """A sine and a cosine, whose phase is 0 where the user's column is."""
    phase = -frequency * zero % (2 * np.pi)
    return [Feature(source, 0, Shape.WAVE, frequency, phase + turn) for turn in (0, np.pi / 2)]


def sign(source: int, zero: float) -> Feature:
    return Feature(source, 0, Shape.SIGN, _SIGN_SHARPNESS, -_SIGN_SHARPNESS * zero)


def frequency(equations: Sequence[Equation], source: int, spread: float | None) -> float | None:
    """Radians per standard unit, if the source may be an angle.

    Data that goes round at least once shows its period, whatever the unit. Otherwise only the
    usual units are tried, from the column's `spread` in the user's own.
    """
    steps = equations[0].steps
    extent = float(np.ptp(steps.history[:, 0, source]))
    usual = [] if spread is None else [spread * radians for radians in _RADIANS_PER_UNIT]
    usual = [one for one in usual if 2 < one * extent < 400]
    scan = np.pi / extent * np.geomspace(1, 24, 48)
    readers = [one for one in equations if source != one.latent or len(one.terms) > 1]
    gains = _wave_gains(readers, source, [*scan, *usual])
    best = int(gains[: len(scan)].argmax())
    natural = usual[int(gains[len(scan) :].argmax())] if usual else None
    clear = scan[best] * extent > 2 * np.pi and gains[best] > gains[0] + _CLEAR_PERIOD
    if not clear or (usual and gains[len(scan) :].max() > 0.7 * gains[best]):
        return natural
    fine = scan[best] * np.geomspace(0.93, 1.07, 15)
    return float(fine[_wave_gains(readers, source, fine.tolist()).argmax()])


def _wave_gains(
    equations: Sequence[Equation], source: int, frequencies: Sequence[float]
) -> Float[np.ndarray, " frequency"]:
    """Nats per step, over all equations, from a wave alone and times each linear term."""
    total = np.zeros(len(frequencies))
    for equation in equations:
        rows, fit = equation.steps.groups[0], equation.fits[0]
        every = slice(None, None, max(len(fit.weights) // 1500, 1))
        inputs, target = equation.inputs[rows][every], equation.target[rows][every]
        if len(target) < 20 * inputs.shape[1]:
            continue
        angle = equation.steps.history[rows, 0, source][every, None]
        # Without the robust weights: the far side of a turn is just where a line fits worst.
        before = _squared_error(inputs, target) + equation.floor**2
        for index, one in enumerate(frequencies):
            wider = np.hstack([inputs, inputs * np.sin(one * angle), inputs * np.cos(one * angle)])
            total[index] += np.log(before / (_squared_error(wider, target) + equation.floor**2)) / 2
    return total


def _squared_error(
    inputs: Float[np.ndarray, "row term"], target: Float[np.ndarray, " row"]
) -> float:
    solution = solve(inputs.T @ inputs, inputs.T @ target[:, None])[:, 0]
    return float(np.mean((target - inputs @ solution) ** 2))


def delays(equation: Equation, least_gain: float) -> dict[int, int]:
    """The sources that explain more when read some steps ago instead of now, and how many."""
    steps, found = equation.steps, {}
    weights = np.concatenate([fit.weights for fit in equation.fits])
    every = max(len(steps) // _ROWS, 1)
    for source in set(steps.varying) - {equation.latent}:
        others = equation.inputs[:, ~equation.reads(source)]
        gains = np.zeros(steps.history.shape[1] - 1)
        for group in steps.groups:
            rows = slice(group.start, group.stop, every)
            root = np.sqrt(weights[rows])[:, None]
            known = others[rows] * root
            table = np.column_stack([steps.history[rows, :, source], equation.target[rows]]) * root
            table -= known @ solve(known.T @ known, known.T @ table)
            scatter = table.T @ table
            left = scatter[-1, -1] + len(table) * equation.floor**2
            for lag in range(len(gains)):
                # The present comes with its change. A delayed reading must beat both alone.
                read = slice(lag, lag + 1 + (lag == 0))
                moment = scatter[read, -1:]
                explained = (moment.T @ solve(scatter[read, read], moment)).item()
                gains[lag] -= len(table) * every * np.log1p(-min(explained / left, 1 - 1e-9)) / 2
        gains /= len(steps)
        if gains.max() - gains[0] > max(least_gain / 3, smallest_gain(equation, len(gains))):
            found[source] = int(gains.argmax())
    return found
