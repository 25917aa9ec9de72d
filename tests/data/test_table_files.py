"""Parquet files and workbooks, which must give what the same table gives as CSV."""

import datetime
import decimal
import json
import os
import sys
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from rig import recording

import whyworld
from whyworld import DataError
from whyworld.cli import main
from whyworld.data import limits
from whyworld.formats.spreadsheets import reader as spreadsheets

PUSH = np.array([1, -2, 4, 0.5, 3, -1, 2, 0])
LOG = pd.DataFrame({"time": np.arange(8) / 2, "x": np.cumsum(PUSH) - PUSH, "push": PUSH})
ROWS = [list(LOG.columns), *LOG.to_numpy().tolist()]
WRITERS = {
    ".csv": lambda frame, path: frame.to_csv(path, index=False),
    ".parquet": lambda frame, path: frame.to_parquet(path),
    ".xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
each_format = pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])


def save(path, frame=LOG):
    path.parent.mkdir(parents=True, exist_ok=True)
    WRITERS[path.suffix](frame, path)
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def assert_is_the_log(path, **options):
    data = whyworld.read(path, actions="push", **options)
    (episode,) = data.episodes
    assert (data.schema.observations, data.schema.step) == (("x",), 0.5)
    assert episode.rows.tolist() == list(range(8))
    np.testing.assert_array_equal(episode.actions[:, 0], PUSH)
    np.testing.assert_array_equal(np.diff(episode.observations[:, 0]), PUSH[:-1])
    return data


@each_format
def test_an_action_shows_in_the_next_row(tmp_path, suffix):
    assert_is_the_log(save(tmp_path / f"log{suffix}"))


@each_format
def test_dates_empty_rows_and_decimal_commas_read_as_in_text(tmp_path, suffix):
    start = datetime.datetime(2024, 2, 1, 23, 59, 59)
    odd = LOG.assign(
        time=start + pd.to_timedelta(LOG["time"], unit="s"),
        push=[str(push).replace(".", ",") for push in PUSH],
    )
    assert_is_the_log(save(tmp_path / f"log{suffix}", odd.reindex([0, 1, 2, -1, *range(3, 8)])))


@each_format
def test_the_options_apply_as_to_csv(tmp_path, suffix):
    frame = pd.concat([LOG.assign(run="01", load="a"), LOG.assign(run="1", load="b")])
    options = {"actions": "3", "episode": "run", "environment": "load", "rows": "1:15"}
    options |= {"where": "place > -1", "rename": "x=place", "stride": 2}
    text, other = (
        whyworld.read(save(tmp_path / f"log{one}", frame), **options) for one in (".csv", suffix)
    )
    assert other.schema == text.schema and len(other) == 4
    for ours, theirs in zip(other.episodes, text.episodes, strict=True):
        for part in ("observations", "actions", "rows", "times"):
            np.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part))


def test_parquet_lists_structs_decimals_and_an_index_of_dates(tmp_path):
    columns = {
        "q": [[1.0, 2.0], None, [5.0, 6.0]],
        "arm": [{"u": 7, "ragged": [0] * count} for count in range(3)],
        "cost": [decimal.Decimal("1.5")] * 3,
        "blob": [b"\xff"] * 3,
    }
    frame = pd.DataFrame(columns, index=pd.date_range("2024", periods=3, freq="2s"))
    data = whyworld.read(save(tmp_path / "log.parquet", frame), actions="q")
    assert data.schema.observations == ("arm.u", "cost") and data.schema.step == 2
    assert data.schema.actions == ("q.0", "q.1")
    assert data.episodes[0].actions.tolist() == [[1, 2], [1, 2], [5, 6]]
    assert data.episodes[0].observations[0].tolist() == [7, 1.5]


def test_an_index_that_pandas_stores_as_a_range(tmp_path):
    frame = LOG.drop(columns="time").set_axis(pd.RangeIndex(0, 4000, 500, name="time_ms"))
    assert_is_the_log(save(tmp_path / "log.parquet", frame))


def test_a_panic_of_the_library_is_not_shown(write, monkeypatch, capfd):
    def panic(stream):
        os.write(2, b"thread panicked")
        raise type("PanicException", (BaseException,), {})

    monkeypatch.setattr(spreadsheets, "CalamineWorkbook", SimpleNamespace(from_filelike=panic))
    with pytest.raises(DataError, match="damaged"):
        whyworld.read(write("", "log.xls"))
    os.write(2, b"later")
    assert capfd.readouterr().err == "later"


def test_a_sheet_with_a_title_units_and_totals_beside_sheets_that_are_no_data(tmp_path):
    clock = [[datetime.timedelta(seconds=time), *rest] for time, *rest in ROWS[1:]]
    rows = [['Rig 5" pipe'], [], ROWS[0], ["s", "mm", "N"], *clock, [], ["Total", 1, 2]]
    cover = [["Operator", "Ann"], ["Run", 7]]
    path = workbook(tmp_path / "log.xlsx", cover=cover, log=rows, hidden=ROWS, empty=[])
    assert "Only the sheet 'log'" in " ".join(assert_is_the_log(path).notes)


