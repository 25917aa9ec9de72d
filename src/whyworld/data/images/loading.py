"""Decoding and resizing, which come last so that only the frames that are kept cost anything."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from PIL.Image import Image

from whyworld.core.progress import bar, showing
from whyworld.core.schema import ImageShape, Region
from whyworld.data.images.footage import Footage
from whyworld.data.images.frames import is_images
from whyworld.data.images.regions import cut_to
from whyworld.data.images.sizes import Frame, all_resized, resized
from whyworld.data.processes import current_group
from whyworld.data.recording import Recording
from whyworld.data.spool import Spool, check_room
from whyworld.data.trajectories import Episode

_FRAMES_WORTH_A_BAR = 2000
_FEWER_PIXELS = "keep less with --size, --stride or --rows"


def with_frames(recordings: Sequence[Recording], shape: ImageShape, spool: Spool) -> list[Episode]:
    """Return the episodes of all recordings, with frames of this shape."""
    count = sum(
        len(episode)
        for recording in recordings
        for episode in recording.episodes
        if episode.observations.shape[1:] != shape
    )
    check_room(count * math.prod(shape), "the data", _FEWER_PIXELS)
    episodes = []
    with showing(count > _FRAMES_WORTH_A_BAR), bar("Loading frames", count) as advance:

        def decode(recording: Recording, footage: Footage) -> np.ndarray:
            frames = _decoded(recording, footage, shape, advance)
            return spool.append(frames, (len(_rows(recording)), *shape), recording.file)

        jobs = [partial(decode, clip, clip.footage) for clip in recordings if clip.footage]
        shared = iter(current_group().share(jobs, spool))
        for recording in recordings:
            if recording.footage is not None:
                if (frames := next(shared)) is None:
                    frames = decode(recording, recording.footage)
                episodes += _in_episodes(recording, frames)
                continue
            for episode in recording.episodes:
                frames = all_resized(
                    cut_to(recording.crop, episode.observations), shape, spool, episode.file
                )
                advance(0 if frames is episode.observations else len(frames))
                episodes.append(replace(episode, observations=frames))
    return episodes


def with_resized_truth(
    truth: Mapping[str, np.ndarray], crop: Region | None, shape: ImageShape, spool: Spool
) -> dict[str, np.ndarray]:
    """Return the truth with its frames at this shape, since scores show them to a model."""
    return dict(truth) | {
        name: all_resized(cut_to(crop, frames), shape, spool, f"true_{name}")
        for name, frames in truth.items()
        if name.endswith("observations") and is_images(frames) and frames.shape[-1] == shape[2]
    }


def as_frame(picture: Image, crop: Region | None, shape: ImageShape) -> Frame:
    """Return a region of a decoded picture as a frame of this shape."""
    pixels = np.atleast_3d(np.asarray(picture.convert("L" if shape[2] == 1 else "RGB")))
    return resized(cut_to(crop, pixels), shape)


def _decoded(
    recording: Recording, footage: Footage, shape: ImageShape, advance: Callable[[int], object]
) -> Iterator[Frame]:
    wanted, repeats = np.unique(_rows(recording), return_counts=True)
    for picture, times in zip(footage.pictures(wanted), repeats.tolist(), strict=True):
        yield from [as_frame(picture, recording.crop, shape)] * times
        advance(times)


def _rows(recording: Recording) -> np.ndarray:
    return np.concatenate([episode.rows for episode in recording.episodes])


def _in_episodes(recording: Recording, frames: np.ndarray) -> list[Episode]:
    episodes = recording.episodes
    pieces = np.split(frames, np.cumsum([len(episode) for episode in episodes[:-1]], dtype=int))
    return [
        replace(episode, observations=piece)
        for episode, piece in zip(episodes, pieces, strict=True)
    ]
