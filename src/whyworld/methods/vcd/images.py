"""VCD and its baselines on images: a pretrained VAE, which is then trained with the prior."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.core.mapped_memory import release
from whyworld.core.scaling import Scaling
from whyworld.core.settings import Effort
from whyworld.data.windows import Series, Windows
from whyworld.methods.images import with_image_codec
from whyworld.methods.stages import FitState
from whyworld.methods.vcd.settings import PublishedSettings
from whyworld.methods.vcd.shared import maximise_elbo
from whyworld.models.codecs.broadcast import BroadcastCodec
from whyworld.models.codecs.codec import IdentityCodec
from whyworld.models.codecs.convolutional import ConvolutionalImageCodec
from whyworld.models.codecs.images.codec import pooled, some_frames
from whyworld.models.codecs.variational import VariationalCodec
from whyworld.models.priors.gaussian import GaussianBelief
from whyworld.models.world_model import WorldModel
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend
from whyworld.training.pairs import affine

_PRETRAINING_STEPS: dict[Effort, int] = {"quick": 1500, "normal": 6000, "thorough": 30_000}
_JOINT_STEPS: dict[Effort, int] = {"quick": 20, "normal": 500, "thorough": 10_000}
# On a CPU, more steps of few frames gain more than fewer steps of many.
_BATCH = 16
_SAMPLE = 256
_JOINT_WINDOW = 16
_JOINT_RATE = 1e-4
# The published loss sums squared errors over 128 x 128 pixels from 0 to 1.
_PUBLISHED_SIDE = 128
_PUBLISHED_SD = 2**0.5
# A thing that is drawn in the wrong place is pulled only by the pixels that it overlaps. So errors
# are blurred at first by this share of the side, and ever less until this share of the steps.
_FIRST_BLUR, _BLURRED_UNTIL = 0.1, 0.5
# In pixels. A neighbour then weighs under half a per cent.
_LEAST_BLUR = 0.3


def pretrain_codec(state: FitState[None], settings: PublishedSettings) -> FitState[None]:
    """Train a VAE on single frames, and hand on its codes as mixed columns.

    On fixed codes a step costs far less, so the prior does its first learning there, together
    with an affine map from the codes to the latents.
    """
    task, frames = state.task, _LazyFrames(state.task.video, settings)
    sample = pooled(np.stack(some_frames(task.frames, _SAMPLE, task.seed)), frames.side)
    codec = BroadcastCodec.create(
        sample.mean(axis=0), settings.latents, settings.channels, key=jax.random.key(task.seed)
    )
    steps = settings.pretraining_steps or _PRETRAINING_STEPS[task.effort]
    codec = descend(
        codec,
        _PretrainingLoss(frames.sd),
        ShardedBatches.rows(
            len(frames.every), _BATCH, lambda rows: frames.pixels(frames.every[rows])
        ),
        settings.fit_budget(task)._replace(steps=steps),
        label="Pretraining the codec",
        seed=task.seed,
    )
    codec = _isometric(codec, jnp.asarray(sample.reshape(len(sample), -1)))
    image_codec = ConvolutionalImageCodec(task.frames[0].shape[1:], frames.side, codec)
    codes = zip(task.video, image_codec.encode_each(task.frames), strict=True)
    episodes = [episode._replace(values=values) for episode, values in codes]
    scaling = Scaling.none(settings.latents)
    task = replace(task, training=episodes, scaling=scaling, variables="latent")
    return FitState(task, None, episodes, image_codec)


def _isometric(codec: BroadcastCodec, frames: Float[Array, "frame pixel"]) -> BroadcastCodec:
    """Return the codec whose codes are centred, and as far apart as their pictures, at mean sd 1.

    Squared errors in such codes are, to second order, those in the pixels. A direction that the
    decoder ignores then weighs nothing, however much it varies.
    """
    codes, metric = (np.asarray(part, np.float64) for part in _codes_and_metric(codec, frames))
    weights, axes = np.linalg.eigh(metric)
    into = axes * np.sqrt(weights.clip(np.finfo(np.float32).eps * weights.max())) @ axes.T
    into /= np.sqrt(np.var(codes @ into, axis=0).mean()) or 1
    centre = codes.mean(axis=0)
    back = affine(np.linalg.pinv(into), centre)
    return codec.recoded(affine(into, -centre @ into), back, codec.log_variance)


@eqx.filter_jit
def _codes_and_metric(
    codec: BroadcastCodec, frames: Float[Array, "frame pixel"]
) -> tuple[Float[Array, "frame latent"], Float[Array, "latent latent"]]:
    """Return the codes, and the decoder's mean Gauss-Newton matrix at them."""

    def metric(z: Float[Array, " latent"]) -> Float[Array, "latent latent"]:
        slopes = jax.jacfwd(codec.decode)(z)
        return slopes.T @ slopes

    codes = codec.encode(frames).mean
    return codes, jax.lax.map(metric, codes).mean(axis=0)


def train_jointly(state: FitState[WorldModel], settings: PublishedSettings) -> FitState[WorldModel]:
    """Train the image codec and the prior together, on short windows of frames."""
    task, frames = state.task, _LazyFrames(state.task.video, settings)
    image_codec = cast(ConvolutionalImageCodec, state.image_codec)
    inner = cast(VariationalCodec, state.learned.codec)
    (into,), (back,) = inner.encoder.layers, inner.decoder.layers
    codec = cast(BroadcastCodec, image_codec.codec).recoded(into, back, inner.log_variance)
    steps = _JOINT_STEPS[task.effort] if settings.joint_steps is None else settings.joint_steps
    short = {"window": min(settings.window, _JOINT_WINDOW), "batch": settings.batch or 1}
    model = maximise_elbo(
        WorldModel(codec, state.learned.prior),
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
    """This loss is the negative ELBO of single frames, from coarse to fine."""

    sd: float

    def __call__(
        self, codec: BroadcastCodec, frames: Array, spent: Array, key: PRNGKeyArray
    ) -> Array:
        mean, variance = codec.encode(frames)
        z = GaussianBelief(mean, variance).sample(jax.random.normal(key, mean.shape))
        height, width, colours = codec.centre.shape
        left = jnp.maximum(1 - spent / _BLURRED_UNTIL, 0)
        blur = _LEAST_BLUR + left * _FIRST_BLUR * max(height, width)
        errors = (codec.decode(z) - frames).reshape(len(z), height, -1)
        across = jnp.kron(_blurring(width, blur), np.eye(colours, dtype=np.float32))
        errors = jnp.einsum("ij,bjk->bik", _blurring(height, blur), errors) @ across
        divergence = jnp.sum(mean**2 + variance - jnp.log(variance))
        return (jnp.sum(errors**2) / self.sd**2 + divergence) / (2 * len(z))


def _blurring(size: int, sd: Float[Array, ""]) -> Float[Array, "size size"]:
    """Return a Gaussian blur under which white noise keeps its size.

    Broad errors then weigh more, which keeps the KL term from shutting latents early.
    """
    kernel = jnp.exp(-0.5 * (np.subtract.outer(*[np.arange(size, dtype=np.float32)] * 2) / sd) ** 2)
    return kernel / jnp.linalg.norm(kernel[size // 2])
