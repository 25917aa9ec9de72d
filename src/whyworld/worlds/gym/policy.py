"""One episode under random actions."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from whyworld.core.errors import SettingError
from whyworld.worlds.gym.columns import SpaceColumns
from whyworld.worlds.gym.environments import parameters
from whyworld.worlds.gym.settings import Change, written


def play(
    env: gymnasium.Env,
    change: Change,
    actions: SpaceColumns,
    hold: int,
    seed: np.random.SeedSequence,
) -> Iterator[tuple[np.ndarray | None, Any]]:
    """Yield each observation with the action that led to it, while the environment is there."""
    reset_seed, action_seed = seed.generate_state(2).tolist()
    env.action_space.seed(action_seed)
    try:
        observation, _ = env.reset(seed=reset_seed)
        _check_kept(env, change)
        yield None, observation
        while True:
            action = env.action_space.sample()
            row = actions.row(action)
            for _ in range(hold):
                observation, _, terminated, truncated, _ = env.step(action)
                yield row, observation
                if terminated or truncated:
                    return
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
        if not change:
            raise
        raise SettingError(
            f"The environment fails with {written(change)}: {error}. Choose other values."
        ) from None


def _check_kept(env: gymnasium.Env, change: Change) -> None:
    now = parameters(env) if change else {}
    for name, value in change.items():
        if now.get(name) != value:
            raise SettingError(
                f"The environment sets {name} anew at every reset. Change another parameter."
            )
