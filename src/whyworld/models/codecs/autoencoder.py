"""A codec in two parts: an autoencoder finds coordinates, and a flow disentangles them."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.models.codecs.codec import AbstractCodec, Code
from whyworld.models.nn.flows import Flow
from whyworld.models.nn.networks import MLP, Dense


class ResidualMLP(eqx.Module):
    """A residual MLP is a network beside an affine map."""

    line: Dense
    network: MLP | None

    @classmethod
    def create(cls, inputs: int, width: int, outputs: int, *, key: PRNGKeyArray) -> Self:
        """Return one with two smooth hidden layers and random weights."""
        line_key, network_key = jax.random.split(key)
        network = MLP.create((inputs, width, width, outputs), key=network_key, smooth=True)
        return cls(Dense.create(inputs, outputs, key=line_key, gain=0.5), network)

    @classmethod
    def drawn(cls, inputs: int, width: int, outputs: int, random: np.random.Generator) -> Self:
        """Return what `create` does, but drawn on the host."""
        network = MLP.drawn((inputs, width, width, outputs), random)
        return cls(Dense.drawn(inputs, outputs, random, gain=0.5), network)

    def __call__(self, x: Float[Array, "*batch input"]) -> Float[Array, "*batch output"]:
        return self.line(x) if self.network is None else self.line(x) + self.network(x)

    def then(self, after: Dense) -> "ResidualMLP":
        """Return the same network followed by an affine map."""
        if self.network is None:
            return ResidualMLP(self.line.then(after), None)
        last = self.network.layers[-1].then(Dense(after.weight, 0 * after.bias))
        return ResidualMLP(
            self.line.then(after), eqx.tree_at(lambda n: n.layers[-1], self.network, last)
        )


class Autoencoder(eqx.Module):
    """An autoencoder has two networks, which work on the frame's principal components."""

    to_components: Dense
    encoder: ResidualMLP
    decoder: ResidualMLP
    from_components: Dense

    def encode(self, frame: Float[Array, "*batch observation"]) -> Float[Array, "*batch code"]:
        """Return the frame's code."""
        return self.encoder(self.to_components(frame))

    def decode(self, code: Float[Array, "*batch code"]) -> Float[Array, "*batch observation"]:
        """Return the frame of a code."""
        return self.from_components(self.decoder(code))


class FlowCodec(AbstractCodec, eqx.Module):
    """A flow codec is an autoencoder whose code a normalising flow disentangles (BISCUIT-NF)."""

    autoencoder: Autoencoder
    flow: Flow
    latents: int = eqx.field(static=True)
    """The flow's further outputs were found to be spare, and are decoded as 0."""

    def encode(self, frame: Float[Array, "*batch observation"]) -> Code:
        z = self.flow(self.autoencoder.encode(frame))[0][..., : self.latents]
        return Code(z, jnp.zeros_like(z))

    def decode(self, z: Float[Array, "*batch latent"]) -> Float[Array, "*batch observation"]:
        spare = jnp.zeros((*z.shape[:-1], len(self.flow.last.bias) - self.latents))
        return self.autoencoder.decode(self.flow.inverse(jnp.concatenate([z, spare], axis=-1)))
