"""VCD's prior: a recurrent mechanism per variable, behind a graph and intervention targets."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Key, PRNGKeyArray

from whyworld.models.nn.gates import gate
from whyworld.models.priors.gaussian import GaussianBelief, SwitchedBelief
from whyworld.models.priors.prior import Drive, Structure
from whyworld.models.priors.recurrent_prior import AbstractRecurrentPrior, Transition, stacked
from whyworld.models.scenario import Scenario

# Every edge starts on. At the authors' 4, one window in four would lack some self edge of 16, and
# its cost would drown the rest of the gradient.
_FIRST_EDGE_LOGIT = 6.0


class _CausalCarry(NamedTuple):
    shared_hidden: Float[Array, "latent hidden"]
    local_hidden: Float[Array, "latent hidden"]
    local: Transition
    parents: Float[Array, "latent source"]
    shifted: Float[Array, " latent"]


class CausalPrior(AbstractRecurrentPrior):
    """A causal prior has a shared and a local mechanism for each variable.

    See VCD's Eqs. 8 and 9. A bank is a `Transition` with one output, stacked over the latents.
    """

    shared: Transition
    local: tuple[Transition, ...]
    """A bank for each environment after the reference."""
    edge_logits: Float[Array, "latent source"]
    target_logits: tuple[Float[Array, " latent"], ...]
    """One row for each local bank."""

    @classmethod
    def create(
        cls, latents: int, actions: int, hidden: int, least_variance: float, *, key: PRNGKeyArray
    ) -> Self:
        """Return a random prior for the reference alone, with every edge switched on."""

        def mechanism(key: PRNGKeyArray) -> Transition:
            return Transition.create(latents + actions, 1, hidden, least_variance, key=key)

        edges = jnp.full((latents, latents + actions), _FIRST_EDGE_LOGIT, jnp.float32)
        return cls(jax.vmap(mechanism)(jax.random.split(key, latents)), (), edges, ())

    def extended(self, bank: Transition, logits: Float[Array, " latent"]) -> Self:
        """Return the prior with one more environment, which has this bank and mask (Eq. 12)."""
        targets = (*self.target_logits, logits)
        return type(self)(self.shared, (*self.local, bank), self.edge_logits, targets)

    def restricted(self, kept: Int[np.ndarray, " kept"]) -> Self:
        """Return the prior over these latents, which takes the others to be 0."""
        sources = np.r_[kept, self.latents : self.edge_logits.shape[1]]

        def narrowed(bank: Transition) -> Transition:
            return eqx.tree_at(
                lambda bank: [layer.weight for layer in bank.gru.projections],
                jax.tree.map(lambda part: part[kept], bank),
                replace_fn=lambda weight: weight[:, sources],
            )

        return type(self)(
            narrowed(self.shared),
            tuple(map(narrowed, self.local)),
            self.edge_logits[np.ix_(kept, sources)],
            tuple(logits[kept] for logits in self.target_logits),
        )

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
        parents, _ = jax.vmap(jax.vmap(self._draw, (None, 0)))(scenarios, keys)
        together = (part.reshape(1, -1, *part.shape[2:]) for part in (parents, inputs))
        shared = _run_banks([self.shared], *together)
        local = shared = jax.tree.map(lambda part: part.reshape(*inputs.shape[:-1], -1), shared)
        banks = [self.local[environment - 1] for environment in environments if environment]
        if banks:
            # The reference has no bank of its own, and can only be the first group.
            first = len(environments) - len(banks)
            intervened = _run_banks(banks, parents[first:], inputs[first:])
            local = jax.tree.map(lambda a, b: jnp.concatenate([a[:first], b]), shared, intervened)
        # The cost is linear in a target's gate, so its expectation needs no draw. The gate's
        # gradient is then quieter, and a mechanism keeps learning while its gate is nearly shut.
        shifted = jax.nn.sigmoid(self._all_targets()[jnp.array(environments)])
        return SwitchedBelief(
            shared, local, jnp.broadcast_to(shifted[:, None, None], shared.mean.shape)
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
