"""Learning a video's usual picture, and measuring what a change of it does to the variables."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float
from PIL import Image

from whyworld.core.kinds import shortest
from whyworld.core.mapped_memory import release
from whyworld.models.camera.background import Background
from whyworld.models.camera.camera import Camera
from whyworld.models.camera.correction import Corrector, Frames
from whyworld.models.camera.filters import lanczos, shifted
from whyworld.models.camera.usual import LEAST_SHIFT, Usual, excess
from whyworld.models.inference import variable_periods
from whyworld.models.world_model import WorldModel

Reading = Callable[[Frames], Float[np.ndarray, "frame value"]]

_SAMPLE, _SAMPLE_CELLS = 256, 30_000_000
_TRIED = 64
# Everyday sizes. The errors of others are scaled from theirs.
_GAIN, _SHADE, _NOISE, _JPEG_QUALITY = 0.85, 0.8, 4.0, 50
_SHIFT = (2.0, -2.0)


def learn_camera(episodes: Sequence[Frames], read: Reading, world: WorldModel, seed: int) -> Camera:
    """Return the camera of these episodes, whose codes `read` gives in standard units."""
    frames = _spread_frames(episodes, seed)
    background = Background.of(frames)
    is_seen, is_sure = _shows_shifts(background, frames[:: -(-len(frames) // _TRIED)])
    if not is_seen:
        background = replace(background, landmarks=np.zeros_like(background.landmarks))
    appearances = [background.appearance(f.astype(np.float32), np.zeros(2)) for f in frames]
    usual, frames = Usual.of(appearances), frames[:: -(-len(frames) // _TRIED)]
    codes, sizes, errors = read(frames), [], []
    clean, periods = world.codec.encode_frames(codes), variable_periods(world)
    for size, altered in _trials(frames, background, usual, np.random.default_rng(seed)):
        gaps = np.abs(shortest(world.codec.encode_frames(read(altered)) - clean, periods))
        sizes.append(size)
        errors.append([*map(_usual_size, gaps.T)])
    slopes = None
    if not is_sure:
        moved = (
            _rounded([shifted(f.astype(np.float32), step) for f in frames]) for step in np.eye(2)
        )
        slopes = np.array([np.median(np.nan_to_num(read(some) - codes), axis=0) for some in moved])
    return Camera(background, usual, np.array(sizes), np.array(errors), slopes)


def _shows_shifts(background: Background, frames: Frames) -> tuple[bool, bool]:
    """Return whether most frames show a tried shift at all, and surely in both directions."""
    moved = (shifted(frame.astype(np.float32), np.array(_SHIFT)) for frame in frames)
    found = [background.appearance(picture, np.zeros(2)).shift for picture in moved]
    # A straight line shows half of a diagonal shift, on average. A quarter is allowed for.
    least = np.dot(_SHIFT, _SHIFT) / 4
    is_seen = [shift.pixels @ _SHIFT > least for shift in found]
    is_sure = np.logical_and(is_seen, [s.is_whole and s.error < LEAST_SHIFT for s in found])
    return bool(np.mean(is_seen) > 0.5), bool(np.mean(is_sure) > 0.5)


def _usual_size(errors: Float[np.ndarray, " frame"]) -> float:
    """Return the winsorised mean. A rare misreading is a glitch, which the tests discount too."""
    known = errors[np.isfinite(errors)]
    return float(np.minimum(known, np.quantile(known, 0.9)).mean()) if len(known) else 0.0


def _spread_frames(episodes: Sequence[Frames], seed: int) -> Frames:
    """Return a sample of the frames, in order of time."""
    ends = np.cumsum([len(episode) for episode in episodes])
    count = min(_SAMPLE, max(_SAMPLE_CELLS // episodes[0][0].size, 16), ends[-1])
    picks = np.sort(np.random.default_rng(seed).choice(ends[-1], count, replace=False))
    frames = np.empty((count, *episodes[0].shape[1:]), np.uint8)
    for at, owner in enumerate(np.searchsorted(ends, picks, "right")):
        frames[at] = episodes[owner][picks[at] - ends[owner]]
        release(episodes[owner])
    return frames


def _trials(
    frames: Frames, background: Background, usual: Usual, random: np.random.Generator
) -> Iterator[tuple[float, Frames]]:
    """Yield the size of each of the `Changes` in turn, and the frames that it leaves."""
    pictures, (count, height, width, _) = frames.astype(np.float32), frames.shape

    def corrected(altered: np.ndarray) -> Frames:
        return Corrector(background, usual).correct(_rounded(altered))[0]

    places = np.dstack(np.meshgrid(np.linspace(0, 1, width), np.linspace(0, 1, height)))
    distances = np.linalg.norm(places - random.random((count, 1, 1, 2)), axis=-1, keepdims=True)
    shades = (1 - (1 - _SHADE) * np.exp(-((4 * distances) ** 2))).astype(np.float32)
    # There and back by half a pixel, which blurs most.
    half = np.full(2, 0.5)
    blurred = _rounded([shifted(shifted(picture, half), -half, lanczos) for picture in pictures])
    compressed = np.array([*map(_compressed, frames)], np.float32)
    mottle = np.mean([background.appearance(one, np.zeros(2)).mottle for one in compressed[::8]])

    yield -np.log(_GAIN), corrected(_GAIN * pictures)
    yield -np.log(_SHADE), corrected(shades * pictures)
    yield np.hypot(*_SHIFT), corrected(np.array([shifted(p, np.array(_SHIFT)) for p in pictures]))
    yield _NOISE, corrected(pictures + _NOISE * random.standard_normal(frames.shape, np.float32))
    yield max(excess(float(mottle), usual.mottle, 0), 1), corrected(compressed)
    yield 1.0, blurred
    yield abs(_SHIFT[0]), _rounded([*map(shifted, pictures, random.choice(_SHIFT, (count, 2)))])


def _rounded(pictures: np.ndarray | list[np.ndarray]) -> Frames:
    return np.rint(pictures).clip(0, 255).astype(np.uint8)


def _compressed(frame: np.ndarray) -> np.ndarray:
    """Return a frame after JPEG, which quantises blocks and halves colour as video codecs do."""
    planes = []
    for plane in [frame] if frame.shape[-1] == 3 else np.moveaxis(frame, -1, 0):
        Image.fromarray(plane).save(file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
        planes.append(np.asarray(Image.open(file)))
    return np.dstack(planes)
