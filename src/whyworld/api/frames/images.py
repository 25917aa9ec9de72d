"""Recordings of images as the values of an image codec."""

from dataclasses import replace

import numpy as np

from whyworld.api.fitted import Fitted
from whyworld.core.schema import Schema
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.methods.images import encode_corrected, encode_episodes
from whyworld.models.camera.camera import Camera
from whyworld.models.codecs.images.codec import AbstractImageCodec


def as_seen(fitted: Fitted, data: Trajectories) -> Trajectories:
    """Return the data as a fitted model sees it: any video without its camera, and encoded."""
    return encode_images(fitted.image_codec, data, fitted.camera)


def encode_images(
    image_codec: AbstractImageCodec | None, data: Trajectories, camera: Camera | None = None
) -> Trajectories:
    """Return the data with each image replaced by its codec's values. Tables are left alone."""
    if image_codec is None:
        return data
    frames = [episode.observations for episode in data.episodes]
    if camera is None:
        codes = [(values, None) for values in encode_episodes(image_codec, frames)]
    else:
        codes = encode_corrected(image_codec, camera, frames)
    episodes = (
        with_codes(episode, values, picture)
        for episode, (values, picture) in zip(data.episodes, codes, strict=True)
    )
    return replace(data, episodes=tuple(episodes), schema=as_table(data.schema, image_codec))


def as_table(schema: Schema, image_codec: AbstractImageCodec) -> Schema:
    """Return the schema of a video once it is encoded."""
    encoded = {"observations": image_codec.names, "image": None, "measurements": ()}
    return schema.model_copy(update=encoded)


def with_codes(episode: Episode, codes: np.ndarray, picture: np.ndarray | None) -> Episode:
    """Return the episode with its frames' codes, whose last columns are its measurements."""
    if (measured := episode.measurements) is not None:
        codes = np.hstack([codes[:, : -measured.shape[1]], measured])
    return replace(episode, observations=codes, measurements=None, picture=picture)
