"""Hive partitions: folders such as `site=north`, each of which stands for a column."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from whyworld.data.columns.names import Columns, tidy
from whyworld.data.tables.batches import PackedText
from whyworld.data.tables.table import Table
from whyworld.formats.names import in_full

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def with_partition_columns(table: Table, path: Path) -> Table:
    """Return a file's table with a column for each such folder directly above it."""
    pairs = (folder.name.partition("=") for folder in in_full(path).parents)
    found = {tidy(unquote(key)): value for key, _, value in takewhile(all, pairs)}
    names, width = table.columns.names, len(table.columns.names)
    added = [name for name in reversed(found) if name not in names]
    if not added:
        return table
    labels = [None if found[name] == _NO_VALUE else unquote(found[name]) for name in added]
    batches = []
    for batch in table.batches:
        cells = (PackedText.of(np.broadcast_to(np.int32(0), batch.size), [x]) for x in labels)
        batches.append(replace(batch, cells=(*batch.cells[:width], *cells)))
    return replace(
        table,
        batches=tuple(batches),
        columns=Columns((*names, *added), table.file),
        from_path=tuple(range(width, width + len(added))),
    )
