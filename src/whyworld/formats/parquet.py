"""Parquet files, through PyArrow."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from whyworld.core.errors import DataError
from whyworld.core.progress import bar
from whyworld.data import limits
from whyworld.data.tables.table import Table, gather
from whyworld.formats import columnar
from whyworld.formats.registry import TableRequest

BATCH_BYTES = 2**25
_SAMPLED_ROWS = 60
_BUFFER_BYTES = 2**20


def read_table(path: Path, request: TableRequest) -> Table:
    """Read a Parquet file. A list or a struct becomes a column for each of its parts."""
    with closing(_batches(path, request)) as source:
        return gather(source, request.spool)


def _batches(path: Path, request: TableRequest) -> Generator[Table]:
    file, options = str(path), request.options
    with path.open("rb") as stream, decoding(path, "Parquet"):
        reader = pq.ParquetFile(
            stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        rows, size = reader.metadata.num_rows, _unpacked_bytes(reader.metadata)
        limits.check_rows(rows, file)
        limits.check_width(len(reader.schema_arrow), file)
        # A list may hold more columns than are allowed.
        for batch in islice(reader.iter_batches(_SAMPLED_ROWS, use_threads=False), 1):
            columnar.frame_of(pa.Table.from_batches([batch]), file)
        if size <= BATCH_BYTES or options.transpose:
            yield _table(load_parquet(path), 0, True, file, request)
            return
        most = max(limits.MAX_GZIP_RATIO * path.stat().st_size, limits.MAX_ARRAY_BYTES)
        limits.check_size(size, most, file)
        done = 0
        with bar("Reading rows", rows) as advance:
            for batch in reader.iter_batches(max(BATCH_BYTES * rows // size, 1), use_threads=False):
                first, done = done, done + batch.num_rows
                yield _table(pa.Table.from_batches([batch]), first, done == rows, file, request)
                advance(batch.num_rows)


def _table(
    stored: pa.Table, first_row: int, is_last: bool, file: str, request: TableRequest
) -> Table:
    stored.validate(full=True)
    stored, keep = _with_even_index(stored, first_row), request.keep_blank_end and is_last
    return columnar.from_arrow(stored, file, request.options, request.notes, keep_blank_end=keep)


def _with_even_index(stored: pa.Table, first_row: int) -> pa.Table:
    """Of an index with even steps, pandas stores only the name, the start and the step."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        (index,) = stored.schema.pandas_metadata["index_columns"]
        if index["name"] is not None and str(index["name"]) not in stored.column_names:
            values = index["start"] + index["step"] * (first_row + np.arange(len(stored)))
            return stored.append_column(str(index["name"]), pa.array(values))
    return stored


def load_parquet(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """Return the whole file, or those of the `columns` that it has."""
    # Given a name, PyArrow would take whatever precedes a colon in it for a file system.
    with path.open("rb") as stream, decoding(path, "Parquet"):
        reader = pq.ParquetFile(stream, page_checksum_verification=True)
        names = reader.schema_arrow.names
        limits.check_width(len(names), str(path))
        limits.check_size(_unpacked_bytes(reader.metadata), limits.MAX_ARRAY_BYTES, str(path))
        wanted = None if columns is None else [name for name in columns if name in names]
        return reader.read(wanted, use_threads=False)


def _unpacked_bytes(stored: pq.FileMetaData) -> int:
    groups = [stored.row_group(at) for at in range(stored.num_row_groups)]
    parts = (group.column(at) for group in groups for at in range(group.num_columns))
    return sum(max(8 * part.num_values, part.total_uncompressed_size) for part in parts)


@contextmanager
def decoding(path: Path, kind: str) -> Iterator[None]:
    """Turn any damage that PyArrow meets inside the block into a refusal."""
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError):
        raise DataError(
            f"{path} cannot be read as {kind}: it is damaged, cut short or of another kind. "
            "Copy it again, or close whatever is still writing it."
        ) from None
