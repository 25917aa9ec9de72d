"""What a result was made with: the code, the libraries and the files."""

import platform
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from whyworld.storage.digests import digest

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("whyworld", "jax", "jaxlib", "equinox", "optax", "numpy", "scipy", "scikit-learn")
_OPTIONAL = ("gymnasium", "mujoco", "av", "causalts", "dowhy", "pysindy", "tigramite", "torch")


def versions(*, optional: bool = True) -> dict[str, str]:
    result = {"python": platform.python_version()}
    for name in _LIBRARIES + _OPTIONAL * optional:
        with suppress(PackageNotFoundError):
            result[name] = version(name)
    return result


def sources() -> dict[str, str]:
    """A digest of each of whyworld's packages, since its code changes between versions too."""
    folders = sorted(file.parent for file in _PACKAGE.glob("*/__init__.py"))
    return {folder.name: contents(sorted(folder.rglob("*.py"))) for folder in folders}


def contents(files: Iterable[Path]) -> str:
    return digest([(file.name, file.read_bytes()) for file in files])


def stamp(folders: Collection[Path]) -> str:
    """Changes whenever a file in them does, without reading any."""
    files = sorted(file for folder in folders for file in folder.rglob("*") if file.is_file())
    return digest([(str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns) for f in files])
