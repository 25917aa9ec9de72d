"""A stack of small networks on many rows each. Differentiable in reverse mode only.

Autodiff forms a weight's gradient transposed, and for that XLA copies each layer's whole output.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from whyworld.models.nn.networks import MLP

Rows = Float[Array, "stack *row _"]
Weights = Float[Array, "stack input output"]


def _flat(rows: Rows) -> Float[Array, "stack row _"]:
    return rows.reshape(len(rows), -1, rows.shape[-1])


def weight_gradient(x: Rows, outer: Rows) -> Weights:
    """Return the gradient of `product` by its weights, given that by its result."""
    return jnp.einsum("sri,sro->sio", _flat(x), _flat(outer))


@jax.custom_vjp
def product(x: Rows, weight: Weights) -> Rows:
    """Return each member's rows times its weights."""
    return (_flat(x) @ weight).reshape(*x.shape[:-1], -1)


def _product_backward(saved: tuple[Rows, Weights], outer: Rows) -> tuple[Rows, Weights]:
    x, weight = saved
    return product(outer, weight.mT), weight_gradient(x, outer)


product.defvjp(lambda x, weight: (product(x, weight), (x, weight)), _product_backward)


def run_stack(networks: MLP, x: Rows) -> Rows:
    """Return what `vmap` of the networks would give."""
    rows = _flat(x)
    for number, layer in enumerate(networks.layers):
        if number:
            rows = (jax.nn.silu if networks.smooth else jax.nn.relu)(rows)
        rows = product(rows, layer.weight) + layer.bias[:, None]
    return rows.reshape(*x.shape[:-1], -1)
