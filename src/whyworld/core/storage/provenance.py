"""What a result was made with: the code, the libraries and the files."""

import platform
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from whyworld.core.storage.digests import digest

_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = ("whyworld", "jax", "jaxlib", "equinox", "optax", "numpy", "scipy", "scikit-learn")


def versions(others: Iterable[str] = ()) -> dict[str, str]:
    """Return the versions of Python, of what a fit runs on, and of any `others` installed."""
    result = {"python": platform.python_version()}
    for name in (*_LIBRARIES, *others):
        with suppress(PackageNotFoundError):
            result[name] = version(name)
    return result


def sources() -> dict[str, str]:
    """Return a digest of each of whyworld's packages, whose code changes between versions too."""
    folders = sorted(file.parent for file in _PACKAGE.glob("*/__init__.py"))
    return {folder.name: contents(sorted(folder.rglob("*.py"))) for folder in folders}


def contents(files: Iterable[Path]) -> str:
    """Return a digest of these files' names and bytes."""
    return digest([(file.name, file.read_bytes()) for file in files])
