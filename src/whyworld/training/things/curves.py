"""Single blends that foretell many others. Those of one thing lie along a curve, and a mixture
of two things' blends foretells only itself."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.training.loop import Budget, descend

_KNOTS = np.linspace(-1.7, 1.7, 5, dtype=np.float32)
_BATCH = 512
_RATE = 0.02


def bumps(values: Float[Array, "*batch"]) -> Float[Array, "*batch knot"]:
    """For values of unit spread."""
    return jax.nn.softmax(-(((values[..., None] - _KNOTS) / (_KNOTS[1] - _KNOTS[0])) ** 2))


class _Curves(eqx.Module):
    weight: Float[Array, "blend unit"]
    points: Float[Array, "unit knot target"]


def _loss(curves: _Curves, batch: tuple[Array, Array], spent: Array, key: PRNGKeyArray) -> Array:
    states, targets = batch
    # A tenth of the rate suits the weights, which start from a good guess.
    values = states @ curves.weight / 10
    guesses = jnp.einsum("suk,ukt->ust", bumps(values / values.std(axis=0)), curves.points)
    return jnp.mean((guesses - targets) ** 2)


def along_curves(
    states: Float[np.ndarray, "step blend"],
    targets: Float[np.ndarray, "step target"],
    start: Float[np.ndarray, "blend unit"],
    *,
    steps: int,
    seed: int,
) -> Float[np.ndarray, "blend unit"]:
    """Each unit turns, on its own, to where a function of it says most about the targets."""
    weight = 10 * start / (states @ start.astype(np.float32)).std(axis=0)
    curves = _Curves(
        jnp.asarray(weight, jnp.float32), jnp.zeros((start.shape[1], len(_KNOTS), targets.shape[1]))
    )

    def batches(random: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows = random.integers(len(states), size=(count, _BATCH))
        return states[rows], targets[rows]

    label = "Looking for things that change by themselves"
    curves = descend(curves, _loss, batches, Budget(steps, _RATE, 0.05), label=label, seed=seed)
    return np.asarray(curves.weight, float)
