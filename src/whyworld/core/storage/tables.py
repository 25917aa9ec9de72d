"""Tables that are safe to open in a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from whyworld.core.storage.files import replacing

_STARTS_A_FORMULA = ("=", "+", "-", "@")
Tables = pd.DataFrame | Iterable[pd.DataFrame]
"""One, or its parts from top to bottom."""


def write_csv(path: Path, tables: Tables) -> None:
    """Write a table as CSV, in which no text can be taken for a formula."""
    with replacing(path) as file:
        names = None
        for at, table in enumerate([tables] if isinstance(tables, pd.DataFrame) else tables):
            names = table.columns if names is None else names
            table = table if table.columns.equals(names) else table.reindex(columns=names)
            # With CRLF as the line end, a lone CR inside a label is quoted too.
            _safe(table).to_csv(
                file, header=not at, index=False, lineterminator="\r\n", errors="backslashreplace"
            )


def _safe(table: pd.DataFrame) -> pd.DataFrame:
    safe = table.rename(columns=_as_text)
    for position, kind in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(kind) and kind.kind != "M":
            safe.isetitem(position, safe.iloc[:, position].map(_as_text, na_action="ignore").array)
    return safe


def _as_text(label: object) -> str:
    """A leading apostrophe is how spreadsheets are told that a cell is text."""
    text = str(label)
    return f"'{text}" if text.lstrip().startswith(_STARTS_A_FORMULA) else text
