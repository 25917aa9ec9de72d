"""A gated recurrent unit (Cho et al., 2014), one step at a time or over a known sequence."""

from functools import partial
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.models.nn.networks import Dense
from whyworld.models.nn.stacks import product, weight_gradient

Hidden = Float[Array, "*batch hidden"]

Gates = tuple[Hidden, ...]
"""One array each for the reset gate, the keep gate and the candidate."""
Recurrence = tuple[Float[Array, "*stack hidden hidden"], ...]
Sequences = Float[Array, "stack time batch _"]
_Weights = Float[Array, "stack _ 3*hidden"]


class GRU(eqx.Module):
    """A GRU is a gated recurrent unit. Stacked along a first axis, it is several."""

    projections: tuple[Dense, ...]
    recurrence: Recurrence

    @classmethod
    def create(cls, inputs: int, hidden: int, *, key: PRNGKeyArray, gain: float = 1.0) -> Self:
        """Return a unit with random weights, whose input weights have this gain."""
        keys = jax.random.split(key, 6)
        return cls(
            tuple(Dense.create(inputs, hidden, key=key, gain=gain) for key in keys[:3]),
            tuple(Dense.create(hidden, hidden, key=key, gain=0.5).weight for key in keys[3:]),
        )

    @property
    def inputs(self) -> int:
        return self.projections[0].weight.shape[-2]

    @property
    def hidden(self) -> int:
        return self.projections[0].weight.shape[-1]

    def start(self) -> Float[Array, "*stack hidden"]:
        """Return the empty hidden state."""
        return jnp.zeros_like(self.projections[0].bias)

    def step(self, hidden: Hidden, x: Float[Array, "*batch input"]) -> Hidden:
        """Return the hidden state after one more input."""
        driven = tuple(layer(x) for layer in self.projections)
        recalled = tuple(hidden @ weight for weight in self.recurrence)
        reset, keep = _sigmoid(driven[0] + recalled[0]), _sigmoid(driven[1] + recalled[1])
        candidate = jnp.tanh(driven[2] + reset * recalled[2])
        return candidate + keep * (hidden - candidate)

    def run(self, x: Sequences) -> Sequences:
        """Return the states of a stack of units, as `step` after `step` would, but faster.

        It is differentiable in reverse mode only.
        """
        # As the weight of a constant input, the bias needs no pass of its own over the gates.
        rows = [jnp.hstack([layer.weight, layer.bias[:, None]]) for layer in self.projections]
        x = jnp.concatenate([x, jnp.ones((*x.shape[:-1], 1), x.dtype)], axis=-1)
        return _recur(jnp.concatenate(rows, -1), jnp.concatenate(self.recurrence, -1), x)


def _sigmoid(x: Hidden) -> Hidden:
    # XLA's tanh is cheaper on a CPU than its logistic.
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


# Products want the stack's axis first, and a scan wants time's. Indexing spares the transposes.
_at = partial(jax.lax.dynamic_index_in_dim, axis=1, keepdims=False, allow_negative_indices=False)
_put = partial(jax.lax.dynamic_update_index_in_dim, axis=1, allow_negative_indices=False)


@jax.custom_vjp
def _recur(projection: _Weights, recurrence: _Weights, x: Sequences) -> Sequences:
    return _recur_forward(projection, recurrence, x)[0]


def _recur_forward(
    projection: _Weights, recurrence: _Weights, x: Sequences
) -> tuple[Sequences, tuple]:
    driven, width = product(x, projection), recurrence.shape[1]

    def advance(carry: tuple[Hidden, Sequences], time: Array) -> tuple[tuple, Gates]:
        before, states = carry
        pushes, push = jnp.split(_at(driven, time), [2 * width], axis=-1)
        memories, memory = jnp.split(before @ recurrence, [2 * width], axis=-1)
        gates = _sigmoid(pushes + memories)
        reset, keep = jnp.split(gates, 2, axis=-1)
        candidate = jnp.tanh(push + reset * memory)
        after = candidate + keep * (before - candidate)
        return (after, _put(states, after, time)), (gates, candidate, memory, before)

    states = jnp.zeros((*x.shape[:-1], width), driven.dtype)
    (_, states), frames = jax.lax.scan(advance, (states[:, 0], states), jnp.arange(x.shape[1]))
    return states, (projection, recurrence, x, states, frames)


def _recur_backward(saved: tuple, outer: Sequences) -> tuple[_Weights, _Weights, Sequences]:
    """Backpropagate through time, and form the weights' gradients once, after the scan.

    Autodiff would add to the whole weight gradient at every frame. With many small networks and few
    windows each, that memory traffic costs more than the arithmetic.
    """
    projection, recurrence, x, states, frames = saved
    transposed, width = recurrence.mT, states.shape[-1]
    nothing = jnp.zeros_like(outer)

    def retreat(carry: tuple, frame: tuple[Array, Gates]) -> tuple[tuple, None]:
        later, of_gates, of_candidate = carry
        time, (gates, candidate, memory, before) = frame
        reset, keep = jnp.split(gates, 2, axis=-1)
        total = later + _at(outer, time)
        to_candidate = total * (1 - keep) * (1 - candidate**2)
        to_memory = to_candidate * reset
        to_keep = total * (before - candidate) * keep * (1 - keep)
        gates = jnp.concatenate([to_memory * memory * (1 - reset), to_keep, to_memory], axis=-1)
        earlier = total * keep + gates @ transposed
        stored = _put(of_gates, gates, time), _put(of_candidate, to_candidate, time)
        return (earlier, *stored), None

    start = nothing[:, 0], jnp.zeros((*outer.shape[:-1], 3 * width), outer.dtype), nothing
    frames = jnp.arange(x.shape[1]), frames
    (_, of_gates, of_candidate), _ = jax.lax.scan(retreat, start, frames, reverse=True)
    before = jnp.concatenate([nothing[:, :1], states[:, :-1]], axis=1)
    # The inputs' gates differ from the state's in the last third, which is then changed in place.
    of_recurrence, of_gates = jax.lax.optimization_barrier(
        (weight_gradient(before, of_gates), of_gates)
    )
    of_gates = jax.lax.dynamic_update_slice_in_dim(of_gates, of_candidate, 2 * width, axis=3)
    return weight_gradient(x, of_gates), of_recurrence, product(of_gates, projection.mT)


_recur.defvjp(_recur_forward, _recur_backward)
