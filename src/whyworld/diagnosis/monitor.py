"""The same test as a diagnosis, on rows as they arrive."""

import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyworld.data.windows import Series
from whyworld.diagnosis.baseline import Residuals
from whyworld.diagnosis.evidence import Judge
from whyworld.diagnosis.stretches import Scanner
from whyworld.models.feedback import as_controller_sees
from whyworld.models.inference import encode

ROWS_PER_RATE = 100_000
_BATCH = 512
_PAUSE = 0.02
# A call costs much the same for one row as for many, so in a rush most time goes to taking rows.
_REST_PER_WORK = 3
_LONGEST_PAUSE = 0.5
_REMEMBERED = 4096
_QUIET_STEPS = 200


class Alarm(NamedTuple):
    frame: int
    """Frames fed before the one at which it fired."""
    onset: int
    source: int
    """Among the variables, then the actions. For an action, it is its controller that changed."""
    score: float
    size: float
    input: int | None
    effect: float | None


class _Sentry:
    """Watches one model's mechanisms."""

    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        model, self.context = judge.model, judge.context
        self._scanner = Scanner(model.clock)
        self._blamed = np.zeros(model.prior.latents, bool)
        self._recent: deque[Residuals] = deque()
        self._remembered = 0
        self._cleared = np.zeros(model.prior.latents, int)
        """Where the last stretch that passed its limit ended. Older frames are spent."""
        self._quiet_until = np.zeros(model.prior.latents, int)

    def feed(self, residuals: Residuals) -> list[Alarm]:
        clock = self.judge.model.clock
        residuals = self.judge.wary(residuals, ROWS_PER_RATE / clock)
        counted = residuals.counted(self._blamed)
        self._blamed = counted[-1]
        while self._recent and self._remembered - len(self._recent[0].noise) >= _REMEMBERED:
            self._remembered -= len(self._recent.popleft().noise)
        self._recent.append(residuals)
        self._remembered += len(residuals.noise)
        stretches = self._scanner.feed(residuals, counted[:-1])
        scores = self.judge.limits.scores(stretches, ROWS_PER_RATE / clock, self.judge.false_alarm)
        alarms = []
        passed = sorted(np.argwhere(scores >= 1).tolist(), key=lambda at: stretches.stop[at[0]])
        for stretch, latent in passed:
            start, stop = int(stretches.start[stretch]), int(stretches.stop[stretch])
            if start < self._cleared[latent]:
                continue
            if start >= self._quiet_until[latent]:
                alarms.append(self._alarm(latent, start, stop, float(scores[stretch, latent])))
            # One lasting change is one alarm. It is over once its evidence stops coming.
            wait = max(_QUIET_STEPS * clock, 4 * (stop - start))
            self._cleared[latent] = stop
            self._quiet_until[latent] = max(self._quiet_until[latent], stop + wait)
        return sorted(alarms, key=lambda alarm: (alarm.frame, -alarm.score))

    def _alarm(self, latent: int, start: int, stop: int, score: float) -> Alarm:
        recent = Residuals(*map(np.concatenate, zip(*self._recent, strict=True)))
        oldest = self._scanner.frames - self._remembered
        first = max(stop - _REMEMBERED, start - 2 * (stop - start), int(self._cleared[latent]))
        span = np.array([[max(start - first, 0), stop - first]])
        account = self.judge.account(
            recent.take(slice(first - oldest, stop - oldest)), latent, span
        )
        onset = first + account.stretches[-1][0] if account.stretches and start >= first else start
        effect = account.effects.get(account.culprit or 0, np.nan)
        effect = None if account.culprit is None or np.isnan(effect) else effect
        return Alarm(stop - 1, onset, latent, score, account.size, account.culprit, effect)


class Watcher:
    """Rows that come in a rush are judged together, which changes no result."""

    def __init__(self, plant: Judge, controller: Judge | None, driven: Sequence[int]) -> None:
        self._plant = _Sentry(plant)
        self._controller = controller and _Sentry(controller)
        self._driven = driven
        self._context = max(one.context for one in (self._plant, self._controller) if one) + 1
        # With its context, a batch then fills one of the sizes that are compiled.
        self._most = max(_BATCH - self._context, _BATCH // 4)
        self._rows: list[Series] = []
        self._pending = 0
        self._rested = 0.0

    def feed(self, rows: Series) -> list[Alarm]:
        self._rows.append(rows)
        self._pending += len(rows.values)
        hurried = self._pending < self._most and time.monotonic() < self._rested
        return [] if hurried else self.judge()

    def interrupt(self) -> list[Alarm]:
        """Judge what is pending. The next row does not follow the last."""
        alarms = self.judge()
        self._rows = []
        return alarms

    def judge(self) -> list[Alarm]:
        """Judge what is pending now."""
        if not self._pending:
            return []
        started = time.monotonic()
        values = np.concatenate([one.values for one in self._rows])
        actions = np.concatenate([one.actions for one in self._rows])
        judged, alarms = len(values) - self._pending, []
        for first in range(judged, len(values), self._most):
            stop = min(first + self._most, len(values))
            rows = slice(max(first - self._context, 0), stop)
            alarms += self._batch(Series(values[rows], actions[rows], 0), stop - first)
        kept = slice(-self._context, None)
        self._rows = [Series(values[kept].copy(), actions[kept].copy(), 0)]
        now = time.monotonic()
        self._pending = 0
        self._rested = now + np.clip(_REST_PER_WORK * (now - started), _PAUSE, _LONGEST_PAUSE)
        return alarms

    def _batch(self, rows: Series, fresh: int) -> list[Alarm]:
        new = slice(-fresh, None)
        alarms = self._plant.feed(self._plant.judge.residuals([rows])[0].take(new))
        if self._controller is None:
            return alarms
        latents, actions = self._plant.judge.model.prior.latents, rows.actions.shape[1]
        seen = as_controller_sees(encode(self._plant.judge.model, [rows])[0])
        for alarm in self._controller.feed(self._controller.judge.residuals([seen])[0].take(new)):
            if alarm.source in self._driven and alarm.input is not None:
                cause = (alarm.input + latents) % (latents + actions)
                alarms.append(alarm._replace(source=latents + alarm.source, input=cause))
        return sorted(alarms, key=lambda alarm: alarm.frame)
