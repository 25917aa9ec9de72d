"""Networks on one example. Stack and `vmap` them to get one per mechanism."""

from collections.abc import Sequence
from dataclasses import field
from itertools import pairwise
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from whyworld.models.deferred import Array, PRNGKeyArray, jax, jnp
from whyworld.models.trees import STATIC, Part


class Dense(Part):
    """A dense layer is an affine map."""

    weight: Float[Any, "*stack input output"]
    bias: Float[Any, "*stack output"]

    @classmethod
    def create(cls, inputs: int, outputs: int, *, key: PRNGKeyArray, gain: float = 1.0) -> Self:
        """Return a layer with LeCun-normal weights times `gain`, and no bias."""
        weight = jax.random.normal(key, (inputs, outputs)) * gain / max(inputs, 1) ** 0.5
        return cls(weight, jnp.zeros(outputs))

    @classmethod
    def drawn(
        cls,
        inputs: int,
        outputs: int,
        random: np.random.Generator,
        *,
        gain: float = 1.0,
        stack: tuple[int, ...] = (),
    ) -> Self:
        """Return what `create` does, on the host, since JAX compiles for each shape it draws."""
        weight = random.normal(0, gain / max(inputs, 1) ** 0.5, (*stack, inputs, outputs))
        return cls(*jax.device_put((weight, np.zeros((*stack, outputs)))))

    def __call__(self, x: Float[Array, "*batch input"]) -> Float[Array, "*batch output"]:
        return x @ self.weight + self.bias

    def then(self, after: "Dense") -> "Dense":
        """Return the one layer that does this and then `after`."""
        return Dense(self.weight @ after.weight, after(self.bias))


class MLP(Part):
    """An MLP is a multilayer perceptron, with no activation after its last layer."""

    layers: tuple[Dense, ...]
    smooth: bool = field(default=False, metadata=STATIC)
    """SiLU in place of ReLU."""

    @classmethod
    def create(
        cls,
        sizes: Sequence[int],
        *,
        key: PRNGKeyArray,
        last_gain: float = 1.0,
        smooth: bool = False,
    ) -> Self:
        """Return a random network whose inputs, hidden layers and outputs have these sizes."""
        shapes = list(pairwise(sizes))
        gains = [1.0] * (len(shapes) - 1) + [last_gain]
        keys = jax.random.split(key, len(shapes))
        return cls(
            tuple(
                Dense.create(*shape, key=key, gain=gain)
                for shape, key, gain in zip(shapes, keys, gains, strict=True)
            ),
            smooth,
        )

    @classmethod
    def drawn(
        cls,
        sizes: Sequence[int],
        random: np.random.Generator,
        *,
        last_gain: float = 1.0,
        stack: tuple[int, ...] = (),
    ) -> Self:
        """Return a smooth network of layers that are `Dense.drawn`."""
        *hidden, last = pairwise(sizes)
        layers = [Dense.drawn(*shape, random, stack=stack) for shape in hidden]
        return cls((*layers, Dense.drawn(*last, random, gain=last_gain, stack=stack)), True)

    def __call__(self, x: Float[Array, "*batch input"]) -> Float[Array, "*batch output"]:
        for layer in self.layers[:-1]:
            x = (jax.nn.silu if self.smooth else jax.nn.relu)(layer(x))
        return self.layers[-1](x)
