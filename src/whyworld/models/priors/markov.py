"""One Gaussian mechanism per variable, given the last frame and the action."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from whyworld.models.nn.networks import MLP
from whyworld.models.priors.gaussian import GaussianBelief, floored
from whyworld.models.priors.interactions import waves
from whyworld.models.priors.prior import AbstractPrior, Drive, Structure, from_bank
from whyworld.models.scenario import Scenario


def feature_sources(latents: int, actions: int, octaves: int) -> Int[np.ndarray, " feature"]:
    """Return the source behind each feature: the variables, and then the action's waves."""
    count = jax.eval_shape(lambda: waves(jnp.zeros(actions), octaves)).size
    return np.r_[np.arange(latents), latents + np.resize(np.arange(actions), count)]


class GaussianMechanism(eqx.Module):
    """A Gaussian mechanism is a network beside a line. Stacked along a first axis, it is a bank."""

    network: MLP
    slopes: Float[Array, "*bank feature"]

    def __call__(self, features: Float[Array, "*batch feature"]) -> GaussianBelief:
        mean, raw = jnp.moveaxis(self.network(features), -1, 0)
        return GaussianBelief(mean + features @ self.slopes, jnp.exp(2 * floored(raw)))


class MarkovPrior(AbstractPrior, eqx.Module):
    """A Markov prior predicts each variable from its parents in the last frame and the action."""

    bank: GaussianMechanism
    owners: Int[Array, "environment latent"]
    edges: Float[Array, "latent source"]
    """0 or 1."""
    confidence: Float[Array, "latent source"] | None
    """None where no graph was learned, and every mechanism sees everything."""
    changes: Float[Array, "environment latent"]
    octaves: int = eqx.field(static=True)

    @classmethod
    def create(
        cls,
        latents: int,
        actions: int,
        width: int,
        *,
        octaves: int,
        chances: Float[np.ndarray, "latent source"] | None,
        key: PRNGKeyArray,
    ) -> Self:
        """Return a random prior of one environment, with a full graph unless `chances` give one."""
        features = len(feature_sources(latents, actions, octaves))

        def network(key: PRNGKeyArray) -> MLP:
            return MLP.create((features, width, width, 2), key=key, last_gain=0.1, smooth=True)

        edges = np.ones((latents, latents + actions)) if chances is None else chances > 0.5
        return cls(
            GaussianMechanism(
                jax.vmap(network)(jax.random.split(key, latents)), jnp.zeros((latents, features))
            ),
            jnp.arange(latents)[None],
            jnp.asarray(edges, jnp.float32),
            None if chances is None else jnp.asarray(chances, jnp.float32),
            jnp.zeros((1, latents)),
            octaves,
        )

    @property
    def latents(self) -> int:
        return self.owners.shape[1]

    @property
    def is_light(self) -> bool:
        return True

    @property
    def memory(self) -> int:
        return 1

    def belief(
        self,
        mechanisms: GaussianMechanism,
        z: Float[Array, "*batch latent"],
        action: Float[Array, "*batch action"],
    ) -> GaussianBelief:
        """Return what these mechanisms expect after a frame and an action."""
        features = jnp.concatenate([z, waves(action, self.octaves)], axis=-1)
        shown = self.edges[:, feature_sources(self.latents, action.shape[-1], self.octaves)]
        return jax.vmap(lambda mechanism, mask: mechanism(features * mask), out_axes=-1)(
            mechanisms, shown
        )

    def costs(self, before: Array, after: Array, action: Array) -> Float[Array, "pair latent"]:
        """Return each step's negative log densities, for a prior that knows one environment."""
        return self.belief(self.bank, before, action).cost(after)

    def start(self, scenario: Scenario, *, key: PRNGKeyArray | None) -> GaussianMechanism:
        return from_bank(self.bank, self.owners, scenario)

    def step(
        self, carry: GaussianMechanism, z: Float[Array, " latent"], drive: Drive
    ) -> tuple[GaussianMechanism, GaussianBelief]:
        return carry, self.belief(carry, z, drive.action)

    def structure(self) -> Structure:
        edges = None if self.confidence is None else self.edges
        return Structure(edges, self.changes, None, self.confidence)
