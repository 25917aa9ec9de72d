"""Short names for contents, so that what was worked out once can be found again."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from whyworld.core.mapped_memory import release

_LENGTH = 24
_BYTES_AT_ONCE = 2**24


def digest(*values: object) -> str:
    """Return a short hash of numbers, text and arrays, nested in mappings, lists and tuples."""
    result = hashlib.sha256()
    for piece in _pieces(values):
        result.update(piece)
    return result.hexdigest()[:_LENGTH]


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str | bytes):
        yield f"{value!r};".encode()
    elif isinstance(value, Mapping):
        yield b"mapping"
        yield from _pieces([(key, value[key]) for key in sorted(value)])
    elif isinstance(value, list | tuple):
        yield f"{len(value)} items;".encode()
        for item in value:
            yield from _pieces(item)
    elif (array := np.atleast_1d(value)).dtype != object:
        yield f"{array.dtype}{array.shape};".encode()
        rows = max(_BYTES_AT_ONCE // max(array[:1].nbytes, 1), 1)
        for start in range(0, len(array), rows):
            yield array[start : start + rows].tobytes()
            release(array)
    else:
        raise TypeError(f"A {type(value).__name__} has no digest.")
