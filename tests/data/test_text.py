"""A file as people save it gives the same result as a clean one, or a message."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from saving import SEEDED, habits, saved

from whyworld.core.errors import DataError, WhyworldError
from whyworld.data import limits
from whyworld.data.options import ReadOptions
from whyworld.formats.reading import read

HEADER = "time,speed,heat\n"
BODY = "0,1.5,20\n0.5,2.25,21\n1,-3.5,23\n1.5,1204.75,22\n"
CLEAN = HEADER + BODY
VALUES = [[1.5, 20], [2.25, 21], [-3.5, 23], [1204.75, 22]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED_AS = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode()),
    "byte order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "    "),
    "padded cells": CLEAN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "decimal commas and spaces": EUROPEAN.replace(";", " "),
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": CLEAN.replace("1204.75", '"1,204.75"'),
    "european thousands": EUROPEAN.replace("1204", "1.204"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "negative in brackets": CLEAN.replace("-3.5", "(3.5)"),
    "minus last": EUROPEAN.replace("-3,5", "3,5-"),
    "quoted after a space": CLEAN.replace("\n", ', "on, steady"\n'),
    "rows of several widths": HEADER[:-1] + ",note\n" + BODY.replace("21", "21,fine"),
    "title": "Rig 4, second test\n\n" + CLEAN,
    "padded title": "Rig 4,,\nRate,2,\n2024-05-01,,\n,,\n" + CLEAN,
    "comments": "# made by rig 4\n# " + CLEAN + "# stopped\n",
    "units": HEADER + "s,m/s,°C\n" + BODY,
    "no units": HEADER + "-,-,-\n" + BODY,
    "empty rows": CLEAN.replace("\n1,", "\n\n,,\n1,") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "totals": CLEAN + "Total,1205,86\n",
    "row index": ",time,speed,heat\n"
    + "".join(f"{row},{line}\n" for row, line in enumerate(BODY.split())),
    "text column": CLEAN.replace("\n", ',"on, steady"\n'),
    "line break in a cell": CLEAN.replace("\n", ',"on\nsteady"\n'),
    "settings above the header": "Gain,1,1\nOffset,0,0\nRange,9,9\n" + CLEAN,
    "units and kinds of sample": HEADER + "TS,Deg C,Deg C\n,Smp,Smp\n" + BODY,
    "types": HEADER + "float,float,int\n" + BODY,
    "markdown": "|" + (HEADER + "---,---:,---\n" + BODY).replace(",", "|").replace("\n", "|\n|"),
    "numpy.savetxt": "# " + HEADER + BODY.replace(",", " "),
    "matlab comment": "% " + CLEAN.replace(",", " "),
    "names aligned with tabs": HEADER.replace(",", "\t\t") + BODY.replace(",", "\t"),
    "numbers aligned with tabs": CLEAN.replace(",", "\t").replace("2.25", "2.25\t"),
    "each row in quotes": "".join(f'"{line}"\n' for line in EUROPEAN.split()),
    "each aligned row in quotes": "".join(f'" {row}"\n' for row in CLEAN.split()).replace(",", " "),
    "semicolons in remarks": HEADER[:-1] + ",note\n" + BODY.replace("\n", ",a;1\n"),
    "units after decimal commas": "time;speed;heat\n"
    + "".join(f"{line} \u00b0C\n".replace(";", " s;", 1) for line in EUROPEAN.split()[1:]),
    "fortran": CLEAN.replace("1204.75", "1.20475D+03"),
    "statistics": EUROPEAN + "\nMin;1;2\nMax;3;4\nSumme;5;6\nSaved by;Ann\n",
    "totals under remarks": "".join(f"a,{line}\n" for line in CLEAN.split()) + "Total,3,1205,86\n",
    "power lost": CLEAN + "2,12" + "\0" * 100,
    "margin and row index": ",,time,speed,heat\n"
    + "".join(f",{row},{line}\n" for row, line in enumerate(BODY.split())),
    "milliseconds": "time_ms,speed,heat\n0,1.5,20\n500,2.25,21\n1000,-3.5,23\n1500,1204.75,22\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(write, form):
    data = read(write(SAVED_AS[form]))
    assert data.schema.observations == ("speed", "heat")
    assert data.schema.step == 0.5
    assert data.episodes[0].observations.tolist() == VALUES
    assert data.episodes[0].rows.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of numbers"),
        (bytes(range(256)), "binary file of an unknown format. Export"),
        (CLEAN.replace("2.25", "2\0.25"), "zero bytes among its text"),
        (b"PAR1\x15\x04\x00\xff", r"a Parquet file.*\.parquet"),
        (b"SQLite format 3\0\x10\0\x01", "an SQLite database"),
        (CLEAN.encode("utf-16"), "Add --encoding utf-16."),
        (CLEAN.encode("utf-16-be"), "Add --encoding utf-16-be."),
        ((HEADER + "s,m/s,°C\n" + BODY).encode("cp1252"), "--encoding"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
        (CLEAN.replace("2.25", "oops"), r"log.csv, row 1 \(line 3\), column 'speed' holds 'oops'"),
        (CLEAN.replace("1.5,20", "Bad,Error"), "row 0 .* holds 'Bad'"),
        (CLEAN.replace("2.25", "inf"), "not a finite number"),
        (CLEAN.replace("heat", "speed"), "more than one column named 'speed'"),
        (CLEAN.replace("2.25", "2,25"), "line 3 has more cells"),
        (CLEAN.replace(",", " ").replace(" 2.25", ""), "line 3 has fewer cells"),
        (CLEAN.replace("2.25", '"2.25'), "quotation mark"),
        (CLEAN + BODY, "row 4 .* backwards.*--episode"),
        (CLEAN + CLEAN, "row 4"),
        ("a;b\n1,234;5\n2,345;6\n", "--decimal"),
        ("x\n1,5\n2,25\n3,5\n", "--decimal"),
        ("a;b\n1,5;0.5\n2,25;0.75\n", "has both marks"),
        ("1,oops,3\n4,5,6\n7,8,9\n1,1,1\n", "column 'c2' holds 'oops'"),
        ("0" * (limits.MAX_LINE_LENGTH + 1), "limit"),
        ("1.5 " * 60 + "\n" + "2.5 " * 60, "--transpose"),
        ("1," * limits.MAX_COLUMNS + "1", "limit"),
        ("date,x\n01/02/2024,1\n02/02/2024,4\n03/02/2024,2\n", "--dayfirst"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(write, content, message):
    with pytest.raises(DataError, match=message):
        read(write(content))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("x\n1,5\n2,25\n3,5\n", {"decimal": ","}),
        ("°C\n1.5\n2.25\n3.5\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("time,0,1,2\nx,1.5,2.25,3.5\n", {"transpose": True}),
        ("x:y\n1.5:a\n2.25:b\n3.5:c\n", {"separator": ":"}),
        ("date,x\n01/02/2024,1.5\n02/02/2024,2.25\n03/02/2024,3.5\n", {"dayfirst": True}),
    ],
)
def test_an_option_settles_what_cannot_be_guessed(write, content, options):
    data = read(write(content), ReadOptions(**options))
    assert data.episodes[0].observations.tolist() == [[1.5], [2.25], [3.5]]


@pytest.mark.parametrize(
    "stamps",
    [
        "2024-01-31T23:59:00|2024-02-01T00:00:00|2024-02-01T00:01:00",
        "2024-03-31 01:59+01:00|2024-03-31 03:00+02:00|2024-03-31 03:01+02:00",
        "31/01/2024 23:59|01/02/2024 00:00|01/02/2024 00:01",
        "1/31/24 11:59 PM|2/1/24 12:00 AM|2/1/24 12:01 AM",
        "01.02.2024 23:59|02.02.2024 00:00|02.02.2024 00:01",
        "31 Jan 2024 23:59|1 Feb 2024 00:00|1 Feb 2024 00:01",
        "23:59:00|00:00:00|00:01:00",
        "45365.9993055556|45366|45366.0006944444",
        "20240131235900|20240201000000|20240201000100",
        "2024-01-31_23-59-00|2024-02-01_00-00-00|2024-02-01_00-01-00",
        "12:59:00:000|13:00:00:000|13:01:00:000",
        "0 days 23:59:00|1 days 00:00:00|1 days 00:01:00",
        "58:59.5|59:59.5|00:59.5",
        "1700000000000|1700000060000|1700000120000",
    ],
)
def test_dates_become_seconds(write, stamps):
    rows = "".join(f"{stamp},{row**2}\n" for row, stamp in enumerate(stamps.split("|")))
    data = read(write("Timestamp,x\n" + rows))
    assert (data.schema.step, data.frames, data.schema.observations) == (60, 3, ("x",))


@pytest.mark.parametrize(
    ("name", "stamps", "step"),
    [("Time (mm:ss)", "00:59|01:00|01:01", 1), ("Time", "45365|45365.01|45365.02", 0.01)],
)
def test_clocks_that_could_be_taken_for_others(write, name, stamps, step):
    rows = "".join(f"{stamp},{row**2}\n" for row, stamp in enumerate(stamps.split("|")))
    assert read(write(f"{name},x\n{rows}")).schema.step == step


def test_sums_under_and_beside_a_table_are_no_data(write):
    rows = [f"{row % 4},{row / 2},,{'9.5' * (row == 3)}\n" for row in range(12)]
    data = read(write("x,y,,\n" + "".join(rows) + "18,33,,\n"))
    assert data.episodes[0].observations.tolist() == [[row % 4, row / 2] for row in range(12)]
    assert read(write("x,y,,\n" + "".join(rows) + "18,34,,\n")).frames == 13


def test_a_last_row_may_have_a_label_like_that_of_a_summary(write):
    assert read(write("fan,x\nmax,1\nlow,2\nmax,4\n")).frames == 3


def test_a_missing_first_cell_is_no_comment(write):
    values = read(write("x;y\n1,5;2\n#NV;3\n2,5;5\n")).episodes[0].observations
    np.testing.assert_array_equal(values, [[1.5, 2], [np.nan, 3], [2.5, 5]])


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#WERT!", "#NAME?", "#####", "Err:502"])
@pytest.mark.parametrize("row", [0, 1, 3])
def test_a_formula_that_failed_is_a_missing_value(write, error, row):
    data = read(write(CLEAN.replace(f"{VALUES[row][0]},{VALUES[row][1]}", f"{error},{error}")))
    expected = np.array(VALUES)
    expected[row] = np.nan
    np.testing.assert_array_equal(data.episodes[0].observations, expected)
    assert "Missing values in speed, heat: 2." in data.notes


def test_a_rare_decimal_comma_is_found(write):
    def content(cell):
        return "x;y\n" + "".join(f"{cell if row == 7 else 1};{row % 3}\n" for row in range(1000))

    assert read(write(content("1,25"))).episodes[0].observations[7, 0] == 1.25
    with pytest.raises(DataError, match="--decimal"):
        read(write(content("1,250")))


@pytest.mark.parametrize(
    ("content", "value", "note"),
    [
        ("x;y\n990;1\n1.029;2\n", 1.029, "--decimal , makes them thousands"),
        ("x;y\n990;1,5\n1.029;2\n", 1029, "taken to mark thousands"),
        ("x;y\n990;1.5\n1,029;2\n", 1029, "read as thousands marks"),
    ],
)
def test_a_mark_that_could_be_for_thousands_gets_a_note(write, content, value, note):
    data = read(write(content))
    assert data.episodes[0].observations[1, 0] == value and note in " ".join(data.notes)


def test_a_date_and_a_time_of_day_make_one_clock(write):
    data = read(write("2024-01-01 18:00 1.5\n2024-01-02 06:00 2\n2024-01-02 18:00 1\n"))
    assert (data.schema.step, data.schema.observations) == (12 * 3600, ("c3",))


def test_a_date_and_its_time_may_share_a_name(write):
    data = read(write("time x\n2024-01-01 18:00 1.5\n2024-01-02 06:00 2\n2024-01-02 18:00 1\n"))
    assert (data.schema.step, data.schema.observations) == (12 * 3600, ("x",))


def test_columns_without_a_header_are_numbered(write):
    data = read(write(BODY.replace(",", "  ")), ReadOptions(observations="2", actions="c3"))
    assert (data.schema.observations, data.schema.actions, data.frames) == (("c2",), ("c3",), 4)


def test_labels_keep_their_spelling(write):
    path = write("site,x\n01,1\n01,2\nNA,3\nNA,5\n")
    assert read(path, ReadOptions(environment="site")).schema.environments == ("01", "NA")


def test_a_file_that_unpacks_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(DataError, match="limit"):
        read(write(gzip.compress(b"1,2\n" * 1000)), ReadOptions(transpose=True))


@SEEDED
@given(
    values=st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 2), min_size=2, max_size=8),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " ."]),
    title=st.sampled_from(["", "Log\n", "Log\n\n# rig 4\n"]),
)
def test_written_numbers_come_back(write, values, marks, title):
    separator, decimal = marks
    rows = [separator.join(f"{value:.6e}".replace(".", decimal) for value in row) for row in values]
    data = read(write(title + "\n".join([f"left{separator}right", *rows])))
    assert data.schema.observations == ("left", "right")
    np.testing.assert_allclose(data.episodes[0].observations, values, rtol=1e-6, atol=1e-300)


@SEEDED
@given(how=habits)
def test_any_habits_together_give_the_same_table(write, how):
    rows = np.arange(12)
    log = pd.DataFrame({"time": rows / 2, "left": 2000 * np.sin(rows), "right": rows % 5 / 4})
    content, options = saved(log, how)
    data = read(write(content), ReadOptions(**options))
    assert [name.lower() for name in data.schema.observations] == ["left", "right"]
    assert data.schema.step == 0.5 and data.episodes[0].rows.tolist() == rows.tolist()
    np.testing.assert_allclose(data.episodes[0].observations, log.iloc[:, 1:], atol=1e-5)


PIECES = [*',;\t "\n\n\n#-.:', "1", "2.5", "1e999", "x", "time", "nan", "2024-01-02", "1/2/24", "é"]


@SEEDED
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=30), start=st.sampled_from(["", CLEAN]))
def test_any_text_is_read_or_refused_with_a_message(write, pieces, start):
    try:
        data = read(write(start + "".join(pieces)))
    except WhyworldError:
        return
    assert not any(np.isinf(episode.observations).any() for episode in data.episodes)
