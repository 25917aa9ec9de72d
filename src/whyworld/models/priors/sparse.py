"""A prior whose mechanisms read only their parents: a short equation plus a small network."""

from dataclasses import field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.core.kinds import whole_turns
from whyworld.models.deferred import Array, ArrayLike, PRNGKeyArray, jax, jnp
from whyworld.models.nn.networks import MLP
from whyworld.models.priors.calendar import Calendar
from whyworld.models.priors.features import Features
from whyworld.models.priors.prior import AbstractPrior, Drive, Structure, from_bank
from whyworld.models.priors.student import StudentBelief
from whyworld.models.priors.switching import Rules
from whyworld.models.priors.tabulation import Table, Tabulation
from whyworld.models.scenario import Scenario
from whyworld.models.trees import STATIC, Part, tree_map


class Mechanism(Part):
    """A mechanism is one variable's equation and network. Stacked on a first axis, it is a bank."""

    features: Features
    bounds: Float[Any, "*bank 2 feature"]
    """Products and the network hold each feature within these, so only lines extrapolate."""
    factors: Int[Any, "*bank product factor"]
    """Indices into the features. One past the last stands for the number 1."""
    coefficients: Float[Any, "*bank 1+feature+product"]
    network: MLP
    """Gives a correction, and the log of how much larger than is typical an error will be."""
    input_mask: Float[Any, "*bank feature"]
    """1 for the features that the network reads."""
    unit: Float[Any, "*bank"]
    """Of the network's output."""
    scale: Float[Any, "*bank"]
    """Of a typical error."""
    floor: Float[Any, "*bank"]
    """Errors below this are not worth explaining."""
    leverage: Float[Any, "*bank 1+feature+product 1+feature+product"]
    """Maps the basis to a vector whose squared length is 1 on average over the fitted data."""

    @property
    def is_curved(self) -> Bool[Array, ""]:
        """Whether its equation has any product."""
        return (self.coefficients[1 + len(self.input_mask) :] != 0).any()

    def _read(
        self, history: Float[Array, "lag source"]
    ) -> tuple[Float[Array, " feature"], Float[Array, " feature"]]:
        """Return the features, and the same held within their bounds."""
        readings = self.features.shaped(self.features.read(history))
        held = jnp.where(readings < self.bounds[0], self.bounds[0], readings)
        return readings, jnp.where(readings > self.bounds[1], self.bounds[1], held)

    def parts(
        self, history: Float[Array, "lag source"]
    ) -> tuple[Float[Array, " feature"], Float[Array, " product"], Float[Array, ""]]:
        """Return the features, the products, and the network's share."""
        readings, held = self._read(history)
        products = jnp.ones(len(self.factors))
        for factor in self.factors.T:
            picked = jnp.dot(jax.nn.one_hot(factor, len(held)), held, precision="highest")
            products *= picked + (factor == len(held))
        return readings, products, self.unit * self.network(held * self.input_mask)[0]

    def spread(self, history: Float[Array, "lag source"]) -> Float[Array, ""]:
        """Return the size of error that the fitted data showed in such a state."""
        return widened(
            self.scale, self.floor, self.network(self._read(history)[1] * self.input_mask)[1]
        )

    def predictive_scale(self, history: Float[Array, "lag source"]) -> Float[Array, ""]:
        """Return the error to expect here, which for a curve grows with the state's leverage."""
        novelty = jnp.sum((self.leverage @ jnp.hstack([1.0, *self.parts(history)[:2]])) ** 2)
        # A straight line stays trustworthy far from its data.
        return self.spread(history) * jnp.sqrt(jnp.where(self.is_curved, (1 + novelty) / 2, 1))

    def __call__(self, history: Float[Array, "lag source"]) -> Float[Array, ""]:
        """Return the mean of the next value. Row 0 of `history` is the present."""
        readings, products, correction = self.parts(history)
        intercept, slopes, weights = jnp.split(self.coefficients, [1, 1 + len(readings)])
        # As sums of products, jaxlib 0.10 fuses these wrongly on a CPU past 32,768 means at once.
        dot = partial(jnp.dot, precision="highest")
        return intercept[0] + dot(slopes, readings) + dot(weights, products) + correction


