"""LEAP's prior (Yao et al., 2022): fixed mechanisms, whose noise has another law in each regime."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import ndtr

from whyworld.methods.baselines.conditions import Conditions
from whyworld.models.nn.flows import BEND_SLOPES, Bend
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.gaussian import floored
from whyworld.training.pairs import Pairs, mapped

_FIRST_LOGIT = 4.0
# The authors weigh the mask by 1e-4, and the prior by 2e-2.
_MASK_PENALTY = 5e-3
_MOST_LOG_SLOPE = 2.0
_SURE = 2.5


class RegimePrior(eqx.Module):
    """This prior has fixed mechanisms, and a flow for each latent's noise in each regime."""

    mechanisms: MLP
    """One per latent: from the masked past to the shift and scale that leave its noise."""
    noises: MLP
    """One per latent: from the regime to a rising curve that makes its noise a standard one."""
    logits: Float[Array, " latent*latent"]
    """Of the soft mask. Flat, so that the optimiser moves each on its own."""
    conditions: Conditions = eqx.field(static=True)

    @classmethod
    def create(cls, conditions: Conditions, width: int, latents: int, key: PRNGKeyArray) -> Self:
        """Return an untrained prior, with its mask nearly open."""

        def networks(inputs: int, outputs: int, keys: PRNGKeyArray) -> MLP:
            sizes = inputs, width, width, outputs
            return jax.vmap(lambda key: MLP.create(sizes, key=key, last_gain=0.1, smooth=True))(
                keys
            )

        keys = jax.random.split(key, (2, latents))
        return cls(
            networks(latents, 2, keys[0]),
            networks(len(conditions.sources(0)), 2 + BEND_SLOPES, keys[1]),
            jnp.full(latents**2, _FIRST_LOGIT, jnp.float32),
            conditions,
        )

    def costs(self, before: Array, after: Array, action: Array) -> Float[Array, "pair latent"]:
        """Return each later latent's negative log density."""
        regime = self.conditions.features(action)

        def cost(mechanism: MLP, noise_law: MLP, mask: Array, value: Array) -> Array:
            shift, raw = mechanism(mask * before).T
            noise = (value - shift) * jnp.exp(-floored(raw))
            centre, spread, slopes = jnp.split(noise_law(regime), [1, 2], axis=1)
            curve = Bend(_MOST_LOG_SLOPE * jnp.tanh(slopes / _MOST_LOG_SLOPE))
            standard, slope = curve((noise - centre[:, 0]) * jnp.exp(-floored(spread[:, 0])))
            return standard**2 / 2 + floored(raw) + floored(spread[:, 0]) - jnp.log(slope)

        masks = jax.nn.sigmoid(self.logits).reshape(before.shape[1], -1)
        return jax.vmap(cost, out_axes=1)(self.mechanisms, self.noises, masks, after.T)

    def cost(
        self,
        before: Float[Array, "pair latent"],
        after: Float[Array, "pair latent"],
        action: Float[Array, "pair condition"],
        spent: Float[Array, ""],
        key: PRNGKeyArray,
    ) -> Float[Array, ""]:
        """Return the mean negative log density, and the mask's penalty."""
        charge = _MASK_PENALTY * jax.nn.sigmoid(self.logits).sum()
        return self.costs(before, after, action).sum(axis=1).mean() + charge

    def pruned(self, pairs: Pairs, price: float) -> Float[np.ndarray, "latent source"]:
        """Return each edge's chance of gaining `price` nats a step, by a permutation test.

        The mask alone is no graph, since the weights behind it can make up for any value.
        """
        latents, usual = pairs.after.shape[1], mapped(self.costs, *pairs)
        chances = np.ones((latents, latents + self.conditions.actions))
        for source in range(chances.shape[1] if price else 0):
            causes = np.hstack([pairs.before, pairs.action])
            causes[:, source] = np.roll(causes[:, source], 1)
            lost = mapped(self.costs, causes[:, :latents], pairs.after, causes[:, latents:]) - usual
            gain, error = lost.mean(axis=0), lost.std(axis=0) / len(lost) ** 0.5 + 1e-12
            chances[:, source] = ndtr((gain - price) / error) * (gain > _SURE * error)
        return chances
