"""Coordinates for the frames, and how many are needed, from what the past can predict.

A narrow autoencoder tears curved data apart, and spends its code on noise. So the encoder learns
instead to tell the true next frame from others (InfoNCE), against a Gaussian prediction.
"""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from scipy.linalg import eigh

from whyworld.methods.biscuit.settings import MOST_LATENTS
from whyworld.models.codecs.autoencoder import ResidualMLP
from whyworld.models.nn.networks import MLP, Dense
from whyworld.models.priors.interactions import count_waves, waves
from whyworld.training.loop import Budget
from whyworld.training.pairs import Pairs, PairSplit, affine, mapped, standardising, train

_FIRST_GUESS = 16
_SHRINKAGE = 1e-3
# Both were chosen by how well frames unlike the training ones are read, on tuning seeds of Voronoi.
_WEIGHT_DECAY = 1e-4
_REFINING = 2.5
_ROWS = 20_000
_WEAKEST_SIGNAL = 0.03
_OWN_SHARE = 0.7
_WIDTH = 64
_ACTION_WIDTH = 48
_FEW_COMPONENTS = 20
_FIRST_GAIN = 0.4
_USUAL_COUNT = 6


class _ContrastiveModel(eqx.Module):
    encoder: ResidualMLP
    """Its last output is free to say how rare a frame is."""
    past: MLP
    action: MLP
    """Scales what the past says, and adds to it."""
    head: Dense
    reading: Float[Array, "code code"]
    """The projection onto the coordinates that are in use. It is not trained."""
    octaves: int = eqx.field(static=True)

    @classmethod
    def create(cls, pairs: Pairs, size: int, width: int, octaves: int, seed: int) -> Self:
        random, features = np.random.default_rng(seed), count_waves(pairs.action, octaves)
        rank = pairs.after.shape[1]
        width = width if rank > _FEW_COMPONENTS else min(width, _WIDTH)
        network = MLP.drawn((rank, width, width, width, size + 1), random)
        # An encoder that starts out nearly straight ends up smoother, and more exact.
        gentle = Dense.drawn(rank, width, random, gain=_FIRST_GAIN)
        return cls(
            ResidualMLP(
                Dense.drawn(rank, size + 1, random, gain=0.5),
                MLP((gentle, *network.layers[1:]), smooth=True),
            ),
            MLP.drawn((size, _WIDTH, _WIDTH), random),
            MLP.drawn(
                (features, _ACTION_WIDTH, _ACTION_WIDTH, _WIDTH + size), random, last_gain=0.3
            ),
            Dense.drawn(_WIDTH, size, random, gain=0.1),
            jax.device_put(np.eye(size)),
            octaves,
        )

    def __call__(self, before: Array, after: Array, action: Array) -> tuple[Array, Array, Array]:
        """Return the next frame's code, its rarity, and the prediction."""
        earlier, later = jnp.split(self.encoder(jnp.concatenate([before, after])), 2)
        reading = jax.lax.stop_gradient(self.reading)
        hidden = jax.nn.silu(self.past(earlier[:, :-1]))
        gates, shift = jnp.split(self.action(waves(action, self.octaves)), [hidden.shape[1]], 1)
        prediction = self.head(2 * jax.nn.sigmoid(gates) * hidden) + shift
        return later[:, :-1] @ reading, later[:, -1], prediction


