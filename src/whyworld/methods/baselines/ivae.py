"""iVAE's prior (Khemakhem et al., 2020): latents are independent given an auxiliary variable."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.methods.baselines.conditions import Conditions
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.gaussian import GaussianBelief, floored

# The one network then has about as many weights as BISCUIT's many, at six latents.
_WIDENING = 4


class AuxiliaryPrior(eqx.Module):
    """This prior is Gaussian given the last frame's latents, the action and the environment."""

    network: MLP
    conditions: Conditions = eqx.field(static=True)

    @classmethod
    def create(cls, conditions: Conditions, width: int, latents: int, key: PRNGKeyArray) -> Self:
        """Return an untrained prior."""
        sizes = len(conditions.sources(latents)), _WIDENING * width, _WIDENING * width, 2 * latents
        return cls(MLP.create(sizes, key=key, last_gain=0.3, smooth=True), conditions)

    def cost(
        self,
        before: Float[Array, "pair latent"],
        after: Float[Array, "pair latent"],
        action: Float[Array, "pair condition"],
        spent: Float[Array, ""],
        key: PRNGKeyArray,
    ) -> Float[Array, ""]:
        """Return the mean negative log density of the later latents."""
        auxiliary = jnp.hstack([before, self.conditions.features(action)])
        mean, raw = jnp.split(self.network(auxiliary), 2, axis=1)
        return GaussianBelief(mean, jnp.exp(2 * floored(raw))).cost(after).sum(axis=1).mean()
