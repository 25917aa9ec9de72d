"""The step from a video to the table of codes that the later stages learn from."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float
from pydantic import Field

from whyworld.core.kinds import unwrapped
from whyworld.core.mapped_memory import release
from whyworld.core.progress import bar, showing
from whyworld.core.scaling import Scaling
from whyworld.core.settings import Settings, Variables
from whyworld.core.threads import side_by_side
from whyworld.data.long.columns import scaling_of
from whyworld.data.split import hold_out
from whyworld.methods.stages import FitState, Learned
from whyworld.models.camera.camera import Camera
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames
from whyworld.models.codecs.images.joint import JointCodec
from whyworld.models.codecs.images.projection import PCACodec
from whyworld.models.inference import encode
from whyworld.models.world_model import WorldModel

_FRAMES_WORTH_A_BAR = 20_000


class ProjectionSettings(Settings):
    """These settings say what a video's principal components are taken of."""

    histograms: bool = Field(
        default=False, description="images: read colour histograms too, to keep small things"
    )


def project_images(state: FitState[None], settings: Settings) -> FitState[None]:
    """Encode the video by principal component analysis, whose codes mix the variables."""
    kind = PCACodec
    if isinstance(settings, ProjectionSettings) and settings.histograms:
        from whyworld.models.codecs.images.histograms import HistogramCodec

        kind = HistogramCodec
    return with_image_codec(state, kind.of(state.task.frames, state.task.seed), "latent")


def with_image_codec(
    state: FitState[Learned],
    codec: AbstractImageCodec,
    variables: Variables,
    *,
    standardise: bool = True,
    codes: Sequence[Float[np.ndarray, "_frame value"]] | None = None,
) -> FitState[Learned]:
    """Return the state whose observations are the video's codes.

    With "columns", each code is a variable. Codes that a prior was trained on must keep their
    units, so they are not standardised. `codes` stand in for those that the codec would give.
    """
    task = state.task
    codes = codes or encode_episodes(codec, task.frames)
    scaling = scaling_of(codes, codec.periods) if standardise else Scaling.none(codes[0].shape[1])
    periods = scaling.periods_of(codec.periods)
    episodes = [
        episode._replace(values=unwrapped(scaling.standardise(values), periods))
        for episode, values in zip(task.video, codes, strict=True)
    ]
    training, held_out = hold_out(episodes, task.seed)
    task = replace(task, training=training, held_out=held_out, scaling=scaling, variables=variables)
    return FitState(replace(task, periods=periods), state.learned, episodes, codec)


def with_measurements(
    state: FitState[WorldModel],
    variables: tuple[str, ...],
    names: tuple[str, ...],
    measurements: Sequence[Float[np.ndarray, "_frame measurement"]],
) -> FitState[None]:
    """Return the state whose columns are the variables of a fitted video, and these others."""
    task, world, image_codec = state.task, state.learned, state.image_codec
    assert image_codec is not None
    is_latent, codes = (
        task.variables == "latent",
        np.array([task.scaling.centre, task.scaling.spread]),
    )
    codec = JointCodec(image_codec, world.codec if is_latent else None, codes, variables, names)
    own, added = (
        Scaling.none(len(variables)) if is_latent else task.scaling,
        scaling_of(measurements),
    )
    episodes = [
        episode._replace(values=np.hstack([episode.values, added.standardise(measured)]))
        for episode, measured in zip(encode(world, state.episodes), measurements, strict=True)
    ]
    training, held_out = hold_out(episodes, task.seed)
    scaling = Scaling(centre=own.centre + added.centre, spread=own.spread + added.spread)
    task = replace(task, training=training, held_out=held_out, scaling=scaling, variables="columns")
    return FitState(replace(task, periods=scaling.periods_of(codec.periods)), None, episodes, codec)


def encode_episodes(
    codec: AbstractImageCodec, episodes: Sequence[Frames]
) -> list[Float[np.ndarray, "_frame value"]]:
    """Return the codes of each episode, with a progress bar where there are many frames."""
    return _with_a_bar(codec.encode_each(episodes), episodes)


def encode_corrected(
    codec: AbstractImageCodec, camera: Camera, episodes: Sequence[Frames]
) -> list[list[Float[np.ndarray, "_frame _column"]]]:
    """Return each episode's codes once the camera is taken out, and how its picture changed."""
    encoder = codec.encoder()

    def read(frames: Frames) -> Float[np.ndarray, "frame column"]:
        corrector, parts = camera.corrector(), []
        for chunk in codec.chunks(len(frames)):
            corrected, changes = corrector.correct(frames[chunk])
            parts.append(np.hstack([encoder(corrected), changes]))
            release(frames)
        return np.concatenate(parts)

    found = _with_a_bar(side_by_side(read, episodes), episodes)
    parts = (np.split(columns, [len(codec.names)], axis=1) for columns in found)
    return [[codec.linked(values), changes] for values, changes in parts]


def _with_a_bar(results: Iterable[np.ndarray], episodes: Sequence[Frames]) -> list[np.ndarray]:
    frames, codes = sum(map(len, episodes)), []
    with showing(frames > _FRAMES_WORTH_A_BAR), bar("Reading frames", frames) as advance:
        for values in results:
            codes.append(values)
            advance(len(values))
    return codes
