"""Frames as an MP4 file."""

import math
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain

import numpy as np
from jaxtyping import UInt8

from whyworld.core.errors import OutputError
from whyworld.core.extras import check_extra
from whyworld.core.storage.files import VIDEO_SUFFIX, PathLike, check_output, replacing

# H.264's constant rate factor: 0 is lossless, which few players take, and 23 is the default.
_QUALITY = "12"
_COLOURS_BY_CHANNELS = {1: [0, 0, 0], 3: [0, 1, 2], 4: [0, 1, 2]}
_SLOWEST, _FASTEST = 1e-3, 1e5


def write_video(
    path: PathLike, frames: Iterable[UInt8[np.ndarray, "height width channel"]], rate: float
) -> None:
    """Write grey, RGB or RGBA frames as H.264, at `rate` frames a second. Alpha is dropped."""
    path = check_output(path, [VIDEO_SUFFIX])
    check_extra("video", f"Writing {path}", OutputError)
    import av
    from av.error import FFmpegError

    if not (math.isfinite(rate) and _SLOWEST <= rate <= _FASTEST):
        raise OutputError(
            f"A video takes {_SLOWEST:g} to {_FASTEST:,.0f} frames a second, not {rate:g}. "
            "Save the frames as an .npz file."
        )
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise OutputError(f"There are no frames to write to {path}.")
    height, width, _ = _as_rgb(first, first).shape
    try:
        with replacing(path) as file, av.open(file, "w", format="mp4") as container:
            exact_rate = Fraction(float(rate)).limit_denominator(1001)
            stream = container.add_stream("libx264", exact_rate, {"crf": _QUALITY})
            stream.height, stream.width = height, width
            # Every player takes colour at half the resolution, but that needs even sides.
            stream.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
            for frame in chain([first], frames):
                picture = av.VideoFrame.from_ndarray(_as_rgb(frame, first), format="rgb24")
                container.mux(stream.encode(picture))
            container.mux(stream.encode())
    except FFmpegError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}. Nothing was replaced.") from None


def _as_rgb(
    frame: UInt8[np.ndarray, "height width channel"], first: np.ndarray
) -> UInt8[np.ndarray, "height width 3"]:
    alike = frame.dtype == np.uint8 and frame.ndim == 3 and frame.shape == first.shape
    if not alike or frame.shape[2] not in _COLOURS_BY_CHANNELS:
        raise OutputError(
            "A video takes uint8 frames of one shape (height, width, channels) with 1, 3 or 4 "
            f"channels, not {frame.dtype} of the shape {frame.shape}. Save them as an .npz file."
        )
    return frame.take(_COLOURS_BY_CHANNELS[frame.shape[2]], axis=2)
