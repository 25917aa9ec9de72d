"""LabVIEW's measurement files, with each choice of X columns, headers and marks."""

import numpy as np
import pytest

from whyworld.core.errors import DataError
from whyworld.formats.reading import read

STEP = 1 / 1024
VALUES = np.random.default_rng(0).normal(size=(12, 2)).round(5)


def segment(values, columns, start=0.0, second=0, steps=(STEP, STEP), axis="Time"):
    def about(key, *cells):
        return [key, *([cells[0], "", cells[1]] if columns == "Multi" else cells), ""]

    def row(at, cells):
        first, other = (start + at * step for step in steps)
        if columns == "Multi":
            return [first, cells[0], other, cells[1]]
        return [first if columns == "One" else "", *cells]

    return [
        ["Channels", 2, ""],
        about("Date", *["2024/05/06"] * 2),
        about("Time", *[f"10:00:{second:02}.25"] * 2),
        about("X_Dimension", axis, axis),
        about("X0", start, start),
        about("Delta_X", *steps),
        ["***End_of_Header***", ""],
        ["X_Value", "force", *["X_Value"] * (columns == "Multi"), "strain", "Comment"],
        *(row(at, cells) for at, cells in enumerate(values.tolist())),
        [""],
    ]


def saved(*segments, separator="\t", decimal="."):
    rows = [
        ["LabVIEW Measurement", ""],
        ["Separator", "Tab" if separator == "\t" else "Comma"],
        ["Decimal_Separator", "."],
        ["***End_of_Header***", ""],
        [""],
        *(row for part in segments for row in part),
    ]
    return "".join(separator.join(map(str, row)) + "\r\n" for row in rows).replace(".", decimal)


@pytest.mark.parametrize("columns", ["No", "One", "Multi"])
@pytest.mark.parametrize("marks", ["\t.", "\t,", ",."])
@pytest.mark.parametrize("second_start", [None, 0, 6 * STEP])
def test_channels_come_on_the_clock_of_the_file(write, columns, marks, second_start):
    parts = [segment(VALUES, columns)]
    if second_start is not None:
        parts = [segment(VALUES[:6], columns), segment(VALUES[6:], columns, second_start)]
    data = read(write(saved(*parts, separator=marks[0], decimal=marks[1]), "a.lvm"))
    assert data.schema.observations == ("force", "strain")
    assert data.schema.step == pytest.approx(STEP, rel=1e-5)
    assert np.array_equal(data.episodes[0].observations, VALUES)


def test_a_pause_between_writes_is_a_gap(write):
    text = saved(segment(VALUES[:6], "No"), segment(VALUES[6:], "No", second=5))
    assert [episode.times[0] for episode in read(write(text, "a.lvm")).episodes] == [0, 5]


@pytest.mark.parametrize("columns", ["No", "One", "Multi"])
def test_channels_at_different_rates_share_one_clock(write, columns):
    data = read(write(saved(segment(VALUES, columns, steps=(0.5, 1))), "a.lvm"))
    assert np.array_equal(
        data.episodes[0].observations[:12:2], np.c_[VALUES[::2, 0], VALUES[:6, 1]]
    )


def test_a_spectrum_is_refused(write):
    with pytest.raises(DataError, match="Frequency, not time"):
        read(write(saved(segment(VALUES, "One", axis="Frequency")), "a.lvm"))
