"""Files that a data set names."""

import os
from pathlib import Path

from whyworld.core.errors import DataError


def inside(folder: Path, name: str, index: Path) -> Path:
    """Return the file that `index` calls `name`, which must be in the folder.

    In a download cache every file is a link into one store, which then counts as the folder.
    """
    path = folder / name
    escapes = "\0" in name or Path(name).anchor or ".." in Path(name).parts
    if not escapes:
        real, store = Path(os.path.realpath(path)), index.resolve().parent
        escapes = not real.is_relative_to(folder.resolve()) and real.parent != store
    if escapes:
        raise DataError(
            f"{index} names {name!r}, which leads out of {folder}. Put the file itself in that "
            "folder, and name it by its path from there."
        )
    if not path.is_file():
        raise DataError(f"{path} is missing, though {index} names it. Copy the whole folder again.")
    return path
