"""A fitted model's tests, applied to recordings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from whyworld.api.fitted import Fitted
from whyworld.core.schema import Schema
from whyworld.data.long.stretches import Piece, taken
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.data.windows import Series
from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.monitor import Watcher
from whyworld.diagnosis.predictions import signals_of, warm_up
from whyworld.diagnosis.recording import Replay, SignalReader
from whyworld.diagnosis.signals import Signals


@dataclass(frozen=True, eq=False)
class Examined:
    """Examined data is episodes laid end to end, to be held against one environment of a model."""

    fitted: Fitted
    seen: Trajectories
    """As the model sees them, so after any image codec."""
    environment: int

    @property
    def calibration(self) -> Calibration:
        return self.fitted.calibrations[self.environment]

    @cached_property
    def starts(self) -> list[int]:
        """The first frame of each episode, and then the number of all."""
        return np.cumsum([0, *map(len, self.seen.episodes)]).tolist()

    @cached_property
    def recording(self) -> SignalReader:
        replay = _replay(self.fitted, self.environment)
        return SignalReader.of(self.seen.frames, self._signals, self.calibration, replay)

    def pieces(self, start: int, stop: int) -> list[Piece]:
        """Return the parts of episodes that these frames are."""
        first, last = np.searchsorted(self.starts, [start + 1, stop]).tolist()
        spans = enumerate(pairwise(self.starts[first - 1 : last + 1]), first - 1)
        return [Piece(at, max(start - a, 0), min(stop, b) - a) for at, (a, b) in spans]

    def _signals(self, start: int, stop: int) -> Signals:
        fitted, pieces = self.fitted, self.pieces(start, stop)
        lead = min(pieces[0].start, warm_up(fitted.world, fitted.controller))
        pieces[0] = pieces[0]._replace(start=pieces[0].start - lead)
        part = taken(self.seen, pieces)
        episodes = tuple(as_recorded(episode, fitted.manifest.data) for episode in part.episodes)
        series = fitted.series(replace(part, episodes=episodes))
        signals = signals_of(fitted.world, fitted.controller, series, self.environment)
        return signals.cut(lead, len(signals.age))


def recording_of(fitted: Fitted, series: Sequence[Series], environment: int) -> SignalReader:
    """Return short episodes, already in standard units, as one recording."""
    signals = signals_of(fitted.world, fitted.controller, series, environment)
    return SignalReader.of(len(signals.age), signals.cut, fitted.calibrations[environment])


def watcher_of(fitted: Fitted, environment: int, false_alarm: float) -> Watcher:
    """Return a detector for rows that arrive one by one, against this environment."""
    models = fitted.world, fitted.controller
    signals = partial(signals_of, *models, environment=environment)
    calibration, replay = fitted.calibrations[environment], _replay(fitted, environment)
    return Watcher(calibration, signals, warm_up(*models), false_alarm, replay)


def _replay(fitted: Fitted, environment: int) -> Replay | None:
    """Return None unless the variables are columns, since no other is a sensor's reading."""
    if fitted.manifest.variables != "columns" or fitted.image_codec is not None:
        return None
    return partial(signals_of, fitted.world, fitted.controller, environment=environment)


def as_recorded(episode: Episode, schema: Schema) -> Episode:
    """Blank what reading made up, since a guess that is wrong would pass for a change."""
    observations, actions = episode.observations, episode.actions
    if episode.upsampled:
        is_real = np.isin(np.arange(len(episode)), episode.row_map.frames)[:, None]
        observations, actions = (
            np.where(is_real, values, np.nan) for values in (observations, actions)
        )
    if episode.holds:
        actions = np.array(actions, float)
        for name, places in schema.places(schema.actions).items():
            rows, ages = episode.holds.get(name, np.zeros((2, 0)))
            is_stale = np.isin(episode.rows, rows[ages > schema.longest_trusted_hold(name)])
            actions[np.flatnonzero(is_stale)[:, None], places] = np.nan
    return replace(episode, observations=observations, actions=actions)
