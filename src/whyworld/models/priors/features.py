"""What a mechanism reads from the recent past."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from whyworld.models.deferred import Array, jax, jnp
from whyworld.models.trees import Part

_MOST_TAPS = 300
# After so many time constants, a first-order lag has forgotten 95% of a reading.
_TIME_CONSTANTS = 3


class Shape(IntEnum):
    """A shape is the function through which a feature reads its source."""

    VALUE = 0
    CHANGE = 1
    """The value less the one a step before."""
    WAVE = 2
    """A sine, for angles."""
    SIGN = 3
    """A soft sign, for friction and valves."""
    DIRECTION = 4
    """A soft sign of the change, for friction where no speed was recorded."""
    RAMP = 5
    """A hinge, max(x, 0), for dead bands and limits."""


def is_differenced(shape: Any) -> Any:
    """Flag the shapes that read a source's change."""
    return (shape == Shape.CHANGE) | (shape == Shape.DIRECTION)


class Feature(NamedTuple):
    """A feature is shape(gain * reading + shift), of one source `lag` steps ago."""

    source: int
    lag: int = 0
    shape: Shape = Shape.VALUE
    gain: float = 1.0
    shift: float = 0.0
    inertia: int = 1
    """Above 1, the reading is a hidden state that follows the source with this time constant."""

    @property
    def reach(self) -> int:
        """The number of steps that it reads, from the present back."""
        return self.lag + _taps(self.inertia) + is_differenced(self.shape)


def _taps(inertia: Any) -> Any:
    return _TIME_CONSTANTS * (inertia - 1) + 1


class Features(Part):
    """Features are many of `Feature` as arrays, for the host and for compiled code."""

    source: Int[Any, "*feature"]
    lag: Int[Any, "*feature"]
    shape: Int[Any, "*feature"]
    gain: Float[Any, "*feature"]
    shift: Float[Any, "*feature"]
    inertia: Int[Any, "*feature"]

    @classmethod
    def of(cls, features: Sequence[Feature] | Sequence[Sequence[Feature]]) -> Self:
        """Return a list of features, or a bank of such lists, as arrays."""
        source, lag, shape, gain, shift, inertia = np.moveaxis(np.array(features, float), -1, 0)
        return cls(np.int32(source), np.int32(lag), np.int32(shape), gain, shift, np.int32(inertia))

    @property
    def reach(self) -> Int[Any, "*feature"]:
        """The number of steps that each reads, from the present back."""
        return self.lag + _taps(self.inertia) + is_differenced(self.shape)

    def kernels(self, depth: int) -> Float[Any, "*feature depth"]:
        """Return the weight that each reading gives to its source, from the present back."""
        xp, inertia = self.lag.__array_namespace__(), self.inertia[..., None]

        def smoothing(age: Any) -> Any:
            inside = (age >= 0) & (age < _taps(inertia))
            weights = xp.where(inside, (1 - 1 / inertia) ** (age * inside), 0)
            return weights / xp.maximum(weights.sum(axis=-1, keepdims=True), 1)

        age = xp.arange(depth) - self.lag[..., None]
        return smoothing(age) - is_differenced(self.shape)[..., None] * smoothing(age - 1)

    def __call__(
        self, history: Float[np.ndarray, "*batch lag source"]
    ) -> Float[np.ndarray, "*batch feature"]:
        """Return the features' values on the host. Row 0 of `history` is the present."""
        changes, readings = is_differenced(self.shape), history[..., self.lag, self.source]
        readings[..., changes] -= history[..., self.lag[changes] + 1, self.source[changes]]
        if len(slow := np.flatnonzero(self.inertia > 1)):
            kernels = self.kernels(depth := int(self.reach.max()))
            for at in slow:
                readings[..., at] = history[..., :depth, self.source[at]] @ kernels[at]
        x = readings.astype(float, copy=False)
        x *= self.gain
        x += self.shift
        for shape, curve in CURVES.items():
            if (chosen := self.shape == shape).any():
                x[..., chosen] = curve(x[..., chosen])
        return x

    def read(self, history: Float[Array, "lag source"]) -> Float[Array, " feature"]:
        """Return the readings in compiled code, not yet shaped."""
        kernels = jax.tree.map(jnp.asarray, self).kernels(len(history))
        if history.size > _MOST_TAPS:
            return jnp.sum(kernels * history.T[self.source], axis=-1)
        # A small linear map has a far cheaper gradient than a gather.
        taps = kernels[:, :, None] * jax.nn.one_hot(self.source, history.shape[1])[:, None]
        # A GPU's default precision would drown the difference of two close values.
        return jnp.dot(taps.reshape(len(taps), -1), history.ravel(), precision="highest")

    def shaped(self, readings: Float[Array, " feature"]) -> Float[Array, " feature"]:
        """Return the features' values, given what `read` returned."""
        x = self.gain * readings + self.shift
        waves = self.shape == Shape.WAVE
        # A CPU takes sines one at a time, and that of zero far quicker.
        curved = jnp.where(waves, jnp.sin(jnp.where(waves, x, 0)), jnp.tanh(x))
        curved = jnp.where(self.shape == Shape.RAMP, jnp.maximum(x, 0), curved)
        return jnp.where(self.shape >= Shape.WAVE, curved, x)


CURVES = {
    Shape.WAVE: np.sin,
    Shape.SIGN: np.tanh,
    Shape.DIRECTION: np.tanh,
    Shape.RAMP: lambda x: np.maximum(x, 0),
}
"""Each curved shape, on the host."""
