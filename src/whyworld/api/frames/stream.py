"""A stream of frames, on its way to a monitor."""

import math
from typing import Any

import numpy as np
from PIL.Image import Image

from whyworld.api.fitted import Fitted
from whyworld.api.frames.images import with_codes
from whyworld.core.errors import DataError
from whyworld.core.schema import ImageShape, Schema
from whyworld.data.columns.matching import check_model_takes
from whyworld.data.images.loading import as_frame
from whyworld.data.images.regions import Framing, cut_to, framing
from whyworld.data.images.sizes import Frame, resized
from whyworld.data.notes import Notes
from whyworld.data.options import ReadOptions
from whyworld.data.stream.frames import Framer, Sink
from whyworld.data.stream.video import Pairing
from whyworld.data.trajectories import Episode
from whyworld.formats.video.reader import frame_shape

_NAME = "the stream"
# Enough to carry look-alikes through a crossing in which one is hidden.
_FRAMES_OF_A_PATH = 16


class EncodingSink:
    """An encoding sink takes the camera out of frames, and hands their codes to another sink."""

    def __init__(self, fitted: Fitted, sink: Sink) -> None:
        assert fitted.image_codec is not None
        self._codec, self._camera, self._sink = fitted.image_codec, fitted.camera, sink
        self._encoder = self._codec.encoder()
        self._corrector = self._camera and self._camera.corrector()
        self._recent = np.zeros((0, len(self._codec.names)), np.float32)

    def add(self, frames: Episode) -> None:
        """Take the next frames of the run."""
        for chunk in self._codec.chunks(len(frames)):
            part = frames.cut(chunk.start, chunk.stop)
            pixels, picture = part.observations, None
            if self._corrector is not None:
                pixels, picture = self._corrector.correct(pixels)
            known = len(self._recent)
            values = self._codec.linked(np.vstack([self._recent, self._encoder(pixels)]), known)
            self._recent = values[-_FRAMES_OF_A_PATH:]
            self._sink.add(with_codes(part, values[known:], picture))

    def interrupt(self) -> None:
        """End the run."""
        self._corrector = self._camera and self._camera.corrector()
        self._recent = self._recent[:0]
        self._sink.interrupt()


class FrameStream:
    """A frame stream brings frames to a model's region and size, and pairs them with their rows."""

    def __init__(self, like: Schema, options: ReadOptions, notes: Notes, sink: Sink) -> None:
        self._like, self._options, self._notes = like, options, notes
        self.pairing = Pairing(like, notes, sink)
        self.has_table = bool(like.actions or like.measurements)
        self._clock = Framer(like, options.stride, _NAME, notes, self.pairing)
        """Stands in for the rows, where there are none."""
        self._framings: dict[ImageShape, Framing] = {}

    def as_frames(self, frames: Any) -> np.ndarray:
        """Return one frame or several as a batch, or refuse them."""
        assert self._like.image is not None
        channels = self._like.image[2]
        try:
            array = np.asarray(frames)
        except ValueError:
            raise DataError("The frames differ in shape. Give frames of one size.") from None
        if channels == 1 and array.ndim in (2, 3) and array.shape[-1] != 1:
            array = array[..., None]
        if array.dtype != np.uint8 or array.ndim not in (3, 4) or array.shape[-1] != channels:
            raise DataError(
                f"The frames have the shape {np.shape(frames)} and the type {array.dtype}. Give "
                f"uint8 of the shape (height, width, {channels}), or several of those."
            )
        return array[None] if array.ndim == 3 else array

    def add_array(self, frame: Frame) -> None:
        """Take the next frame, as an array."""
        if (native := frame.shape) not in self._framings:
            framed = framing(native, self._options, self._like, _NAME, self._notes)
            check_model_takes(framed.image, self._like, _NAME)
            self._framings[native] = framed
        shape, region, is_cut = self._framings[native]
        # A copy, since a camera's driver reuses its buffer.
        self._add(np.array(resized(cut_to(None if is_cut else region, frame), shape)))

    def add_picture(self, picture: Image | None, time: float, step: float | None) -> None:
        """Take the next frame, as it was decoded."""
        if picture is None:
            self._notes.add_rows("Damaged frames, each taken to end a run", [self.pairing.frames])
            self._add(None, time, step)
            return
        if (native := (picture.height, picture.width, 3)) not in self._framings:
            self._framings[native] = frame_shape(
                native, _NAME, self._options, self._like, self._notes
            )
        shape, region, is_cut = self._framings[native]
        self._add(as_frame(picture, None if is_cut else region, shape), time, step)

    def finish(self) -> None:
        """Pass on all that can still be paired."""
        self._clock.end_run()
        self.pairing.pass_on()
        self.pairing.finish()

    def _add(self, frame: Frame | None, time: float = math.nan, step: float | None = None) -> None:
        row, nothing = np.array([self.pairing.frames]), np.zeros((1, 0))
        self.pairing.add_frame(frame, time, step)
        if not self.has_table:
            self._clock.add(Episode(nothing, nothing, "", _NAME, row, np.array([time])))
