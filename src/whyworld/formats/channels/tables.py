"""Topics whose clock, if they have one, is among their columns, as in a table."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from whyworld.core.errors import WhyworldError
from whyworld.data.columns.names import Columns, tidy
from whyworld.data.columns.roles import renames_for
from whyworld.data.notes import Notes
from whyworld.data.tables.batches import cells_of
from whyworld.data.tables.table import Table
from whyworld.data.timing.times import guess_time_column, read_times
from whyworld.formats.channels.topics import Topic, note_left_out
from whyworld.formats.datasets.dataset import Request


def clock_among(topic: Topic) -> int | None:
    """Return the position of the column that is plainly a topic's clock, if there is one."""
    return guess_time_column(_table(topic, topic.name), [*range(len(topic.columns))], Notes())


def table_or_topics(
    topics: Sequence[Topic], file: str, request: Request, notes: Notes
) -> Table | list[Topic]:
    """Return the topics that have a clock, with their times, or else the one table that is read.

    Nothing says how the rows of a topic without a clock line up with others, so it stands alone.
    """
    clocks = [None if topic.times is not None else clock_among(topic) for topic in topics]
    pairs = [*zip(topics, clocks, strict=True)]
    timed = [(topic, at) for topic, at in pairs if topic.times is not None or at is not None]
    bare = [topic for topic, at in pairs if topic.times is None and at is None]
    bare.sort(key=lambda topic: -sum(map(len, topic.columns.values())))
    choices = [[topic for topic, _ in timed]] * bool(timed) + [[topic] for topic in bare]
    chosen = next((choice for choice in choices if _serve(choice, file, request)), choices[0])
    others = (name for choice in choices if choice is not chosen for name in _names(choice))
    note_left_out("as no clock lines them up with the rest", others, file, notes)
    if len(chosen) == 1 and chosen[0].times is None:
        return _table(chosen[0], file)
    return [topic if at is None else _timed(topic, at, file, request, notes) for topic, at in timed]


def _names(topics: Sequence[Topic]) -> tuple[str, ...]:
    return tuple(tidy(name) for topic in topics for name in topic.columns)


def _serve(topics: Sequence[Topic], file: str, request: Request) -> bool:
    """Tell whether these topics have the observations that the user or the model asks for."""
    options, like = request.options, request.like
    asked = options.observations or (like.observations[:1] if like else ())
    with suppress(WhyworldError):
        columns = Columns(_names(topics), file).renamed(renames_for(options, like))
        return bool(columns.select(asked, "--observations"))
    return False


def _table(topic: Topic, file: str) -> Table:
    cells = (cells_of(pd.Series(values)) for values in topic.columns.values())
    return Table.of(cells, Columns(_names([topic]), file))


def _timed(topic: Topic, at: int, file: str, request: Request, notes: Notes) -> Topic:
    seconds, origin, _ = read_times(_table(topic, file), at, request.options, request.like, notes)
    columns = dict(pair for place, pair in enumerate(topic.columns.items()) if place != at)
    dates = [name for name, values in columns.items() if values.dtype.kind in "mM"]
    note_left_out("as dates or durations beside the clock", dates, file, notes)
    columns = {name: values for name, values in columns.items() if name not in dates}
    return topic._replace(
        times=seconds, origin=origin and origin.tz_localize(None), columns=columns
    )
