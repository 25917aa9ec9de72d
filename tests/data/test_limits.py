"""A file past a limit is refused from its headers or its first lines."""

import gzip
import re
import zipfile

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import whyworld
from whyworld import DataError
from whyworld.data import limits
from whyworld.formats.text import reader as text_reader
from whyworld.formats.text import size

ROWS = "".join(f"{row},{row**2 % 997}\n" for row in range(30_000)).encode()


@pytest.fixture
def refusal(monkeypatch):
    for reader in (
        "text.reader.parse_table",
        "inputs.load_arrays",
        "parquet.load_parquet",
    ):
        monkeypatch.setattr(
            f"whyworld.formats.{reader}", lambda *_, **__: pytest.fail("The file was read.")
        )

    def refusal(path, **options):
        with pytest.raises(DataError) as caught:
            whyworld.read(path, **options)
        return str(caught.value)

    return refusal


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(size, "_PIECE_BYTES", 2**15)
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**18)
    monkeypatch.setattr(limits, "MAX_ROWS", 20_000)
    monkeypatch.setattr(limits, "MAX_COLUMNS", 100)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "message"),
    [(ROWS, "rows, and the limit is 20,000"), ((b"1;" * 100 + b"2\n") * 400, "101 columns")],
    ids=["long", "wide"],
)
def test_text(small, refusal, write, pack, content, message):
    assert message in refusal(write(pack(content)))


def test_a_log_that_starts_with_short_lines_is_not_taken_for_a_long_one(small, write):
    content = b"0,0\n" * 5000 + b"".join(b"%.30f,%.30f\n" % (row, row % 7) for row in range(6000))
    assert whyworld.read(write(content)).frames == 11_000


def test_a_file_that_unpacks_to_far_more_than_a_log(refusal, write):
    assert "over 500 times" in refusal(write(gzip.compress(b"0,0\n" * 2**20) * 17))


@pytest.mark.parametrize("parts", [1, 40])
def test_gzipped_text_is_judged_by_its_start(write, monkeypatch, parts):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**19)
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 2**21)
    path = write(gzip.compress(ROWS[:80_000] * (40 // parts), 1) * parts)
    monkeypatch.delattr(text_reader, "parse_table")
    with pytest.raises(DataError, match="2 MiB once unpacked"):
        whyworld.read(path, transpose=True)


def test_a_start_that_shrinks_well_is_not_held_against_a_file(write, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**19)
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 2**21)
    signals = [
        b"0" * 2**20 + b"," + ROWS[:-1].replace(b"\n", b","),
        b"1," + ROWS.replace(b"\n", b",")[:-1],
    ]
    path = write(gzip.compress(b"\n".join(signals), 1))
    assert whyworld.read(path, transpose=True).frames == 60_001


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((3, 9, 10_001), {}, "10,001 columns"),
        ((10_001, 99_999), {"transpose": True}, "10,001 columns"),
        ((1000, 201_000, 1), {}, "201 million rows"),
        ((11_000_000, 100), {}, "8,192 MiB once unpacked"),
        ((1, 9, 5000, 64, 3), {}, "side of 5,000"),
        ((1, 9, 64, 64, 17), {}, "17 channels"),
    ],
)
@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_arrays(refusal, tmp_path, suffix, shape, options, message):
    with (path := tmp_path / "observations.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile(path.with_suffix(".npz"), "w") as archive:
        archive.write(path, path.name)
    assert message in refusal(path.with_suffix(suffix), **options)


@pytest.mark.parametrize(
    ("column", "message"), [([0] * 20_001, "limit is 20,000"), ([[0] * 101], "101 columns")]
)
def test_parquet(small, refusal, tmp_path, column, message):
    pq.write_table(pa.table({"x": column}), tmp_path / "log.parquet")
    assert message in refusal(tmp_path / "log.parquet")


@pytest.mark.parametrize(
    ("shape", "message"), [((9, 10_001), "10,003 columns"), ((201_000_000, 1), "201 million")]
)
def test_hdf5(refusal, tmp_path, monkeypatch, shape, message):
    with h5py.File(tmp_path / "set.h5", "w") as file:
        for name in ("observations", "actions", "terminals"):
            file.create_dataset(name, shape if name == "observations" else shape[:1], "f4")
    monkeypatch.delattr(h5py.Dataset, "__getitem__")
    assert message in refusal(tmp_path / "set.h5")


def test_a_sheet_that_does_not_state_its_size(small, tmp_path):
    book = openpyxl.Workbook()
    book.active.append([1] * 100)
    book.active["CV600000"] = 1
    book.save(tmp_path / "stated.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "stated.xlsx") as stated,
        zipfile.ZipFile(tmp_path / "log.xlsx", "w") as bare,
    ):
        for name in stated.namelist():
            bare.writestr(name, re.sub(rb"<dimension[^>]*>", b"", stated.read(name)))
    with pytest.raises(DataError, match="600,000 rows and 100 columns"):
        whyworld.read(tmp_path / "log.xlsx")


def test_repeated_cells_of_an_open_document(tmp_path):
    with zipfile.ZipFile(tmp_path / "log.ods", "w") as archive:
        archive.writestr(
            "content.xml",
            '<table:table><table:table-row table:number-rows-repeated="900000"><table:table-cell '
            'office:value-type="float" table:number-columns-repeated="100"/>',
        )
    with pytest.raises(DataError, match="900,000 rows and 100 columns"):
        whyworld.read(tmp_path / "log.ods")
