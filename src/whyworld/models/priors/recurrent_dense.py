"""The prior of RSSM and MultiRSSM (VCD, Section 5): every variable depends on all the others."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key, PRNGKeyArray

from whyworld.models.priors.gaussian import GaussianBelief
from whyworld.models.priors.prior import Drive, Structure
from whyworld.models.priors.recurrent_prior import AbstractRecurrentPrior, Transition, stacked
from whyworld.models.scenario import Scenario


class _DenseCarry(NamedTuple):
    hidden: Float[Array, "transition hidden"]
    chosen: Int[Array, " latent"]


class DensePrior(AbstractRecurrentPrior):
    """A dense prior has no graph. Each environment follows a transition, which others may share."""

    transitions: tuple[Transition, ...]
    transition_of: Int[Array, " environment"]

    @classmethod
    def create(cls, transitions: tuple[Transition, ...], environments: int) -> Self:
        """Return the prior with one transition for all the environments, or one for each."""
        return cls(transitions, jnp.arange(environments) % len(transitions))

    def extended(self, transition: Transition) -> Self:
        """Return the prior with one more environment, which alone follows `transition`."""
        table = jnp.append(self.transition_of, len(self.transitions))
        return type(self)((*self.transitions, transition), table)

    @property
    def latents(self) -> int:
        return len(self.transitions[0].head.layers[-1].bias) // 2

    def start(self, scenario: Scenario, *, key: PRNGKeyArray | None) -> _DenseCarry:
        hidden = stacked(self.transitions).gru.start()
        return _DenseCarry(hidden, jnp.asarray(self.transition_of)[scenario.environments])

    def step(
        self, carry: _DenseCarry, z: Float[Array, " latent"], drive: Drive
    ) -> tuple[_DenseCarry, GaussianBelief]:
        # A scenario may take each variable from another environment, so all transitions run.
        x = jnp.concatenate([z, drive.action])
        hidden, beliefs = jax.vmap(Transition.step, (0, 0, None))(
            stacked(self.transitions), carry.hidden, x
        )
        belief = jax.tree.map(lambda part: part[carry.chosen, jnp.arange(self.latents)], beliefs)
        return _DenseCarry(hidden, carry.chosen), belief

    def follow(
        self,
        environments: tuple[int, ...],
        inputs: Float[Array, "group window time source"],
        keys: Key[Array, "group window"],
    ) -> GaussianBelief:
        transitions, shape = stacked(self.transitions), inputs.shape[:-1]
        if len(self.transitions) == 1:
            inputs = inputs.reshape(1, -1, *inputs.shape[2:])
        else:
            chosen = self.transition_of[jnp.array(environments)]
            transitions = jax.tree.map(lambda part: part[chosen], transitions)
        beliefs = transitions.run(inputs.swapaxes(1, 2))
        return jax.tree.map(lambda part: part.swapaxes(1, 2).reshape(*shape, -1), beliefs)

    def structure(self) -> Structure:
        return Structure(edges=None, changes=None)
