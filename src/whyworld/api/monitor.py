"""Watching rows or frames as they arrive."""

from collections.abc import Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from whyworld.api.alarms import Alarms, AlarmSink
from whyworld.api.fitted import Fitted
from whyworld.api.frames.images import as_seen
from whyworld.api.frames.stream import EncodingSink, FrameStream
from whyworld.api.recordings import Data, read_options
from whyworld.core.errors import DataError, SettingError
from whyworld.data.notes import LiveNotes
from whyworld.data.stream.rows import RowReader
from whyworld.data.stream.video import rows_beside
from whyworld.diagnosis.monitor import ROWS_PER_RATE
from whyworld.formats import reading
from whyworld.formats.objects import ObjectStream, count_rows
from whyworld.formats.text.arrivals import arrivals
from whyworld.formats.text.stream import TextStream
from whyworld.formats.video.arrivals import pictures_arriving, unbroken
from whyworld.formats.video.clips import ClipFinder
from whyworld.formats.video.reader import check_needs_no_table
from whyworld.report.text import counted, listing, tell

_USUAL_SPREADS, _NO_BOUND = 3.0, 1e300


class Monitor:
    """A monitor takes the rows of one stream in order, and raises alarms. `Model.watch` makes one.

    An alarm has `row`, `time`, `kind`, `verdict`, `variable`, `onset`, and a diagnosis's `score`,
    `test`, `fault`, `size`, `input` and `effect`. One on a video has its `picture` too.
    """

    def __init__(
        self, fitted: Fitted, against: str | None, false_alarm: float, options: Mapping[str, Any]
    ) -> None:
        if not isinstance(false_alarm, Real) or not 0 < false_alarm < ROWS_PER_RATE:
            raise SettingError(
                f"--false-alarm is a number of false alarms per {ROWS_PER_RATE:,} rows, above 0 "
                f"and like 0.01, not {false_alarm}."
            )
        self._fitted, self._like = fitted, fitted.manifest.data
        self._options = read_options(options)
        of_frames = () if self._like.image else ("size", "region")
        for name in ("rows", "transpose", "long", "reference", *of_frames):
            if getattr(self._options, name):
                raise SettingError(f"--{name} does not apply to a stream. Leave it out.")
        environment = 0 if against is None else self._like.environment_index(against)
        self._sink = AlarmSink(fitted, environment, float(false_alarm))
        self._usual = _usual_values(fitted)
        self._notes = LiveNotes(tell)
        self._video = self._frame_stream()
        self._rows = self._row_reader("the stream")
        self._objects = ObjectStream(self._rows)
        self._text: TextStream | None = None
        self._earlier_rows = 0

    def update(self, rows: Any, actions: Any = None) -> Alarms:
        """Return the alarms that these rows raise.

        `rows` is a DataFrame, a mapping or Series for one row, a list of those, or an array of
        the model's observations and then its actions. For a model of video it is a uint8 frame, or
        several, and `actions` is a row for each in any of those forms, with any measurements.
        """
        if self._video is not None:
            self._update_video(self._video, rows, actions)
        elif actions is not None:
            raise DataError("Only frames have their actions apart. Put them in the rows.")
        else:
            self._objects.feed(rows)
        return self._sink.alarms()

    def _update_video(self, video: FrameStream, frames: Any, table: Any) -> None:
        frames, columns = (
            video.as_frames(frames),
            self._rows.like.observations + self._rows.like.actions,
        )
        if (table is None) == video.has_table:
            wanted = f"a row of {listing(columns)} for each" if columns else "nothing"
            raise DataError(f"Beside its frames, this model takes {wanted}.")
        if isinstance(table, np.ndarray | list) and len(columns) == 1 and np.ndim(table) == 1:
            table = table if isinstance(table[0], Mapping) else np.reshape(table, (-1, 1))
        if table is not None and (count := count_rows(table)) != len(frames):
            raise DataError(
                f"There are {counted(len(frames), 'frame')} and {counted(count, 'row')}. Give a "
                "row for each frame, with the action that was taken after it."
            )
        for frame in frames:
            video.add_array(frame)
        if table is not None:
            self._objects.feed(table)
        video.pairing.pass_on()

    def finish(self) -> Alarms:
        """Return the alarms that are still pending. Any later rows begin a new run."""
        self._objects.flush()
        if self._text is not None:
            self._text.finish()
        self._rows.end_run()
        if self._video is not None:
            self._video.finish()
        self._sink.finish()
        return self._sink.alarms()

    def summary(self) -> str:
        """Return how much was watched, and how often each thing had to be mended."""
        self._objects.flush()
        count = self._rows.count if self._video is None else self._video.pairing.frames
        rows = counted(self._earlier_rows + count, "row" if self._video is None else "frame")
        sink = self._sink
        runs = f" in {counted(sink.runs, 'run')}" if sink.runs > 1 else ""
        watched = f"Watched {rows}{runs}: {counted(sink.raised, 'alarm')}."
        watched += f" Could not tell for {listing(sink.unjudged)}." * bool(sink.unjudged)
        picture = [found["summary"]] if (found := sink.picture()) and found["changed"] else []
        return "\n".join([*self._notes.totals(), *picture, watched])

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
        for episode in as_seen(self._fitted, data).episodes:
            self._sink.add(episode)
            self._sink.interrupt()
            self._earlier_rows += len(episode.row_map.rows)
            yield self._sink.alarms()
        yield self.finish()

    def _follow_video(self, path: Path | None, follow: bool) -> Iterator[Alarms]:
        """The alarms of a transport stream or a folder of frames, and of the table beside it."""
        video, chunks = self._video, iter(())
        assert video is not None
        if video.has_table:
            if path is None:
                raise DataError("The model takes a table beside its video. Name the video's file.")
            clip = ClipFinder(self._options).growing(path)
            if clip.table is None:
                check_needs_no_table(clip, self._like)
            self.start_text(str(clip.table))
            chunks = unbroken(arrivals(clip.table, follow=follow), str(clip.table))
        pictures, wants_rows = pictures_arriving(path, follow=follow), video.has_table
        while True:
            # Reading only what is waited for keeps neither source far ahead of the other.
            if wants_rows and not video.pairing.wants_frames:
                if wants_rows := (content := next(chunks, None)) is not None:
                    yield self.update_text(content)
                elif self._text is not None:
                    self._text.finish()
                    self._rows.end_run()
                    self._text = None
                continue
            if (arrival := next(pictures, None)) is None:
                break
            # Without rows a frame is only counted.
            is_wanted = video.pairing.wants_frames or not video.has_table
            if is_wanted:
                video.add_picture(*arrival)
            else:
                video.pairing.add_frame(None, arrival.time, arrival.step)
            video.pairing.pass_on()
            yield self._sink.alarms()
        yield self.finish()

    def _frame_stream(self) -> FrameStream | None:
        if self._fitted.image_codec is None:
            return None
        sink = EncodingSink(self._fitted, self._sink)
        return FrameStream(self._like, self._options, self._notes, sink)

    def _row_reader(self, name: str) -> RowReader:
        like, sink = self._like, self._sink
        if self._video is not None:
            like, sink = rows_beside(like), self._video.pairing
        return RowReader(like, self._options, name, self._notes, sink, self._usual)


def _usual_values(fitted: Fitted) -> Float[np.ndarray, "2 column"]:
    """Return about the range of each column in the fitted data. Labels have no error codes."""
    schema = rows_beside(fitted.manifest.data) if fitted.image_codec else fitted.manifest.data
    scalings = fitted.manifest.observation_scaling, fitted.manifest.action_scaling
    centre, spread = (
        np.r_[getattr(scalings[0], n), getattr(scalings[1], n)] for n in ("centre", "spread")
    )
    places = schema.places(schema.observations + schema.actions)
    # Any codes of frames come first, and are in no table.
    codes = len(centre) - len(schema.observations + schema.actions)
    firsts = [codes + parts[0] for parts in places.values()]
    reach = np.where(
        [name in schema.labels for name in places], _NO_BOUND, _USUAL_SPREADS * spread[firsts]
    )
    return centre[firsts] + [-reach, reach]
