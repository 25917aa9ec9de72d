"""The part of each frame that is kept, by --region or by a model."""

from typing import NamedTuple

import numpy as np

from whyworld.core.errors import DataError, SettingError
from whyworld.core.schema import ImageShape, Region, Schema
from whyworld.data.images.sizes import have_same_aspect, wanted_shape
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions


class Framing(NamedTuple):
    """A framing is how the frames of one source are cut and resized."""

    image: ImageShape
    region: Region | None
    """What they then show."""
    is_cut: bool
    """Whether that is all that they show already."""


def framing(
    native: ImageShape,
    options: ReadOptions,
    like: Schema | None,
    file: str,
    notes: Notes,
    *,
    longest: int | None = None,
    earlier: Region | None = None,
) -> Framing:
    """Return the framing of frames of this shape, which may show an `earlier` region only."""
    asked, remembered, frame = options.frame_region(), like and like.region, native[:2]
    if earlier is not None:
        if asked not in (None, earlier.box):
            raise SettingError(
                f"{file} was read with the region {earlier} already. Read it again with --region."
            )
        return Framing(wanted_shape(native, options, like, file, notes, longest), earlier, True)
    if asked is not None:
        region = Region(box=asked, frame=frame)
        if asked[0] + asked[2] > frame[1] or asked[1] + asked[3] > frame[0]:
            raise SettingError(
                f"--region {region} reaches outside the frames of {file}, which are {frame[1]} "
                f"pixels wide and {frame[0]} high. X and Y count from 0 at the top left."
            )
        part = (asked[3], asked[2], native[2])
        return Framing(wanted_shape(part, options, like, file, notes, longest), region, False)
    if like is None or like.image is None or not remembered or native[2] != like.image[2]:
        return Framing(wanted_shape(native, options, like, file, notes, longest), None, True)
    if frame != remembered.frame and native == like.image:
        notes.add("Frames of the model's own size were taken to show its region already", file)
        return Framing(native, remembered, True)
    if not have_same_aspect(frame, remembered.frame):
        raise DataError(
            f"The model takes the region {remembered} of frames that are {remembered.frame[1]} "
            f"pixels wide and {remembered.frame[0]} high, but those of {file} are {frame[1]} by "
            f"{frame[0]}. Say where it is in these with --region X,Y,W,H."
        )
    return Framing(like.image, remembered, False)


def cut_to(region: Region | None, frames: np.ndarray) -> np.ndarray:
    """Return a view of a region of frames, which may be larger or smaller than it was given for."""
    if region is None:
        return frames
    (x, y, width, height), spans = region.box, []
    for start, size, side, given in zip(
        (y, x), (height, width), frames.shape[-3:-1], region.frame, strict=True
    ):
        first = min(round(start * side / given), side - 1)
        spans.append(slice(first, max(round((start + size) * side / given), first + 1)))
    return frames[..., spans[0], spans[1], :]
