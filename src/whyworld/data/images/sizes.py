"""The size that frames are to have, and bringing them to it."""

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from whyworld.core.schema import ImageShape, Schema
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.data.spool import Spool

Frame = UInt8[np.ndarray, "height width channel"]


def wanted_shape(
    native: ImageShape,
    options: ReadOptions,
    like: Schema | None,
    file: str,
    notes: Notes,
    longest_by_default: int | None = None,
) -> ImageShape:
    """Return the shape that frames are to have, by the model, --size or the default.

    Frames that cannot be given a model's shape keep their own, to be refused by it.
    """
    size = options.frame_size()
    if like is not None:
        return native if like.image is None else _for_model(native, size, like.image, file, notes)
    if size is not None:
        return _sized(native, size)
    if longest_by_default is None or max(native[:2]) <= longest_by_default:
        return native
    shape = _sized(native, longest_by_default)
    notes.add(
        f"Frames of {_sides(native)} were shrunk to {_sides(shape)}; --size sets another", file
    )
    return shape


def have_same_aspect(first: tuple[int, int], other: tuple[int, int]) -> bool:
    """Tell whether either size may have been scaled from the other, and rounded to whole pixels."""
    small, large = sorted([first, other], key=max)
    scale = max(small) / max(large)
    return all(abs(scale * big - side) < 1 for side, big in zip(small, large, strict=True))


def resized(frame: Frame, shape: ImageShape) -> Frame:
    """Return a frame at this shape, by bilinear resampling."""
    if frame.shape == shape:
        return frame
    # Pillow knows few numbers of channels, and would weigh the colours by a fourth.
    planes = [frame] if shape[2] == 3 else np.moveaxis(frame, 2, 0)
    sides, smoothly = (shape[1], shape[0]), Image.Resampling.BILINEAR
    pictures = (Image.fromarray(plane).resize(sides, smoothly, reducing_gap=3) for plane in planes)
    return np.dstack([np.asarray(picture) for picture in pictures])


def all_resized(
    frames: UInt8[np.ndarray, "*batch height width channel"],
    shape: ImageShape,
    spool: Spool,
    file: str,
) -> UInt8[np.ndarray, "*batch new_height new_width channel"]:
    """Return frames at this shape. Any that had to be resized lie in the spool."""
    if frames.shape[-3:] == shape:
        return frames
    batch = frames.shape[:-3]
    parts = (resized(frames[at], shape) for at in np.ndindex(batch))
    return spool.append(parts, (*batch, *shape), file)


def _for_model(
    native: ImageShape,
    size: int | tuple[int, int] | None,
    model: ImageShape,
    file: str,
    notes: Notes,
) -> ImageShape:
    if size is not None and size not in (model[:2], max(model[:2])):
        notes.add("--size was not used, since the model sets the size of frames")
    same_aspect = have_same_aspect(native[:2], model[:2])
    if native == model or native[2] != model[2] or not (same_aspect or size == model[:2]):
        return native
    notes.add(f"Frames of {_sides(native)} were resized to the model's {_sides(model)}", file)
    return model


def _sized(native: ImageShape, size: int | tuple[int, int]) -> ImageShape:
    if isinstance(size, tuple):
        return (*size, native[2])
    height, width = (max(round(side * size / max(native[:2])), 1) for side in native[:2])
    return height, width, native[2]


def _sides(shape: ImageShape) -> str:
    return f"{shape[0]} x {shape[1]} pixels"
