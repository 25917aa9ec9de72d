"""What the reader of each such format returns."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from PIL.Image import Image

from whyworld.core.errors import DataError
from whyworld.core.schema import Schema
from whyworld.data.columns.names import Columns
from whyworld.data.notes import Notes, listed
from whyworld.data.options import ReadOptions

Signals = dict[str, np.ndarray]
"""Arrays by name, with a row per frame. Each place in a row becomes a column."""
Camera = Callable[[int, Int[np.ndarray, " wanted"]], Iterator[Image | np.ndarray | bytes]]
"""An episode's frames at these increasing positions, as pixels or as PNG or JPEG."""

CLOCK_SUFFIX = ":time"
"""After a topic's name, it names the column of that topic's times."""
_SMALLEST_SIDE = 8
_SMALLEST_GREY_SIDE = 32
_LARGEST_GRID = 1024


class Request(NamedTuple):
    """What the user and the model ask for."""

    options: ReadOptions
    like: Schema | None
    expected: Callable[[Columns], Schema | None]
    """The model's schema for these columns, less the actions that it can do without."""


@dataclass(frozen=True, eq=False)
class DataSet:
    """A data set holds named signals and cameras, and says where each episode ends."""

    file: str
    environment: str
    signals: Signals
    """The episodes, one after the other. The action in row t leads from there to row t + 1."""
    lengths: Sequence[int]
    observations: Collection[str]
    """The signals that are observed, unless the user names others."""
    actions: Collection[str] = ()
    places: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Names for the places in a signal's row, which are otherwise numbered from 0."""
    step: float | None = None
    clock: str | None = None
    """The signal that holds the time, where there is no even step."""
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    quaternions: Sequence[Sequence[str]] = ()
    """Each four signals that are a rotation."""


def under(group: str, names: Collection[str]) -> list[str]:
    """Return the names that are this group, or lie inside it."""
    return [name for name in names if f"{name}.".startswith(f"{group}.")]


def is_picture_shape(shape: Sequence[int], dtype: np.dtype) -> bool:
    """Tell whether one row of a signal is a picture, with its channels last, first or absent."""
    if dtype != np.uint8 or len(shape) not in (2, 3):
        return False
    if len(shape) == 2:
        return min(shape) >= _SMALLEST_GREY_SIDE
    channels, *sides = sorted(shape)
    return channels in (1, 3, 4) and channels in (shape[0], shape[2]) and sides[0] >= _SMALLEST_SIDE


def is_grid(shape: Sequence[int]) -> bool:
    """Tell whether one row is a depth map or the like, which would make thousands of columns."""
    return len(shape) > 1 and math.prod(shape) > _LARGEST_GRID


def joined(
    episodes: Mapping[str, Signals],
    lengths: Sequence[int],
    observations: Collection[str],
    actions: Collection[str],
    file: str,
    notes: Notes,
) -> Signals:
    """Join each signal over all episodes. All but observations may lack an episode's last row."""
    first = next(iter(episodes.values()))
    signals, uneven = {}, []
    for key, model in first.items():
        parts = []
        for (name, episode), length in zip(episodes.items(), lengths, strict=True):
            part = episode.get(key)
            allowed = (length,) if key in observations else (length, max(length - 1, 1))
            if part is not None and part.shape[1:] == model.shape[1:] and len(part) in allowed:
                parts.append(part if len(part) == length else _one_longer(part, key in actions))
            elif key in observations or key in actions:
                found = "is missing" if part is None else f"has the shape {part.shape}"
                raise DataError(
                    f"In {file}, `{key}` of {name} {found}, which does not fit its {length} "
                    "frames and the other episodes. Mend or remove that episode."
                )
        if len(parts) == len(lengths):
            signals[key] = np.concatenate(parts)
        else:
            uneven.append(key)
    if uneven:
        notes.add(f"Left out, as they lack a value for every frame: {listed(uneven)}", file)
    return signals


def _one_longer(values: np.ndarray, is_action: bool) -> np.ndarray:
    """Actions, flags and labels hold. A measurement that was not made is missing."""
    measured = values.dtype.kind == "f" and not is_action
    return np.concatenate([values, np.full_like(values[-1:], np.nan) if measured else values[-1:]])
