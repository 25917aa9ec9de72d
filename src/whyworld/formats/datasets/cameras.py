"""Which of a data set's cameras is observed, and its frames as footage."""

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from jaxtyping import Int
from PIL import Image

from whyworld.core.errors import DataError, SettingError
from whyworld.core.schema import Schema
from whyworld.data import limits
from whyworld.data.columns.names import Columns
from whyworld.data.images.footage import Footage
from whyworld.data.notes import Notes, listed
from whyworld.data.options import ReadOptions
from whyworld.formats.datasets.dataset import Camera, DataSet
from whyworld.formats.images.pictures import opened_picture


def chosen_camera(
    every: list[str],
    has_measurements: bool,
    columns: Columns,
    options: ReadOptions,
    like: Schema | None,
    notes: Notes,
) -> str | None:
    """Return the camera that is observed.

    None where columns are observed, as they are if there are any and no camera is named.
    """
    cameras, file = every, columns.file
    if not cameras:
        return None
    if options.observations is not None:
        with suppress(DataError):
            columns.renamed(options.renames()).select(options.observations, "--observations")
            return None
        both = Columns((*cameras, *columns.names), file)
        cameras = [both.names[at] for at in both.select(options.observations, "--observations")]
        cameras = [name for name in cameras if name in every] or cameras[:1]
        if len(cameras) > 1:
            raise SettingError(
                f"--observations takes columns and one camera at most, not {listed(cameras)}. "
                f"The cameras of {file} are: {listed(every)}."
            )
    elif like is not None and like.image is None:
        return None
    elif like is not None and like.camera is not None:
        if like.camera not in cameras:
            raise DataError(
                f"The model was fitted on the camera {like.camera}, but {file} has only "
                f"{listed(cameras)}. Name one with --observations."
            )
        return like.camera
    elif like is None and has_measurements:
        notes.add(f"Cameras are read only if --observations names one: {listed(cameras)}", file)
        return None
    if len(cameras) > 1:
        raise DataError(
            f"{file} has several cameras: {listed(cameras)}. Name one with --observations."
        )
    return cameras[0] if cameras[0] in every else None


def footage_of(data: DataSet, name: str) -> list[Footage]:
    """Return a camera's footage of each episode. Only the very first frame is decoded now."""
    limits.check_frame_count(max(data.lengths), data.file)
    camera, source = data.cameras[name], f"{name} in {data.file}"
    (first,) = _pictures(camera, 0, None, source, np.zeros(1, int))
    shape = first.height, first.width, 1 if first.mode == "L" else 3
    return [
        Footage(data.file, length, shape, partial(_pictures, camera, at, first.size, source))
        for at, length in enumerate(data.lengths)
    ]


def _pictures(
    camera: Camera,
    episode: int,
    size: tuple[int, int] | None,
    source: str,
    wanted: Int[np.ndarray, " wanted"],
) -> Iterator[Image.Image]:
    for frame in camera(episode, wanted):
        picture = _picture(frame, source)
        if size not in (None, picture.size):
            raise DataError(f"The frames of {source} differ in size. Keep episodes of one size.")
        yield picture


def _picture(frame: Image.Image | np.ndarray | bytes, source: str) -> Image.Image:
    if isinstance(frame, Image.Image):
        return frame
    if isinstance(frame, np.ndarray) and frame.ndim > 1:
        if frame.ndim == 3 and frame.shape[2] > 4:
            frame = np.moveaxis(frame, 0, 2)
        return Image.fromarray(frame[..., 0] if frame.shape[2:] == (1,) else frame)
    # A frame that is absent, or is anything but bytes, counts as damaged.
    content = frame if isinstance(frame, bytes | np.ndarray) else b""
    with opened_picture(io.BytesIO(bytes(content)), f"A frame of {source}") as stored:
        if stored.mode.startswith(("I", "F")):
            raise DataError(f"{source} holds depths, not pictures. Name another camera.")
        return stored.convert("L" if stored.mode == "L" else "RGB")
