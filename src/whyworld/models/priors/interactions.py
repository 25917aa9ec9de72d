"""BISCUIT's model: each variable has two mechanisms, and the action says which of them acts."""

from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from whyworld.models.nn.networks import MLP
from whyworld.models.priors.gaussian import GaussianBelief, floored
from whyworld.models.priors.prior import AbstractPrior, Drive, Structure, from_bank
from whyworld.models.scenario import Scenario

_MOST_WAVED_ACTIONS = 3
# BISCUIT's lowest frequency is 2 on a range of -1 to 1, which has a spread of 1 / sqrt(3).
_LOWEST_FREQUENCY = 2 / 3**0.5


def is_place(action: Float[Array, "*batch action"]) -> bool:
    """Return whether there are few enough actions for them to be the coordinates of a place."""
    return action.shape[-1] <= _MOST_WAVED_ACTIONS


def waves(action: Float[Array, "*batch action"], octaves: int) -> Float[Array, "*batch feature"]:
    """Return the action with its Fourier features, if it may be a place.

    A few actions may be a place, and a network needs waves to draw sharp borders there.
    """
    if not is_place(action):
        return action
    phases = [_LOWEST_FREQUENCY * 2**octave * action for octave in range(octaves)]
    return jnp.concatenate([action, *map(jnp.sin, phases), *map(jnp.cos, phases)], axis=-1)


def count_waves(actions: np.ndarray, octaves: int) -> int:
    """Return how many features `waves` makes of these actions."""
    return jax.eval_shape(lambda action: waves(action, octaves), actions).shape[-1]


class Modes(NamedTuple):
    """Modes are a variable's two Gaussians: left alone, and then touched."""

    mean: Float[Array, "*batch 2"]
    log_scale: Float[Array, "*batch 2"]

    def costs(self, value: Float[Array, "*batch"]) -> Float[Array, "*batch 2"]:
        """Return both negative log densities, less a constant."""
        return ((value[..., None] - self.mean) * jnp.exp(-self.log_scale)) ** 2 / 2 + self.log_scale

    def mixed_cost(
        self, value: Float[Array, "*batch"], logit: Float[Array, "*batch"]
    ) -> Float[Array, "*batch"]:
        """Return the negative log density of the mixture whose odds of a touch are exp(`logit`)."""
        costs = self.costs(value)
        return jax.nn.softplus(logit) - jnp.logaddexp(-costs[..., 0], logit - costs[..., 1])


class SwitchingMechanism(eqx.Module):
    """A switching mechanism gives one variable's two modes.

    Stacked on a first axis, it is a bank.
    """

    network: MLP
    slopes: Float[Array, "*bank latent 2"]

    @classmethod
    def bank(cls, latents: int, width: int, random: np.random.Generator) -> Self:
        """Return a random bank with a mechanism for each variable."""
        networks = MLP.drawn((latents, width, width, 4), random, last_gain=0.3, stack=(latents,))
        return cls(networks, jax.device_put(np.zeros((latents, latents, 2))))

    def __call__(self, z: Float[Array, "*batch latent"]) -> Modes:
        mean, raw = jnp.split(self.network(z), 2, axis=-1)
        return Modes(mean + z @ self.slopes, floored(raw))


class InteractionPrior(AbstractPrior, eqx.Module):
    """An interaction prior mixes each variable's two modes by the chance that it is touched."""

    bank: SwitchingMechanism
    owners: Int[Array, "environment latent"]
    touch: MLP
    """One per variable: from the action's waves and the variable's causes to a logit."""
    edges: Float[Array, "latent source"]
    """0 or 1."""
    confidence: Float[Array, "latent source"]
    changes: Float[Array, "environment latent"]
    repertoire: Float[Array, "sample action"]
    """Actions that were recorded, to choose from."""
    octaves: int = eqx.field(static=True)
    blur: float = eqx.field(static=True, default=0.0)
    """The sd of the noise that next frames get whenever mechanisms are fitted to them."""

    @property
    def latents(self) -> int:
        return self.owners.shape[1]

    @property
    def is_light(self) -> bool:
        return True

    @property
    def memory(self) -> int:
        return 1

    def causes(self, z: Float[Array, "*batch latent"]) -> Float[Array, "latent *batch cause"]:
        """Return the variables as each mechanism sees them, with all but its parents set to 0."""
        return jax.vmap(lambda parents: z * parents)(self.edges[:, : self.latents])

    def logits(
        self, z: Float[Array, "*batch latent"], action: Float[Array, "*batch action"]
    ) -> Float[Array, "*batch latent"]:
        """Return the log odds that the action touches each variable."""

        def logit(network: MLP, causes: Array) -> Array:
            return network(jnp.concatenate([waves(action, self.octaves), causes], axis=-1))[..., 0]

        return jax.vmap(logit, out_axes=-1)(self.touch, self.causes(z))

    def modes(self, mechanisms: SwitchingMechanism, z: Float[Array, "*batch latent"]) -> Modes:
        """Return each variable's two modes under these mechanisms."""
        return jax.vmap(SwitchingMechanism.__call__, out_axes=-2)(mechanisms, self.causes(z))

    def costs(self, before: Array, after: Array, action: Array) -> Float[Array, "pair latent"]:
        """Return each step's negative log densities, for a prior that knows one environment."""
        return self.modes(self.bank, before).mixed_cost(after, self.logits(before, action))

    def start(self, scenario: Scenario, *, key: PRNGKeyArray | None) -> SwitchingMechanism:
        return from_bank(self.bank, self.owners, scenario)

    def step(
        self, carry: SwitchingMechanism, z: Float[Array, " latent"], drive: Drive
    ) -> tuple[SwitchingMechanism, GaussianBelief]:
        modes, chance = self.modes(carry, z), jax.nn.sigmoid(self.logits(z, drive.action))
        weights = jnp.stack([1 - chance, chance], axis=-1)
        mean = jnp.sum(weights * modes.mean, axis=-1)
        spreads = jnp.exp(2 * modes.log_scale) + (modes.mean - mean[:, None]) ** 2
        return carry, GaussianBelief(mean, jnp.sum(weights * spreads, axis=-1))

    def structure(self) -> Structure:
        return Structure(self.edges, self.changes, None, self.confidence, interactions=self)
