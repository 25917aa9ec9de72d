"""Paths as users write them."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """Return the path with `~` expanded. `Path.expanduser` would raise for an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
