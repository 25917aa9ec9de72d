"""Small healthy machines, simulated many runs at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

_State = Float[np.ndarray, "run state"]
_Inputs = Float[np.ndarray, "run input"]
Pattern = Callable[[np.random.Generator, int, int, int], Float[np.ndarray, "time run input"]]
"""From a generator and the numbers of rows, runs and inputs, to inputs between -1 and 1."""

_SETTLING_ROWS = 100
_STEP = 0.1
_SENSOR_NOISE = 0.002
_MEAN_HOLD = 8


class System(NamedTuple):
    observations: tuple[str, ...]
    actions: tuple[str, ...]
    rates: Callable[[_State, _Inputs], _State]
    noise: float
    """The sd of each step's disturbance."""
    resolution: float
    """Of its coarse sensors: about a fifth of a column's sd."""
    controller: Callable[[_State, _Inputs], _Inputs] | None = None
    """With one, the pattern is a set point that is not logged."""


def _spring(state: _State, push: _Inputs) -> _State:
    position, speed = state.T
    return np.stack([speed, 2 * push[:, 0] - position - 0.6 * speed], axis=1)


def _tanks(state: _State, pumps: _Inputs) -> _State:
    """Three in a row, whose outflows saturate. Levels are measured from their usual ones."""
    outflow = np.tanh(state) + 0.3 * state
    inflow = np.stack([pumps[:, 0], outflow[:, 0], outflow[:, 1] + pumps[:, 1]], axis=1)
    return inflow - outflow


def _arm(state: _State, torque: _Inputs) -> _State:
    angle, speed = state.T
    return np.stack([speed, 2 * torque[:, 0] - 2 * np.sin(angle) - 0.5 * speed], axis=1)


def _servo(state: _State, goal: _Inputs) -> _Inputs:
    return 2 * (goal - state[:, :1]) - state[:, 1:]


SYSTEMS = {
    "spring": System(("position", "speed"), ("push",), _spring, 0.01, 0.2),
    "tanks": System(("level1", "level2", "level3"), ("pump1", "pump2"), _tanks, 0.01, 0.07),
    "servo": System(("angle", "speed"), ("torque",), _arm, 0.01, 0.1, _servo),
}


def chains(levels: int, pumps: int) -> System:
    """Return a plant of any width, in which each pump feeds a chain of tanks."""

    def rates(state: _State, flows: _Inputs) -> _State:
        return 3 * (np.hstack([flows, np.tanh(state[:, :-pumps])]) - state)

    return System(
        tuple(f"level{number + 1}" for number in range(levels)),
        tuple(f"pump{number + 1}" for number in range(pumps)),
        rates,
        noise=0.02,
        resolution=0.0,
    )


def steps(
    random: np.random.Generator, rows: int, runs: int, inputs: int
) -> Float[np.ndarray, "time run input"]:
    """Random levels, held for random times."""
    shape = rows, runs, inputs
    changes = (random.random(shape) < 1 / _MEAN_HOLD) * np.arange(rows)[:, None, None]
    return np.take_along_axis(random.uniform(-1, 1, shape), np.maximum.accumulate(changes), axis=0)


def waves(
    random: np.random.Generator, rows: int, runs: int, inputs: int
) -> Float[np.ndarray, "time run input"]:
    """Sine waves of random period, within the range of the steps."""
    periods = random.uniform(15, 120, (runs, inputs))
    turns = np.arange(rows)[:, None, None] / periods + random.random((runs, inputs))
    return 0.7 * np.sin(2 * np.pi * turns)


def record(
    system: System,
    random: np.random.Generator,
    runs: int,
    rows: int,
    *,
    pattern: Pattern = steps,
    coarse: bool = False,
    gain: float | Float[np.ndarray, "time input"] = 1.0,
) -> list[pd.DataFrame]:
    """Independent runs. Any `gain` but 1 is a fault: it scales what the actions do."""
    inputs = pattern(random, _SETTLING_ROWS + rows, runs, len(system.actions))
    states = np.zeros((len(inputs), runs, len(system.observations)))
    disturbances = system.noise * random.normal(size=states.shape)
    gains = np.broadcast_to(gain, (rows, len(system.actions)))
    gains = np.pad(gains, ((_SETTLING_ROWS, 0), (0, 0)), mode="edge")
    state = states[0]
    for row in range(len(inputs)):
        states[row] = state
        if system.controller is not None:
            inputs[row] = system.controller(state, inputs[row])
        state = state + _STEP * system.rates(state, gains[row] * inputs[row]) + disturbances[row]
    states += _SENSOR_NOISE * random.normal(size=states.shape)
    if coarse:
        states = system.resolution * np.round(states / system.resolution)
    logs = np.concatenate([states, inputs], axis=2)[_SETTLING_ROWS:].swapaxes(0, 1)
    return [pd.DataFrame(log, columns=[*system.observations, *system.actions]) for log in logs]
