"""Small discrete systems whose truth is known, logged as tables."""

import numpy as np
import pandas as pd

import whyworld

EQUATIONS_ONLY = {"steps": 0, "gate_steps": 0}
CHAIN = {("A", "A"), ("A", "B"), ("B", "B"), ("B", "C"), ("C", "C")}


def run(law, columns, rows, seed, inputs=None):
    """`law(state, actions so far, noise)` gives the next state."""
    random = np.random.default_rng(seed)
    actions = np.zeros((rows, 0)) if inputs is None else inputs(random, rows)[:, None]
    states = np.zeros((rows, len(columns)))
    for t in range(rows - 1):
        states[t + 1] = law(states[t], actions[: t + 1], random.normal(size=len(columns)))
    return pd.DataFrame(np.hstack([states, actions]), columns=[*columns, *"u"[: actions.shape[1]]])


def white(random, rows):
    return random.normal(size=rows)


def held(length):
    return lambda random, rows: np.repeat(random.normal(size=rows), length)[:rows]


def fit(data, settings=EQUATIONS_ONLY, **options):
    return whyworld.fit(data, settings=settings, progress=False, **options)


def edges(model):
    return {(edge["from"], edge["to"]): edge for edge in model.graph().to_dict()["edges"]}


def chain(a=0.7, b=0.5, lift=0.0):
    return lambda x, u, noise: (
        np.array([a * x[0] + lift, b * x[0] + 0.5 * x[1], 0.6 * x[1] + 0.4 * x[2]]) + noise
    )


def swings(seed, gravity=9.0, rows=2500, unit=1.0):
    def law(x, u, noise):
        speed = (
            x[1] + 0.02 * (4 * u[-1, 0] - gravity * np.sin(x[0]) - 0.4 * x[1]) + 0.005 * noise[1]
        )
        return [x[0] + 0.02 * speed, speed]

    data = run(law, ["angle", "speed"], rows, seed, held(30))
    return data.assign(angle=data["angle"] * unit)


def oven(seed, rows=1000, *, gain=1.0, leak=0.2, draught=0.0, feedback=0.0, drive=1.0):
    """A heater warms a core, which warms a wall. `gain`, `leak` and `draught` may vary by row."""
    random = np.random.default_rng(seed)
    gain, leak, draught = (np.broadcast_to(one, rows) for one in (gain, leak, draught))
    heater, noise = drive * held(5)(random, rows), 0.1 * random.normal(size=(rows, 2))
    core, wall = np.zeros((2, rows + 1))
    for t in range(rows):
        heater[t] -= feedback * core[t]
        core[t + 1] = 0.8 * core[t] + 0.5 * gain[t] * heater[t] + noise[t, 0]
        wall[t + 1] = (1 - leak[t]) * wall[t] + 0.3 * core[t] + draught[t] + noise[t, 1]
    return pd.DataFrame(
        {"core": 200 + 10 * core[:-1], "wall": 50 + 4 * wall[:-1], "heater": heater}
    )
