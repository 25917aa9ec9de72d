"""How far each gradient stage of a fit has come, kept on disk.

A fit is fixed by its data and seed, so it is resumed by running it again, while each stage takes
up from its entry. An entry is named by a digest of the stage's inputs, so no other can take it.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from whyworld.core.errors import ModelFileError, OutputError
from whyworld.core.progress import note
from whyworld.core.storage.archive import read_archive, write_archive
from whyworld.core.storage.digests import digest
from whyworld.core.storage.files import make_folder
from whyworld.core.text import printable
from whyworld.models.deferred import PyTree, eqx, jax, jnp
from whyworld.training.processes import together

_Tree = TypeVar("_Tree")
Arrays = Mapping[str, np.ndarray]

_SECONDS_BETWEEN_WRITES = 5
_WORK_PER_WRITE = 100
_FIT, _STAGE = ".fit", ".stage"


class CheckpointStore:
    """A checkpoint store is a folder with an entry for each gradient stage of one fit.

    `fit` has a digest of each thing that the result depends on, by its name for the user.
    """

    def __init__(self, folder: Path, fit: Mapping[str, str], *, resume: bool) -> None:
        self.folder, self._described, self._resume = folder, dict(fit), resume
        self._met = Counter[str]()
        self._due = time.monotonic() + _SECONDS_BETWEEN_WRITES
        self._complained = False

    @cached_property
    def _fit(self) -> dict[str, str]:
        """The devices are counted late, since a fit without a gradient stage needs no JAX."""
        devices = jax.device_count() if together() else jax.local_device_count()
        return self._described | {"devices": str(devices)}

    def differences(self) -> list[str] | None:
        """Return what differs from the nearest fit that left entries here, or None."""
        records = (_read(path) for path in sorted(self.folder.glob(f"*{_FIT}")))
        fits = [record[1] for record in records if record is not None]
        each = (
            [name for name, value in self._fit.items() if fit.get(name) != value] for fit in fits
        )
        return min(each, key=len, default=None)

    def entry(self, inputs: PyTree) -> Path:
        """Return the path of the entry for the stage with these inputs."""
        name = digest(self._fit, list(map(_content, jax.tree.leaves(inputs))))
        # Two stages may differ only in their code.
        self._met[name] += 1
        return self.folder / f"{name}-{self._met[name]}{_STAGE}"

    def read(self, entry: Path) -> Arrays:
        """Return an entry's arrays, or none unless the fit is being resumed."""
        record = _read(entry) if self._resume and entry.exists() else None
        return {} if record is None else record[0]

    @property
    def due(self) -> bool:
        """Whether enough time has passed for another write."""
        return time.monotonic() >= self._due

    def write(self, entry: Path, arrays: Arrays) -> None:
        """Write an entry. A failure is noted once, and does not stop the fit."""
        started = time.monotonic()
        try:
            record = make_folder(self.folder) / f"{digest(self._fit)}{_FIT}"
            if not record.exists():
                write_archive(record, {}, self._fit)
            write_archive(entry, arrays, {})
        except (OutputError, OSError) as error:
            if not self._complained:
                note(printable(f"No checkpoint could be written, but the fit goes on. {error}"))
            self._complained = True
        now = time.monotonic()
        self._due = now + max(_SECONDS_BETWEEN_WRITES, _WORK_PER_WRITE * (now - started))

    def remove(self) -> None:
        """Remove the entries, and what a killed writer left. Anything else stays."""
        with suppress(OSError):
            for pattern in (f"*{_STAGE}", f"*{_FIT}", ".whyworld-*.part"):
                for path in self.folder.glob(pattern):
                    path.unlink()
            self.folder.rmdir()


def _content(leaf: object) -> object:
    if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jax.random.key_data(leaf)
    return leaf if eqx.is_array_like(leaf) or isinstance(leaf, str) else None


def _read(path: Path) -> tuple[Arrays, Mapping[str, str]] | None:
    try:
        return read_archive(path)
    except ModelFileError:
        note(printable(f"{path} is damaged, so that part of the fit is done again."))
        return None


_store = ContextVar[CheckpointStore | None]("store", default=None)
current_store = _store.get


@contextmanager
def keeping(store: CheckpointStore | None) -> Iterator[None]:
    """Have every descent inside the block keep its checkpoints in this store."""
    token = _store.set(store)
    try:
        yield
    finally:
        _store.reset(token)


_KINDS: dict[str, Callable[[np.ndarray], object]] = {
    "device": lambda array: jax.device_put(array),
    "host": np.array,
    "number": np.ndarray.item,
}


def changes(tree: PyTree, start: PyTree) -> Arrays:
    """Return the leaves that are no longer those of `start`, by place and kind."""

    def kind(leaf: PyTree) -> str:
        return "device" if isinstance(leaf, jax.Array) else "host" if np.ndim(leaf) else "number"

    pairs = enumerate(zip(jax.tree.leaves(tree), jax.tree.leaves(start), strict=True))
    return {f"{at}.{kind(new)}": np.asarray(new) for at, (new, old) in pairs if new is not old}


def with_changes(start: _Tree, arrays: Arrays) -> _Tree:
    """Return `start` with the leaves that `changes` took from a later tree."""
    leaves, shape = jax.tree.flatten(start)
    for name, array in arrays.items():
        at, kind = name.split(".")
        leaves[int(at)] = _KINDS[kind](array)
    return jax.tree.unflatten(shape, leaves)
