"""Mechanisms that are told which of their inputs are shown, and so can be tried under any graph."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from whyworld.models.nn.networks import MLP, Dense
from whyworld.models.priors.targets import Conditional, gaussian_cost
from whyworld.training.pairs import affine

_LAST_GAIN = 0.1


class MaskedMechanisms(eqx.Module):
    """These are Gaussian mechanisms that take a mask beside their inputs."""

    bank: Conditional
    """One per latent. It takes the inputs that are shown, and then which those are."""

    @classmethod
    def create(
        cls, latents: int, inputs: int, width: int, heads: int, random: np.random.Generator
    ) -> Self:
        """Return untrained mechanisms, drawn on the host, since JAX compiles for each shape."""

        def layer(inputs: int, outputs: int, gain: float = 1.0) -> Dense:
            weight = random.normal(0, gain / inputs**0.5, (latents, inputs, outputs))
            return affine(weight, np.zeros((latents, outputs)))

        layers = layer(2 * inputs, width), layer(width, width), layer(width, 2 * heads, _LAST_GAIN)
        return cls(Conditional(MLP(layers, True), layer(2 * inputs, heads, 0).weight))

    @property
    def inputs(self) -> int:
        """The number of inputs, without their mask."""
        return self.bank.slopes.shape[1] // 2

    def costs(
        self,
        inputs: Float[Array, "#row input"],
        shown: Float[Array, "*draw #row latent input"],
        values: Float[Array, "row latent"],
    ) -> Float[Array, "*draw row latent head"]:
        """Return each value's negative log density under each head and mask."""

        def mechanism_costs(mechanism: Conditional, shown: Array, value: Array) -> Array:
            masked = jnp.concatenate([inputs * shown, shown], axis=-1)
            gaussians = mechanism(masked.reshape(-1, masked.shape[-1]))
            mean, log_scale = (part.reshape(*masked.shape[:-1], -1) for part in gaussians)
            return gaussian_cost((mean, log_scale), value)

        return jax.vmap(mechanism_costs, in_axes=(0, -2, 1), out_axes=-2)(self.bank, shown, values)

    def fixed(
        self,
        shown: Float[np.ndarray, "latent input"],
        latents: Int[np.ndarray, " chosen"],
        heads: Int[np.ndarray, " chosen"],
    ) -> Conditional:
        """Return one head of each of these latents, with the mask folded into its weights."""
        bank = jax.tree.map(lambda part: np.asarray(part)[latents], self.bank)
        shown, (first, middle, last) = shown[latents].astype(np.float32), bank.network.layers
        weight, masked = np.split(first.weight, 2, axis=1)
        first = weight * shown[..., None], first.bias + np.einsum("li,liw->lw", shown, masked)
        slopes, masked = np.split(
            np.take_along_axis(bank.slopes, heads[:, None, None], 2), 2, axis=1
        )
        outputs = heads[:, None] + np.array([0, bank.slopes.shape[2]])
        bias = np.take_along_axis(last.bias, outputs, 1)
        bias[:, 0] += np.sum(shown * masked[..., 0], axis=1)
        last = np.take_along_axis(last.weight, outputs[:, None], 2), bias
        network = MLP((Dense(*first), middle, Dense(*last)), True)  # pyright: ignore[reportArgumentType]
        return jax.device_put(Conditional(network, jnp.asarray(slopes * shown[..., None])))
