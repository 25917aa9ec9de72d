"""What the priors of VCD and RSSM share: the transition network and the whole-window contract."""

import abc
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, PRNGKeyArray

from whyworld.models.nn.networks import MLP
from whyworld.models.nn.recurrent import GRU
from whyworld.models.nn.stacks import run_stack
from whyworld.models.priors.gaussian import AbstractAnalyticBelief, GaussianBelief
from whyworld.models.priors.prior import AbstractPrior

WARM_UP = 10
"""Frames that an empty recurrent state needs to pick up velocities from noisy codes."""


class Transition(eqx.Module):
    """A transition is a GRU, and an MLP from its state to a Gaussian (VCD, Eq. 9 and App. B.2)."""

    gru: GRU
    head: MLP
    least_variance: float = eqx.field(static=True)

    @classmethod
    def create(
        cls, inputs: int, outputs: int, hidden: int, least_variance: float, *, key: PRNGKeyArray
    ) -> Self:
        """Return a transition with random weights."""
        gru_key, head_key = jax.random.split(key)
        # Latents spread over several units, which at full gain would saturate the gates.
        gru = GRU.create(inputs, hidden, key=gru_key, gain=0.3)
        head = MLP.create((hidden, hidden, hidden, 2 * outputs), key=head_key)
        return cls(gru, head, least_variance)

    def step(
        self, hidden: Float[Array, " hidden"], x: Float[Array, " input"]
    ) -> tuple[Float[Array, " hidden"], GaussianBelief]:
        """Return the hidden state and the belief after one more input."""
        hidden = self.gru.step(hidden, x)
        return hidden, self._belief(self.head(hidden))

    def run(self, x: Float[Array, "stack time window input"]) -> GaussianBelief:
        """Return a stack of transitions' beliefs after each input, with the same leading axes."""
        return self._belief(run_stack(self.head, self.gru.run(x)))

    def _belief(self, outputs: Float[Array, "*batch output"]) -> GaussianBelief:
        centre, excess = jnp.split(outputs, 2, axis=-1)
        # A soft floor: a clipped variance would get no gradient to rise again.
        return GaussianBelief(centre, self.least_variance + jax.nn.softplus(excess))


def stacked(transitions: Sequence[Transition]) -> Transition:
    """Return one transition with a new first axis, to `run` or to `vmap` over."""
    return jax.tree.map(lambda *parts: jnp.stack(parts), *transitions)


class AbstractRecurrentPrior(AbstractPrior, eqx.Module):
    """A recurrent prior can also follow whole windows at once, when no input is missing."""

    @property
    def memory(self) -> int:
        return WARM_UP

    @abc.abstractmethod
    def follow(
        self,
        environments: tuple[int, ...],
        inputs: Float[Array, "group window time source"],
        keys: Key[Array, "group window"],
    ) -> AbstractAnalyticBelief:
        """Return `unroll`'s beliefs for each window, with axes (group, window, time, latent).

        `environments` has one entry per group, in rising order. `inputs` are the latents, then the
        actions. `keys` holds what `start` would be given, per group and window. A switch between
        mechanisms is not drawn, but left as its probability.
        """
