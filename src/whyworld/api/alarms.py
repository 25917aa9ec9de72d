"""From a stream's frames to alarms in the user's names, rows and units."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from whyworld.api.arguments import DEFAULT_FALSE_ALARM
from whyworld.api.examining import as_recorded, recording_of, watcher_of
from whyworld.api.fitted import FURTHEST, Fitted
from whyworld.api.frames.hidden_shifts import shift_behind
from whyworld.api.results.entries import measures
from whyworld.api.results.picture import summary
from whyworld.core.kinds import unwrapped
from whyworld.data.clock import filled
from whyworld.data.timing.zones import first_date
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.data.windows import Series
from whyworld.diagnosis.attribution import Outcome
from whyworld.diagnosis.examination import examine
from whyworld.diagnosis.monitor import BATCH, Alarm
from whyworld.models.camera.correction import with_hidden_shift
from whyworld.report.text import number

Alarms = list[dict[str, Any]]

_REMEMBERED_FRAMES = 2**17
_RECENT_FRAMES = 256


class AlarmSink:
    """An alarm sink hands frames to the detector, and remembers which rows they were."""

    def __init__(self, fitted: Fitted, environment: int, false_alarm: float) -> None:
        manifest = fitted.manifest
        self._fitted, self._environment = fitted, environment
        self._watcher = watcher_of(fitted, environment, false_alarm)
        self._scalings = manifest.observation_scaling, manifest.action_scaling
        self._rows = np.zeros(_REMEMBERED_FRAMES, np.int64)
        self._times = np.zeros(_REMEMBERED_FRAMES)
        self._frames = 0
        self._recent: deque[Episode] = deque()
        """Of a video: the last frames of the run, encoded."""
        self._has_ended = False
        self._angles = np.zeros((1, len(manifest.data.codes)))
        """Of a video with angles: the last reading of each code, with its whole turns."""
        self._alarms: Alarms = []
        self.runs = self.raised = 0
        self.unjudged: dict[str, None] = {}

    def add(self, frames: Episode) -> None:
        frames = as_recorded(frames, self._fitted.manifest.data)
        frames = self._unwrapped(frames)
        date = first_date(frames, self._fitted.manifest.data)
        floors = self._fitted.floors(frames)
        for start in range(0, len(frames), BATCH):
            few = slice(start, start + BATCH)
            places = (self._frames + np.arange(len(frames.rows[few]))) % _REMEMBERED_FRAMES
            self._rows[places] = frames.rows[few]
            self._times[places] = np.nan if frames.times is None else frames.times[few]
            self._frames += len(places)
            values = self._scalings[0].standardise(frames.observations[few])
            actions = self._scalings[1].standardise(frames.actions[few])
            values, actions = (part.clip(-FURTHEST, FURTHEST) for part in (values, actions))
            self._remember(frames.cut(start, start + BATCH))
            beside = None if floors is None else floors[few]
            alarms = self._watcher.feed(
                Series(values, actions, self._environment, date + start, beside)
            )
            self._alarms += map(self._describe, alarms)

    def interrupt(self) -> None:
        self._alarms += map(self._describe, self._watcher.interrupt())
        self.runs, self._has_ended = self.runs + 1, True

    def finish(self) -> None:
        self._alarms += map(self._describe, self._watcher.finish())

    def catch_up(self) -> None:
        self._alarms += map(self._describe, self._watcher.judge())

    def alarms(self) -> Alarms:
        """Those raised since the last call."""
        alarms, self._alarms = self._alarms, []
        blind = [alarm["variable"] for alarm in alarms if alarm["verdict"] != "changed"]
        self.raised += len(alarms) - len(blind)
        self.unjudged |= dict.fromkeys(blind)
        return alarms

    def _describe(self, alarm: Alarm) -> dict[str, Any]:
        fitted, column_of = self._fitted, self._fitted.manifest.data.column_of
        kind = "plant" if alarm.source < len(fitted.manifest.names) else "controller"
        picture = self.picture()
        if picture and kind == "plant" and (pixels := self._hidden_shift(alarm)):
            picture, alarm = self.picture(pixels), alarm._replace(outcome=None)
        found = measures(fitted, alarm.outcome or Outcome(alarm.source, np.nan, None, 0, np.nan))
        return {
            "row": self._row(alarm.frame),
            "time": number(self._times[alarm.frame % _REMEMBERED_FRAMES]),
            "kind": kind if alarm.outcome else "cannot tell",
            "verdict": "changed" if alarm.outcome else "cannot tell",
            "variable": column_of(fitted.sources[alarm.source]),
            "onset": self._row(alarm.onset),
            **found,
            "input": found["input"] and column_of(found["input"]),
            **({"picture": picture} if picture else {}),
        }

    def picture(self, hidden_shift: float = 0) -> dict[str, Any] | None:
        """Return a diagnosis's `picture` of the last frames, or None for tables."""
        changes = [part.picture for part in self._recent if part.picture is not None]
        if not changes:
            return None
        joined = np.concatenate(changes)
        return summary(with_hidden_shift(joined, hidden_shift, 0) if hidden_shift else joined)

    def _unwrapped(self, frames: Episode) -> Episode:
        """A table's angles were unwrapped as its rows were read, and a video's are here."""
        if not (schema := self._fitted.manifest.data).codes:
            return frames
        values = unwrapped(np.vstack([self._angles, frames.observations]), schema.periods)
        self._angles = filled(values)[-1:]
        return replace(frames, observations=values[1:])

    def _remember(self, frames: Episode) -> None:
        if frames.picture is None:
            return
        if self._has_ended:
            self._recent, self._has_ended = deque(), False
        self._recent.append(frames)
        while sum(map(len, self._recent)) - len(self._recent[0]) >= _RECENT_FRAMES:
            self._recent.popleft()

    def _hidden_shift(self, alarm: Alarm) -> float | None:
        """Return the pixels of an unseen move of the camera that explains an alarm, if any."""
        fitted, environment = self._fitted, self._environment
        if alarm.outcome is None or fitted.camera is None or fitted.camera.slopes is None:
            return None
        parts = fitted.series(Trajectories(tuple(self._recent), fitted.manifest.data))
        values, actions, floors = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("values", "actions", "floors")
        )
        series, rate = [Series(values, actions, environment, floors=floors)], DEFAULT_FALSE_ALARM
        recording = recording_of(fitted, series, environment)
        finding, _ = examine(fitted.calibrations[environment], recording, rate)
        found = shift_behind(fitted, series, environment, finding, rate)
        return found and found[0]

    def _row(self, frame: int) -> int:
        """For a frame that has been forgotten, the earliest row that has not."""
        frame = min(max(frame, self._frames - _REMEMBERED_FRAMES, 0), self._frames - 1)
        return int(self._rows[frame % _REMEMBERED_FRAMES])
