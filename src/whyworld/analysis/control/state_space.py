"""A world model in state-space form: one flat vector holds all that `unroll` carries on.

Everything is in standard units.
"""

from dataclasses import field
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from whyworld.core.kinds import unwrapped
from whyworld.models.codecs.codec import AbstractCodec
from whyworld.models.deferred import Array, filter_jit, jax, jnp
from whyworld.models.inference import variable_periods
from whyworld.models.priors.prior import AbstractPrior, Carry, Drive
from whyworld.models.scenario import Clamps, Scenario
from whyworld.models.trees import STATIC, Part
from whyworld.models.unroll import Rollout, initial_state, unroll
from whyworld.models.world_model import WorldModel


class Slot(NamedTuple):
    """A slot is one number of the state: a variable or an action, so many steps ago."""

    lag: int
    source: int


class StateSpace(Part):
    """A state space has the `slots`, with the present variables first, then any recurrent state."""

    codec: AbstractCodec
    prior: AbstractPrior
    scenario: Scenario
    clock: int = field(metadata=STATIC)
    actions: int = field(metadata=STATIC)
    slots: tuple[Slot, ...] = field(metadata=STATIC)
    recurrent: tuple[int, ...] = field(metadata=STATIC)
    """Which leaves of the prior's carry belong to the state."""

    @classmethod
    def of(cls, world: WorldModel, environment: int, actions: int) -> Self:
        """Return the state space of one environment. Its layout is the same in all of them."""
        prior, scenario = world.prior, world.prior.scenario(environment)
        if (equations := prior.structure().equations) is not None:
            lags, recurrent = equations.longest_lags(), ()
        else:
            lags = np.zeros(prior.latents + actions, int)
            recurrent = _recurrent_leaves(prior, scenario, actions)
        # Means of several frames still feel the action before.
        lags[prior.latents :] += world.clock > 1
        slots = tuple(
            Slot(lag, source)
            for lag in range(lags.max() + 1)
            for source in range(len(lags) if lag else prior.latents)
            if lag <= lags[source]
        )
        return cls(world.codec, prior, scenario, world.clock, actions, slots, recurrent)

    @property
    def depth(self) -> int:
        """Steps that a state spans, the present included."""
        return self.slots[-1].lag + 1

    def blank(self) -> Float[Array, " hidden"]:
        """Return the recurrent state before anything is seen."""
        return self._hidden(self.prior.start(self.scenario, key=None))

    def state_after(
        self, history: Float[np.ndarray, "step source"], blank: Float[np.ndarray, " hidden"]
    ) -> Float[np.ndarray, " state"]:
        """Return the state at the last of these steps, if the recurrent state began as `blank`."""

        def state_at(now: int, hidden: np.ndarray) -> np.ndarray:
            past = history.take(now - np.arange(self.depth), 0, mode="clip")
            return np.concatenate([past[self._places], hidden])

        # A step at a time, so that no length of history needs a compilation of its own.
        hidden = blank
        for now in range(len(history) - 1) if self.recurrent else ():
            action = history[None, now, self.prior.latents :]
            hidden = np.asarray(self.steps(state_at(now, hidden)[None], action))[
                0, len(self.slots) :
            ]
        return state_at(len(history) - 1, hidden)

    @filter_jit
    def steps(
        self, states: Float[np.ndarray, "batch state"], actions: Float[np.ndarray, "batch action"]
    ) -> Float[Array, "batch state"]:
        """Return the next states. An action is held for `clock` frames."""
        return jax.vmap(self._step)(jnp.asarray(states), jnp.asarray(actions))

    @filter_jit
    def rollouts(
        self, state: Float[np.ndarray, " state"], actions: Float[np.ndarray, "sample step action"]
    ) -> Float[Array, "sample step observation"]:
        """Return what is observed after each action of each sequence, from one state."""
        rollouts = jax.vmap(self._unroll, (None, 0))(jnp.asarray(state), jnp.asarray(actions))
        return self.codec.decode(rollouts.beliefs.mean)

    @filter_jit
    def jacobians(
        self, state: Float[np.ndarray, " state"], action: Float[np.ndarray, " action"]
    ) -> tuple[Float[Array, "state state"], Float[Array, "state action"], Float[Array, "_ state"]]:
        """Return the matrices A, B and C of the linearisation at this point."""
        point = jnp.asarray(state), jnp.asarray(action)
        observation = jax.jacfwd(lambda state: self.codec.decode(state[: self.prior.latents]))
        return *jax.jacfwd(self._step, (0, 1))(*point), observation(point[0])

    def _step(
        self, state: Float[Array, " state"], action: Float[Array, " action"]
    ) -> Float[Array, " state"]:
        after = self._unroll(state, action[None]).state
        past = self._past(state).at[0, self.prior.latents :].set(action)
        past = jnp.vstack([jnp.pad(after.mean, (0, self.actions)), past])
        return jnp.concatenate([past[self._places], self._hidden(after.carry)])

    def _unroll(
        self, state: Float[Array, " state"], actions: Float[Array, "step action"]
    ) -> Rollout:
        prior, steps = self.prior, len(actions)
        values, earlier_actions = jnp.split(self._past(state)[::-1], [prior.latents], axis=1)
        commands = jnp.vstack([earlier_actions[:-1], actions])
        # The share of `coarse_actions`' triangle that lies before the newest frame.
        share = (self.clock - 1) / (2 * self.clock)
        felt = (1 - share) * commands[1:] + share * commands[:-1]
        if (equations := prior.structure().equations) is not None:
            window = jnp.hstack([values[1:], felt[: len(values) - 1]])[-equations.depth :]
            carry = equations.resume(self.scenario, window)
        else:
            carry = self._carry(state[len(self.slots) :])
        present = jnp.tile(values[-1], (steps, 1))
        clamps = Clamps.observing(present, felt[-steps:], jnp.zeros(present.shape, bool))
        scenario = self.scenario.clamped(clamps)
        return unroll(prior, scenario, state=initial_state(prior, scenario, carry=carry))

    @property
    def _places(self) -> tuple[np.ndarray, ...]:
        return tuple(np.transpose(self.slots))

    def _past(self, state: Float[Array, " state"]) -> Float[Array, "lag source"]:
        """Return the slots as a table whose row 0 is the present. What has no slot is 0."""
        shape = max(self.depth, self.prior.memory) + 1, self.prior.latents + self.actions
        return jnp.zeros(shape).at[self._places].set(state[: len(self.slots)])

    def _hidden(self, carry: Carry) -> Float[Array, " hidden"]:
        leaves = jax.tree.leaves(carry)
        return jnp.concatenate([jnp.zeros(0), *(leaves[at].ravel() for at in self.recurrent)])

    def _carry(self, hidden: Float[Array, " hidden"]) -> Carry:
        leaves, layout = jax.tree.flatten(self.prior.start(self.scenario, key=None))
        for index in self.recurrent:
            blank = leaves[index]
            values, hidden = jnp.split(hidden, [blank.size])
            leaves[index] = values.reshape(blank.shape).astype(blank.dtype)
        return jax.tree.unflatten(layout, leaves)


