"""What the reader of a layout provides, and the checks that they all need."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whyworld.core.errors import DataError
from whyworld.data.notes import Notes, listed
from whyworld.data.spool import Spool
from whyworld.formats.arrays.files import load_arrays

Arrays = dict[str, np.ndarray]


class Episodes(NamedTuple):
    """One file's or folder's part of a split."""

    arrays: Arrays
    """In the array format, with `true_variables`."""
    split: Path
    """The split's folder, or its file without the suffix. Its siblings hold the truth."""


class Split(NamedTuple):
    """Where to look for ground truth, and the sizes that it must have."""

    path: Path
    image: tuple[int, ...]
    variables: int

    def sibling(self, ending: str) -> Path:
        """Return the path of a set for scoring.

        Training data has no sets for scoring, so it takes those of the test split.
        """
        name = "test" if self.path.name == "train" else self.path.name
        return self.path.parent / f"{name}{ending}"


class ArchiveLayout(NamedTuple):
    """A layout is how one of the archives is recognised and read."""

    name: str
    holds: Callable[[Path], bool]
    """Whether a file or folder is one recording in this layout, judged by its keys."""
    episodes: Callable[[Path, Spool, Notes], Episodes | None]
    """None for a recording that is skipped."""
    truths: Sequence[Callable[[Split, Spool], Arrays]]
    """Each gives some `true_*` arrays, or none where its files are absent."""


@dataclass(frozen=True)
class ArchiveFile:
    """Arrays that are checked as they are taken."""

    path: Path
    arrays: Mapping[str, np.ndarray]

    @classmethod
    def load(
        cls, path: Path, spool: Spool, needed: Sequence[str], optional: Iterable[str] = ()
    ) -> "ArchiveFile":
        """Load these arrays, or refuse a file that lacks one that is `needed`."""
        if not path.is_file():
            raise DataError(f"{path} is missing. Unpack the whole archive again.")
        arrays = load_arrays(path, spool, {*needed, *optional})
        if lacking := [key for key in needed if key not in arrays]:
            raise DataError(f"{path} lacks {listed(lacking)}. Unpack the whole archive again.")
        return cls(path, arrays)

    def __contains__(self, key: str) -> bool:
        return key in self.arrays

    def numbers(self, key: str, *shape: int | None) -> np.ndarray:
        """Return an array of this shape, in which None is any size but 0."""
        return self._checked(key, shape, self.arrays[key].dtype.kind in "biuf", "numbers")

    def pixels(self, key: str, *shape: int | None) -> np.ndarray:
        """Return a uint8 array of this shape, in which None is any size but 0."""
        return self._checked(key, shape, self.arrays[key].dtype == np.uint8, "uint8")

    def names(self, key: str, count: int) -> np.ndarray:
        """Return an array of so many strings."""
        names = self._checked(key, (count,), self.arrays[key].dtype.kind in "US", "strings")
        return np.char.decode(names, errors="replace") if names.dtype.kind == "S" else names

    def _checked(
        self, key: str, shape: tuple[int | None, ...], right_type: bool, kind: str
    ) -> np.ndarray:
        values = self.arrays[key]
        fits = values.ndim == len(shape) and all(
            size > 0 if wanted is None else size == wanted
            for size, wanted in zip(values.shape, shape, strict=True)
        )
        if not (fits and right_type):
            sizes = ", ".join("any" if size is None else str(size) for size in shape)
            raise DataError(
                f"In {self.path}, `{key}` is {values.dtype} with the shape {values.shape}, but its "
                f"layout needs {kind} with the shape ({sizes}). Unpack the whole archive again."
            )
        return values


def not_episodes(path: Path) -> DataError:
    """Return the refusal of a set for scoring that was given as a recording."""
    return DataError(
        f"{path} holds unrelated frames or triplets, not episodes. Name the split that it belongs "
        "to, which brings these along as ground truth."
    )
