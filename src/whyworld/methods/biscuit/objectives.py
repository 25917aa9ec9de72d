"""BISCUIT's published objectives, on pairs of principal components or of codes."""

from typing import Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from whyworld.methods.biscuit.disentangling import flowed
from whyworld.models.codecs.autoencoder import ResidualMLP
from whyworld.models.nn.flows import Flow
from whyworld.training.pairs import Pairs, mapped

_CODE_NOISE = 0.05
_CODE_DECAY = 1e-5
_LOG_SCALES = -5.0, 1.0
_LEAST_SIGNAL = 0.5


class PairPrior(Protocol):
    """A pair prior is a density of the next latents, given the last ones and the action."""

    def cost(
        self, before: Array, after: Array, action: Array, spent: Array, key: PRNGKeyArray
    ) -> Float[Array, ""]:
        """Return the mean negative log density of the later latents, with any penalties."""
        ...


class FlowModel(eqx.Module):
    """A flow model is a prior on a normalising flow of the codes."""

    flow: Flow | None
    prior: PairPrior

    def variables(self, codes: Float[Array, "row code"]) -> Float[Array, "row latent"]:
        """Return the latents of these codes."""
        return flowed(self.flow, codes)[0]

    def cost(self, codes: Pairs, spent: Array, key: PRNGKeyArray) -> Float[Array, ""]:
        """Return the mean negative log density of the later codes, by change of variables."""
        z, growth = flowed(self.flow, jnp.concatenate([codes.before, codes.after]))
        before, after = jnp.split(z, 2)
        cost = self.prior.cost(before, after, codes.action, spent, key)
        return cost - growth[codes.size :].mean()


def flow_loss(model: FlowModel, codes: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    """Return the model's cost on codes with the noise that the autoencoder was trained with."""
    noise_key, prior_key = jax.random.split(key)
    noise = _CODE_NOISE * jax.random.normal(noise_key, (2, *codes.after.shape))
    noisy = Pairs(codes.before + noise[0], codes.after + noise[1], codes.action)
    return model.cost(noisy, spent, prior_key)


class ComponentAutoencoder(eqx.Module):
    """This autoencoder works on the principal components of frames."""

    encoder: ResidualMLP
    decoder: ResidualMLP
    sizes: Float[Array, " component"]
    """What an error in each component weighs. It is not trained."""

    def errors(self, codes: Array, frames: Array) -> Float[Array, "pair component"]:
        """Return the weighted squared errors of decoding these codes."""
        return (jax.lax.stop_gradient(self.sizes) * (self.decoder(codes) - frames)) ** 2


def compression_loss(
    model: ComponentAutoencoder, pairs: Pairs, spent: Array, key: PRNGKeyArray
) -> Array:
    """Return the relative error of decoding noisy codes, with a penalty on their size."""
    codes = model.encoder(jnp.asarray(pairs.after))
    errors = model.errors(codes + _CODE_NOISE * jax.random.normal(key, codes.shape), pairs.after)
    whole = jnp.sum(jax.lax.stop_gradient(model.sizes * pairs.after) ** 2)
    return errors.sum() / whole + _CODE_DECAY * jnp.mean(codes**2)


class FlowVAE(eqx.Module):
    """This variational autoencoder has a flow model as its prior."""

    compressor: ComponentAutoencoder
    """Its encoder gives the posterior's means, then its scales before they are bounded."""
    causal: FlowModel

    def posterior(self, frames: Array) -> tuple[Array, Array]:
        """Return the posterior's means and log scales."""
        mean, raw = jnp.split(self.compressor.encoder(frames), 2, axis=-1)
        lowest, highest = _LOG_SCALES
        return mean, lowest + (highest - lowest) * jax.nn.sigmoid(raw)

    def informative(self, frames: Float[np.ndarray, "row component"]) -> Bool[np.ndarray, " code"]:
        """Flag the latents that vary with the frame, and not only with the posterior's noise."""
        mean, log_scale = mapped(self.posterior, frames)
        noise = np.exp(log_scale) * np.random.default_rng(0).standard_normal(mean.shape, np.float32)
        clean, noisy = (mapped(self.causal.flow, codes)[0] for codes in (mean, mean + noise))  # pyright: ignore[reportArgumentType]
        signal = 1 - np.mean((noisy - clean) ** 2, axis=0) / noisy.var(axis=0)
        return signal >= min(_LEAST_SIGNAL, signal.max())


def negative_elbo(model: FlowVAE, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    """Return the later frame's negative ELBO, given the earlier one's posterior mean."""
    noise_key, prior_key = jax.random.split(key)
    means, log_scales = model.posterior(jnp.concatenate([pairs.before, pairs.after]))
    (before, mean), log_scale = jnp.split(means, 2), log_scales[pairs.size :]
    after = mean + jnp.exp(log_scale) * jax.random.normal(noise_key, mean.shape)
    codec_cost = model.compressor.errors(after, pairs.after).sum(axis=1) / 2 - log_scale.sum(axis=1)
    return codec_cost.mean() + model.causal.cost(
        Pairs(before, after, pairs.action), spent, prior_key
    )