def step_history(
    world: WorldModel,
    values: Float[np.ndarray, "frame latent"],
    actions: Float[np.ndarray, "_ action"],
    least: int,
) -> Float[np.ndarray, "step source"]:
    """Return each step's mean variables, and the mean of the actions that led on from its end.

    The last step ends at the last frame. The first frame is repeated until there are `least`.
    """
    if (periods := variable_periods(world)) is not None:
        path = unwrapped(values, periods)
        values = path + (values[-1] - path[-1])
    count = max(len(values), least) // world.clock
    blocks = np.arange(len(values) - world.clock * count, len(values)).reshape(count, world.clock)
    values = values.take(blocks, 0, mode="clip")
    actions = actions.take(blocks + world.clock - 1, 0, mode="clip")
    return np.concatenate([values, actions], axis=-1).mean(axis=1)


def _recurrent_leaves(prior: AbstractPrior, scenario: Scenario, actions: int) -> tuple[int, ...]:
    """Return the leaves of the carry that a step replaces. The rest are parameters."""
    replaced = []

    def trace() -> None:
        before = prior.start(scenario, key=None)
        after, _ = prior.step(before, jnp.zeros(prior.latents), Drive(jnp.zeros(actions)))
        pairs = zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True)
        replaced.extend(index for index, (old, new) in enumerate(pairs) if new is not old)

    jax.eval_shape(trace)
    return tuple(replaced)
