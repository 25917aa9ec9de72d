"""A stream gives the frames that the same table would from a file, however it is cut up."""

import gzip
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

from whyworld.core.errors import DataError, SettingError
from whyworld.data.notes import LiveNotes
from whyworld.data.options import ReadOptions
from whyworld.data.stream.rows import RowReader
from whyworld.formats.objects import ObjectStream
from whyworld.formats.reading import read
from whyworld.formats.text.arrivals import arrivals
from whyworld.formats.text.stream import TextStream

ROWS = np.arange(120)


def log(times=0.1 * ROWS):
    rows = np.arange(len(times))
    signals = {"x": 2000 * np.sin(rows / 7), "y": np.cos(rows / 3), "push": np.sin(rows // 3)}
    return pd.DataFrame({"time": times, **signals}).round(4)


def schema(table, **options):
    return read(table, ReadOptions(**{"actions": "push", **options})).schema


LIKE = schema(log())
Frame = namedtuple("Frame", "number time observations actions is_recorded")


class Stream:
    """Keeps the frames of each run, and the notes."""

    def __init__(self, like=LIKE, **options):
        self.runs, self.said = [[]], []
        self.notes = LiveNotes(self.said.append)
        columns = like.in_columns()
        usual = np.outer([-3000, 3000], np.ones(len(columns.observations + columns.actions)))
        self.rows = RowReader(like, ReadOptions(**options), "log.csv", self.notes, self, usual)

    def add(self, frames):
        is_recorded = np.isin(np.arange(len(frames)), frames.row_map.frames) | (
            not frames.upsampled
        )
        parts = frames.rows, frames.times, frames.observations, frames.actions, is_recorded
        self.runs[-1] += map(Frame, *parts)

    def interrupt(self):
        self.runs.append([])

    def text(self, content, size=10**6):
        content = content if isinstance(content, bytes) else content.encode()
        reader = TextStream(self.rows)
        for start in range(0, len(content), size):
            reader.feed(content[start : start + size])
        reader.finish()
        return self.end()

    def objects(self, batches):
        reader = ObjectStream(self.rows)
        for batch in batches:
            reader.feed(batch)
        reader.flush()
        return self.end()

    def end(self):
        self.rows.end_run()
        assert self.runs.pop() == []
        return self

    def check(self, data):
        assert [len(run) for run in self.runs] == [len(episode) for episode in data.episodes]
        for run, episode in zip(self.runs, data.episodes, strict=True):
            rows, times, observations, actions, _ = map(np.array, zip(*run, strict=True))
            np.testing.assert_allclose(observations, episode.observations, atol=1e-6)
            # A stream does not hold an action for longer than the model's own data did.
            is_known = ~np.isnan(actions)
            assert is_known.all() or (episode.holds and is_known.mean() > 0.7)
            np.testing.assert_allclose(actions[is_known], episode.actions[is_known], atol=1e-6)
            # Halfway between two rows, either is the nearest.
            assert abs(rows - episode.rows).max() <= (episode.reclocked is not None) * 2
            if episode.times is not None and not np.isnan(times).all():
                np.testing.assert_allclose(times, episode.times, atol=1e-5)


@pytest.fixture
def same(write):
    def same(content, like=LIKE, **options):
        data = read(write(content), ReadOptions(**options), like=like)
        whole, stream = (Stream(like, **options).text(content, size) for size in (10**6, 37))
        whole.check(data)
        np.testing.assert_equal(stream.runs, whole.runs)
        assert sorted(stream.said) == sorted(whole.said)
        return stream

    return same


def csv(table=None, **how):
    return (log() if table is None else table).to_csv(index=False, **how)


def dated(form, start="2024-02-13 23:59:55"):
    moments = pd.Timestamp(start) + pd.to_timedelta(100 * ROWS, "ms")
    return log().assign(time=moments.strftime(form))


def holed():
    table = log()
    empty = np.random.default_rng(0).random(table.shape) < 0.05
    empty[0] = False
    return table.mask(empty)


TITLES = "Bench 4\n# logger 2.1\n" + "".join(f"gain {n},{n}\n" for n in range(20)) + "\n"
FORMS = {
    "plain": csv(),
    "no last line break": csv().rstrip(),
    "windows": "\ufeff" + csv(lineterminator="\r\n"),
    "old mac": csv(lineterminator="\r"),
    "titles": TITLES + csv(),
    "units": csv(log(100.0 * ROWS)).replace("push\n", "push\nms,mm,mm,N\n"),
    "comments and empty rows": csv().replace("\n5.0,", "\n# tea\n\n,,,\n5.0,"),
    "totals": csv() + "Total,1,2,3\n",
    "semicolons": csv(sep=";", decimal=","),
    "quoted commas": csv(decimal=","),
    "tabs": csv(sep="\t"),
    "aligned": log().to_string(index=False),
    "case and order": csv(log().iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()}")),
    "index": log().to_csv(),
    "text": csv(log().assign(remark=np.where(ROWS % 50 == 7, 'a, "b"\nc', "fine"))),
    "thousands": csv(log().assign(x=log()["x"].map("{:,.4f}".format))),
    "percent": csv(log().assign(y=log()["y"].map("{}%".format))),
    "switches": csv(log().assign(push=np.where(ROWS % 9 < 4, "on", "OFF"))),
    "missing cells": csv(holed()),
    "missing words": csv(holed(), na_rep="n/a"),
    "milliseconds": csv(log(100 * ROWS).rename(columns={"time": "time_ms"})),
    "iso dates": csv(dated("%Y-%m-%dT%H:%M:%S.%fZ")),
    "day first": csv(dated("%d/%m/%Y %H:%M:%S.%f")),
    "month first": csv(dated("%m/%d/%Y %H:%M:%S.%f", "2024-02-01 23:59:55")),
    "dotted dates": csv(dated("%d.%m.%Y %H:%M:%S,%f"), sep=";"),
    "named months": csv(dated("%d %b %Y %H:%M:%S.%f")),
    "times of day": csv(dated("%H:%M:%S.%f")),
    "date and time": csv(dated("%I:%M:%S.%f %p").assign(date=dated("%Y-%m-%d")["time"])),
    "minutes and seconds": csv(dated("%M:%S.%f")),
    "run together": csv(dated("%Y%m%d_%H%M%S.%f")),
    "day numbers": csv(log().assign(time=45_365 + 0.1 * ROWS / 86_400)),
    "no times": csv(log().drop(columns="time")),
    "lost rows": csv(log().drop([3, 50, 51, 52, *range(80, 95)])),
    "long gaps": csv(log(0.1 * ROWS + 60 * (ROWS > 4) + 60 * (ROWS > 70))),
    "jitter": csv(log(0.1 * ROWS + np.random.default_rng(0).uniform(0, 0.012, 120))),
    "faster": csv(log(0.025 * ROWS).drop([41, 60])),
    "a little faster": csv(log(0.07 * ROWS).drop(range(40, 50))),
    "slower": csv(holed().assign(time=0.25 * ROWS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_is_read_as_a_file_is(same, form):
    same(FORMS[form])


def test_options_and_what_the_model_remembers(same):
    same(csv(header=False), time="1", observations="2-3", actions="4")
    same(csv(header=False), schema(pd.DataFrame(log().to_numpy()), time="1", actions="4"))
    same(csv().replace("x,", "größe,").encode("utf-16"), encoding="utf-16", rename="größe=x")
    same(csv(), schema(log(), rename="x=height", stride=7))
    same(csv(), schema(log(), time="none", stride=7))
    same(csv(dated("%d/%m/%Y %H:%M:%S.%f", "2024-02-01 23:59:55")), dayfirst=True)
    table = log().assign(mode=np.where(ROWS % 50 < 40, "auto", "off"), run=ROWS // 45)
    assert len(same(csv(table), where="mode == auto and y > -0.99").runs) > 3
    assert len(same(csv(table), schema(table, episode="run")).runs) == 3


def test_a_wide_table_needs_no_header(same):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 50)))
    same(csv(table, header=False), read(table).schema)


def test_a_row_is_passed_on_as_soon_as_its_line_ends():
    stream, lines = Stream(), csv().encode().splitlines(keepends=True)
    text = TextStream(stream.rows)
    text.feed(b"".join(lines[:10]))
    for count, line in enumerate(lines[10:20], 10):
        text.feed(line)
        assert len(stream.runs[0]) == count


def test_the_decimal_mark_may_show_late():
    text = "time;x;y;push\n" + "".join(f"{row};0;0;0\n" for row in range(20)) + "20;1,5;0;0\n"
    assert Stream(schema(log(ROWS))).text(text, 20).runs[0][-1].observations[0] == 1.5


def test_another_rate_is_noted(same):
    assert "Rows every 0.25 s were resampled to a step of 0.1 s." in same(FORMS["slower"]).said
    stream = Stream().text(csv(log(np.cumsum(np.repeat([0.1, 0.05], 200)))))
    assert len(stream.runs) == 2 and len(stream.runs[1]) >= 65
    np.testing.assert_allclose(np.diff([frame.time for frame in stream.runs[1]]), 0.1)


@pytest.mark.parametrize("row", [2, 60])
@pytest.mark.parametrize("line", [b"\xff\x00~", b"6.0,12", b"6.0,1,2,36.1,1,2,3", b'6.0,"1,2'])
def test_a_garbled_line_is_one_missing_row(row, line):
    lines = csv().encode().split(b"\n")
    lines[row + 1] = line
    stream = Stream().text(b"\n".join(lines), 100)
    (run,) = stream.runs
    assert [frame.number for frame in run] == ROWS.tolist()
    assert [frame.number for frame in run if np.isnan(frame.observations).any()] == [row]
    assert stream.said == [f"Garbled lines, taken as missing rows (first at row {row})."]


def test_a_garbled_first_row_does_not_hide_the_header():
    stream = Stream().text(csv().replace("push\n", "push\n~~~\n"), 100)
    assert [frame.number for frame in stream.runs[0]] == (ROWS + 1).tolist()


def test_lines_that_ran_together_do_not_hide_the_header():
    lines = csv(log()[:9]).splitlines()
    stream = Stream().text("\n".join([*lines[:5], "".join(lines[5:8]), *lines[8:]]))
    assert [frame.number for frame in stream.runs[0]][-1] == 6


def test_a_repeated_fault_is_said_once_and_counted():
    stream = Stream().text(csv(log().assign(y=np.where(ROWS % 10 == 9, "ERR", "inf"))[9:]))
    assert len(stream.said) == 1 and not np.isnan(stream.runs[0][0].observations[0])
    assert stream.notes.totals() == ["Cells of 'y' that are not numbers, taken as missing: 111."]


def test_a_logger_that_starts_again_begins_a_run():
    for again in (csv(), csv(header=False)):
        runs = Stream().text(csv() + again).runs
        assert [(run[0].number, len(run)) for run in runs] == [(0, 120), (120, 120)]


def test_an_action_is_unknown_until_its_first_value():
    (run,) = Stream().text(csv(log().assign(push=np.where(ROWS < 3, np.nan, 1)))).runs
    assert [frame.number for frame in run if np.isnan(frame.actions).any()] == [0, 1, 2]


def test_a_missing_column_is_noted_before_the_stream_ends():
    stream = Stream()
    TextStream(stream.rows).feed(csv(log().drop(columns="y")[:3]).encode())
    assert any("no column for y" in note for note in stream.said)


def test_an_error_code_is_missing_until_it_has_lasted():
    table = log(0.1 * np.arange(300))
    table.loc[[5, *range(150, 300)], "y"] = -99999
    (run,) = Stream().text(csv(table)).runs
    missing = [frame.number for frame in run if np.isnan(frame.observations).any()]
    assert missing == [5, *range(150, 250)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("time,x,y,push\n", "no rows of numbers"),
        ("words\n" * 500, "no rows of numbers"),
        ("1," * 600_000, "past the limit"),
        (csv().encode("utf-16"), "not UTF-8 text"),
        (gzip.compress(csv().encode()), "gzipped"),
        (csv(log(ROWS // 10)), "--time none"),
        (csv(log(100 * ROWS)), "too far from the step"),
    ],
    ids=range(8),
)
def test_what_is_not_the_table_is_refused(content, message):
    with pytest.raises(DataError, match=message):
        Stream().text(content, 2**16)


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_an_unknown_encoding_is_refused(encoding):
    with pytest.raises(SettingError, match="no text encoding"):
        Stream(encoding=encoding).text(csv())


def indexed():
    return holed().drop(columns="time").set_index(pd.date_range("2024", periods=120, freq="100ms"))


@pytest.mark.parametrize(
    "batches",
    [
        [holed()],
        [holed()[:0], holed()[:50], holed().iloc[50:, ::-1]],
        [holed()[row : row + 1] for row in ROWS[:20]] + [holed()[20:].convert_dtypes()],
        [row for _, row in holed().iterrows()],
        [holed().to_dict("records")],
        [row.dropna().to_dict() for _, row in holed().iterrows()],
        [list(holed().itertuples())],
        [holed().set_index("time")],
        [indexed()],
        [row for _, row in indexed().iterrows()],
        [holed().to_numpy()[:, 1:]],
        holed().to_numpy()[:, 1:],
        [holed().to_numpy()[:, 1:].tolist()],
    ],
)
def test_rows_from_python(batches):
    Stream().objects(batches).check(read(holed(), like=LIKE))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"time": 0, "z": 1, "push": 0}, "lacks the model's observation"),
        (log().to_dict("list"), "A mapping is one row"),
        (np.zeros((5, 4)), "in this order: x, y, push"),
        ("log.csv", "type str"),
    ],
)
def test_rows_that_do_not_suit_are_refused(rows, message):
    with pytest.raises(DataError, match=message):
        Stream().objects([rows])


def test_a_file_is_followed_as_it_grows_shrinks_and_is_replaced(write):
    path = write("one\n")
    source = arrivals(path, follow=True)
    assert next(source) == b"one\n"
    with path.open("ab") as stream:
        stream.write(b"tw")
    assert next(source) == b"tw"
    for content in (b"x\n", b"longer than it was\n"):
        path.write_bytes(content)
        assert [next(source), next(source)] == [None, content]
    with path.open("ab") as stream:
        stream.write(b"last\n")
    write("new\n", "other.csv").replace(path)
    assert [next(source) for _ in range(3)] == [b"last\n", None, b"new\n"]
    assert list(arrivals(path, follow=False)) == [b"new\n"]
    with pytest.raises(DataError, match="cannot be read"):
        next(arrivals(path.parent, follow=True))
