"""Video files, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.container import InputContainer
from av.error import FFmpegError
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from jaxtyping import Float, Int
from PIL import Image

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.images.footage import Footage

# FFmpeg goes by content, not by name, and some of its formats are lists of other files and URLs.
_ONLY_THIS_FILE = {
    "format_whitelist": "mov,matroska,avi,gif,mpeg,mpegts,asf,flv,ogg",
    "protocol_whitelist": "none",
}
# Muxers disagree on whether the last frame and the delay of reordering count towards a duration.
_FRAMES_OF_SLACK = 3
_FRAMES_TO_JUDGE_BY = 30_000
# FFmpeg would otherwise wait for five seconds of a live stream before its first frame.
_PROBED_MICROSECONDS = 500_000
_GIF_TRAILER = b";"
_JOINABLE = ("mpeg", "mpegts")


def open_video(path: Path) -> Footage:
    """Return a video as footage.

    Packets are only listed, so even a long video is measured or refused quickly.
    """
    with _opened(path) as (container, stream):
        limits.check_source_frame((stream.height, stream.width), str(path))
        first = next(container.decode(stream), None)
        if first is None:
            raise _damaged(path, "no frame can be decoded")
        turns, pixel_aspect = _turns(first), stream.sample_aspect_ratio or 1
        height, width = first.height, max(round(first.width * pixel_aspect), 1)
        step = float(1 / stream.guessed_rate) if stream.guessed_rate else None
    with _opened(path) as (container, stream):
        times = _frame_times(container, stream, step or 0.0, path)
        # A cut copy may open with frames that lack what they refer to. AVI's times do not tell.
        if container.format.name != "avi" and first.pts is not None and times[-1] >= first.time:
            times = times[times >= first.time - 1e-6]
    if Image.Transpose.TRANSPOSE in turns:
        height, width = width, height
    pictures = partial(_pictures, path, turns)
    return Footage(str(path), len(times), (height, width, 3), pictures, times - times[0], step)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    try:
        # Given a name, FFmpeg would take whatever precedes a colon in it for a protocol.
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=_ONLY_THIS_FILE, metadata_errors="ignore") as box,
        ):
            streams = [
                stream
                for stream in box.streams.video
                if stream.codec_context and Disposition.attached_pic not in stream.disposition
            ]
            if not streams:
                raise _damaged(path, "it holds no moving pictures of a known kind")
            yield box, streams[0]
    except FFmpegError:
        raise _damaged(path, "it is damaged, cut short or of another kind") from None
    except OSError as error:
        raise _damaged(path, error.strerror or "it is damaged") from None


def _frame_times(
    container: InputContainer, stream: av.VideoStream, step: float, path: Path
) -> Float[np.ndarray, " frame"]:
    file, times, end = str(path), [], 0.0
    limits.check_frame_count(stream.frames, file)
    # AVI stores no times of display, and FFmpeg shortens its duration to fit a cut file.
    is_avi = container.format.name == "avi"
    promised = stream.frames * step if is_avi else (container.duration or 0) / av.time_base
    latest = -np.inf
    for packet in container.demux():
        ticks = packet.dts if is_avi or packet.pts is None else packet.pts
        if ticks is None or packet.time_base is None or not packet.size:
            continue
        if packet.is_corrupt:
            raise _damaged(path, "it is damaged or cut short")
        # The duration is that of the longest stream, which may be the sound.
        end = max(end, float((ticks + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index == stream.index and not packet.is_discard:
            # Streams can be joined end to end, and sorting would then shuffle their frames.
            if container.format.name in _JOINABLE and packet.dts is not None:
                if packet.dts < latest:
                    raise DataError(
                        f"In {path}, time runs backwards after {len(times):,} frames, so it holds "
                        "several recordings. Save each in a file of its own."
                    )
                latest = packet.dts
            times.append(float(ticks * packet.time_base))
            limits.check_frame_count(len(times), file)
            # Not every format states its frames, and listing a million takes seconds.
            if len(times) == _FRAMES_TO_JUDGE_BY and (lasting := max(times) - min(times)) > 0:
                limits.check_frame_count(int((len(times) - 1) * promised / lasting), file)
    if not times or end < promised - _FRAMES_OF_SLACK * max(step, end / len(times)):
        raise _damaged(path, f"it is cut short after {end:.4g} of {promised:.4g} s")
    if container.format.name == "gif" and _last_byte(path) != _GIF_TRAILER:
        raise _damaged(path, "it is cut short")
    return np.sort(times)


def _last_byte(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read()


def _turns(frame: av.VideoFrame) -> list[Image.Transpose]:
    """What the display matrix asks for. `frame.rotation` would take a mirror for a half turn."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return []
    x_to_x, x_to_y, _, y_to_x, y_to_y, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
    sideways = abs(x_to_y) > abs(x_to_x)
    needed = {
        Image.Transpose.TRANSPOSE: sideways,
        Image.Transpose.FLIP_LEFT_RIGHT: (y_to_x if sideways else x_to_x) < 0,
        Image.Transpose.FLIP_TOP_BOTTOM: (x_to_y if sideways else y_to_y) < 0,
    }
    return [turn for turn, is_needed in needed.items() if is_needed]


