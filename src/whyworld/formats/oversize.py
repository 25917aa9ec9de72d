"""Telling from a file's headers or first lines that it is past a limit, before it is read."""

import csv
import gzip
import io
import math
import zlib
from contextlib import suppress
from pathlib import Path

from whyworld.core.errors import DataError
from whyworld.core.extras import check_extra
from whyworld.data import limits
from whyworld.data.options import ReadOptions
from whyworld.formats.arrays.files import array_headers
from whyworld.formats.names import PARQUET_SUFFIXES, SPREADSHEET_SUFFIXES, is_arrays
from whyworld.formats.text.decoding import GZIP_START
from whyworld.formats.text.layout import separator_of, split
from whyworld.formats.text.lines import Lines

# Longer than any line that is allowed, in UTF-16 too.
_PIECE_BYTES = 2**21
_MOST_COLOURS = 4


def check_file(path: Path, options: ReadOptions) -> None:
    """Any damage is left for the reader to name."""
    if is_arrays(path):
        _check_arrays(path, options.transpose)
    elif path.suffix.lower() in PARQUET_SUFFIXES:
        check_extra("parquet", f"Reading {path}", DataError)
        from whyworld.formats.parquet import check_parquet

        check_parquet(path)
    # Looking into a pipe would take its start away.
    elif path.suffix.lower() not in SPREADSHEET_SUFFIXES and path.is_file():
        with suppress(gzip.BadGzipFile, EOFError, zlib.error, csv.Error):
            _check_text(path, options)


def _check_arrays(path: Path, transpose: bool) -> None:
    if (header := array_headers(path).get("observations")) is None or header.dtype.hasobject:
        return
    file, shape = str(path), header.shape
    if len(shape) > 3:
        is_grey = len(shape) == 4 and shape[-1] > _MOST_COLOURS
        limits.check_frame(shape[-2:] if is_grey else shape[-3:], file)
        if len(shape) == 5:
            limits.check_channels(min(shape[2], shape[4]), file)
        return
    *rows, columns = (*shape, 1) if len(shape) < 2 else shape
    if len(shape) == 2 and transpose:
        rows, columns = [columns], rows[0]
    limits.check_width(columns, file)
    limits.check_rows(math.prod(rows), file)
    if header.dtype.kind != "f":
        # These become floats of 8 bytes each.
        limits.check_size(8 * math.prod(shape), limits.MAX_ARRAY_BYTES, file)


def _check_text(path: Path, options: ReadOptions) -> None:
    """The start of a log may be unlike the rest, so one that seems too long is read further."""
    file, size = str(path), path.stat().st_size
    with path.open("rb") as raw:
        is_packed = raw.peek(2).startswith(GZIP_START)
        if is_packed:
            _check_ratio(raw.read(limits.ALWAYS_UNPACKED_BYTES // limits.MAX_GZIP_RATIO), file)
            raw.seek(0)
        stream, lines = gzip.GzipFile(fileobj=raw) if is_packed else raw, 0
        while len(piece := stream.read(_PIECE_BYTES)) == _PIECE_BYTES:
            lines += piece.count(b"\n") or piece.count(b"\r")
            if stream.tell() == _PIECE_BYTES > lines * limits.MAX_COLUMNS:
                _check_long_lines(piece, options, file)
            rows = lines * size // raw.tell()
            if stream.tell() >= limits.ALWAYS_UNPACKED_BYTES:
                limits.check_rows(rows, file)
                return
            # gzip reads ahead, which blurs the first estimates.
            if rows <= limits.MAX_ROWS and raw.tell() >= _PIECE_BYTES:
                return


def _check_ratio(start: bytes, file: str) -> None:
    with suppress(EOFError), gzip.open(io.BytesIO(start)) as stream:
        if stream.seek(limits.ALWAYS_UNPACKED_BYTES + 1) > limits.ALWAYS_UNPACKED_BYTES:
            raise DataError(
                f"{file} unpacks to over {limits.MAX_GZIP_RATIO} times its size, which is the "
                "limit. If it is a recording, unpack it first."
            )


def _check_long_lines(start: bytes, options: ReadOptions, file: str) -> None:
    if options.transpose or (b"\0" in start and options.encoding is None):
        return
    if lines := Lines(options.encoding, file).feed(start)[-2:]:
        separator = separator_of(lines, options)
        limits.check_width(min(len(split(line, separator)) for line in lines), file)
