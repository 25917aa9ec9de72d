"""An environment by its ID, with its parameters changed."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

from whyworld.core.errors import SettingError
from whyworld.worlds.gym.settings import Change


def make(identifier: str, length: int, **arguments: Any) -> gymnasium.Env:
    """Return the environment with this ID. `length` replaces its registered time limit."""
    try:
        with _without_mujocos_log(identifier):
            return gymnasium.make(identifier, max_episode_steps=length - 1, **arguments)
    except SettingError:
        raise
    except Exception as error:  # Making one runs other people's code, which may raise anything.
        reason = str(error).strip().rstrip(".")
        ending = "" if reason.endswith("?") else "."
        raise SettingError(
            f"Gymnasium cannot make {identifier!r}: {reason}{ending} Name an installed "
            "environment, like gym:Pendulum-v1, or gym:MODULE:ID for one that a module registers."
        ) from None


@contextmanager
def _without_mujocos_log(identifier: str) -> Iterator[None]:
    """MuJoCo warns of old syntax in Gymnasium's models, even in a file in the working folder."""
    entry_point = getattr(gymnasium.registry.get(identifier), "entry_point", "")
    if not str(entry_point).startswith("gymnasium.envs.mujoco"):
        yield
        return
    for library in ("mujoco", "imageio"):
        if find_spec(library) is None:
            raise SettingError(f"{identifier} needs {library}. Run pip install 'whyworld[mujoco]'.")
    mujoco: Any = import_module("mujoco")
    earlier = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(earlier)


def parameters(env: gymnasium.Env) -> dict[str, float]:
    """Return the unwrapped environment's public numbers, without derived properties."""
    members = inspect.getmembers_static(env.unwrapped)
    return {
        name: value  # pyright: ignore[reportReturnType]
        for name, value in members
        if isinstance(value, Real) and not isinstance(value, bool) and not name.startswith("_")
    }


def changed(
    identifier: str, original: gymnasium.Env, change: Change, length: int, **arguments: Any
) -> gymnasium.Env:
    """Return a new environment that is like `original` but for the change."""
    known = parameters(original)
    values: dict[str, float] = {}
    for name, value in change.items():
        if name not in known:
            listed = ", ".join(f"{key}={number:g}" for key, number in known.items())
            raise SettingError(
                f"{identifier} has no parameter {name!r}. Its parameters are: {listed or 'none'}."
            )
        whole = isinstance(known[name], Integral) and value.is_integer()
        values[name] = int(value) if whole else value
    # What the constructor is told also reaches whatever it derives.
    accepted = inspect.signature(type(original.unwrapped)).parameters
    arguments |= {name: value for name, value in values.items() if name in accepted}
    env = make(identifier, length, **arguments)
    core = env.unwrapped
    for name, value in values.items():
        setattr(core, name, value)
    if isinstance(core, CartPoleEnv):
        core.total_mass = values.get("total_mass", core.masspole + core.masscart)
        core.polemass_length = values.get("polemass_length", core.masspole * core.length)
    return env


def seconds_per_step(env: gymnasium.Env) -> float | None:
    """Return the duration of one step, or None if the environment does not say."""
    core = env.unwrapped
    step = core.tau if isinstance(core, CartPoleEnv) else getattr(core, "dt", None)
    if isinstance(step, Real):
        return float(step)
    rate = core.metadata.get("render_fps")
    return 1 / rate if rate else None
