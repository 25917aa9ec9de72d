"""Choosing actions by trying many on the model, anew in every frame."""

from collections import deque
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from whyworld.analysis.control.search import search
from whyworld.api.arguments import Span, check_seed, frames
from whyworld.api.control.aims import Aim, Cost, Goal, Limits, action_limits, check_actions
from whyworld.api.control.dynamics import Dynamics
from whyworld.api.fitted import Fitted
from whyworld.api.frames.conversion import row_of
from whyworld.core.errors import SettingError

DEFAULT_STEPS = 30
DEFAULT_SAMPLES = 64
_SAMPLES = range(8, 10_001)
_MOST_STEPS = 1000


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan is a sequence of actions, with what the model expects of them and their cost."""

    actions: Float[np.ndarray, "step action"]
    observations: Float[np.ndarray, "step observation"]
    """What the model expects after each action."""
    cost: float


class Planner:
    """A planner is a model-predictive controller that searches by the cross-entropy method.

    It remembers the episode so far, so `reset` it before the next.
    """

    def __init__(
        self,
        fitted: Fitted,
        environment: str | None,
        goal: Goal | None,
        cost: Cost | None,
        limits: Limits | None,
        horizon: Span | None,
        samples: int,
        seed: int,
    ) -> None:
        fitted.check_has_time("plan")
        check_actions(fitted, "plan")
        self.dynamics, self._aim = Dynamics(fitted, environment), Aim(fitted, goal, cost)
        if not goal and cost is None:
            raise SettingError("Say what to plan for, with goal={NAME: VALUE} or cost=FUNCTION.")
        self._limits = action_limits(self.dynamics.actions, limits, {})
        if not isinstance(samples, Integral) or samples not in _SAMPLES:
            raise SettingError(f"Give from {_SAMPLES[0]} to {_SAMPLES[-1]:,} samples.")
        self._samples, self._seed, self._steps = int(samples), check_seed(seed), DEFAULT_STEPS
        if horizon is not None:
            ahead = frames("horizon", horizon, fitted.manifest.data.step)
            self._steps = -(-ahead // self.dynamics.frames)
        if self._steps > _MOST_STEPS:
            raise SettingError(f"That horizon is over {_MOST_STEPS:,} steps. Give a shorter one.")
        self.reset()
        # Compiles everything and tries the cost, so that the first action is as quick as the rest.
        usual = np.array(fitted.manifest.observation_scaling.centre)
        self._try(self.dynamics.start(usual), np.tile(self._guess, (self._samples, 1, 1)))

    def reset(self) -> None:
        """Forget the episode."""
        self.plan: Plan | None = None
        """The one that the last action came from."""
        self._random = np.random.default_rng(self._seed)
        self._guess = np.zeros((self._steps, len(self.dynamics.actions)))
        self._seen: deque[np.ndarray] = deque(maxlen=self.dynamics.context)
        self._done: deque[np.ndarray] = deque(maxlen=self.dynamics.context)
        self._frame = 0

    def act(self, observation: ArrayLike, *, applied: ArrayLike | None = None) -> np.ndarray:
        """Return the action for this frame.

        `applied` is what was done in the last, if not as advised.
        """
        row = row_of("observation", observation, self.dynamics.observations)
        if applied is not None and self._done:
            self._done[-1] = row_of("applied action", applied, self.dynamics.actions)
        state = self.dynamics.start([*self._seen, row], list(self._done))
        plans: list[Plan] = []

        def costs(tried: Float[np.ndarray, "sample step action"]) -> Float[np.ndarray, " sample"]:
            actions, seen, totals = self._try(state, tried)
            best = totals.argmin()
            plans.append(Plan(actions[best], seen[best], float(totals[best])))
            return totals

        best = search(costs, self._guess, self._samples, self._random)
        if plans[-1].cost == np.inf:
            raise SettingError(
                "No plan from this observation has a finite cost. Give a cost that is large "
                "where it is now infinite or undefined, and that falls toward where it is not."
            )
        self.plan = plans[-1]
        self._seen.append(row)
        self._done.append(self.plan.actions[0].copy())
        self._frame += 1
        stepped = self._frame % self.dynamics.frames == 0
        self._guess = np.vstack([best[1:], best[-1:]]) if stepped else best
        return self.plan.actions[0].copy()

    def _try(
        self, state: Float[np.ndarray, " state"], tried: Float[np.ndarray, "sample step action"]
    ) -> tuple[np.ndarray, np.ndarray, Float[np.ndarray, " sample"]]:
        """Return the actions in the user's units, what they lead to, and its cost."""
        lowest, highest = self._limits
        actions = (lowest + (tried + 1) / 2 * (highest - lowest)).clip(lowest, highest)
        seen = self.dynamics.rollouts(state, actions)
        totals = self._aim(seen, actions).sum(axis=1)
        return actions, seen, np.where(np.isnan(totals), np.inf, totals)
