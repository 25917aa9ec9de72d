"""Columns that count or label rows are no measurements, and labels that look alike are one."""

import unicodedata
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from whyworld.data.notes import Notes, cautions
from whyworld.data.options import ReadOptions
from whyworld.data.stream.rows import RowReader
from whyworld.formats.objects import ObjectStream
from whyworld.formats.reading import read

ROWS = np.arange(600)
LOG = pd.DataFrame({"time": ROWS / 10, "x": np.sin(ROWS / 7)})


@pytest.mark.parametrize(
    ("name", "column"),
    [("RECORD", ROWS + 17), ("Sample #", ROWS % 50), ("Satz", ROWS), ("alive", ROWS % 256)],
)
def test_a_row_counter_is_left_out_unless_it_is_asked_for(name, column):
    table = LOG.assign(**{name: column})
    data = read(table)
    assert data.schema.observations == ("x",) and f"left out: {name}" in " ".join(data.notes)
    assert read(table, ReadOptions(observations=["x", name])).schema.observations == ("x", name)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("hour", ROWS % 24),
        ("count", ROWS // 7),
        ("fault_current", np.cos(ROWS)),
        ("noise", np.random.default_rng(0).integers(0, 2**16, len(ROWS))),
        ("pieces", 37 * ROWS % 7013),
    ],
)
def test_a_measurement_that_resembles_those_is_kept_as_it_is(name, column):
    (episode,) = read(LOG.assign(**{name: column})).episodes
    assert np.array_equal(episode.observations[:, 1], column)


@pytest.mark.parametrize("name", ["label", "faultNumber", "is_anomaly"])
def test_a_label_of_the_fault_never_enters_unremarked(name):
    table = LOG.assign(**{name: 1 * (ROWS > 400)})
    for options, observed in ((None, ("x",)), ("*", ("x", name))):
        data = read(table, ReadOptions(observations=options))
        assert data.schema.observations == observed
        assert f"{name!r} seems to label the rows" in " ".join(cautions(data.notes))
    assert read(table, ReadOptions(environment=name)).schema.environments == ("0", "1")


@pytest.mark.parametrize(
    ("count", "low", "period"),
    [
        (60_000 + np.cumsum(ROWS % 5 * 100), 0, 2**16),
        (np.rint(30_000 + 9000 * np.sin(ROWS / 40 - 1)), -(2**15), 2**16),
        (np.cumsum(ROWS % 7 * 11), 0, 10**4),
    ],
)
def test_a_counter_that_wraps_is_unwrapped(count, low, period):
    table = LOG.assign(total=(count - low) % period + low)
    data = read(table)
    assert np.array_equal(data.episodes[0].observations[:, 1], count)
    assert np.array_equal(read(table, like=data.schema).episodes[0].observations[:, 1], count)
    plain = read(table, ReadOptions(kinds="total=number"))
    assert np.array_equal(plain.episodes[0].observations[:, 1], table["total"])


def test_labels_that_differ_only_in_form_or_width_are_one():
    spellings = [
        "\u00e9t\u00e9",
        unicodedata.normalize("NFD", "\u00e9t\u00e9"),
        "A1",
        "\uff21\uff11",
    ]
    table = LOG.assign(mode=np.array(spellings)[ROWS // 150])
    labels = read(table, ReadOptions(actions="mode")).schema.labels["mode"]
    assert labels.names == ("A1", "\u00e9t\u00e9")
    assert read(table, ReadOptions(environment="mode")).schema.environments == labels.names
    assert read(table, ReadOptions(where=f"mode == {spellings[1]}")).frames == 300


def test_a_stream_unwraps_a_counter_as_a_file_does():
    count = 60_000.0 + np.cumsum(ROWS % 5 * 100)
    table, frames = LOG.assign(total=count % 2**16), []
    sink = SimpleNamespace(add=frames.append, interrupt=lambda: None)
    usual = np.array([[-1, 0], [1, count[-1]]])
    reader = RowReader(read(table).schema, ReadOptions(), "the stream", Notes(), sink, usual)
    ObjectStream(reader).feed(table)
    reader.end_run()
    assert np.array_equal(np.concatenate([part.observations[:, 1] for part in frames]), count)
