"""Recordings of images as the values of an image codec."""

from dataclasses import replace

from whyworld.api.fitted import Fitted
from whyworld.data.trajectories import Trajectories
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
        replace(episode, observations=values, picture=picture)
        for episode, (values, picture) in zip(data.episodes, codes, strict=True)
    )
    schema = data.schema.model_copy(update={"observations": image_codec.names, "image": None})
    return replace(data, episodes=tuple(episodes), schema=schema)