def widened(scale: ArrayLike, floor: ArrayLike, log_widening: Array) -> Array:
    """Return the scale with its excess over the floor multiplied by exp(`log_widening`)."""
    return jnp.maximum(jnp.subtract(scale, floor), 0) * jnp.exp(log_widening.clip(-10, 10)) + floor


class _SparseCarry(NamedTuple):
    mechanisms: Mechanism
    history: Float[Any, "lag source"]
    fresh: Bool[Any, ""]
    limits: Float[Any, "2 latent"]


class SparsePrior(AbstractPrior, Part):
    """A sparse prior is a nonlinear autoregression on each variable's parents, with t errors."""

    bank: Mechanism
    owners: Int[Any, "environment latent"]
    """Which of the bank each variable follows. Unchanged variables share the reference's."""
    edges: Float[Any, "latent source"]
    confidence: Float[Any, "latent source"]
    changes: Float[Any, "environment latent"]
    delays: Int[Any, "latent source"]
    limits: Float[Any, "2 latent"]
    """Where a variable was seen to stop, or else far outside the data, to keep forecasts finite."""
    depth: int = field(metadata=STATIC)
    periods: Float[Any, " source"] | None = None
    """Of the angles, and 0 for the rest. Mechanisms never see how many turns one has made."""
    rules: Rules | None = None
    """Where one holds, it decides a label in place of that column's mechanisms."""
    calendar: Calendar | None = None
    """A step knows no date, so whoever does adds these pushes as a scenario's noise."""
    surprisal: Float[np.ndarray, "latent source"] | None = None
    """Minus the log p-value of each pair, edge or not."""
    own_limits: Float[Any, "2 bank"] | None = None
    """Of each mechanism, in place of `limits`, once a new environment has passed those."""

    @property
    def latents(self) -> int:
        return self.owners.shape[1]

    @property
    def is_light(self) -> bool:
        return True

    @property
    def memory(self) -> int:
        return self.depth

    def mechanisms(self, scenario: Scenario) -> Mechanism:
        """Return the mechanism that each variable follows in this scenario."""
        return from_bank(tree_map(jnp.asarray, self.bank), jnp.asarray(self.owners), scenario)

    def limits_in(self, environments: Int[Any, "*batch #latent"]) -> Float[Any, "2 *batch latent"]:
        """Return where each variable stops, given the environment that it follows."""
        xp = environments.__array_namespace__()
        chosen = xp.asarray(self.owners)[environments, np.arange(self.latents)]
        if self.own_limits is None:
            return xp.stack([xp.broadcast_to(end, chosen.shape) for end in self.limits])
        return xp.asarray(self.own_limits)[:, chosen]

    def on_host(self, scenario: Scenario) -> "HostPrior":
        prior, environments = tree_map(np.asarray, self), np.asarray(scenario.environments)
        laws = Tabulation(self.bank, prior.owners[environments, range(self.latents)])
        return HostPrior(prior, laws, prior.limits_in(environments))

    def start(self, scenario: Scenario, *, key: PRNGKeyArray | None) -> _SparseCarry:
        history = jnp.zeros((self.depth, self.edges.shape[1]))
        limits = self.limits_in(jnp.asarray(scenario.environments))
        return _SparseCarry(self.mechanisms(scenario), history, jnp.array(True), limits)

    def resume(self, scenario: Scenario, past: Float[Array, "depth source"]) -> _SparseCarry:
        """Return the carry just before the last of these steps, without predicting each."""
        history = jnp.roll(past[::-1], -1, axis=0)
        return self.start(scenario, key=None)._replace(history=history, fresh=jnp.array(False))

    def longest_lags(self) -> Int[np.ndarray, " source"]:
        """Return how many steps back each source is read, by any mechanism of any environment."""
        features = tree_map(np.asarray, self.bank.features)
        lags, live = np.zeros(self.edges.shape[1], int), features.gain != 0
        np.maximum.at(lags, features.source[live], features.reach[live] - 1)
        return lags

    def step(
        self, carry: _SparseCarry, z: Float[Array, " latent"], drive: Drive
    ) -> tuple[_SparseCarry, StudentBelief]:
        now = jnp.concatenate([z, drive.action])[None]
        history = jnp.where(carry.fresh, now, jnp.concatenate([now, carry.history[:-1]]))
        turned, bank = self.turned(history), carry.mechanisms
        mean = self.confined(jax.vmap(lambda law: law(turned))(bank), history, turned, carry.limits)
        belief = StudentBelief(mean, jax.vmap(lambda law: law.predictive_scale(turned))(bank))
        return carry._replace(history=history, fresh=jnp.array(False)), belief

    def turned(self, history: Float[Any, "*batch lag source"]) -> Float[Any, "*batch lag source"]:
        """Return a history whose angles are now in their first turn, and never jumped."""
        if self.periods is None:
            return history
        moves = history.__array_namespace__().diff(history, axis=-2, prepend=0)
        return history - whole_turns(moves, self.periods).cumsum(axis=-2)

    def confined(
        self,
        mean: Float[Any, "*batch latent"],
        history: Float[Any, "*batch lag source"],
        turned: Float[Any, "*batch lag source"],
        limits: Float[Any, "2 latent"],
    ) -> Float[Any, "*batch latent"]:
        """Return the mechanisms' means within the limits and the rules, and turned back."""
        xp, z = mean.__array_namespace__(), turned[..., 0, : self.latents]
        mean = xp.maximum(mean, xp.minimum(limits[0], z))
        mean = xp.minimum(mean, xp.maximum(limits[1], z))
        mean = mean if self.rules is None else self.rules(turned[..., 0, :], mean)
        return mean if self.periods is None else mean + (history[..., 0, : self.latents] - z)

    def angles(self) -> Float[np.ndarray, " source"] | None:
        return None if self.periods is None else np.asarray(self.periods, float)

    def structure(self) -> Structure:
        graph = self.edges, self.changes, self.delays, self.confidence
        return Structure(*graph, equations=self, calendar=self.calendar, surprisal=self.surprisal)


