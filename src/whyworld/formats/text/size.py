"""Telling from its first lines that a text file is past a limit, before it is read."""

import csv
import gzip
import io
import zlib
from contextlib import suppress
from pathlib import Path

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.options import ReadOptions
from whyworld.formats.text.decoding import GZIP_START, LineDecoder
from whyworld.formats.text.layout import FILLED, separator_of, split

# Longer than any line that is allowed, in UTF-16 too.
_PIECE_BYTES = 2**21


def check_text(path: Path, options: ReadOptions) -> None:
    """Refuse a text file that is past a limit. Any damage is left for the reader to name."""
    # Looking into a pipe would take its start away.
    if path.is_file():
        with suppress(gzip.BadGzipFile, EOFError, zlib.error, csv.Error):
            _check_start(path, options)
            if options.transpose:
                _check_whole(path)


def _check_whole(path: Path) -> None:
    """Judge a long gzip file by its start, since unpacking it up to the limit takes seconds."""
    start, size = limits.ALWAYS_UNPACKED_BYTES, path.stat().st_size
    limits.check_size(size, limits.MAX_TEXT_BYTES, str(path))
    with path.open("rb") as raw:
        if gzip.GzipFile(fileobj=raw).seek(start) < start:
            return
        used, limit = raw.tell(), limits.most_unpacked(size)
        raw.seek(-4, io.SEEK_END)
        # A start may shrink far more than the rest. The size stated at the end then tells, unless
        # it is that of the last of several parts.
        if not start <= int.from_bytes(raw.read(), "little") <= limit:
            limits.check_size(start * size // used, limit, str(path))


def _check_start(path: Path, options: ReadOptions) -> None:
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
    decoded = LineDecoder(options.encoding, file, strict=False).feed(start)
    if lines := [*filter(FILLED.search, decoded)][-2:]:
        separator = separator_of(lines, options)
        limits.check_width(min(len(split(line, separator)) for line in lines), file)
