"""A world of your own: a pump fills the first of a row of tanks, and each drains into the next."""

import numpy as np
from pydantic import Field

from whyworld.extend import Settings, Simulator


class TankSettings(Settings):
    """These are what `--set` can change."""

    tanks: int = Field(default=3, ge=2, le=20, description="how many")
    episodes: int = Field(default=8, ge=1, le=1000, description="of 100 frames each")
    leak: float = Field(default=0, ge=0, le=0.5, description="what the last tank loses a step")


def simulate(settings, seed):
    """Return episodes of the tanks in the array format."""
    random, count = np.random.default_rng(seed), settings.tanks
    law = np.hstack([0.6 * np.eye(count) + 0.4 * np.eye(count, k=-1), np.eye(count, 1)])
    law[-1, count - 1] -= settings.leak
    pump = random.normal(size=(settings.episodes, 99, 1))
    levels = 0.3 * random.normal(size=(settings.episodes, 100, count))
    for time in range(99):
        levels[:, time + 1] += np.hstack([levels[:, time], pump[:, time]]) @ law.T
    return {
        "observations": levels,
        "observation_names": np.array([f"tank{number + 1}" for number in range(count)]),
        "actions": pump,
        "action_names": np.array(["pump"]),
        "environment": np.full(settings.episodes, "leaking" if settings.leak else "normal"),
        "true_variables": levels,
        "true_edges": law != 0,
    }


TANKS = Simulator(TankSettings, simulate)
