"""The variational codec of VCD and RSSM for vector observations (VCD, Appendix B.2)."""

import math
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from whyworld.models.codecs.codec import AbstractCodec, Code, LinearCodec
from whyworld.models.nn.networks import MLP, Dense

_WIDTHS = (64, 64)


class VariationalCodec(AbstractCodec, eqx.Module):
    """A variational codec has an MLP each way, and a learned variance per latent."""

    encoder: MLP
    decoder: MLP
    log_variance: Float[Array, " latent"]
    linear: LinearCodec | None
    """A path beside each MLP, which carries a warm start."""

    @classmethod
    def create(
        cls,
        observations: int,
        latents: int,
        variance: float,
        *,
        key: PRNGKeyArray,
        widths: tuple[int, ...] = _WIDTHS,
    ) -> Self:
        """Return a codec with random weights, whose codes start with this variance."""
        encoder_key, decoder_key = jax.random.split(key)
        return cls(
            MLP.create((observations, *widths, latents), key=encoder_key),
            MLP.create((latents, *widths, observations), key=decoder_key),
            jnp.full(latents, math.log(variance), jnp.float32),
            None,
        )

    @classmethod
    def around(cls, linear: LinearCodec, variance: float, *, key: PRNGKeyArray) -> Self:
        """Return a codec that starts out as `linear`, and is free to leave it."""
        observations, latents = linear.unmixing.shape
        cold = cls.create(observations, latents, variance, key=key)
        return cls(_silenced(cold.encoder), _silenced(cold.decoder), cold.log_variance, linear)

    @classmethod
    def of_linear(cls, linear: LinearCodec, variance: float) -> Self:
        """Return a codec with no hidden layers, which starts out as `linear`."""
        encoder, decoder = (
            MLP((Dense(jnp.asarray(weight), jnp.zeros(weight.shape[1])),))
            for weight in (linear.unmixing, linear.mixing)
        )
        log_variance = jnp.full(len(linear.mixing), math.log(variance), jnp.float32)
        return cls(encoder, decoder, log_variance, None)

    def restricted(self, kept: Int[np.ndarray, " kept"]) -> Self:
        """Return a cold codec with these latents alone, which takes the others to be 0."""
        assert self.linear is None
        (*inner, last), (first, *outer) = self.encoder.layers, self.decoder.layers
        encoder = MLP((*inner, Dense(last.weight[:, kept], last.bias[kept])))
        decoder = MLP((Dense(first.weight[kept], first.bias), *outer))
        return type(self)(encoder, decoder, self.log_variance[kept], None)

    def encode(self, frame: Float[Array, "*batch observation"]) -> Code:
        mean = self.encoder(frame)
        if self.linear is not None:
            mean += self.linear.encode(frame).mean
        return Code(mean, jnp.broadcast_to(jnp.exp(self.log_variance), mean.shape))

    def decode(self, z: Float[Array, "*batch latent"]) -> Float[Array, "*batch observation"]:
        frame = self.decoder(z)
        return frame if self.linear is None else frame + self.linear.decode(z)


def _silenced(network: MLP) -> MLP:
    return eqx.tree_at(lambda n: n.layers[-1].weight, network, replace_fn=jnp.zeros_like)
