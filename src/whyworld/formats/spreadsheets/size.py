"""A sheet is unpacked to a full grid, which one far-off cell can make larger than memory."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from xml.parsers import expat

from whyworld.data import limits

_STATED_CORNER = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
_LONGEST_TAG = 256
_CHUNK_BYTES = 2**20


def check_workbook(path: Path, transpose: bool) -> None:
    """Refuse a workbook that is past a limit, before any sheet is unpacked."""
    file, packed = str(path), path.stat().st_size
    limits.check_size(packed, limits.MAX_TEXT_BYTES, file)
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.check_size(size, limits.most_unpacked(packed), file)
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                with archive.open(name) as sheet:
                    _check_sheet(sheet, transpose, file)
            elif name == "content.xml":
                with archive.open(name) as content, suppress(expat.ExpatError):
                    parser = expat.ParserCreate()
                    parser.StartElementHandler = _OpenDocument(transpose, file).meet
                    parser.ParseFile(content)


def _check_sheet(sheet: IO[bytes], transpose: bool, file: str) -> None:
    """Not every writer states a sheet's size, and those that do count cells with only a colour."""
    if corner := _STATED_CORNER.search(sheet.read(4096)):
        limits.check_cells(int(corner[2]), _column(corner[1]), file)
        if _column(corner[1]) <= limits.MAX_COLUMNS:
            return
    sheet.seek(0)
    for rows, columns, width in _growing_size(sheet):
        limits.check_cells(rows, columns, file)
        limits.check_width(0 if transpose else width, file)


def _growing_size(sheet: IO[bytes]) -> Iterator[tuple[int, int, int]]:
    """The last row and the last column so far, and how many columns hold something."""
    chunk, columns = b"", set[int]()
    while more := sheet.read(_CHUNK_BYTES):
        chunk = chunk[-_LONGEST_TAG:] + more
        if cells := _FILLED_CELL.findall(chunk):
            columns |= set(map(_column, {letters for letters, _ in cells}))
            yield int(cells[-1][1]), max(columns), len(columns)


@dataclass
class _OpenDocument:
    """It states no size, and one row or cell may stand for any number of equal ones."""

    transpose: bool
    file: str
    row: int = 0
    column: int = 0
    widest: int = 0

    def meet(self, tag: str, about: dict[str, str]) -> None:
        if tag == "table:table":
            self.row = self.widest = 0
        elif tag == "table:table-row":
            self.row, self.column = self.row + int(about.get("table:number-rows-repeated", 1)), 0
        elif tag.endswith("table-cell"):
            self.column += int(about.get("table:number-columns-repeated", 1))
            if "office:value-type" in about:
                self.widest = max(self.widest, self.column)
                limits.check_cells(self.row, self.widest, self.file)
                limits.check_width(0 if self.transpose else self.widest, self.file)


def _column(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**at for at, letter in enumerate(reversed(letters)))
