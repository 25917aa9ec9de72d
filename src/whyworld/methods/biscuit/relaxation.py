"""BISCUIT's prior as published, with the three ways to train through a binary interaction."""

from typing import Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.methods.biscuit.disentangling import without_state
from whyworld.models.nn.gates import gate
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.interactions import waves

Relaxation = Literal["tanh", "marginal", "gumbel"]

_LAST_SHARPNESS = 3.0
_PENALTY_FROM = 0.3
_EMBEDDING_SPREAD = 0.3
_LEAST_LOG_SCALE = -5.0


class _RelaxedTransition(eqx.Module):
    """One latent's Gaussian, from all latents, its own and its interaction between -1 and 1."""

    context: MLP
    embeddings: Float[Array, "2 width"]
    head: MLP

    @classmethod
    def create(cls, latents: int, width: int, key: PRNGKeyArray) -> Self:
        keys = jax.random.split(key, 3)
        return cls(
            MLP.create((latents, width, width), key=keys[0], smooth=True),
            _EMBEDDING_SPREAD * jax.random.normal(keys[1], (2, width)),
            MLP.create((width, width, 2), key=keys[2], last_gain=0.3, smooth=True),
        )

    def cost(
        self,
        before: Float[Array, "pair latent"],
        own_past: Float[Array, " pair"],
        interaction: Float[Array, "*choice pair"],
        after: Float[Array, " pair"],
    ) -> Float[Array, "*choice pair"]:
        hidden = self.context(before) + own_past[:, None] * self.embeddings[0]
        hidden = jax.nn.silu(hidden + interaction[..., None] * self.embeddings[1])
        mean, raw = jnp.moveaxis(self.head(hidden), -1, 0)
        log_scale = _LEAST_LOG_SCALE + jax.nn.softplus(raw - _LEAST_LOG_SCALE)
        return ((after - mean) * jnp.exp(-log_scale)) ** 2 / 2 + log_scale


class RelaxedPrior(eqx.Module):
    """This is BISCUIT's transition prior, with a relaxed binary interaction for each latent."""

    transitions: _RelaxedTransition
    gates: MLP
    """One per latent, as are the transitions."""
    relaxation: Relaxation = eqx.field(static=True)
    octaves: int = eqx.field(static=True)
    penalty: float = eqx.field(static=True)
    sees_state: bool = eqx.field(static=True)

    @classmethod
    def create(
        cls,
        latents: int,
        actions: int,
        width: int,
        *,
        relaxation: Relaxation,
        octaves: int,
        penalty: float,
        sees_state: bool,
        key: PRNGKeyArray,
    ) -> Self:
        """Return an untrained prior, whose interactions ignore the state at first."""
        transition_keys, touch_keys = jax.random.split(key, (2, latents))
        sizes = (waves(jnp.zeros(actions), octaves).size + latents, width, width, 1)
        gates = jax.vmap(lambda key: MLP.create(sizes, key=key, smooth=True))(touch_keys)
        return cls(
            jax.vmap(lambda key: _RelaxedTransition.create(latents, width, key))(transition_keys),
            without_state(gates, latents),
            relaxation,
            octaves,
            penalty,
            sees_state,
        )

    def cost(
        self,
        before: Float[Array, "pair latent"],
        after: Float[Array, "pair latent"],
        action: Float[Array, "pair action"],
        spent: Float[Array, ""],
        key: PRNGKeyArray,
    ) -> Float[Array, ""]:
        """Return the mean negative log density, with a penalty that favours "untouched" steps."""
        inputs = jnp.hstack([waves(action, self.octaves), self.sees_state * before])
        logits = jax.vmap(lambda network: network(inputs)[:, 0])(self.gates)

        def costs(interactions: Array) -> Array:
            each = jax.vmap(_RelaxedTransition.cost, in_axes=(0, None, 1, 0, 1))
            return each(self.transitions, before, before, interactions, after)

        if self.relaxation == "tanh":
            cost = costs(jnp.tanh((1 + (_LAST_SHARPNESS - 1) * spent) * logits))
        elif self.relaxation == "gumbel":
            cost = costs(2 * gate(logits, key) - 1)
        else:
            both = costs(jnp.ones_like(logits)[:, None] * jnp.array([[-1.0], [1.0]]))
            cost = jax.nn.softplus(logits) - jnp.logaddexp(-both[:, 0], logits - both[:, 1])
        charge = 4 * jax.nn.relu(logits).sum(axis=0) + 0.01 * jnp.mean(logits**2, axis=0)
        # Its gradient counts and its value does not, so that checkpoints stay comparable.
        charge = self.penalty * (spent > _PENALTY_FROM) * (charge - jax.lax.stop_gradient(charge))
        return jnp.mean(cost.sum(axis=0) + charge)

    def log_odds(self) -> MLP:
        """Return the gates as `InteractionPrior` has them: tanh(x) = 2 sigmoid(2 x) - 1."""
        factor = 2 * _LAST_SHARPNESS if self.relaxation == "tanh" else 1.0
        last = jax.tree.map(lambda part: factor * part, self.gates.layers[-1])
        return eqx.tree_at(lambda network: network.layers[-1], self.gates, last)
