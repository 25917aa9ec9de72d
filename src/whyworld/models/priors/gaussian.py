"""Gaussian beliefs, and VCD's switch between two of them."""

import abc
import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from whyworld.models.codecs.codec import Code
from whyworld.models.priors.prior import AbstractBelief

Latents = Float[Array, "*batch latent"]

LEAST_LOG_SCALE = -5.0


def floored(log_scale: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Return a log scale with a soft floor, without which an exact fit has no least cost."""
    return LEAST_LOG_SCALE + jax.nn.softplus(log_scale - LEAST_LOG_SCALE)


def entropy(code: Code) -> Latents:
    """Return the differential entropy of each variable of a Gaussian code."""
    return 0.5 * jnp.log(2 * math.pi * math.e * code.variance)


class AbstractAnalyticBelief(AbstractBelief):
    """An analytic belief has a closed form for its expected cost under a Gaussian code."""

    @abc.abstractmethod
    def cross_entropy(self, code: Code) -> Latents:
        """Return the expected cost, which less the code's `entropy` is the KL divergence."""


class GaussianBelief(AbstractAnalyticBelief, eqx.Module):
    """A Gaussian belief has a mean and a variance for each variable."""

    centre: Latents
    variance: Latents

    @property
    def mean(self) -> Latents:
        return self.centre

    def cost(self, value: Latents) -> Latents:
        return 0.5 * (self.noise(value) ** 2 + jnp.log(2 * math.pi * self.variance))

    def cross_entropy(self, code: Code) -> Latents:
        return self.cost(code.mean) + 0.5 * code.variance / self.variance

    def sample(self, noise: Latents) -> Latents:
        return self.centre + jnp.sqrt(self.variance) * noise

    def noise(self, value: Latents) -> Latents:
        return (value - self.centre) / jnp.sqrt(self.variance)


class SwitchedBelief(AbstractAnalyticBelief, eqx.Module):
    """A switched belief is, per variable, the shared mechanism's or the local one's (VCD, Eq.

    8).
    """

    shared: GaussianBelief
    local: GaussianBelief
    shifted: Latents
    """1 where the environment's own mechanism acts, else 0. A probability gives expected costs."""

    @property
    def mean(self) -> Latents:
        return self._blend(self.shared.mean, self.local.mean)

    def cost(self, value: Latents) -> Latents:
        return self._blend(self.shared.cost(value), self.local.cost(value))

    def cross_entropy(self, code: Code) -> Latents:
        # Eq. 27. Blending means and variances gives the same value for a binary gate,
        # but sends the gate a different gradient.
        return self._blend(self.shared.cross_entropy(code), self.local.cross_entropy(code))

    def sample(self, noise: Latents) -> Latents:
        return self._blend(self.shared.sample(noise), self.local.sample(noise))

    def noise(self, value: Latents) -> Latents:
        return self._blend(self.shared.noise(value), self.local.noise(value))

    def _blend(self, shared: Latents, local: Latents) -> Latents:
        return (1 - self.shifted) * shared + self.shifted * local