def test_a_wrong_cell_is_named_by_its_row_in_the_sheet(tmp_path):
    path = workbook(tmp_path / "log.xlsx", log=[[], [], *ROWS, [4, "oops", 1], [4.5, 0, 1]])
    with pytest.raises(DataError, match=r"row 8 \(line 12\), column 'x' holds 'oops'"):
        whyworld.read(path)


def test_several_sheets_or_none_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"several sheets of numbers: monday, tuesday. Hide"):
        whyworld.read(workbook(tmp_path / "two.xlsx", monday=ROWS, tuesday=ROWS))
    with pytest.raises(DataError, match=r"no sheet with rows of numbers.*formulas"):
        whyworld.read(workbook(tmp_path / "none.xlsx", log=[["x"], *[["=1+1"]] * 5]))


@each_format
@pytest.mark.parametrize("share", [0, 0.5, 0.99, None])
def test_cut_and_foreign_files_are_refused(tmp_path, suffix, share):
    path = save(tmp_path / f"log{suffix}")
    whole = path.read_bytes()
    path.write_bytes(b"x,y\n1,2\n" if share is None else whole[: int(share * len(whole))])
    with pytest.raises(DataError, match="damaged, cut short"):
        whyworld.read(path)


def test_limits_are_checked_before_cells_are_unpacked(tmp_path, monkeypatch):
    book = openpyxl.load_workbook(save(tmp_path / "log.xlsx"))
    book.active["XFD1048576"] = 1
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(DataError, match="1,048,576 rows and 16,384 columns"):
        whyworld.read(tmp_path / "log.xlsx")
    pq.write_table(pa.table({"wide": [[0] * 10_001]}), tmp_path / "wide.parquet")
    with pytest.raises(DataError, match="10,001 columns"):
        whyworld.read(tmp_path / "wide.parquet")
    monkeypatch.setattr(limits, "MAX_ARRAY_BYTES", 100)
    with pytest.raises(DataError, match="once unpacked"):
        whyworld.read(save(tmp_path / "log.parquet"))


@pytest.mark.parametrize(
    ("suffix", "module", "extra"),
    [(".xlsx", "python_calamine", "excel")],
)
def test_a_missing_extra_names_the_command(write, monkeypatch, suffix, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError, match=rf"pip install 'whyworld\[{extra}\]'"):
        whyworld.read(write("", f"log{suffix}"))


def test_a_folder_mixes_formats_but_copies_and_summaries_are_skipped(tmp_path, write):
    for name in ("normal/a.csv", "normal/a.xlsx", "normal/b.xlsx", "worn/c.parquet"):
        save(tmp_path / name)
    save(tmp_path / "summary.xlsx", LOG.set_axis(["run", "mean", "peak"], axis="columns"))
    save(tmp_path / "normal/part.parquet", LOG[["time", "x"]])
    write("", "worn/cut.parquet")
    data = whyworld.read(tmp_path)
    assert [episode.file[-6:] for episode in data.episodes] == ["/a.csv", "b.xlsx", "arquet"]
    assert data.schema.observations == ("x", "push")
    for name in ("a.xlsx", "summary.xlsx", "part.parquet", "cut.parquet"):
        assert any(note.startswith("Skipped") and name in note for note in data.notes)
    with pytest.raises(DataError, match=r"cut.parquet cannot be read"):
        whyworld.read(tmp_path / "worn")


@each_format
def test_the_actions_of_frames(tmp_path, suffix):
    save(tmp_path / f"run{suffix}", LOG[["push"]])
    (tmp_path / "run").mkdir()
    for at in range(8):
        Image.new("L", (4, 4), at).save(tmp_path / f"run/{at}.png")
    np.testing.assert_array_equal(whyworld.read(tmp_path).episodes[0].actions[:, 0], PUSH)


def test_watch_raises_the_same_alarms_as_on_text(tmp_path, model_file, capsys):
    alarms = []
    for name in ("log.csv", "log.parquet"):
        path = save(tmp_path / name, recording(8, stiffness=4))
        with pytest.raises(SystemExit, match="0"):
            main(["watch", str(model_file), str(path), "--no-follow"])
        printed = capsys.readouterr()
        assert "Watched 200 rows" in printed.err
        lines = map(json.loads, printed.out.splitlines())
        alarms.append([(alarm["variable"], alarm["row"], alarm["onset"]) for alarm in lines])
    assert alarms[0] and alarms[1] == alarms[0]


def test_times_with_no_break_spaces_are_read_with_pyarrow_installed(write):
    path = write("time,x\n12:59:59\u202fPM,1\n1:00:01\u202fPM,2\n1:00:03\u202fPM,4\n")
    assert whyworld.read(path).schema.step == 2
