"""Gymnasium's spaces as named columns."""

from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np
from gymnasium import spaces
from jaxtyping import Float

from whyworld.data.columns.names import numbered
from whyworld.data.limits import MAX_COLUMNS

_CLASSIC_CONTROL = "gymnasium.envs.classic_control."
# By module: the state's names, the action's name if it is one column, and those of its choices.
_NAMES = {
    "acrobot": (
        "cos_angle1 sin_angle1 cos_angle2 sin_angle2 angular_velocity1 angular_velocity2",
        "torque",
        "torque_negative torque_zero torque_positive",
    ),
    "cartpole": ("position velocity angle angular_velocity", "push_right", ""),
    "continuous_mountain_car": ("position velocity", "force", ""),
    "mountain_car": ("position velocity", "push", "push_left coast push_right"),
    "pendulum": ("cos_angle sin_angle angular_velocity", "torque", ""),
}


class SpaceColumns(NamedTuple):
    """These are the columns under which a Gymnasium space is recorded."""

    space: spaces.Space
    names: tuple[str, ...]
    indexed: bool

    @classmethod
    def of(cls, space: spaces.Space, discrete: str, prefix: str, *known: str) -> Self | None:
        """Return a space's columns, or None if it has no fixed size or too large a one."""
        # Two one-hot columns would say the same thing twice.
        indexed = isinstance(space, spaces.Discrete) and (discrete == "index" or int(space.n) <= 2)
        try:
            width = 1 if indexed else spaces.flatdim(space)
        except (ValueError, NotImplementedError):
            return None
        if width > MAX_COLUMNS:
            return None
        fitting = (tuple(names.split()) for names in known if len(names.split()) == width)
        return cls(space, next(fitting, numbered(prefix, width)), indexed)

    def row(self, value: Any) -> Float[np.ndarray, " column"]:
        """Return one element of the space as a row of numbers."""
        flat = [value] if self.indexed else spaces.flatten(self.space, value)
        return np.array(flat, np.float32)


def state_columns(env: gymnasium.Env, discrete: str) -> SpaceColumns | None:
    """Return the columns of an environment's observations."""
    return SpaceColumns.of(env.observation_space, discrete, "o", *_known_names(env)[:1])


def action_columns(env: gymnasium.Env, discrete: str) -> SpaceColumns | None:
    """Return the columns of an environment's actions."""
    return SpaceColumns.of(env.action_space, discrete, "a", *_known_names(env)[1:])


def _known_names(env: gymnasium.Env) -> tuple[str, ...]:
    module = type(env.unwrapped).__module__
    if not module.startswith(_CLASSIC_CONTROL):
        return ()
    return _NAMES.get(module.removeprefix(_CLASSIC_CONTROL), ())