def _pictures(
    path: Path, turns: list[Image.Transpose], wanted: Int[np.ndarray, " wanted"]
) -> Iterator[Image.Image]:
    reformatter, done = VideoReformatter(), 0
    with _opened(path) as (container, stream):
        for position, frame in enumerate(container.decode(stream)):
            if frame.is_corrupt:
                raise _damaged(path, f"frame {position} is damaged")
            if position < wanted[done]:
                continue
            picture = Image.fromarray(reformatter.reformat(frame, format="rgb24").to_ndarray())
            for turn in turns:
                picture = picture.transpose(turn)
            yield picture
            if (done := done + 1) == len(wanted):
                return
    raise _damaged(path, "some of its frames cannot be decoded")


def pictures_at(
    path: Path, times: Float[np.ndarray, " wanted"], step: float
) -> Iterator[Image.Image]:
    """Yield the frames within half a step of these increasing times."""
    reformatter, done = VideoReformatter(), 0
    with _opened(path) as (container, stream):
        limits.check_source_frame((stream.height, stream.width), str(path))
        # This lands on the key frame before.
        container.seek(int(max(times[0] - step / 2, 0) * av.time_base))
        for frame in container.decode(stream):
            if frame.is_corrupt or frame.pts is None or frame.time > times[done] + step / 2:
                break
            while abs(frame.time - times[done]) <= step / 2:
                yield Image.fromarray(reformatter.reformat(frame, format="rgb24").to_ndarray())
                if (done := done + 1) == len(times):
                    return
    raise _damaged(path, f"it has no frame at {times[done]:.6g} s, where its data set has one")


class _Chunks:
    """Chunks are bytes that FFmpeg reads as a file. It would swallow what stops their source."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")
        self.stopped_by: BaseException | None = None

    def read(self, size: int) -> bytes:
        try:
            self._rest = self._rest or memoryview(next(self._chunks, b""))
        except (KeyboardInterrupt, DataError) as error:
            self.stopped_by, self._chunks = error, iter(())
        taken, self._rest = self._rest[:size], self._rest[size:]
        return bytes(taken)


def transported(
    chunks: Iterator[bytes], name: str
) -> Iterator[tuple[Image.Image | None, float, float | None]]:
    """Yield each picture of an MPEG-TS stream, or None if damaged, its time and the stated step."""
    source, reformatter, first, latest = _Chunks(chunks), VideoReformatter(), None, -np.inf
    options = {**_ONLY_THIS_FILE, "analyzeduration": str(_PROBED_MICROSECONDS)}
    try:
        with av.open(cast(Any, source), "r", format="mpegts", container_options=options) as box:
            assert isinstance(box, InputContainer)
            for stream in box.streams.video[:1]:
                step = float(1 / stream.guessed_rate) if stream.guessed_rate else None
                for frame in chain.from_iterable(map(_decoded, box.demux(stream))):
                    limits.check_source_frame((frame.height, frame.width), name)
                    # What was cut off by a stop is half a picture.
                    if source.stopped_by or frame.pts is None:
                        continue
                    if frame.time < latest:
                        raise DataError(f"In {name}, time runs backwards. Start watch again.")
                    first, latest = frame.time if first is None else first, frame.time
                    pixels = reformatter.reformat(frame, format="rgb24").to_ndarray()
                    yield (
                        None if frame.is_corrupt else Image.fromarray(pixels),
                        latest - first,
                        step,
                    )
    except FFmpegError:
        pass
    if source.stopped_by:
        raise source.stopped_by
    if first is None:
        raise DataError(f"{name} holds no MPEG-TS video. Write it with ffmpeg's -f mpegts.")


def _decoded(packet: av.Packet) -> list[Any]:
    """A packet that cannot be decoded is a lost frame, which the next one's time shows."""
    try:
        return packet.decode()
    except FFmpegError:
        return []


def _damaged(path: Path, reason: str) -> DataError:
    return DataError(
        f"{path} cannot be read as a video: {reason}. Copy it again, or convert it to MP4."
    )
