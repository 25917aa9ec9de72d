"""Alarms on rows as they arrive, in the user's names, rows and units."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from whyworld.api.examining import as_recorded, watcher_of
from whyworld.api.fitted import FURTHEST, Fitted, first_date
from whyworld.api.recordings import Data, read_options
from whyworld.api.results.entries import measures
from whyworld.core.errors import SettingError
from whyworld.data.notes import LiveNotes
from whyworld.data.stream.rows import RowReader
from whyworld.data.trajectories import Episode
from whyworld.data.windows import Series
from whyworld.diagnosis.attribution import Outcome
from whyworld.diagnosis.monitor import BATCH, ROWS_PER_RATE, Alarm
from whyworld.formats import reading
from whyworld.formats.objects import ObjectStream
from whyworld.formats.text.stream import TextStream
from whyworld.report.text import counted, listing, number, tell

Alarms = list[dict[str, Any]]

_USUAL_SPREADS, _NO_BOUND = 3.0, 1e300
_REMEMBERED_FRAMES = 2**17


class Monitor:
    """A monitor takes the rows of one stream in order, and raises alarms. `Model.watch` makes one.

    An alarm has `row`, `time`, `kind`, `verdict`, `variable`, `onset`, and a diagnosis's `score`,
    `test`, `fault`, `size`, `input` and `effect`.
    """

    def __init__(
        self, fitted: Fitted, against: str | None, false_alarm: float, options: Mapping[str, Any]
    ) -> None:
        if not isinstance(false_alarm, Real) or not 0 < false_alarm < ROWS_PER_RATE:
            raise SettingError(
                f"--false-alarm is a number of false alarms per {ROWS_PER_RATE:,} rows, above 0 "
                f"and like 0.01, not {false_alarm}."
            )
        if fitted.image_codec is not None:
            raise SettingError("watch reads rows, and this model takes images. Use diagnose.")
        self._like, self._options = fitted.manifest.data, read_options(options)
        for name in ("rows", "size", "transpose", "long", "reference"):
            if getattr(self._options, name):
                raise SettingError(f"--{name} does not apply to a stream. Leave it out.")
        environment = 0 if against is None else self._like.environment_index(against)
        self._sink = _AlarmSink(fitted, environment, float(false_alarm))
        self._usual = _usual_values(fitted)
        self._notes = LiveNotes(tell)
        self._rows = self._row_reader("the stream")
        self._objects = ObjectStream(self._rows)
        self._text: TextStream | None = None
        self._earlier_rows = 0

    def update(self, rows: Any) -> Alarms:
        """Return the alarms that these rows raise.

        `rows` is a DataFrame, a mapping or Series for one row, a list of those, or an array of
        the model's observations and then its actions.
        """
        self._objects.feed(rows)
        return self._sink.alarms()

    def finish(self) -> Alarms:
        """Return the alarms that are still pending. Any later rows begin a new run."""
        self._objects.flush()
        if self._text is not None:
            self._text.finish()
        self._rows.end_run()
        self._sink.finish()
        return self._sink.alarms()

    def summary(self) -> str:
        """Return how much was watched, and how often each thing had to be mended."""
        self._objects.flush()
        rows, sink = counted(self._earlier_rows + self._rows.count, "row"), self._sink
        runs = f" in {counted(sink.runs, 'run')}" if sink.runs > 1 else ""
        watched = f"Watched {rows}{runs}: {counted(sink.raised, 'alarm')}."
        watched += f" Could not tell for {listing(sink.unjudged)}." * bool(sink.unjudged)
        return "\n".join([*self._notes.totals(), watched])

    def start_text(self, name: str) -> Alarms:
        """Begin a table that comes as bytes. Its rows count from 0."""
        alarms = self.abandon_text()
        self._earlier_rows += self._rows.count
        self._rows = self._row_reader(name)
        self._objects = ObjectStream(self._rows)
        self._text = TextStream(self._rows, self._text)
        return alarms

    def update_text(self, content: bytes) -> Alarms:
        """Return the alarms that the next bytes of that table raise."""
        assert self._text is not None, "start_text comes first"
        self._text.feed(content)
        # These bytes are all that has arrived, and the next may be long in coming.
        self._sink.catch_up()
        return self._sink.alarms()

    def abandon_text(self) -> Alarms:
        """End a table that is cut off, as `finish` does. A half-written line is not read."""
        self._objects.flush()
        if self._text is not None:
            self._text.abandon()
        self._rows.end_run()
        return self._sink.alarms()

    def _replay(self, source: Data) -> Iterator[Alarms]:
        """The alarms of each episode in a file that can only be read whole."""
        data = reading.read(source, self._options, like=self._like, judging=True)
        tell(*data.notes)
        for episode in data.episodes:
            self._sink.add(episode)
            self._sink.interrupt()
            self._earlier_rows += len(episode.row_map.rows)
            yield self._sink.alarms()
        yield self.finish()

    def _row_reader(self, name: str) -> RowReader:
        return RowReader(self._like, self._options, name, self._notes, self._sink, self._usual)


def _usual_values(fitted: Fitted) -> Float[np.ndarray, "2 column"]:
    """Return about the range of each column in the fitted data. Labels have no error codes."""
    schema = fitted.manifest.data
    scalings = fitted.manifest.observation_scaling, fitted.manifest.action_scaling
    centre, spread = (
        np.r_[getattr(scalings[0], n), getattr(scalings[1], n)] for n in ("centre", "spread")
    )
    places = schema.places(schema.observations + schema.actions)
    firsts = [parts[0] for parts in places.values()]
    reach = np.where(
        [name in schema.labels for name in places], _NO_BOUND, _USUAL_SPREADS * spread[firsts]
    )
    return centre[firsts] + [-reach, reach]


class _AlarmSink:
    """Hands frames to the detector, and remembers which rows they were."""

    def __init__(self, fitted: Fitted, environment: int, false_alarm: float) -> None:
        manifest = fitted.manifest
        self._fitted, self._environment = fitted, environment
        self._watcher = watcher_of(fitted, environment, false_alarm)
        self._scalings = manifest.observation_scaling, manifest.action_scaling
        self._rows = np.zeros(_REMEMBERED_FRAMES, np.int64)
        self._times = np.zeros(_REMEMBERED_FRAMES)
        self._frames = 0
        self._alarms: Alarms = []
        self.runs = self.raised = 0
        self.unjudged: dict[str, None] = {}

    def add(self, frames: Episode) -> None:
        frames = as_recorded(frames, self._fitted.manifest.data)
        date = first_date(frames, self._fitted.manifest.data.step)
        for start in range(0, len(frames), BATCH):
            few = slice(start, start + BATCH)
            places = (self._frames + np.arange(len(frames.rows[few]))) % _REMEMBERED_FRAMES
            self._rows[places] = frames.rows[few]
            self._times[places] = np.nan if frames.times is None else frames.times[few]
            self._frames += len(places)
            values = self._scalings[0].standardise(frames.observations[few])
            actions = self._scalings[1].standardise(frames.actions[few])
            values, actions = (part.clip(-FURTHEST, FURTHEST) for part in (values, actions))
            alarms = self._watcher.feed(Series(values, actions, self._environment, date + start))
            self._alarms += map(self._describe, alarms)

    def interrupt(self) -> None:
        self._alarms += map(self._describe, self._watcher.interrupt())
        self.runs += 1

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
        found = measures(fitted, alarm.outcome or Outcome(alarm.source, np.nan, None, 0, np.nan))
        kind = "plant" if alarm.source < len(fitted.manifest.names) else "controller"
        return {
            "row": self._row(alarm.frame),
            "time": number(self._times[alarm.frame % _REMEMBERED_FRAMES]),
            "kind": kind if alarm.outcome else "cannot tell",
            "verdict": "changed" if alarm.outcome else "cannot tell",
            "variable": column_of(fitted.sources[alarm.source]),
            "onset": self._row(alarm.onset),
            **found,
            "input": found["input"] and column_of(found["input"]),
        }

    def _row(self, frame: int) -> int:
        """For a frame that has been forgotten, the earliest row that has not."""
        frame = min(max(frame, self._frames - _REMEMBERED_FRAMES, 0), self._frames - 1)
        return int(self._rows[frame % _REMEMBERED_FRAMES])
