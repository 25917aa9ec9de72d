"""A long Parquet file, a few row groups to a part and a batch of rows to a chunk."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from whyworld.data import limits
from whyworld.data.long.shards import Chunk
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.formats.parquet import decoding, table_of_arrow, unpacked_bytes

CHUNK_BYTES = 2**25
_BUFFER_BYTES = 2**20


def parquet_parts(
    path: Path, options: ReadOptions, keep_blank_end: bool
) -> list[Callable[[], Iterator[Chunk]]]:
    with path.open("rb") as stream, decoding(path, "Parquet"):
        stored = pq.read_metadata(stream)
    size = unpacked_bytes(stored)
    most = max(limits.MAX_GZIP_RATIO * path.stat().st_size, limits.MAX_ARRAY_BYTES)
    limits.check_size(size, most, str(path))
    if options.transpose or not stored.num_rows:
        return []
    rows, groups = max(CHUNK_BYTES * stored.num_rows // size, 1), range(stored.num_row_groups)
    together = max(rows * len(groups) // stored.num_rows, 1)

    def chunks(own: Sequence[int]) -> Iterator[Chunk]:
        left = sum(stored.row_group(at).num_rows for at in range(own[0], len(groups)))
        with path.open("rb") as stream, decoding(path, "Parquet"):
            reader = pq.ParquetFile(
                stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            for batch in reader.iter_batches(rows, list(own), use_threads=False):
                first, left, notes = stored.num_rows - left, left - batch.num_rows, Notes()
                whole, blank_end = pa.Table.from_batches([batch]), keep_blank_end and not left
                yield Chunk(table_of_arrow(whole, path, options, notes, blank_end, first), notes)

    return [partial(chunks, groups[first : first + together]) for first in groups[::together]]
