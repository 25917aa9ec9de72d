"""Folders with a PNG or JPEG file per frame."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Int
from PIL import Image, ImageOps

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.images.footage import Footage
from whyworld.formats.images.pictures import opened_picture

_DEEP_GREY = "I;16"
_GREY_MODES = ("1", "L", "LA", _DEEP_GREY)


def open_frames(folder: Path, files: Sequence[Path]) -> Footage:
    """Return a folder's pictures as footage."""
    limits.check_frame_count(len(files), str(folder))
    first = upright(files[0])
    # A compressor may save the odd frame of a colour recording as grey.
    channels = 1 if all(map(_is_grey, files)) else 3
    pictures = partial(_pictures, files, first.size)
    return Footage(str(folder), len(files), (first.height, first.width, channels), pictures)


def _is_grey(path: Path) -> bool:
    with opened_picture(path, str(path)) as picture:
        return picture.mode in _GREY_MODES


def upright(path: Path) -> Image.Image:
    """Return a file's picture as a viewer shows it, with 8 bits a channel."""
    with opened_picture(path, str(path)) as stored:
        picture = ImageOps.exif_transpose(stored)
    if picture.mode == _DEEP_GREY:
        # Pillow's own conversion clips at 255.
        return Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    # Pillow warns when a palette loses its transparency in one step.
    return picture.convert("RGBA") if picture.mode == "P" else picture


def _pictures(
    files: Sequence[Path], size: tuple[int, int], wanted: Int[np.ndarray, " wanted"]
) -> Iterator[Image.Image]:
    for at in wanted.tolist():
        picture = upright(files[at])
        if picture.size != size:
            raise DataError(
                f"{files[at]} has {picture.height} x {picture.width} pixels, but {files[0].name} "
                f"has {size[1]} x {size[0]}. Keep frames of one size in a folder."
            )
        yield picture
