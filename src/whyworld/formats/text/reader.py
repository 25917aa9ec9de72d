"""A text file, plain or gzipped, as a source of batches."""

import gzip
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path

from whyworld.core.errors import DataError
from whyworld.core.progress import bar
from whyworld.data import limits
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.data.tables.cells import DECIMAL_COMMAS
from whyworld.data.tables.table import Table
from whyworld.formats.registry import TableRequest
from whyworld.formats.text.decoding import GZIP_START, LineDecoder
from whyworld.formats.text.lines import Lines
from whyworld.formats.text.parser import LateDecimalCommas, parse_table
from whyworld.formats.text.size import check_text

BATCH_BYTES = 2**24
_BATCHES_WORTH_A_BAR = 4


def read_table(path: Path, request: TableRequest) -> Table:
    """Read a file of delimited text."""
    file, options, notes = str(path), request.options, Notes()
    check_text(path, options)
    try:
        with closing(lines_of(path, options)) as batches:
            table = parse_table(batches, file, request._replace(notes=notes))
    except LateDecimalCommas:
        # The batches before may have taken the points of thousands for decimals.
        request.notes.add(DECIMAL_COMMAS, file)
        return read_table(path, request._replace(options=replace(options, decimal=",")))
    request.notes.add_entries(notes.entries())
    return table


def lines_of(path: Path, options: ReadOptions) -> Generator[tuple[Lines, bool]]:
    """Yield the lines of each batch, and whether it is the last."""
    decoder = LineDecoder(options.encoding, str(path), strict=True)
    if options.transpose:
        decoder.limit = limits.MAX_TEXT_BYTES
        yield decoder.feed(b"".join(_pieces(path, whole=True)), is_last=True), True
        return
    pieces = _pieces(path, whole=False)
    content = next(pieces, b"")
    for following in pieces:
        # A short end joins the batch before it, so that a footer is seen together with data.
        if len(following) == BATCH_BYTES:
            yield decoder.feed(content), False
            content = b""
        content += following
    yield decoder.feed(content, is_last=True), True


def _pieces(path: Path, whole: bool) -> Iterator[bytes]:
    file, size = str(path), path.stat().st_size
    is_long = size > _BATCHES_WORTH_A_BAR * BATCH_BYTES
    with path.open("rb") as raw, bar("Reading rows", size) if is_long else nullcontext() as advance:
        is_packed = raw.peek(2).startswith(GZIP_START)
        stream, unpacked, done = gzip.GzipFile(fileobj=raw) if is_packed else raw, 0, 0
        try:
            while piece := stream.read(BATCH_BYTES):
                unpacked += len(piece)
                if whole or is_packed or not size:
                    limits.check_size(unpacked, limits.most_unpacked(size, whole), file)
                yield piece
                if advance is not None:
                    advance(raw.tell() - done)
                    done = raw.tell()
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise DataError(
                f"{file} is a damaged or incomplete gzip file. Copy or compress it again."
            ) from None
