"""The plant, its controller and the balance of the commands, weighed together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.data.windows import Series
from whyworld.diagnosis.baseline import Residuals
from whyworld.diagnosis.compensation import Compensation
from whyworld.diagnosis.evidence import Finding, Judge
from whyworld.diagnosis.trim import Trim
from whyworld.models.feedback import as_controller_sees
from whyworld.models.inference import encode

_SYSTEMATIC = 0.5
_NOTABLE = 0.5
# Far out in the tail, two independent scores reach this length as seldom as one reaches 1.
_TOGETHER = 1.1


class Recording(NamedTuple):
    """One episode, and what each model makes of it."""

    series: Series
    encoded: Series
    plant: Residuals
    controller: Residuals | None


class Outcome(NamedTuple):
    plant: Finding
    controller: Finding | None
    inputs: Float[np.ndarray, " source"]
    """How far each source's effect seems to have changed."""
    effects: dict[int, float]
    """The relative change, where it is clear."""
    off_balance: int | None
    """An action that the controller must use more or less than it did, for the same motion."""


class Examiner(NamedTuple):
    plant: Judge
    controller: Judge | None
    trim: Trim | None
    zeros: Float[np.ndarray, " action"]
    """Where each action is 0 in the user's units."""

    def prepare(self, series: Sequence[Series]) -> list[Recording]:
        encoded = encode(self.plant.model, series)
        rules = [None] * len(series)
        if self.controller is not None:
            rules = self.controller.residuals([as_controller_sees(one) for one in encoded])
        return list(map(Recording, series, encoded, self.plant.residuals(series), rules))

    def examine(self, recordings: Sequence[Recording]) -> Outcome:
        encoded, residuals = [r.encoded for r in recordings], [r.plant for r in recordings]
        plant = self.plant.weigh(residuals)
        latents = len(plant.scores)
        inputs, effects = np.zeros(latents + len(self.zeros)), {}
        for latent in np.argsort(plant.scores):
            account = plant.accounts[latent]
            effects |= {source: x for source, x in account.effects.items() if np.isfinite(x)}
            for source, share in account.shares.items():
                inputs[source] += plant.scores[latent] * share

        rules = [one.controller for one in recordings if one.controller is not None]
        compensation = None
        if self.trim is not None and not plant.too_short:
            share = plant.steps / (self.plant.among or plant.steps)
            balance = self.trim.balance(encoded, self.plant.false_alarm * share)
            if balance.same_motion and balance.scores.max() >= _NOTABLE:
                series, zero = [one.series for one in recordings], self.zeros[balance.action]
                compensation = Compensation.of(
                    self.plant, series, encoded, residuals, balance, zero
                )
            if compensation is not None:
                inputs[latents:] += balance.scores * (1 + 2 * inputs.max())
                inputs[latents + compensation.action] = 1.01 * inputs.max()
                effects[latents + compensation.action] = compensation.effect
                together = np.hypot(compensation.score, plant.scores.max()) / _TOGETHER
                if not plant.changed.any() and together > compensation.score:
                    compensation = compensation._replace(score=together)
                if compensation.score >= 1:
                    plant = compensation.blame(plant, sum(len(one.values) for one in encoded))
                    # What it takes to make up for the plant is no change of the controller.
                    rules = []

        controller = self.controller.weigh(rules) if self.controller and rules else None
        if controller is not None:
            # More noise on a command, or a set point that jumps, leaves the law as it was.
            lawful = [
                one.systematic > _SYSTEMATIC and bool(one.effects) for one in controller.accounts
            ]
            driven = self.plant.model.pilot.driven if self.plant.model.pilot else False
            controller = controller._replace(changed=controller.changed & lawful & driven)
        off_balance = compensation.action if compensation and plant.changed.any() else None
        return Outcome(plant, controller, inputs, effects, off_balance)
