"""Paths as users write them."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """With the home folder for `~`. `Path.expanduser` would raise for an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
