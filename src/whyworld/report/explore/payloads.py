"""Arrays as the JSON that the page reads."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath
from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image

from whyworld.core.pixels import as_colours
from whyworld.core.text import printable
from whyworld.data.trajectories import Episode

FURTHEST = 100
"""How many standard deviations from its mean the page may set a value."""


def evenly_spaced(first: int, last: int, most: int) -> np.ndarray:
    """Return up to `most` whole numbers from `first` to `last`."""
    return np.unique(np.linspace(first, last, most).round().astype(int))


def json_columns(values: Float[np.ndarray, "time column"]) -> list[list[float | None]]:
    """Return each column as a list, with None for what is not finite."""
    return np.where(np.isfinite(values), values, np.array(None)).T.tolist()


def slider_ranges(
    names: Sequence[str], values: np.ndarray, centres: Sequence[float], spreads: Sequence[float]
) -> list[dict[str, Any]]:
    """Return each slider's name and ends: what was recorded, and at least what is usual."""
    lowest = np.fmin(np.fmin.reduce(values), np.subtract(centres, spreads))
    highest = np.fmax(np.fmax.reduce(values), np.add(centres, spreads))
    lowest, highest = (
        end.clip(*(np.add(centres, sign * FURTHEST / 2 * np.array(spreads)) for sign in (-1, 1)))
        for end in (lowest, highest)
    )
    return [
        {"name": printable(name), "lowest": float(low), "highest": float(high)}
        for name, low, high in zip(names, lowest, highest, strict=True)
    ]


def episode_names(episodes: Sequence[Episode]) -> list[str]:
    """Return each episode's file, without the folders that all share, and its rows if need be."""
    paths = [PurePath(episode.file).parts for episode in episodes]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len([*takewhile(lambda folders: len({*folders}) == 1, levels)])
    counts = Counter(paths)
    return [
        printable("/".join(parts[shared:]))
        + f", rows {episode.rows[0]} to {episode.rows[-1]}" * (counts[parts] > 1)
        for episode, parts in zip(episodes, paths, strict=True)
    ]


def png_url(frame: np.ndarray) -> str:
    """Return a frame as a data URL."""
    file = io.BytesIO()
    Image.fromarray(as_colours(frame)).save(file, "png", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
