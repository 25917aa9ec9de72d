"""A model as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from jaxtyping import Int

from whyworld.api.arguments import Span, frames
from whyworld.api.control.aims import Aim, Cost, Goal, Limits, action_limits, check_actions
from whyworld.api.control.dynamics import Dynamics
from whyworld.api.fitted import Fitted
from whyworld.api.frames.conversion import row_of
from whyworld.core.errors import DataError, SettingError
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.report.text import counted


class ModelEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """A model environment is a fitted model behind Gymnasium's interface.

    Steps are the model's expectations, without noise. Only the start is random.
    """

    def __init__(
        self,
        fitted: Fitted,
        dynamics: Dynamics,
        data: Trajectories,
        goal: Goal | None,
        cost: Cost | None,
        limits: Limits | None,
        length: Span,
    ) -> None:
        check_actions(fitted, "be an environment")
        self.dynamics, self._aim = dynamics, Aim(fitted, goal, cost)
        self._length = -(-frames("length", length, fitted.manifest.data.step) // dynamics.frames)
        self._episodes = [(episode.observations, episode.actions) for episode in data.episodes]
        self._starts = [_whole_stretches(episode, dynamics.context) for episode in data.episodes]
        counts = np.array([len(starts) for starts in self._starts])
        if not counts.any():
            raise DataError(
                f"An episode starts from {counted(dynamics.context, 'recorded frame')} without a "
                "gap, and the data has no such stretch. Give a longer recording."
            )
        self._shares = counts / counts.sum()
        done = np.concatenate([episode.actions for episode in data.episodes]).T
        recorded = dict(zip(dynamics.actions, ((a.min(), a.max()) for a in done), strict=True))
        self._limits = action_limits(dynamics.actions, limits, recorded)
        self.action_space = gymnasium.spaces.Box(*self._limits.astype(np.float32))
        shape = (len(dynamics.observations),)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, shape, np.float64)
        self.state: np.ndarray | None = None
        """As `dynamics` has it."""
        self._taken = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode at a random moment of the data, or at the `state` in `options`."""
        super().reset(seed=seed)
        if unknown := set(options or ()) - {"state"}:
            raise SettingError(f"There is no option {unknown.pop()!r}. The only one is 'state'.")
        if options:
            self.state = row_of("state", options["state"], self.dynamics.states)
        else:
            episode = self.np_random.choice(len(self._shares), p=self._shares)
            first = self.np_random.choice(self._starts[episode])
            rows = slice(first, first + self.dynamics.context)
            self.state = self.dynamics.start(
                *(recorded[rows] for recorded in self._episodes[episode])
            )
        self._taken = 0
        return self.dynamics.observe(self.state), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Take the action, clipped to its limits. The reward is minus the cost."""
        if self.state is None:
            raise gymnasium.error.ResetNeeded("Call `reset` before `step`.")
        action = row_of("action", action, self.dynamics.actions).clip(*self._limits)
        self.state = self.dynamics.step(self.state, action)
        self._taken += 1
        observation = self.dynamics.observe(self.state)
        reward = -float(self._aim(observation[None], action[None])[0])
        return observation, reward, False, self._taken >= self._length, {}


def _whole_stretches(episode: Episode, length: int) -> Int[np.ndarray, " start"]:
    gaps = np.r_[0, np.cumsum(~np.isfinite(episode.observations).all(axis=1))]
    return np.flatnonzero(gaps[length:] == gaps[:-length])
