"""The step from a video to the table of codes that the later stages learn from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from whyworld.core.kinds import unwrapped
from whyworld.core.progress import bar, showing
from whyworld.core.scaling import Scaling
from whyworld.core.settings import Settings, Variables
from whyworld.data.long.columns import scaling_of
from whyworld.data.split import hold_out
from whyworld.methods.stages import FitState, Learned
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames
from whyworld.models.codecs.images.projection import PCACodec

_FRAMES_WORTH_A_BAR = 20_000


def project_images(state: FitState[None], settings: Settings) -> FitState[None]:
    """Encode the video by principal component analysis, whose codes mix the variables."""
    return with_image_codec(state, PCACodec.of(state.task.frames, state.task.seed), "latent")


def with_image_codec(
    state: FitState[Learned],
    codec: AbstractImageCodec,
    variables: Variables,
    *,
    standardise: bool = True,
) -> FitState[Learned]:
    """Return the state whose observations are the video's codes.

    With "columns", each code is a variable. Codes that a prior was trained on must keep their
    units, so they are not standardised.
    """
    task = state.task
    codes = encode_episodes(codec, task.frames)
    scaling = scaling_of(codes, codec.periods) if standardise else Scaling.none(codes[0].shape[1])
    periods = scaling.periods_of(codec.periods)
    episodes = [
        episode._replace(values=unwrapped(scaling.standardise(values), periods))
        for episode, values in zip(task.video, codes, strict=True)
    ]
    training, held_out = hold_out(episodes, task.seed)
    task = replace(task, training=training, held_out=held_out, scaling=scaling, variables=variables)
    return FitState(replace(task, periods=periods), state.learned, episodes, codec)


def encode_episodes(
    codec: AbstractImageCodec, episodes: Sequence[Frames]
) -> list[Float[np.ndarray, "_frame value"]]:
    """Return the codes of each episode, with a progress bar where there are many frames."""
    frames, codes = sum(map(len, episodes)), []
    with showing(frames > _FRAMES_WORTH_A_BAR), bar("Reading frames", frames) as advance:
        for values in codec.encode_each(episodes):
            codes.append(values)
            advance(len(values))
    return codes
