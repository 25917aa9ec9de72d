"""The prior of disentanglement via mechanism sparsity (Lachapelle et al., 2022)."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.methods.baselines.conditions import Conditions
from whyworld.models.nn.gates import gate
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.gaussian import GaussianBelief, floored

_FIRST_LOGIT = 5.0
# At the networks' rate, a logit would take much of the budget to come down from there.
_HASTE = 3.0


class MaskedPrior(eqx.Module):
    """This prior's mechanisms see their causes through learned binary masks."""

    mechanisms: MLP
    """One per latent: from its masked causes to its mean."""
    log_scales: Float[Array, " latent"]
    gates: Float[Array, " latent*source"]
    """Flat, so that the optimiser moves each on its own."""
    conditions: Conditions = eqx.field(static=True)
    prices: tuple[float, float] = eqx.field(static=True)
    """Of an edge from a latent, and of one from an action or an environment."""

    @classmethod
    def create(
        cls,
        conditions: Conditions,
        width: int,
        prices: tuple[float, float],
        latents: int,
        key: PRNGKeyArray,
    ) -> Self:
        """Return an untrained prior, with every mask nearly open."""

        def network(key: PRNGKeyArray) -> MLP:
            sizes = len(conditions.sources(latents)), width, width, width, 1
            return MLP.create(sizes, key=key, last_gain=0.3, smooth=True)

        networks = jax.vmap(network)(jax.random.split(key, latents))
        gates = jnp.full(latents * (latents + conditions.size), _FIRST_LOGIT / _HASTE, jnp.float32)
        return cls(networks, jnp.zeros(latents), gates, conditions, prices)

    @property
    def logits(self) -> Float[Array, "latent source"]:
        """The log odds of each edge."""
        return _HASTE * self.gates.reshape(len(self.log_scales), -1)

    @property
    def scales(self) -> Float[Array, " latent"]:
        """The size of each latent's noise."""
        return jnp.exp(floored(self.log_scales))

    def means(
        self,
        before: Float[Array, "pair latent"],
        action: Float[Array, "pair condition"],
        masks: Float[Array, "latent #pair source"],
    ) -> Float[Array, "pair latent"]:
        """Return what the mechanisms expect, given the causes that the masks let through."""
        sources = self.conditions.sources(before.shape[1])
        spreading = np.eye(masks.shape[2], dtype=np.float32)[:, sources]
        causes = (masks @ spreading) * jnp.hstack([before, self.conditions.features(action)])
        return jax.vmap(MLP.__call__)(self.mechanisms, causes)[..., 0].T

    def slopes(
        self, before: Float[Array, "pair latent"], action: Float[Array, "pair condition"]
    ) -> Float[Array, "pair latent source"]:
        """Return the Jacobians of the means under the likeliest masks."""
        masks = (self.logits > 0).astype(jnp.float32)[:, None]

        def mean(latents: Array, conditions: Array) -> Array:
            return self.means(latents[None], conditions[None], masks)[0]

        return jnp.concatenate(jax.vmap(jax.jacfwd(mean, (0, 1)))(before, action), axis=-1)

    def cost(
        self,
        before: Float[Array, "pair latent"],
        after: Float[Array, "pair latent"],
        action: Float[Array, "pair condition"],
        spent: Float[Array, ""],
        key: PRNGKeyArray,
    ) -> Float[Array, ""]:
        """Return the mean negative log density under drawn masks, and the price of the edges."""
        (pairs, latents), logits = before.shape, self.logits
        masks = gate(jnp.repeat(logits[:, None], pairs, axis=1), key)
        belief = GaussianBelief(self.means(before, action, masks), self.scales**2)
        prices = np.repeat(np.array(self.prices, np.float32), [latents, self.conditions.size])
        return belief.cost(after).sum(axis=1).mean() + jnp.sum(prices * jax.nn.sigmoid(logits))