class Expectation(NamedTuple):
    """An expectation is a belief of which only the mean was worked out."""

    mean: Float[np.ndarray, "*batch latent"]


class HostPrior(NamedTuple):
    """A host prior is a sparse prior in one scenario, which steps a whole batch in NumPy."""

    prior: SparsePrior
    mechanisms: Tabulation
    limits: Float[np.ndarray, "2 latent"]

    @property
    def latents(self) -> int:
        return self.prior.latents

    def step(
        self, carry: np.ndarray | None, z: np.ndarray, drive: Drive
    ) -> tuple[np.ndarray, Expectation]:
        """Do what `SparsePrior.step` does. The carry is the history, or None at the start."""
        now = np.concatenate([z, drive.action], axis=-1)[..., None, :]
        earlier = now.repeat(self.prior.depth - 1, -2) if carry is None else carry[..., :-1, :]
        history = np.concatenate([now, earlier], axis=-2)
        means, _ = self.predict(history.reshape(-1, *history.shape[-2:]))
        return history, Expectation(means.reshape(z.shape))

    def predict(self, history: np.ndarray) -> tuple[np.ndarray, Table]:
        """Return the means that follow a batch of histories, and what the mechanisms read."""
        table = self.mechanisms.table(turned := self.prior.turned(history))
        means = self.mechanisms.means(table).T
        return self.prior.confined(means, history, turned, self.limits), table
