"""Two ways to predict well without the real causes, and how discovery is denied them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.stats.regression import robust_fit

_LEAST_FREEDOM = 0.1
_STILL = 0.4
_REBOUND = -0.3
_ROWS_PER_INPUT = 20


class Shortcuts(NamedTuple):
    """Shortcuts are the actions under feedback and the idle sensors that would mislead a search."""

    blur: Float[np.ndarray, " source"]
    """Noise to add to each action that feedback all but determines. Such an action is a sensor
    too: it betrays hidden rates, and with them the force that the true parents exert."""
    still: Bool[np.ndarray, "environment latent"]
    """Where a variable only jitters. Its changes there are sensor noise, which would help to
    cancel the noise of any variable read through the same sensors."""

    @classmethod
    def find(cls, steps: Transitions, environments: int) -> Self:
        """Return the shortcuts in these steps."""
        latents = steps.outcomes.shape[1]
        state = steps.affine([f for latent in range(latents) for f in steps.motion(latent)])
        blur = np.zeros(steps.history.shape[-1])
        if len(steps) > _ROWS_PER_INPUT * state.shape[1]:
            for action in (source for source in steps.varying if source >= latents):
                now, before = (
                    robust_fit(state, steps.history[:, lag, action], 1e-3, rounds=4).residuals
                    for lag in (0, 1)
                )
                # A state that knows the last action far better than this one is its effect.
                if now.std() < 2 * before.std():
                    # Not the median: a motor that is off half of the time is not under feedback.
                    free = np.quantile(np.abs(now), 0.9) / 1.645
                    blur[action] = np.sqrt(max(_LEAST_FREEDOM**2 - free**2, 0))

        last = (steps.history[:, 0] - steps.history[:, 1])[:, :latents]
        coming = steps.outcomes - steps.history[:, 0, :latents]
        still = np.zeros((environments, latents), bool)
        for rows in steps.groups:
            energy = np.mean(last[rows] ** 2, axis=0)
            quiet = energy < _STILL**2 * np.mean(last**2, axis=0)
            rebounds = np.mean(last[rows] * coming[rows], axis=0) < _REBOUND * energy
            still[steps.environment[rows.start]] = quiet & rebounds
        return cls(blur, still)

    @property
    def fed_back(self) -> list[int]:
        """The actions that have less than half of the freedom that discovery needs."""
        return np.flatnonzero(self.blur**2 > 0.75 * _LEAST_FREEDOM**2).tolist()

    def blurred(self, series: Sequence[Series]) -> list[Series]:
        """Return the recordings with noise added to the actions under feedback."""
        random, blur = np.random.default_rng(0), self.blur[self.still.shape[1] :]
        return [
            episode._replace(
                actions=episode.actions + blur * random.normal(size=episode.actions.shape)
            )
            for episode in series
        ]

    def close(self, steps: Transitions) -> Transitions:
        """Return the steps with those actions blurred, and the changes of idle sensors removed."""
        if not self.blur.any() and not self.still.any():
            return steps
        history = steps.history.copy(order="K")
        blurred = np.flatnonzero(self.blur)
        noise = np.random.default_rng(0).normal(size=history[..., blurred].shape)
        history[..., blurred] += self.blur[blurred] * noise
        for environment, latent in np.argwhere(self.still):
            rows = steps.environment == environment
            history[rows, 1:, latent] = history[rows, :1, latent]
        return replace(steps, history=history, motions=None)
