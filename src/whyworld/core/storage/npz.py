"""Arrays as an .npz file."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from whyworld.core.mapped_memory import release
from whyworld.core.storage.files import replacing


def write_npz(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write arrays as `numpy.savez` does, without mapped ones piling up in memory."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                writer = _Releasing(member, values)
                np.lib.format.write_array(writer, np.asanyarray(values), allow_pickle=False)


class _Releasing(NamedTuple):
    """After each write, hands back the pages of the map that were read for it."""

    file: IO[bytes]
    source: np.ndarray

    def write(self, data: bytes, /) -> None:
        self.file.write(data)
        release(self.source)
