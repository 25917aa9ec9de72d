"""A world model as a map from a state and an action to the next state, in standard units."""

from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from whyworld.models.blend import BlendedPrior
from whyworld.models.codecs.codec import AbstractCodec
from whyworld.models.priors.features import Shape
from whyworld.models.priors.prior import AbstractPrior, Carry, Drive, Scenario
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.world_model import WorldModel


class Slot(NamedTuple):
    """One number of the state: a variable or an action, so many steps ago."""

    lag: int
    source: int


class System(eqx.Module):
    """The state is the `slots`, with the present variables first, then any recurrent state."""

    codec: AbstractCodec
    prior: AbstractPrior
    scenario: Scenario
    clock: int = eqx.field(static=True)
    actions: int = eqx.field(static=True)
    slots: tuple[Slot, ...] = eqx.field(static=True)
    recurrent: tuple[int, ...] = eqx.field(static=True)
    """Which leaves of the prior's carry belong to the state."""
    size: int = eqx.field(static=True)

    @classmethod
    def of(cls, world: WorldModel, environment: int, actions: int) -> Self:
        prior, scenario = world.prior, world.prior.scenario(environment)
        prior = prior.known if isinstance(prior, BlendedPrior) else prior
        if isinstance(prior, SparsePrior):
            lags, hidden = _longest_lags(prior), {}
        else:
            lags, hidden = np.zeros(prior.latents + actions, int), _moving(prior, scenario, actions)
        # Means of several frames still feel the action before.
        lags[prior.latents :] += world.clock > 1
        slots = tuple(
            Slot(lag, source)
            for lag in range(lags.max() + 1)
            for source in range(len(lags) if lag else prior.latents)
            if lag <= lags[source]
        )
        size = len(slots) + sum(hidden.values())
        return cls(world.codec, prior, scenario, world.clock, actions, slots, tuple(hidden), size)

    @property
    def depth(self) -> int:
        """Steps that a state spans, the present included."""
        return self.slots[-1].lag + 1

    def state_of(
        self, past: Float[np.ndarray, "depth source"], hidden: Float[np.ndarray, " hidden"]
    ) -> Float[np.ndarray, " state"]:
        """Row 0 of `past` is the present."""
        return np.concatenate([past[tuple(np.transpose(self.slots))], hidden])

    def blank(self) -> Float[Array, " hidden"]:
        """The recurrent state before anything is seen."""
        return self._hidden(self.prior.start(self.scenario, key=None))

    def observe(self, state: Float[Array, " state"]) -> Float[Array, " observation"]:
        return self.codec.decode(state[: self.prior.latents])

    def step(
        self, state: Float[Array, " state"], action: Float[Array, " action"]
    ) -> Float[Array, " state"]:
        """The action is held for `clock` frames."""
        prior, latents = self.prior, self.prior.latents
        # What no mechanism reads is 0.
        known = jnp.concatenate([state[: len(self.slots)], action, jnp.zeros(1)])
        places = self._places()
        values, held = known[places[:, :latents]], known[places[:, latents:]]
        # The share of `coarse_actions`' triangle that lies before the newest frame.
        earlier = (self.clock - 1) / (2 * self.clock)
        felt = (1 - earlier) * held[:-1] + earlier * held[1:]
        if isinstance(prior, SparsePrior):
            past = jnp.hstack([values[:-1], felt])[: prior.depth]
            carry = prior.resume(self.scenario, past[::-1])
        else:
            carry = self._carry(state[len(self.slots) :])
        carry, belief = prior.step(carry, values[0], Drive(felt[0]))
        aged = np.array([places[lag - 1, source] for lag, source in self.slots[latents:]], int)
        return jnp.concatenate([belief.mean, known[aged], self._hidden(carry)])

    def _places(self) -> Int[np.ndarray, "lag source"]:
        """Where `step` finds each source at each lag."""
        latents, count = self.prior.latents, len(self.slots)
        rows = max(self.depth, self.prior.memory) + 1
        places = np.full((rows, latents + self.actions), count + self.actions)
        places[tuple(np.transpose(self.slots))] = np.arange(count)
        places[0, latents:] = count + np.arange(self.actions)
        return places

    def _hidden(self, carry: Carry) -> Float[Array, " hidden"]:
        leaves = jax.tree.leaves(carry)
        return jnp.concatenate([jnp.zeros(0), *(leaves[i].ravel() for i in self.recurrent)])

    def _carry(self, hidden: Float[Array, " hidden"]) -> Carry:
        leaves, shape = jax.tree.flatten(self.prior.start(self.scenario, key=None))
        for index in self.recurrent:
            blank = leaves[index]
            own, hidden = jnp.split(hidden, [blank.size])
            leaves[index] = own.reshape(blank.shape).astype(blank.dtype)
        return jax.tree.unflatten(shape, leaves)


def _longest_lags(prior: SparsePrior) -> Int[np.ndarray, " source"]:
    """Over all environments, so that one state serves them all."""
    features = jax.tree.map(np.asarray, prior.bank.features)
    lags, live = np.zeros(prior.edges.shape[1], int), features.gain != 0
    reach = features.lag + (features.shape == Shape.CHANGE)
    np.maximum.at(lags, features.source[live], reach[live])
    return lags


def _moving(prior: AbstractPrior, scenario: Scenario, actions: int) -> dict[int, int]:
    """The size of each leaf of the carry that a step replaces. The rest are parameters."""
    sizes = {}

    def trace() -> None:
        before = prior.start(scenario, key=None)
        after, _ = prior.step(before, jnp.zeros(prior.latents), Drive(jnp.zeros(actions)))
        pairs = zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True)
        sizes.update({index: new.size for index, (old, new) in enumerate(pairs) if new is not old})

    jax.eval_shape(trace)
    return sizes


@eqx.filter_jit
def steps(
    system: System,
    states: Float[np.ndarray, "batch state"],
    actions: Float[np.ndarray, "batch action"],
) -> Float[Array, "batch state"]:
    return jax.vmap(system.step)(jnp.asarray(states), jnp.asarray(actions))


@eqx.filter_jit
def slopes(
    system: System, state: Float[np.ndarray, " state"], action: Float[np.ndarray, " action"]
) -> tuple[Float[Array, "state state"], Float[Array, "state action"], Float[Array, "seen state"]]:
    """Of the next state by the state and by the action, and of the observation by the state."""
    point = jnp.asarray(state), jnp.asarray(action)
    return *jax.jacfwd(system.step, (0, 1))(*point), jax.jacfwd(system.observe)(point[0])


@eqx.filter_jit
def rollouts(
    system: System,
    state: Float[np.ndarray, " state"],
    actions: Float[np.ndarray, "sample step action"],
) -> Float[Array, "sample step observation"]:
    """What is seen after each action."""

    def advance(state: Array, action: Array) -> tuple[Array, Array]:
        state = system.step(state, action)
        return state, system.observe(state)

    def run(actions: Array) -> Array:
        return jax.lax.scan(advance, jnp.asarray(state), actions)[1]

    return jax.vmap(run)(jnp.asarray(actions))
