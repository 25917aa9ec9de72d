"""Adam in the eigenbasis of each weight matrix's gradients (SOAP; Vyas et al., 2024).

Small networks reach a given precision in several times fewer steps than with Adam.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

_MOMENTUM = 0.95
_MEMORY = 0.99
_REFRESH = 25
_WIDEST = 512


class _Moments(NamedTuple):
    first: Array
    second: Array
    """In the rotated coordinates."""
    grams: tuple[Array, ...]
    axes: tuple[Array, ...]
    """Of the rows and the columns. Empty for an array that is left to plain Adam."""


def _start(part: Array) -> _Moments:
    sizes = (
        part.shape[-2:] if part.ndim > 1 and part.size > 0 and max(part.shape) <= _WIDEST else ()
    )
    axes = tuple(jnp.broadcast_to(jnp.eye(size), (*part.shape[:-2], size, size)) for size in sizes)
    return _Moments(0 * part, 0 * part, tuple(0 * one for one in axes), axes)


def _turned(x: Array, axes: tuple[Array, ...]) -> Array:
    return axes[0].mT @ x @ axes[1] if axes else x


def _eigenvectors(grams: Array) -> Array:
    if grams.ndim == 2:
        return jnp.linalg.eigh(grams)[1]
    # On a CPU, a batched call waits for other threads of its own pool. As many such calls at once
    # as there are cores would wait for ever.
    return jax.lax.map(_eigenvectors, grams)


def _refreshed(moments: _Moments) -> _Moments:
    if not moments.axes:
        return moments
    axes = tuple(map(_eigenvectors, moments.grams))
    overlaps = tuple((old.mT @ new) ** 2 for old, new in zip(moments.axes, axes, strict=True))
    return moments._replace(second=_turned(moments.second, overlaps), axes=axes)


def _absorb(gradient: Array, moments: _Moments) -> _Moments:
    products = (gradient @ gradient.mT, gradient.mT @ gradient) if moments.axes else ()
    squares = _turned(gradient, moments.axes) ** 2
    return moments._replace(
        first=optax.incremental_update(gradient, moments.first, 1 - _MOMENTUM),
        second=optax.incremental_update(squares, moments.second, 1 - _MEMORY),
        grams=optax.incremental_update(products, moments.grams, 1 - _MEMORY),
    )


def scale_by_soap() -> optax.GradientTransformation:
    def init(parameters: PyTree) -> PyTree:
        return jnp.zeros((), int), [_start(part) for part in jax.tree.leaves(parameters)]

    def update(gradients: PyTree, state: PyTree, parameters: PyTree = None) -> PyTree:
        leaves, shape = jax.tree.flatten(gradients)
        count, every = state[0] + 1, list(map(_absorb, leaves, state[1]))

        def direction(moments: _Moments) -> Array:
            first = _turned(moments.first, moments.axes) / (1 - _MOMENTUM**count)
            step = first / (jnp.sqrt(moments.second / (1 - _MEMORY**count)) + 1e-8)
            return _turned(step, tuple(one.mT for one in moments.axes))

        directions = jax.tree.unflatten(shape, map(direction, every))
        every = jax.lax.cond(
            count % _REFRESH == 0, lambda: list(map(_refreshed, every)), lambda: every
        )
        return directions, (count, every)

    return optax.GradientTransformation(init, update)  # pyright: ignore[reportArgumentType]
