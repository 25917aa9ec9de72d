"""A belief with heavy tails, so that one bounce or glitch does not outweigh a whole run."""

import math

from jaxtyping import Float

from whyworld.models.deferred import Array, jnp
from whyworld.models.priors.prior import AbstractBelief
from whyworld.models.trees import Part
from whyworld.stats.regression import FREEDOM

_LOG_NORMALISER = (
    math.lgamma(FREEDOM / 2) - math.lgamma((FREEDOM + 1) / 2) + math.log(FREEDOM * math.pi) / 2
)


class StudentBelief(AbstractBelief, Part):
    """A Student belief is a Student-t distribution for each variable."""

    location: Float[Array, "*batch latent"]
    scale: Float[Array, "*batch latent"]

    @property
    def mean(self) -> Float[Array, "*batch latent"]:
        return self.location

    def cost(self, value: Float[Array, "*batch latent"]) -> Float[Array, "*batch latent"]:
        tail = (FREEDOM + 1) / 2 * jnp.log1p(self.noise(value) ** 2 / FREEDOM)
        return _LOG_NORMALISER + jnp.log(self.scale) + tail

    def sample(self, noise: Float[Array, "*batch latent"]) -> Float[Array, "*batch latent"]:
        return self.location + self.scale * noise

    def noise(self, value: Float[Array, "*batch latent"]) -> Float[Array, "*batch latent"]:
        return (value - self.location) / self.scale
