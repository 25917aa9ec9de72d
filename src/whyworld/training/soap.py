"""Adam in the eigenbasis of each weight matrix's gradients (SOAP; Vyas et al., 2024).

Small networks reach a given precision in several times fewer steps than with Adam. The bases are
worked out on the host, between compiled calls, since they would be much of what is compiled.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.models.deferred import Array, PyTree, jax, jnp, optax
from whyworld.training.flat import joined, parted

_MOMENTUM = 0.95
_MEMORY = 0.99
_WIDEST = 512

_Axes = tuple[Float[Any, "*stack size size"], ...]
"""Of a matrix's rows and columns. Empty for an array that is left to plain Adam."""


class _Moments(NamedTuple):
    steps: Array
    first: Float[Array, " weight"]
    second: Float[Array, " weight"]
    """Both are in the rotated coordinates."""
    grams: Float[Array, " entry"]
    axes: list[_Axes]


def _plain_axes(part: Array) -> _Axes:
    if part.ndim < 2 or not part.size or max(part.shape) > _WIDEST:
        return ()
    stack = (*part.shape[:-2], 1, 1)
    return tuple(np.tile(np.eye(size, dtype=part.dtype), stack) for size in part.shape[-2:])


def _turned(x: Any, axes: _Axes) -> Any:
    return axes[0].mT @ x @ axes[1] if axes else x


def _start(parameters: PyTree) -> _Moments:
    leaves = jax.tree.leaves(parameters)
    axes, kind = list(map(_plain_axes, leaves)), jnp.result_type(np.float32, *leaves)
    weights, entries = (sum(leaf.size for leaf in jax.tree.leaves(tree)) for tree in (leaves, axes))
    first, second, grams = (np.zeros(size, kind) for size in (weights, weights, entries))
    return _Moments(*jax.device_put((np.int32(0), first, second, grams, axes)))


def _update(gradients: PyTree, old: _Moments, parameters: PyTree = None) -> tuple[PyTree, _Moments]:
    leaves, shape = jax.tree.flatten(gradients)
    matrices = [leaf for leaf, axes in zip(leaves, old.axes, strict=True) if axes]
    products = joined(
        [product for matrix in matrices for product in (matrix @ matrix.mT, matrix.mT @ matrix)]
    )
    turned, count = joined(list(map(_turned, leaves, old.axes))), old.steps + 1
    first = old.first + (1 - _MOMENTUM) * (turned - old.first)
    second = old.second + (1 - _MEMORY) * (turned**2 - old.second)
    grams = old.grams + (1 - _MEMORY) * (products - old.grams)
    step = first / (1 - _MOMENTUM**count) / (jnp.sqrt(second / (1 - _MEMORY**count)) + 1e-8)
    back = [tuple(basis.mT for basis in axes) for axes in old.axes]
    directions = map(_turned, parted(step, [leaf.shape for leaf in leaves]), back)
    return jax.tree.unflatten(shape, directions), _Moments(count, first, second, grams, old.axes)


def scale_by_soap() -> "optax.GradientTransformation":
    """Return the SOAP optimiser, which is plain Adam until its state has been `realigned`."""
    return optax.GradientTransformation(_start, _update)  # pyright: ignore[reportArgumentType]


def realigned(state: _Moments, parameters: PyTree) -> _Moments:
    """Return the state in the eigenbases of the recent gradients."""
    shapes = [leaf.shape for leaf in jax.tree.leaves(parameters)]
    old, layout = jax.tree.flatten(state.axes)
    grams = parted(np.asarray(state.grams), [basis.shape for basis in old])
    new = [np.linalg.eigh(gram)[1] for gram in grams]
    turns = layout.unflatten(
        np.asarray(basis).mT @ other for basis, other in zip(old, new, strict=True)
    )
    first, second = np.array(state.first), np.array(state.second)
    for mean, square, turn in zip(
        parted(first, shapes), parted(second, shapes), turns, strict=True
    ):
        mean[...], square[...] = (
            _turned(mean, turn),
            _turned(square, tuple(rotation**2 for rotation in turn)),
        )
    first, second, axes = jax.device_put((first, second, layout.unflatten(new)))
    return state._replace(first=first, second=second, axes=axes)
