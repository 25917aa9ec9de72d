"""Whether an action that is off balance makes up for a changed plant, and for which mechanism."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.data.windows import Series
from whyworld.diagnosis.account import Account
from whyworld.diagnosis.baseline import Residuals
from whyworld.diagnosis.evidence import Finding, Judge
from whyworld.diagnosis.trim import Balance
from whyworld.stats.regression import solve

_CLEAR = 3.0
_CLEAR_ANSWER = 30.0
_LEAST_ANSWER = 0.03
_SHOCK = 4.0
_STEPS_TO_REACT = 12


class Compensation(NamedTuple):
    """An action that must be used more or less than it was, for the same motion."""

    action: int
    score: float
    effect: float
    onset: int
    regulated: int | None
    """The variable that gave way at the onset, and that the action was moved to hold."""
    signs: Float[np.ndarray, " latent"]
    """How well each variable shows the action's changed effect."""

    @classmethod
    def of(
        cls,
        judge: Judge,
        series: Sequence[Series],
        encoded: Sequence[Series],
        residuals: Sequence[Residuals],
        balance: Balance,
        zero: float,
    ) -> "Compensation | None":
        """None if the action is under no feedback, or if its shift did what it always does."""
        action, clock, pilot = balance.action, judge.model.clock, judge.model.pilot
        answers = _answers(encoded, action)
        noise = np.concatenate([one.noise for one in residuals])
        clear = answers > max(_CLEAR_ANSWER * clock / len(noise), _LEAST_ANSWER)
        if not clear.any() and not (pilot is not None and pilot.driven[action]):
            return None
        shift = balance.shift * (np.arange(len(balance.scores)) == action)
        undone = judge.residuals([one._replace(actions=one.actions - shift) for one in series])
        after = slice(balance.onset, None)
        agreement = _agreement(
            judge, noise[after], np.concatenate([one.noise for one in undone])[after]
        )
        if agreement is None:
            return None

        reach = _STEPS_TO_REACT * clock
        around = noise[max(balance.onset - reach, 0) : balance.onset + reach // 3]
        held = clear & (np.abs(np.nan_to_num(around)) > _SHOCK).any(axis=0) & (balance.onset > 0)
        regulated = int((answers * held).argmax()) if held.any() else None
        signs = agreement if agreement.max() > 1 else answers
        level = balance.level - zero
        effect = -balance.shift / level if abs(level) > abs(balance.shift) / 4 else np.nan
        return cls(action, balance.scores[action], effect, balance.onset, regulated, signs)

    def blame(self, plant: Finding, frames: int) -> Finding:
        """Put the regulated variable first. Without one, that which shows the change best."""
        latent = int(self.signs.argmax()) if self.regulated is None else self.regulated
        if self.regulated is None and plant.changed.any() and self.onset:
            return plant
        source, accounts = len(plant.scores) + self.action, list(plant.accounts)
        # A controller takes a few steps to answer, so the variable's own alarm may be earlier.
        starts = [start for start, stop in accounts[latent].stretches if stop > self.onset]
        stretches = [(min([self.onset, *starts]), frames)]
        size = accounts[latent].size
        accounts[latent] = Account(stretches, False, size, 1, {source: 1}, {source: self.effect})
        chosen = np.arange(len(accounts)) == latent
        scores = np.where(chosen, max(self.score, 1.01 * plant.scores.max()), plant.scores)
        return plant._replace(
            scores=scores,
            changed=plant.changed | chosen,
            strayed=plant.strayed & ~chosen,
            accounts=accounts,
        )


def _answers(encoded: Sequence[Series], action: int) -> Float[np.ndarray, " latent"]:
    """The share of what an action's own past leaves open that each variable explains."""

    def lagged(values: np.ndarray) -> np.ndarray:
        return np.stack([values[2:], values[1:-1], values[:-2]], axis=-1)

    commands = np.concatenate([lagged(one.actions[:, action]) for one in encoded])
    values = np.nan_to_num(np.concatenate([lagged(one.values)[..., :2] for one in encoded]))
    own = np.column_stack([np.ones(len(commands)), commands[:, 1:]])
    table = np.column_stack([commands[:, 0], values.reshape(len(own), -1)])
    table = table - own @ solve(own.T @ own, own.T @ table)
    open_, readings = table[:, :1], table[:, 1:].reshape(values.shape).swapaxes(0, 1)
    moment = readings.mT @ open_
    explained = np.sum(moment * solve(readings.mT @ readings, moment), axis=(1, 2))
    return explained / (np.sum(open_**2) + 1e-6 * len(own))


def _agreement(
    judge: Judge, noise: Float[np.ndarray, "time latent"], undone: Float[np.ndarray, "time latent"]
) -> Float[np.ndarray, " latent"] | None:
    """How much each mechanism shows that the extra command did nothing, given its errors had the
    command stayed as it was. None if they clearly show that it did what it always does."""
    scored = np.isfinite(noise + undone)
    counts = scored.sum(axis=0) + 1e-9
    seen, expected = (
        np.sum(one.clip(-_SHOCK, _SHOCK), axis=0, where=scored) / counts
        for one in (noise, noise - undone)
    )
    weights = 1 / judge.limits.offset_variance(counts / judge.model.clock)
    agreement, strength = weights * expected * seen, np.sum(weights * expected**2)
    missing = strength - agreement.sum()
    return None if missing > max(strength / 2, _CLEAR * strength**0.5) else agreement
