"""A gated recurrent unit (Cho et al., 2014), one step at a time or over a known sequence."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.nn.networks import Dense

Hidden = Float[Array, "*batch hidden"]

# One array each for the reset gate, the keep gate and the candidate. Kept side by side in one
# array, they need slices and joins that XLA's CPU backend does not vectorise.
Gates = tuple[Hidden, ...]
Recurrence = tuple[Float[Array, "*stack hidden hidden"], ...]


class GRU(eqx.Module):
    projections: tuple[Dense, ...]
    recurrence: Recurrence

    @classmethod
    def create(cls, inputs: int, hidden: int, *, key: PRNGKeyArray, gain: float = 1.0) -> Self:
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
        return jnp.zeros_like(self.projections[0].bias)

    def step(self, hidden: Hidden, x: Float[Array, "*batch input"]) -> Hidden:
        return _advance(self.recurrence, hidden, tuple(layer(x) for layer in self.projections))

    def run(self, x: Float[Array, "time batch input"]) -> Float[Array, "time batch hidden"]:
        """`step` after `step` from `start`, but faster. Differentiable in reverse mode only."""
        return _recur(self.recurrence, tuple(layer(x) for layer in self.projections))


def _sigmoid(x: Hidden) -> Hidden:
    # XLA's tanh is cheaper on a CPU than its logistic.
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


def _gates(driven: Gates, recalled: Gates) -> Gates:
    reset, keep = _sigmoid(driven[0] + recalled[0]), _sigmoid(driven[1] + recalled[1])
    return reset, keep, jnp.tanh(driven[2] + reset * recalled[2])


def _advance(recurrence: Recurrence, hidden: Hidden, driven: Gates) -> Hidden:
    _, keep, candidate = _gates(driven, tuple(hidden @ weight for weight in recurrence))
    return candidate + keep * (hidden - candidate)


@jax.custom_vjp
def _recur(recurrence: Recurrence, driven: Gates) -> Float[Array, "time batch hidden"]:
    def advance(hidden: Hidden, driven: Gates) -> tuple[Hidden, Hidden]:
        hidden = _advance(recurrence, hidden, driven)
        return hidden, hidden

    return jax.lax.scan(advance, jnp.zeros_like(driven[0][0]), driven)[1]


def _recur_forward(
    recurrence: Recurrence, driven: Gates
) -> tuple[Hidden, tuple[Recurrence, Gates, Hidden]]:
    states = _recur(recurrence, driven)
    return states, (recurrence, driven, states)


def _recur_backward(
    saved: tuple[Recurrence, Gates, Hidden], outer: Hidden
) -> tuple[Recurrence, Gates]:
    """Backpropagation through time, with only the state's gradient inside the scan.

    Autodiff would add to the whole weight gradient at every frame. With many small networks
    and few windows each, that memory traffic costs more than the arithmetic.
    """
    recurrence, driven, states = saved
    before = jnp.concatenate([jnp.zeros_like(states[:1]), states[:-1]])
    recalled = tuple(before @ weight for weight in recurrence)
    reset, keep, candidate = _gates(driven, recalled)
    by_candidate = (1 - keep) * (1 - candidate**2)
    by_reset = by_candidate * recalled[2] * reset * (1 - reset)
    by_keep = (before - candidate) * keep * (1 - keep)
    by_recalled = (by_reset, by_keep, by_candidate * reset)
    transposed = tuple(weight.T for weight in recurrence)

    def retreat(later: Hidden, frame: tuple[Hidden, Gates, Hidden]) -> tuple[Hidden, Hidden]:
        outer, slopes, keep = frame
        total = later + outer
        through_gates = sum((total * s) @ w for s, w in zip(slopes, transposed, strict=True))
        return total * keep + through_gates, total

    frames = (outer, by_recalled, keep)
    _, total = jax.lax.scan(retreat, jnp.zeros_like(outer[0]), frames, reverse=True)
    return (
        tuple(jnp.einsum("tbh,tbg->hg", before, total * slope) for slope in by_recalled),
        tuple(total * slope for slope in (by_reset, by_keep, by_candidate)),
    )


_recur.defvjp(_recur_forward, _recur_backward)
