"""The plant, its controller and the balance of the commands, weighed together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.data.windows import Series
from whyworld.diagnosis.account import Account
from whyworld.diagnosis.baseline import Residuals
from whyworld.diagnosis.evidence import Finding, Judge
from whyworld.diagnosis.readings import Kind
from whyworld.diagnosis.trim import Balance, Trim
from whyworld.models.feedback import as_controller_sees
from whyworld.models.inference import encode

_SYSTEMATIC = 0.5
_CLEAR = 3.0


class Recording(NamedTuple):
    """One episode, and what each model makes of it."""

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

    @property
    def verdict(self) -> str:
        return self.plant.verdict if self.off_balance is None else "changed"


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
        return list(map(Recording, encoded, self.plant.residuals(series), rules))

    def examine(self, recordings: Sequence[Recording]) -> Outcome:
        encoded, residuals = [r.encoded for r in recordings], [r.plant for r in recordings]
        plant = self.plant.weigh(residuals)
        latents = len(plant.scores)
        inputs, effects = np.zeros(latents + len(self.zeros)), {}
        for latent in np.argsort(plant.scores):
            account = plant.accounts[latent]
            effects |= account.effects
            for source, share in account.shares.items():
                inputs[source] += plant.scores[latent] * share

        rules = [one.controller for one in recordings if one.controller is not None]
        off_balance = None
        if self.trim is not None and not plant.too_short:
            balance = self.trim.balance(encoded, self.plant.false_alarm / 2)
            action = int(balance.scores.argmax())
            agreement = self._agreement(residuals, action, balance)
            if agreement is not None:
                inputs[latents:] += balance.scores * (
                    1 + inputs.max() * (balance.scores.max() >= 1)
                )
            if agreement is not None and balance.scores[action] >= 1:
                level = balance.levels[action] - self.zeros[action]
                shift = balance.shifts[action]
                effect = -shift / level if abs(level) > abs(shift) / 4 else np.nan
                effects[latents + action] = float(effect)
                if balance.same_motion:
                    off_balance, frames = action, sum(len(one.values) for one in encoded)
                    plant = _blame(plant, agreement, latents + action, float(effect), frames)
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
        return Outcome(plant, controller, inputs, effects, off_balance)

    def _agreement(
        self, episodes: Sequence[Residuals], action: int, balance: Balance
    ) -> Float[np.ndarray, " latent"] | None:
        """How much each mechanism shows that the extra command did nothing. None if they clearly
        show that it did what it always does: then it is the controller that moved it."""
        judge = self.plant
        readers, slopes = (
            judge.calibration.readers,
            judge.calibration.baselines[judge.environment].slopes,
        )
        reads = (readers.source == len(slopes) + action) & (readers.kind == Kind.VALUE)
        noise = np.concatenate([one.noise for one in episodes])
        scales = np.concatenate([one.scales for one in episodes])
        scored = np.isfinite(noise)
        counts = scored.sum(axis=0) + 1e-9
        seen = np.sum(noise.clip(-5, 5), axis=0, where=scored) / counts
        scale = np.sum(scales, axis=0, where=scored) / counts + 1e-9
        expected = np.clip(-balance.shifts[action] * np.sum(slopes * reads, axis=1) / scale, -5, 5)
        weights = 1 / judge.limits.offset_variance(counts / judge.model.clock)
        agreement, strength = weights * expected * seen, np.sum(weights * expected**2)
        refuted = (
            agreement.sum() < strength / 2 and strength - agreement.sum() > _CLEAR * strength**0.5
        )
        return None if refuted else agreement


def _blame(
    plant: Finding, agreement: Float[np.ndarray, " latent"], source: int, effect: float, frames: int
) -> Finding:
    """Name the mechanism that shows the action's changed effect best, unless one is named."""
    latent = int(agreement.argmax())
    if agreement[latent] <= 0 or plant.changed.any():
        return plant
    accounts, chosen = list(plant.accounts), np.arange(len(agreement)) == latent
    accounts[latent] = Account(
        [(0, frames)], False, accounts[latent].size, 1, {source: 1}, {source: effect}
    )
    scores = np.where(chosen, np.maximum(plant.scores, 1), plant.scores)
    return plant._replace(scores=scores, changed=chosen, accounts=accounts)
