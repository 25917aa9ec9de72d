"""Forecasts from any moment of the recordings, with variables, actions or mechanisms changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from whyworld.analysis.cases import Cases, model_forecast
from whyworld.analysis.forecasts import Forecast, Intervention, forecast
from whyworld.analysis.widening import widening
from whyworld.api.fitted import Fitted
from whyworld.core.kinds import unwrapped
from whyworld.core.scaling import Scaling
from whyworld.data.long.stretches import Piece, taken
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.models import inference
from whyworld.models.codecs.codec import IdentityCodec
from whyworld.report.explore.protocol import Question, Step


class Outlook(NamedTuple):
    """An outlook is a forecast of the model's variables from a present, in standard units."""

    path: Float[np.ndarray, "1+horizon variable"]
    action: Float[np.ndarray, " action"]
    """The action that leads out of the present."""
    replayed: int
    """For how many frames from the present on there are recorded actions."""
    closed_loop: bool
    """Whether the controller chooses any action after those."""
    environments: list[int]
    """Those whose mechanisms it has."""


class Moments:
    """Moments are forecast as `predict` would, each from a window of an episode.

    Nothing but that window is read, so a long log stays on disk.
    """

    def __init__(
        self, fitted: Fitted, seen: Trajectories, environments: Sequence[int], horizon: int
    ) -> None:
        self._fitted, self._seen, self._usual, self._horizon = fitted, seen, environments, horizon
        self._model = replace(fitted.world, codec=IdentityCodec())
        is_table = fitted.manifest.variables == "columns"
        self.periods = fitted.units.periods_of(fitted.manifest.data.periods) if is_table else None
        """Each variable's period in standard units, or 0, if any is an angle."""

    def recorded(self, episode: int, start: int, stop: int) -> Float[np.ndarray, "time variable"]:
        """Return the variables in these frames, with NaN outside the episode."""
        result = np.full((stop - start, len(self._fitted.manifest.names)), np.nan)
        if (first := max(start, 0)) < len(self._seen.episodes[episode]):
            values = self._window(episode, first, stop).values
            result[first - start :][: len(values)] = values
        return result

    def followed(self, question: Question) -> list[int]:
        """Return the environment whose mechanism each variable follows."""
        usual, count = self._usual[question.episode], len(self._fitted.manifest.names)
        return [question.follows.get(variable, usual) for variable in range(count)]

    def outlook(self, question: Question) -> Outlook:
        """Take the question's earlier steps, and return the forecast from where they lead."""
        fitted, episode = self._fitted, self._seen.episodes[question.episode]
        first, present = max(question.frame + 1 - fitted.context, 0), question.frame
        stop = present + len(question.earlier) + self._horizon + 1
        window = self._window(question.episode, first, stop)
        past = window.values[: present + 1 - first].astype(float)
        actions = window.actions.take(np.arange(stop - first), 0, mode="clip")
        commanded = len(episode) if episode.commanded is None else episode.commanded
        # The last frame's action leads nowhere, so the controller is not needed for it alone.
        if commanded < stop - 1:
            actions[max(commanded - first, 0) :, fitted.driven] = np.nan
        environments = self._mechanisms(question)
        # The controller of a mixture is the episode's own.
        home = self._usual[question.episode] if np.ptp(environments) else environments[0]

        def after(step: Step, horizon: int) -> Forecast:
            self._move(past, step.values)
            intervention = self._act(actions[len(past) - 1], step.actions, horizon)
            skipped = max(len(past) - fitted.context, 0)
            context, planned = past[None, skipped:], actions[None, skipped : len(past) + horizon]
            cases = Cases(context, planned, np.array([home]), np.array([window.start + skipped]))
            return self._forecast(cases, environments, intervention)

        for step in question.earlier:
            (following, done), chosen = after(step, 1), [*step.actions]
            actions[len(past), chosen] = done[0, -1, chosen]
            past = np.concatenate([past, following[0]])
        frames, done = after(question, self._horizon)
        held = () if fitted.has_interactions else question.actions
        return Outlook(
            path=np.concatenate([past[-1:], frames[0]]),
            action=done[0, -1 - self._horizon],
            replayed=max(commanded - present - len(question.earlier), 0),
            closed_loop=commanded < stop - 1 and any(a not in held for a in fitted.driven),
            environments=np.unique(environments).tolist(),
        )

    def widening(self, question: Question) -> Float[np.ndarray, " variable"]:
        """Return the factor by which the recording before a question widens its intervals."""
        first = max(question.frame + 1 - self._fitted.context, 0)
        context = self._window(question.episode, first, question.frame + 1)
        context = context._replace(environment=self._usual[question.episode])
        return widening(self._model, self._fitted.intervals, [context])[0]

    def _window(self, episode: int, start: int, stop: int) -> Series:
        piece = Piece(episode, start, min(stop, len(self._seen.episodes[episode])))
        series = self._fitted.series(taken(self._seen, [piece]))
        return inference.encode(self._fitted.world, series)[0]

    def _move(self, past: Float[np.ndarray, "time variable"], values: Mapping[int, float]) -> None:
        """Move these variables in place, each with its past, so that it keeps its speed."""
        for index, value in _standard(values, self._fitted.units):
            shift = value - past[-1, index]
            past[:, index] = past[:, index] + shift if np.isfinite(shift) else value
        past[:] = unwrapped(past, self.periods)

    def _act(
        self, present: Float[np.ndarray, " action"], actions: Mapping[int, float], horizon: int
    ) -> Intervention | None:
        """Return the intervention of `--do` on these actions, or put a touch in the present one."""
        fitted, latents = self._fitted, len(self._fitted.manifest.names)
        intervention = Intervention.none(horizon, len(fitted.sources))
        for index, value in _standard(actions, fitted.manifest.action_scaling):
            if fitted.has_interactions:
                present[index] = value
            else:
                intervention.values[:, latents + index] = value
        return None if np.isnan(intervention.values).all() else intervention

    def _mechanisms(self, question: Question) -> Int[np.ndarray, " variable"]:
        """Return each variable's environment: the same for all, if one has all their mechanisms."""
        followed = np.array(self.followed(question), np.int32)
        if (changes := self._model.prior.structure().changes) is None or not np.ptp(followed):
            return followed
        # A mechanism that did not change is the reference's.
        owners = (np.asarray(changes) > 0.5) * np.arange(len(changes))[:, None]
        wanted = owners[followed, np.arange(len(followed))]
        for environment in (self._usual[question.episode], *followed.tolist()):
            if (owners[environment] == wanted).all():
                return np.full_like(followed, environment)
        return followed

    def _forecast(
        self,
        cases: Cases,
        environments: Int[np.ndarray, " variable"],
        intervention: Intervention | None,
    ) -> Forecast:
        if not np.ptp(environments):
            return model_forecast(self._model, cases, intervention)
        # As with `--as A+B`, a mixture that was never recorded is left to the mechanisms.
        scenario = self._model.scenario(int(cases.environments[0]))
        scenario = scenario._replace(environments=environments)
        return forecast(
            self._model, scenario, cases.context, cases.actions, intervention, cases.dates
        )


def _standard(values: Mapping[int, float], scaling: Scaling) -> list[tuple[int, float]]:
    return [(i, (value - scaling.centre[i]) / scaling.spread[i]) for i, value in values.items()]
