"""Gymnasium's Pendulum, swung up with a model of its logs under random actions."""

import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

import whyworld
from whyworld.analysis.control.search import search
from whyworld.api.control.planner import DEFAULT_SAMPLES, DEFAULT_STEPS
from whyworld.core.errors import DataError
from whyworld.core.progress import showing
from whyworld_benchmarks.suite import OURS, Columns, Trial
from whyworld_benchmarks.table import Figures

if TYPE_CHECKING:
    import gymnasium

_ID = "Pendulum-v1"
_TRUE = "true equations"
_LOGGED_EPISODES = 15
# With the mass as it was, and with each other one.
_EPISODES = {"quick": (2, 2), "normal": (10, 4), "thorough": (50, 50)}
# A heavy rod needs more swings than the old model plans. A light one is shaken off the top.
_MASSES = (2.0, 0.1)
_TORQUE, _SPEED, _GRAVITY, _STEP = 2.0, 8.0, 10.0, 0.05

Policy = Callable[[np.ndarray], np.ndarray]


def swing_up(trial: Trial) -> Columns:
    if not find_spec("gymnasium"):
        raise DataError("It needs Gymnasium. Run pip install 'whyworld[gym]'.")
    from gymnasium.utils.env_checker import check_env

    logs = trial.simulate(f"gym:{_ID}", trial.seed, episodes=_LOGGED_EPISODES)
    model = trial.fit("the pendulum", logs, variables="columns")
    with warnings.catch_warnings(action="ignore"):
        check_env(model.to_gymnasium(logs, cost=cost))
    clocks: list[tuple[float, float]] = []
    seeds = np.random.SeedSequence(trial.seed).generate_state(_EPISODES[trial.effort][0]).tolist()
    few = seeds[: _EPISODES[trial.effort][1]]
    planning = partial(_planning, trial.seed, clocks)
    returns = _returns(seeds, 1, planning(model))
    before = float(returns[: len(few)].mean())
    ours: Figures = {"return": returns.mean()}
    true: Figures = {"return": _returns(seeds, 1, partial(_knowing, 1, trial.seed)).mean()}
    for mass in _MASSES:
        settings = {"episodes": 1, "changes": f"m={mass}", "undisturbed": False}
        with showing(False):
            adapted = model.adapt(trial.simulate(f"gym:{_ID}", trial.seed, **settings))
        policies = planning(model), planning(adapted), partial(_knowing, mass, trial.seed)
        old, new, best = (float(_returns(few, mass, fresh).mean()) for fresh in policies)
        true[f"mass {mass:g}, return"] = best
        ours |= {
            f"mass {mass:g}, return of the old model": old,
            f"mass {mass:g}, return": new,
            f"mass {mass:g}, share recovered of the true equations' lead": _share(old, new, best),
            f"mass {mass:g}, share recovered of the fall from mass 1": _share(old, new, before),
        }
    wall, cpu = 1000 * np.transpose(clocks)
    ours |= {
        "ms a plan, median": float(np.median(wall)),
        "ms a plan, 99th percentile": float(np.quantile(wall, 0.99)),
        "CPU ms a plan, median": float(np.median(cpu)),
        "CPU ms a plan, 99th percentile": float(np.quantile(cpu, 0.99)),
    }
    upright = model.dynamics()
    slopes = upright.linearise(upright.start([1, 0, 0], [0]), [0])
    # The angle and the speed of the simulator's step, linearised by hand.
    pull = 1.5 * _GRAVITY * _STEP
    exact = np.array([[1 + pull * _STEP, _STEP], [pull, 1]])
    for figures, a, gain in ((ours, slopes.A, slopes.B[2, 0]), (true, exact, 3 * _STEP)):
        figures["upright, largest eigenvalue of A"] = float(np.abs(np.linalg.eigvals(a)).max())
        figures["upright, B from torque to speed"] = float(gain)
    idle: Figures = {"return": _returns(seeds, 1, lambda: lambda _: np.zeros(1)).mean()}
    return {OURS: ours, _TRUE: true, "no torque": idle}


def cost(x: Mapping[str, np.ndarray]) -> np.ndarray:
    """Pendulum's own."""
    angle = np.arctan2(x["sin_angle"], x["cos_angle"])
    return angle**2 + 0.1 * x["angular_velocity"] ** 2 + 0.001 * x["torque"] ** 2


def _share(old: float, new: float, best: float) -> float | None:
    return (new - old) / (best - old) if best > old else None


def _planning(
    seed: int, clocks: list[tuple[float, float]], model: "whyworld.Model"
) -> Callable[[], Policy]:
    planner = model.planner(cost=cost, limits={"torque": (-_TORQUE, _TORQUE)}, seed=seed)

    def timed(observation: np.ndarray) -> np.ndarray:
        wall, cpu = time.perf_counter(), time.process_time()
        action = planner.act(observation)
        clocks.append((time.perf_counter() - wall, time.process_time() - cpu))
        return action

    def fresh() -> Policy:
        planner.reset()
        return timed

    return fresh


def _returns(seeds: list[int], mass: float, fresh: Callable[[], Policy]) -> np.ndarray:
    """In Gymnasium itself, from starts that are the same for every policy and mass."""
    import gymnasium

    env = gymnasium.make(_ID)
    env.set_wrapper_attr("m", mass)
    return np.array([_return(env, fresh(), seed) for seed in seeds])


def _return(env: "gymnasium.Env", policy: Policy, seed: int) -> float:
    observation, total, over = env.reset(seed=seed)[0], 0.0, False
    while not over:
        observation, reward, _, over, _ = env.step(policy(observation))
        total += float(reward)
    return total


def _knowing(mass: float, seed: int) -> Policy:
    """The same search on the simulator's equations: what a perfect model would reach."""
    random, guess = np.random.default_rng(seed), np.zeros((DEFAULT_STEPS, 1))

    def act(observation: np.ndarray) -> np.ndarray:
        nonlocal guess
        best = search(partial(true_costs, mass, observation), guess, DEFAULT_SAMPLES, random)
        guess = np.vstack([best[1:], best[-1:]])
        return _TORQUE * best[0]

    return act


def true_costs(
    mass: float, observation: np.ndarray, tried: Float[np.ndarray, "sample step 1"]
) -> Float[np.ndarray, " sample"]:
    torques = _TORQUE * tried[..., 0].T
    angles, speeds = np.empty_like(torques), np.empty_like(torques)
    angle, speed = np.arctan2(observation[1], observation[0]), observation[2]
    for step, torque in enumerate(torques):
        speed = speed + _STEP * (1.5 * _GRAVITY * np.sin(angle) + 3 * torque / mass)
        speeds[step] = speed = speed.clip(-_SPEED, _SPEED)
        angles[step] = angle = angle + _STEP * speed
    seen = {"cos_angle": np.cos(angles), "sin_angle": np.sin(angles), "angular_velocity": speeds}
    return cost(seen | {"torque": torques}).sum(axis=0)
