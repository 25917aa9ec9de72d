"""Mechanisms that may read other variables of the same frame, and that a target replaces."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from whyworld.models.nn.networks import MLP
from whyworld.models.priors.gaussian import GaussianBelief, floored
from whyworld.models.priors.prior import AbstractPrior, Drive, Structure, from_bank
from whyworld.models.scenario import Scenario

Gaussians = tuple[Float[Array, "*batch head"], Float[Array, "*batch head"]]
"""Means, and the logs of scales."""


def gaussian_cost(gaussians: Gaussians, value: Float[Array, "*rows"]) -> Array:
    """Return the value's negative log density under each Gaussian, less a constant."""
    mean, log_scale = gaussians
    return ((value[..., None] - mean) * jnp.exp(-log_scale)) ** 2 / 2 + log_scale


class Conditional(eqx.Module):
    """A conditional gives Gaussians for one variable. Stacked along a first axis, it is a bank."""

    network: MLP
    slopes: Float[Array, "*bank input head"]

    def __call__(self, inputs: Float[Array, "*batch input"]) -> Gaussians:
        mean, raw = jnp.split(self.network(inputs), 2, axis=-1)
        return mean + inputs @ self.slopes, floored(raw)


class TargetPrior(AbstractPrior, eqx.Module):
    """A target prior has instantaneous edges and known intervention targets, as in iCITRIS.

    A mechanism's inputs are the last frame, the other actions and then its own frame. Without time
    they are its own frame alone.
    """

    bank: Conditional
    owners: Int[Array, "environment latent"]
    changes: Float[Array, "environment latent"]
    reads: Float[Array, "latent input"]
    """0 or 1. Within a frame they have no cycle."""
    chances: Float[Array, "latent input"]
    """Of an edge. The latents of one variable read each other, but that is no edge."""
    targeted: Conditional | None
    """One per latent, for the steps in which it is a target. None without time."""
    assignment: Float[Array, "latent target"]
    """1 at the target that a latent belongs to, if any. The targets are the last actions."""

    @property
    def latents(self) -> int:
        return self.owners.shape[1]

    @property
    def is_light(self) -> bool:
        return True

    @property
    def memory(self) -> int:
        return 1

    @property
    def timeless(self) -> bool:
        return self.targeted is None

    @property
    def instantaneous(self) -> bool:
        return True

    @property
    def same_step(self) -> Float[Array, "latent cause"]:
        return self.chances[:, -self.latents :]

    def given(
        self,
        mechanisms: Conditional,
        before: Float[Array, " latent"],
        after: Float[Array, " latent"],
        action: Float[Array, " action"],
    ) -> GaussianBelief:
        """Return the belief in each variable of `after`, given its causes there and in `before`."""

        def each(bank: Conditional, inputs: Array) -> tuple[Array, Array]:
            mean, log_scale = jax.vmap(Conditional.__call__)(bank, inputs * self.reads)
            return mean[:, 0], jnp.exp(2 * log_scale[:, 0])

        if self.targeted is None:
            return GaussianBelief(*each(mechanisms, after))
        action, targets = jnp.split(action, [len(action) - self.assignment.shape[1]])
        inputs, hit = jnp.concatenate([before, action, after]), self.assignment @ targets
        usual, forced = each(mechanisms, inputs), each(self.targeted, inputs)
        variance = jnp.where(hit > 0.5, forced[1], usual[1])
        return GaussianBelief(usual[0] + hit * (forced[0] - usual[0]), variance)

    def given_causes(
        self,
        scenario: Scenario,
        latents: Float[Array, "time latent"],
        actions: Float[Array, "time action"],
        observed: Bool[Array, "time latent"],
    ) -> GaussianBelief:
        """Return beliefs in frames 1 onwards, given all causes, or NaN where one is missing."""
        given = jax.vmap(self.given, in_axes=(None, 0, 0, 0))
        beliefs = given(self.start(scenario, key=None), latents[:-1], latents[1:], actions[:-1])
        blind = ~observed[1:] @ self.reads[:, -self.latents :].T
        if not self.timeless:
            blind += ~observed[:-1] @ self.reads[:, : self.latents].T
        return GaussianBelief(jnp.where(blind > 0, jnp.nan, beliefs.mean), beliefs.variance)

    def costs(self, before: Array, after: Array, action: Array) -> Float[Array, "pair latent"]:
        """Return each step's negative log densities, for a prior that knows one environment."""
        given = jax.vmap(self.given, in_axes=(None, 0, 0, 0))
        return given(self.bank, before, after, action).cost(after)

    def start(self, scenario: Scenario, *, key: PRNGKeyArray | None) -> Conditional:
        return from_bank(self.bank, self.owners, scenario)

    def step(
        self, carry: Conditional, z: Float[Array, " latent"], drive: Drive
    ) -> tuple[Conditional, GaussianBelief]:
        """Predict each variable as if its causes in the same frame took their means."""
        belief = GaussianBelief(jnp.zeros_like(z), jnp.ones_like(z))
        if self.timeless:
            return carry, belief

        def settle(_: int, belief: GaussianBelief) -> GaussianBelief:
            return self.given(carry, z, belief.mean, drive.action)

        # Each pass gets at least one more variable right.
        return carry, jax.lax.fori_loop(0, self.latents, settle, belief)

    def structure(self) -> Structure:
        """Return the edges from one frame to the next. A target is a cause of its latents."""
        if self.timeless:
            return Structure(jnp.zeros_like(self.chances), self.changes, targets=self)
        return Structure(
            jnp.hstack([self.chances[:, : -self.latents], self.assignment]),
            self.changes,
            targets=self,
        )
