"""Which mechanisms a recording takes past the limits of normal data."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.data.windows import Series
from whyworld.diagnosis.account import Account, Suspect, explain, is_plain, locate, runs
from whyworld.diagnosis.baseline import Residuals, surprise
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.limits import Limits
from whyworld.diagnosis.precedence import by_precedence
from whyworld.diagnosis.stretches import LENGTHS, brief_surprises, scan
from whyworld.models.world_model import WorldModel

_NAMING_ALLOWANCE = 8
_MOST_NAMING_RATE = 0.1
_CLEAR_ON_NEW_GROUND = 2.0
# In a long recording. Chow's test of the shortest stretches is most of the work, and adds least.
_LENGTHS_WITHOUT_CHOW = 5
_NOTABLE = 0.5
_FRAMES_IF_CALM = 1024


class Finding(NamedTuple):
    scores: Float[np.ndarray, " latent"]
    """1 is the most that chance allows."""
    changed: Bool[np.ndarray, " latent"]
    strayed: Bool[np.ndarray, " latent"]
    """Surprised, but only where its inputs are unlike any in normal data."""
    accounts: list[Account]
    steps: float
    """How many could be judged."""
    untested: Bool[np.ndarray, " latent"]
    """With too few of those of its own."""

    @property
    def too_short(self) -> bool:
        return bool(self.untested.all())

    def flags(self, frames: int) -> Int[np.ndarray, " time"]:
        """1 in the stretches of any mechanism."""
        result = np.zeros(frames, int)
        for account in self.accounts:
            for start, stop in account.stretches:
                result[start:stop] = 1
        return result

    def verdict_of(self, latent: int) -> str:
        if self.changed[latent]:
            return "changed"
        return "cannot tell" if self.untested[latent] or self.strayed[latent] else "unchanged"

    @property
    def verdict(self) -> str:
        if self.changed.any():
            return "changed"
        return "cannot tell" if self.too_short or self.strayed.any() else "unchanged"


class Judge(NamedTuple):
    """Tests recordings against one environment's mechanisms."""

    model: WorldModel
    calibration: Calibration
    environment: int
    false_alarm: float
    among: float | None = None
    """The steps of a long recording, where it is given only sections of that."""

    @property
    def context(self) -> int:
        """The frames that a frame's residuals depend on."""
        lags = int(self.calibration.readers.lag.max())
        return self.model.clock * (max(self.model.judge.memory, lags + 1) + 2)

    @property
    def limits(self) -> Limits:
        return self.calibration.limits[self.environment]

    def residuals(self, series: Sequence[Series]) -> list[Residuals]:
        return self.calibration.residuals(self.model, series, self.environment)

    def wary(self, residuals: Residuals, steps: float) -> Residuals:
        baseline = self.calibration.baselines[self.environment]
        return baseline.wary(residuals, self.limits.longer(steps))

    def weigh(self, episodes: Sequence[Residuals]) -> Finding:
        """The episodes count as one recording, and its frames run on from one to the next."""
        innocent = np.zeros(self.model.prior.latents, bool)
        scored = np.isfinite(np.concatenate([one.noise for one in episodes]))
        frames = np.flatnonzero(np.count_nonzero(scored, axis=1))
        judged = len(frames) / self.model.clock
        steps, skipped = self.among or judged, _LENGTHS_WITHOUT_CHOW if self.among else 0
        # The doubt is for whether anything changed. When, and how, is read from the errors as such.
        residuals = Residuals(*map(np.concatenate, zip(*episodes, strict=True)))
        wary = self.wary(residuals, steps)
        ends = np.cumsum([0, *(len(one.noise) for one in episodes)]).tolist()
        each = (wary.take(slice(*span)) for span in pairwise(ends))
        doubted = wary.take(frames)
        counted = np.concatenate([one.counted(innocent)[:-1] for one in each])
        untested = scored.sum(axis=0) / self.model.clock < 0.75 * LENGTHS[0]
        if not len(frames):
            accounts = [Account()] * len(innocent)
            return Finding(0.0 * innocent, innocent, innocent, accounts, 0, untested)

        def test(rows: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
            found = [
                (np.c_[one.start, one.stop - 1], self.limits.scores(one, steps, rate))
                for one in scan(doubted, rows[frames], self.model.clock, skipped)
            ]
            if skipped:
                found += self._brief(doubted, rows[frames], steps, rate)
            spans, scores = map(np.concatenate, zip(*found, strict=True))
            return frames[spans] + [0, 1], scores

        spans, scores = test(counted, self.false_alarm)
        if scores.max() >= 1:
            # The alarm is raised, and naming one more mechanism cannot make it a false one.
            rate = self.false_alarm * min(len(innocent), _NAMING_ALLOWANCE)
            spans, scores = test(counted, max(min(rate, _MOST_NAMING_RATE), self.false_alarm))
        strayed = innocent
        if (counted != scored).any():
            far_scores = test(scored, self.false_alarm)[1]
            strayed = (far_scores.max(axis=0) >= 1) & (scores.max(axis=0) < 1)
            # A big change sends its variable and its children onto new ground, and must not hide.
            clear = far_scores.max(axis=0) >= (1 if scores.max() >= 1 else _CLEAR_ON_NEW_GROUND)
            for latent in np.flatnonzero(strayed & clear).tolist():
                if is_plain(self._suspect(residuals, latent)):
                    scores[:, latent] = far_scores[:, latent]
        best, accounts = scores.max(axis=0), []
        for latent, own in enumerate(scores.T):
            alarms = np.flatnonzero(own >= 1)
            told = residuals.take(slice(_FRAMES_IF_CALM if skipped and not len(alarms) else None))
            accounts.append(self.account(told, latent, spans[alarms[np.argsort(-own[alarms])]]))
        rises = surprise(residuals.noise) - self.limits.usual
        ranked = by_precedence(best, accounts, rises, self.model.clock)
        return Finding(ranked, best >= 1, strayed & (best < 1), accounts, judged, untested)

    def _brief(
        self, residuals: Residuals, counted: np.ndarray, steps: float, rate: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The short stretches that their mean surprise takes near the limit, and their scores."""
        limits, clock = self.limits, self.model.clock
        found = brief_surprises(residuals, counted, clock, _LENGTHS_WITHOUT_CHOW)
        for (spans, means), bound in zip(found, limits.bounds(steps, rate)[0], strict=False):
            scores = (means - limits.usual) / (bound * limits.allowance)
            notable = np.unique(np.flatnonzero(scores > _NOTABLE) // len(bound))
            yield spans[notable], scores[notable]

    def account(self, residuals: Residuals, latent: int, alarms: np.ndarray) -> Account:
        """Of the stretches around the alarms, or of all frames if there is no alarm."""
        clock, suspect = self.model.clock, self._suspect(residuals, latent)
        if not len(suspect.frames):
            return Account()
        everywhere = np.ones(len(suspect.frames), bool)
        rows, drifts = locate(suspect, alarms.tolist()) if len(alarms) else (everywhere, False)
        slopes = self.calibration.baselines[self.environment].slopes
        account = explain(suspect, rows, self.calibration.readers, slopes, latent)
        if not len(alarms):
            return account._replace(effects={})
        # A coarse step's error stands at its last frame, and its cause lies around its first.
        starts = np.r_[0, np.maximum(suspect.frames[:-1] + 1 - (clock - 1), 0)]
        stops = np.r_[np.maximum(suspect.frames[:-1] + 1 - (clock - 1), 1), len(residuals.noise)]
        late = np.maximum(suspect.frames - (clock - 1), starts) * (starts > 0)
        stretches = [(int(late[first]), int(stops[last - 1])) for first, last in runs(rows)]
        return account._replace(stretches=stretches, drifts=drifts)

    def _suspect(self, residuals: Residuals, latent: int) -> Suspect:
        overlap = self.model.clock * max(float(self.limits.persistence[1, latent]), 1)
        return Suspect.of(residuals, latent, overlap)
