"""VCD and its baselines on images: a pretrained convolutional VAE, then trained with the prior."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from whyworld.core.mapped_memory import release
from whyworld.core.scaling import Scaling
from whyworld.core.settings import Effort
from whyworld.data.windows import Series, Windows
from whyworld.methods.images import with_image_codec
from whyworld.methods.stages import FitState
from whyworld.methods.vcd.settings import PublishedSettings
from whyworld.methods.vcd.shared import maximise_elbo
from whyworld.models.codecs.codec import IdentityCodec
from whyworld.models.codecs.convolutional import ConvolutionalCodec, ConvolutionalImageCodec
from whyworld.models.codecs.images.codec import pooled, some_frames
from whyworld.models.priors.gaussian import GaussianBelief
from whyworld.models.world_model import WorldModel
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend

_PRETRAINING_STEPS: dict[Effort, int] = {"quick": 300, "normal": 5000, "thorough": 30_000}
_JOINT_STEPS: dict[Effort, int] = {"quick": 20, "normal": 500, "thorough": 10_000}
_BATCH = 32
_SAMPLE = 256
_JOINT_WINDOW = 16
_PRETRAINING_RATE = 1e-3
_JOINT_RATE = 1e-4
# The published loss sums squared errors over 128 x 128 pixels from 0 to 1.
_PUBLISHED_SIDE = 128
_PUBLISHED_SD = 2**0.5


def pretrain_codec(state: FitState[None], settings: PublishedSettings) -> FitState[None]:
    """Train a convolutional VAE on single frames, and hand on its codes as columns.

    On fixed codes a step costs a hundredth as much, so the prior does its first learning there.
    """
    task, frames = state.task, _LazyFrames(state.task.video, settings)
    sample = np.stack(some_frames(task.frames, _SAMPLE, task.seed))
    codec = ConvolutionalCodec.create(
        pooled(sample, frames.side).mean(axis=0),
        settings.latents,
        settings.channels,
        key=jax.random.key(task.seed),
    )
    steps = settings.pretraining_steps or _PRETRAINING_STEPS[task.effort]
    codec = descend(
        codec,
        _PretrainingLoss(frames.sd),
        ShardedBatches.rows(
            len(frames.every), _BATCH, lambda rows: frames.pixels(frames.every[rows])
        ),
        Budget(steps, _PRETRAINING_RATE, settings.final_rate),
        label="Pretraining the codec",
        seed=task.seed,
    )
    image_codec = ConvolutionalImageCodec(task.frames[0].shape[1:], frames.side, codec)
    codes = zip(task.video, image_codec.encode_each(task.frames), strict=True)
    episodes = [episode._replace(values=values) for episode, values in codes]
    scaling = Scaling.none(settings.latents)
    task = replace(task, training=episodes, scaling=scaling, variables="columns")
    return FitState(task, None, episodes, image_codec)


def train_jointly(state: FitState[WorldModel], settings: PublishedSettings) -> FitState[WorldModel]:
    """Train the image codec and the prior together, on short windows of frames."""
    task, frames = state.task, _LazyFrames(state.task.video, settings)
    image_codec = cast(ConvolutionalImageCodec, state.image_codec)
    steps = _JOINT_STEPS[task.effort] if settings.joint_steps is None else settings.joint_steps
    short = {"window": min(settings.window, _JOINT_WINDOW), "batch": settings.batch or 1}
    model = maximise_elbo(
        WorldModel(image_codec.codec, state.learned.prior),
        frames.numbered,
        settings.model_copy(update={**short, "reconstruction_sd": frames.sd}),
        Budget(steps, _JOINT_RATE, settings.final_rate),
        label="Fitting the codec too",
        seed=task.seed,
        edge_penalty=getattr(settings, "edge_penalty", 0.0),
        target_penalty=getattr(settings, "target_penalty", 0.0),
        fill=frames.fill,
    )
    image_codec = eqx.tree_at(lambda outer: outer.codec, image_codec, model.codec)
    state = state.then(WorldModel(IdentityCodec(), model.prior))
    return with_image_codec(state, image_codec, "latent", standardise=False)


class _LazyFrames:
    """Frames stay on disk. Windows are drawn over their numbers, and then filled."""

    def __init__(self, episodes: Sequence[Series], settings: PublishedSettings) -> None:
        side = settings.pixels or (64 if jax.default_backend() == "cpu" else _PUBLISHED_SIDE)
        self._episodes, self.side = episodes, side
        self.numbered = [
            episode._replace(
                values=np.column_stack(np.broadcast_arrays(index, range(len(episode.values))))
            )
            for index, episode in enumerate(episodes)
        ]
        self.every = np.concatenate([episode.values for episode in self.numbered])
        self.shape = pooled(episodes[0].values[:1], side).shape[1:]
        self.sd = _PUBLISHED_SD * max(self.shape[:2]) / _PUBLISHED_SIDE

    def pixels(self, numbers: np.ndarray) -> np.ndarray:
        rows = np.empty((*numbers.shape[:-1], int(np.prod(self.shape))), np.float32)
        for at in np.ndindex(numbers.shape[:-1]):
            episode, time = numbers[at].astype(int)
            rows[at] = pooled(self._episodes[episode].values[time][None], self.side).ravel()
            release(self._episodes[episode].values)
        return rows

    def fill(self, windows: Windows) -> Windows:
        return windows._replace(values=self.pixels(windows.values), seen=windows.seen[..., :1])


class _PretrainingLoss(eqx.Module):
    sd: float

    def __call__(
        self, codec: ConvolutionalCodec, frames: Array, spent: Array, key: PRNGKeyArray
    ) -> Array:
        mean, variance = codec.encode(frames)
        z = GaussianBelief(mean, variance).sample(jax.random.normal(key, mean.shape))
        errors = jnp.sum((codec.decode(z) - frames) ** 2) / self.sd**2
        # Charged in full from the start, the KL term shuts every latent before small things show.
        weight = jnp.minimum(4 * spent, 1)
        return (errors + weight * jnp.sum(mean**2 + variance - jnp.log(variance))) / (2 * len(z))
