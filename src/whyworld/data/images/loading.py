"""Decoding and resizing, which come last so that only the frames that are kept cost anything."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from whyworld.core.progress import bar, showing
from whyworld.core.schema import ImageShape
from whyworld.data.images.footage import Footage
from whyworld.data.images.frames import is_images
from whyworld.data.images.sizes import Frame, all_resized, resized
from whyworld.data.long.cache import Shard
from whyworld.data.long.shares import Part, sharing
from whyworld.data.recording import Recording
from whyworld.data.spool import Spool, check_room
from whyworld.data.trajectories import Episode

LARGE_BYTES = 2**28
_SHARD_BYTES = 2**24
_FRAMES_WORTH_A_BAR = 2000
_FEWER_PIXELS = "keep less with --size, --stride or --rows"


def with_frames(recordings: Sequence[Recording], shape: ImageShape, spool: Spool) -> list[Episode]:
    """The episodes of all recordings, with frames of this shape."""
    count = sum(
        len(episode)
        for recording in recordings
        for episode in recording.episodes
        if episode.observations.shape[1:] != shape
    )
    check_room(count * math.prod(shape), "the data", _FEWER_PIXELS)
    episodes = []
    with (
        sharing(count * math.prod(shape) >= LARGE_BYTES) as shares,
        showing(count > _FRAMES_WORTH_A_BAR),
        bar("Loading frames", count) as advance,
    ):
        parts = {
            turn: _part(turn, one, one.footage, shape, advance)
            for turn, one in enumerate(recordings)
            if shares and one.footage and one.footage.sources
        }
        if shares is not None:
            shares.prepare(parts.values())
        for turn, recording in enumerate(recordings):
            if recording.footage is not None:
                if shares is not None and turn in parts:
                    entry = shares.fetch(parts[turn])
                    frames = map(entry.array, range(len(entry.facts)))
                else:
                    frames = _decoded(recording, recording.footage, shape, advance)
                size = len(_rows(recording)), *shape
                episodes += _in_episodes(recording, spool.append(frames, size, recording.file))
                continue
            for episode in recording.episodes:
                frames = all_resized(episode.observations, shape, spool, episode.file)
                advance(0 if frames is episode.observations else len(frames))
                episodes.append(replace(episode, observations=frames))
    return episodes


def with_resized_truth(
    truth: Mapping[str, np.ndarray], shape: ImageShape, spool: Spool
) -> dict[str, np.ndarray]:
    """Scores show the truth's frames to the model, so they have the size of the others."""
    return dict(truth) | {
        name: all_resized(frames, shape, spool, f"true_{name}")
        for name, frames in truth.items()
        if name.endswith("observations") and is_images(frames) and frames.shape[-1] == shape[2]
    }


def _decoded(
    recording: Recording, footage: Footage, shape: ImageShape, advance: Callable[[int], object]
) -> Iterator[Frame]:
    wanted, repeats = np.unique(_rows(recording), return_counts=True)
    for picture, times in zip(footage.pictures(wanted), repeats.tolist(), strict=True):
        picture = picture.convert("L" if shape[2] == 1 else "RGB")
        yield from [resized(np.atleast_3d(np.asarray(picture)), shape)] * times
        advance(times)


def _rows(recording: Recording) -> np.ndarray:
    return np.concatenate([episode.rows for episode in recording.episodes])


def _part(
    turn: int,
    recording: Recording,
    footage: Footage,
    shape: ImageShape,
    advance: Callable[[int], object],
) -> Part:
    def convert() -> Iterator[Shard]:
        frames = _decoded(recording, footage, shape, advance)
        while few := list(islice(frames, max(_SHARD_BYTES // math.prod(shape), 1))):
            yield None, np.stack(few)

    wanted = hashlib.sha256(_rows(recording).tobytes()).hexdigest()
    return Part(turn, footage.sources, (shape, wanted), convert)


def _in_episodes(recording: Recording, frames: np.ndarray) -> list[Episode]:
    episodes = recording.episodes
    pieces = np.split(frames, np.cumsum([len(episode) for episode in episodes[:-1]], dtype=int))
    return [replace(one, observations=own) for one, own in zip(episodes, pieces, strict=True)]
