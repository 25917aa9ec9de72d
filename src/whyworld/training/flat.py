"""Many arrays as one vector. XLA compiles a loop for each array in each formula, so an optimiser
that works array by array takes several times longer to compile than the gradient does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from whyworld.models.deferred import Array, PyTree, jax, optax


def joined(parts: Sequence[Array]) -> Float[Array, " entry"]:
    """Return the arrays as one vector."""
    return jax.numpy.concatenate([part.ravel() for part in parts] or [np.zeros(0, np.float32)])


def parted(vector: Float[Any, " entry"], shapes: Sequence[tuple[int, ...]]) -> list[Any]:
    """Split a vector into arrays of these shapes. Of a NumPy vector, they are views."""
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes], dtype=int).tolist()
    spans = zip([0, *ends], ends, shapes, strict=False)
    return [vector[start:end].reshape(shape) for start, end, shape in spans]


def flat(inner: "optax.GradientTransformation") -> "optax.GradientTransformation":
    """Flatten an optimiser as `optax.flatten` does, but start without compiling.

    `inner` must start from zeros.
    """

    def init(parameters: PyTree) -> PyTree:
        state = jax.eval_shape(lambda tree: inner.init(joined(jax.tree.leaves(tree))), parameters)
        return jax.device_put(jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), state))

    def update(gradients: PyTree, state: PyTree, parameters: PyTree = None) -> PyTree:
        leaves, shape = jax.tree.flatten(gradients)
        vector, state = inner.update(joined(leaves), state)
        return jax.tree.unflatten(shape, parted(vector, [leaf.shape for leaf in leaves])), state

    return optax.GradientTransformation(init, update)  # pyright: ignore[reportArgumentType]
