"""VCD's prior: a recurrent mechanism per variable, behind a graph and intervention targets."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, PRNGKeyArray

from whyworld.models.nn.gates import gate
from whyworld.models.priors.gaussian import GaussianBelief, SwitchedBelief
from whyworld.models.priors.prior import Drive, Structure
from whyworld.models.priors.recurrent_prior import AbstractRecurrentPrior, Transition, stacked
from whyworld.models.scenario import Scenario

# Every gate starts open, as in the authors' experiments.
_FIRST_EDGE_LOGIT = 4.0
_FIRST_TARGET_LOGIT = 5.0
_FIRST_ADAPTED_LOGIT = 1.0


class _CausalCarry(NamedTuple):
    shared_hidden: Float[Array, "latent hidden"]
    local_hidden: Float[Array, "latent hidden"]
    local: Transition
    parents: Float[Array, "latent source"]
    shifted: Float[Array, " latent"]


class CausalPrior(AbstractRecurrentPrior):
    """A causal prior has a shared and a local mechanism for each variable (VCD, Eqs.

    8 and 9). A bank is a `Transition` with one output, stacked over the latents.
    """

    shared: Transition
    local: tuple[Transition, ...]
    """A bank for each environment after the reference."""
    edge_logits: Float[Array, "latent source"]
    target_logits: tuple[Float[Array, " latent"], ...]
    """One row for each local bank."""

    @classmethod
    def create(
        cls,
        latents: int,
        actions: int,
        environments: int,
        hidden: int,
        least_variance: float,
        *,
        key: PRNGKeyArray,
    ) -> Self:
        """Return a random prior with every edge and every target switched on."""
        shape = (latents, latents + actions)
        shared, *local = (
            _bank(*shape, hidden, least_variance, key)
            for key in jax.random.split(key, environments)
        )
        targets = tuple(jnp.full(latents, _FIRST_TARGET_LOGIT, jnp.float32) for _ in local)
        return cls(shared, tuple(local), jnp.full(shape, _FIRST_EDGE_LOGIT, jnp.float32), targets)

    def extended(self, *, key: PRNGKeyArray) -> Self:
        """Return the prior with one more environment, which has a fresh bank and mask (Eq. 12)."""
        latents, sources = self.edge_logits.shape
        hidden = self.shared.gru.hidden
        bank = _bank(latents, sources, hidden, self.shared.least_variance, key)
        targets = (*self.target_logits, jnp.full(latents, _FIRST_ADAPTED_LOGIT, jnp.float32))
        return type(self)(self.shared, (*self.local, bank), self.edge_logits, targets)

    @property
    def latents(self) -> int:
        return len(self.edge_logits)

    def start(self, scenario: Scenario, *, key: PRNGKeyArray | None) -> _CausalCarry:
        banks = stacked((self.shared, *self.local))
        chosen = (scenario.environments, jnp.arange(self.latents))
        local = jax.tree.map(lambda part: part[chosen], banks)
        return _CausalCarry(
            self.shared.gru.start(), local.gru.start(), local, *self._draw(scenario, key)
        )

    def step(
        self, carry: _CausalCarry, z: Float[Array, " latent"], drive: Drive
    ) -> tuple[_CausalCarry, SwitchedBelief]:
        masked = carry.parents * jnp.concatenate([z, drive.action])
        shared_hidden, shared = _step_bank(self.shared, carry.shared_hidden, masked)
        local_hidden, local = _step_bank(carry.local, carry.local_hidden, masked)
        carry = carry._replace(shared_hidden=shared_hidden, local_hidden=local_hidden)
        return carry, SwitchedBelief(shared, local, carry.shifted)

    def follow(
        self,
        environments: tuple[int, ...],
        inputs: Float[Array, "group window time source"],
        keys: Key[Array, "group window"],
    ) -> SwitchedBelief:
        scenarios = jax.vmap(self.scenario)(jnp.array(environments))
        parents, shifted = jax.vmap(jax.vmap(self._draw, (None, 0)))(scenarios, keys)
        together = (part.reshape(1, -1, *part.shape[2:]) for part in (parents, inputs))
        shared = _run_banks([self.shared], *together)
        local = shared = jax.tree.map(lambda part: part.reshape(*inputs.shape[:-1], -1), shared)
        banks = [self.local[environment - 1] for environment in environments if environment]
        if banks:
            # The reference has no bank of its own, and can only be the first group.
            first = len(environments) - len(banks)
            intervened = _run_banks(banks, parents[first:], inputs[first:])
            local = jax.tree.map(lambda a, b: jnp.concatenate([a[:first], b]), shared, intervened)
        return SwitchedBelief(
            shared, local, jnp.broadcast_to(shifted[:, :, None], shared.mean.shape)
        )

    def structure(self) -> Structure:
        return Structure(jax.nn.sigmoid(self.edge_logits), jax.nn.sigmoid(self._all_targets()))

    def _all_targets(self) -> Float[Array, "environment latent"]:
        never = jnp.full(self.latents, -jnp.inf)
        return jnp.stack([never, *self.target_logits])

    def _draw(
        self, scenario: Scenario, key: PRNGKeyArray | None
    ) -> tuple[Float[Array, "latent source"], Float[Array, " latent"]]:
        """Draw one graph and one intervention mask, for a whole episode (Eq. 31)."""
        edge_key, target_key = (None, None) if key is None else jax.random.split(key)
        targets = self._all_targets()[scenario.environments, jnp.arange(self.latents)]
        return gate(self.edge_logits, edge_key), gate(targets, target_key)


def _bank(
    latents: int, sources: int, hidden: int, least_variance: float, key: PRNGKeyArray
) -> Transition:
    def mechanism(key: PRNGKeyArray) -> Transition:
        return Transition.create(sources, 1, hidden, least_variance, key=key)

    return jax.vmap(mechanism)(jax.random.split(key, latents))


def _step_bank(
    bank: Transition, hidden: Float[Array, "latent hidden"], masked: Float[Array, "latent source"]
) -> tuple[Float[Array, "latent hidden"], GaussianBelief]:
    hidden, beliefs = jax.vmap(Transition.step)(bank, hidden, masked)
    return hidden, jax.tree.map(lambda part: part[:, 0], beliefs)


def _run_banks(
    banks: Sequence[Transition],
    parents: Float[Array, "bank window latent source"],
    inputs: Float[Array, "bank window time source"],
) -> GaussianBelief:
    """Return the banks' beliefs, with axes (bank, window, time, latent)."""
    # The barrier keeps the gradients' products and sums apart. Fused, a CPU takes far longer.
    masks, sources = jax.lax.optimization_barrier(
        jnp.broadcast_arrays(parents.swapaxes(1, 2)[:, :, None], inputs.swapaxes(1, 2)[:, None])
    )
    masked = masks * sources
    mechanisms = jax.tree.map(lambda *parts: jnp.concatenate(parts), *banks)
    beliefs = mechanisms.run(masked.reshape(-1, *masked.shape[2:]))
    return jax.tree.map(lambda part: part.reshape(masked.shape[:-1]).swapaxes(1, 3), beliefs)