def _info_nce(model: _ContrastiveModel, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    code, rarity, prediction = model(*pairs)
    fits = prediction @ code.T + rarity - jnp.sum(code**2, axis=1) / 4
    size = jnp.sum(code**2 + prediction**2, axis=1)
    assert model.encoder.network is not None
    decay = _WEIGHT_DECAY * sum(jnp.sum(layer.weight**2) for layer in model.encoder.network.layers)
    return jnp.mean(jax.nn.logsumexp(fits, axis=1) - jnp.diag(fits) + _SHRINKAGE * size) + decay


def count_variables(sample: PairSplit, *, width: int, octaves: int, steps: int, seed: int) -> int:
    """Return how many directions of a briefly trained contrastive code are needed."""
    return _count(_fit_overcomplete(sample, None, width, octaves, steps, seed)[1], sample)


def _count(axes: np.ndarray, sample: PairSplit) -> int:
    """Where nothing can be predicted, the leading components stand in for variables."""
    return axes.shape[1] or min(sample.training.after.shape[1], _FIRST_GUESS)


def _fit_overcomplete(
    sample: PairSplit, latents: int | None, width: int, octaves: int, steps: int, seed: int
) -> tuple[_ContrastiveModel, Float[np.ndarray, "code latent"]]:
    """Return a first code with room to spare, and the directions in it that are needed."""
    rank = sample.training.after.shape[1]
    size = min(rank, latents + 4 if latents else _FIRST_GUESS)
    while True:
        model = _ContrastiveModel.create(sample.training, size, width, octaves, seed)
        budget = Budget(steps // 4, 2e-2, 0.3, "soap")
        model = train(model, _info_nce, sample, budget, label="Finding coordinates", seed=seed)
        axes = _needed_axes(model, sample, latents, steps // 6, seed)
        if latents or axes.shape[1] < size - 1 or size >= min(rank, MOST_LATENTS):
            return model, axes
        size = min(2 * size, rank, MOST_LATENTS)


def fit_contrastive_encoder(
    sample: PairSplit, *, latents: int | None, width: int, octaves: int, steps: int, seed: int
) -> ResidualMLP:
    """Train an encoder of the components in `sample` by InfoNCE, and whiten its codes."""
    model, axes = _fit_overcomplete(sample, latents, width, octaves, steps, seed)
    frames = sample.training.after[:_ROWS]
    count, rank = _count(axes, sample), frames.shape[1]
    if count == rank or not axes.shape[1]:
        return ResidualMLP(standardising(frames, np.eye(rank, count)), None)

    code = mapped(model, *sample.training.take(slice(_ROWS)))[0]
    # What the axes say of the whole code stands in for it, so the predictions stay nearly right.
    reading = axes @ np.linalg.lstsq(code @ axes - (code @ axes).mean(axis=0), code)[0]
    model = eqx.tree_at(lambda m: m.reading, model, jax.device_put(reading))
    steps = sample.afforded(round(_REFINING * steps * np.clip(count / _USUAL_COUNT, 1, 2)))
    budget = Budget(steps, 1.5e-2, 0.005, "soap")
    model = train(model, _info_nce, sample, budget, label="Refining them", seed=seed + 1)
    encoder = _then(model.encoder, affine(np.vstack([axes, np.zeros(count)]), np.zeros(count)))
    codes = mapped(encoder, frames)
    return _then(encoder, standardising(codes, np.linalg.eigh(np.atleast_2d(np.cov(codes.T)))[1]))


def _then(encoder: ResidualMLP, after: Dense) -> ResidualMLP:
    """Compose on the host, where nothing has to be compiled."""
    return jax.device_put(ResidualMLP.then(*jax.device_get((encoder, after))))


def _needed_axes(
    model: _ContrastiveModel, sample: PairSplit, latents: int | None, steps: int, seed: int
) -> Float[np.ndarray, "code latent"]:
    """Return the directions that the past predicts, but for those that are functions of others."""
    code, _, prediction = mapped(model, *sample.held_out.take(slice(_ROWS)))
    code, prediction = (
        (values - values.mean(axis=0)).astype(float) for values in (code, prediction)
    )
    spread, foreseen = code.T @ code / len(code), prediction.T @ prediction / len(code)
    # By how much each direction matters to the loss. Mere functions of others can be predicted too.
    axes = eigh(spread @ foreseen @ spread, _steadied(spread))[1][:, ::-1]
    if latents:
        return axes[:, :latents]
    cross = prediction.T @ code @ axes / len(code)
    shares = np.sum(cross * np.linalg.solve(_steadied(foreseen), cross), axis=0)
    count = int(np.cumprod(shares > max(_WEAKEST_SIGNAL, 6 * len(shares) / len(code))).sum())
    if count < 2:
        return axes[:, :count]
    # A true variable has noise of its own, which no other can explain.
    seen, unseen = (mapped(model, *part.take(slice(2 * _ROWS)))[0] @ axes for part in sample)
    needed = _unexplained(seen, unseen, _OWN_SHARE * (1 - shares), count, steps, seed)
    return axes[:, needed]


def _steadied(covariance: np.ndarray) -> np.ndarray:
    """Add a ridge, so that directions which hardly vary cannot pass for predictable ones."""
    return covariance + (1e-4 * np.trace(covariance) + 1e-12) * np.eye(len(covariance))


def _imputation_loss(network: MLP, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    code = pairs.after
    cuts, drops = jnp.split(jax.random.uniform(key, (len(code), 1 + code.shape[1])), [1], axis=1)
    shown = (jnp.arange(code.shape[1]) < (1 + pairs.action * cuts) // 1) & (drops > 0.03)
    return jnp.mean((network(jnp.hstack([code * shown, shown])) - code) ** 2 * ~shown)


def _unexplained(
    seen: Float[np.ndarray, "row code"],
    unseen: Float[np.ndarray, "other code"],
    least: Float[np.ndarray, " code"],
    count: int,
    steps: int,
    seed: int,
) -> Bool[np.ndarray, " code"]:
    """Flag those of the first `count` axes of which earlier ones leave `least` variance open."""
    size, centre = seen.shape[1], seen.mean(axis=0)
    seen, unseen = (
        np.float32(codes - centre) * (np.arange(size) < count) for codes in (seen, unseen)
    )
    examples = (
        Pairs(codes, codes, np.full((len(codes), 1), count - 1, np.float32))
        for codes in (seen, unseen)
    )
    network = MLP.drawn((2 * size, _WIDTH, _WIDTH, size), np.random.default_rng(seed))
    budget = Budget(steps, 2e-2, 0.01, "soap")
    network = train(
        network, _imputation_loss, PairSplit(*examples), budget, label="Counting them", seed=seed
    )
    kept = np.arange(size) == 0
    for axis in range(1, count):
        guesses = mapped(network, np.hstack([unseen * kept, kept + 0 * unseen]))
        kept[axis] = np.mean((guesses[:, axis] - unseen[:, axis]) ** 2) > least[axis]
    return kept
