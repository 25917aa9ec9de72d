"""From a log to one table, or to a data set whose topics are on one clock."""

from importlib import import_module
from pathlib import Path

from whyworld.core.errors import DataError, SettingError
from whyworld.core.extras import check_extra
from whyworld.data.notes import Notes
from whyworld.data.tables.table import Table
from whyworld.formats.channels.clock import on_one_clock
from whyworld.formats.channels.tables import table_or_topics
from whyworld.formats.channels.topics import check_counts
from whyworld.formats.datasets.dataset import DataSet, Request
from whyworld.formats.logs.libraries import parsed
from whyworld.formats.registry import LogFormat


def read_log(path: Path, found: LogFormat, request: Request, notes: Notes) -> Table | DataSet:
    """Read a log with the adapter of its format."""
    file = str(path)
    check_extra(found.extra, f"Reading {path}", DataError)
    if request.options.transpose:
        raise SettingError(f"--transpose is for tables, not for {path}. Leave it out.")
    if (size := path.stat().st_size) > found.most_bytes:
        raise DataError(
            f"{path} has {size // 2**20:,} MiB, and the limit for {found.name} is "
            f"{found.most_bytes // 2**20:,}. Export a shorter stretch, or fewer channels."
        )
    adapter = import_module(found.module)
    topics = parsed(lambda: adapter.read_topics(path, notes), path, found.name)
    columns = [values for topic in topics for values in topic.columns.values()]
    check_counts(len(columns), sum(map(len, columns)), file)
    if not any(len(values) > 1 for values in columns):
        said = [text for text, _, source, _ in notes.entries() if source == file]
        raise DataError(
            f"{path} has no series of measurements. {''.join(f'{text}. ' for text in said)}"
            "Check that it is the whole recording, and export its signals as plain numbers."
        )
    read = table_or_topics(topics, file, request, notes)
    return read if isinstance(read, Table) else on_one_clock(read, {}, path, request, notes)
