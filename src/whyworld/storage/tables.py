"""Tables that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from whyworld.storage.files import replacing

_STARTS_A_FORMULA = ("=", "+", "-", "@")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    safe = table.rename(columns=_as_text)
    for position, kind in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(kind) and kind.kind != "M":
            safe.isetitem(position, safe.iloc[:, position].map(_as_text, na_action="ignore").array)
    with replacing(path) as file:
        # With CRLF as the line end, a lone CR inside a label is quoted too.
        safe.to_csv(file, index=False, lineterminator="\r\n", errors="backslashreplace")


def _as_text(label: object) -> str:
    """A leading apostrophe is how spreadsheets are told that a cell is text."""
    text = str(label)
    return f"'{text}" if text.lstrip().startswith(_STARTS_A_FORMULA) else text
