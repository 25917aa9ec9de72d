"""What a camera does to a clip while the scene goes on as before."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8
from scipy import ndimage, signal

Clip = UInt8[np.ndarray, "time height width channel"]
Effect = Callable[[Clip, np.random.Generator], Clip]


def _rounded(pixels: np.ndarray) -> Clip:
    return np.rint(pixels).clip(0, 255).astype(np.uint8)


def _noise(clip: Clip, random: np.random.Generator) -> Clip:
    return _rounded(random.normal(clip, 5))


def _h264(clip: Clip, random: np.random.Generator) -> Clip:
    """x264 at its default quality, with colour at half the resolution."""
    import av

    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "clip.mkv")
        with av.open(path, "w") as file:
            stream = file.add_stream("libx264", 25, {"crf": "23", "threads": "1"})
            assert isinstance(stream, av.VideoStream)
            stream.height, stream.width = clip.shape[1:3]
            for frame in [*(av.VideoFrame.from_ndarray(pixels) for pixels in clip), None]:
                file.mux(stream.encode(frame))
        with av.open(path) as file:
            return np.stack([frame.to_rgb().to_ndarray() for frame in file.decode(video=0)]).astype(
                np.uint8
            )


def _drifting_light(clip: Clip, random: np.random.Generator) -> Clip:
    return _rounded((clip.T * np.geomspace(1, 1.03, len(clip))).T)


def _dimmer(clip: Clip, random: np.random.Generator) -> Clip:
    return _rounded(0.9 * clip)


def _displaced(clip: Clip, path: Float[np.ndarray, "time 2"]) -> Clip:
    frames = zip(clip.astype(np.float32), path, strict=True)
    return _rounded(
        np.stack([ndimage.shift(f, (*at, 0), order=1, mode="nearest") for f, at in frames])
    )


def _shake(clip: Clip, random: np.random.Generator) -> Clip:
    """A tripod that rings, by a pixel along each axis."""
    path = np.asarray(
        signal.lfilter([1], [1, -1.7, 0.8], random.normal(size=(len(clip), 2)), axis=0)
    )
    return _displaced(clip, path / path.std(axis=0))


def _moved(clip: Clip, random: np.random.Generator) -> Clip:
    """Whole pixels, which leave no blur to tell the move by."""
    return _displaced(clip, np.tile(random.choice([-2.0, 2.0], 2), (len(clip), 1)))


def _shadow(clip: Clip, random: np.random.Generator) -> Clip:
    """A soft band that takes a quarter of the light, and crosses the picture at any angle."""
    count, height, width, _ = clip.shape
    angle, (rows, columns) = random.uniform(0, 2 * np.pi), np.mgrid[:height, :width]
    across = np.cos(angle) * (columns / width - 0.5) + np.sin(angle) * (rows / height - 0.5)
    distances = across - np.linspace(-0.5, 0.5, count)[:, None, None]
    return _rounded(clip * (1 - 0.25 * np.exp(-0.5 * (distances / 0.1) ** 2))[..., None])


EFFECTS: dict[str, Effect] = {
    "as in training": lambda clip, random: clip,
    "noise": _noise,
    "H.264": _h264,
    "drifting light": _drifting_light,
    "dimmer": _dimmer,
    "shake": _shake,
    "moved": _moved,
    "shadow": _shadow,
}
