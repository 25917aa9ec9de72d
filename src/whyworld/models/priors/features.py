"""What a mechanism reads from the recent past."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

_MOST_TAPS = 300


class Shape(IntEnum):
    """A shape is the function through which a feature reads its source."""

    VALUE = 0
    CHANGE = 1
    """The value less the one a step before."""
    WAVE = 2
    """A sine, for angles."""
    SIGN = 3
    """A soft sign, for friction and valves."""


class Feature(NamedTuple):
    """A feature is shape(gain * reading + shift), of one source `lag` steps ago."""

    source: int
    lag: int = 0
    shape: Shape = Shape.VALUE
    gain: float = 1.0
    shift: float = 0.0


class Features(eqx.Module):
    """Features are many of `Feature` as arrays, for the host and for compiled code."""

    source: Int[Any, "*feature"]
    lag: Int[Any, "*feature"]
    shape: Int[Any, "*feature"]
    gain: Float[Any, "*feature"]
    shift: Float[Any, "*feature"]

    @classmethod
    def of(cls, features: Sequence[Feature] | Sequence[Sequence[Feature]]) -> Self:
        """Return a list of features, or a bank of such lists, as arrays."""
        source, lag, shape, gain, shift = np.moveaxis(np.array(features, np.float64), -1, 0)
        return cls(np.int32(source), np.int32(lag), np.int32(shape), gain, shift)

    def __call__(
        self, history: Float[np.ndarray, "*batch lag source"]
    ) -> Float[np.ndarray, "*batch feature"]:
        """Return the features' values on the host. Row 0 of `history` is the present."""
        changes, waves, signs = (
            self.shape == shape for shape in (Shape.CHANGE, Shape.WAVE, Shape.SIGN)
        )
        readings = history[..., self.lag, self.source]
        readings[..., changes] -= history[..., self.lag[changes] + 1, self.source[changes]]
        x = self.gain * readings + self.shift
        x[..., waves], x[..., signs] = np.sin(x[..., waves]), np.tanh(x[..., signs])
        return x

    def read(self, history: Float[Array, "lag source"]) -> Float[Array, " feature"]:
        """Return the readings in compiled code, not yet shaped."""
        changes, sources = self.shape == Shape.CHANGE, history.shape[1]
        places = [(self.lag + back) * sources + self.source for back in (0, changes)]
        if history.size > _MOST_TAPS:
            now, before = (history.ravel()[at] for at in places)
            return now - changes * before
        # A small linear map has a far cheaper gradient than a gather.
        now, before = (jax.nn.one_hot(at, history.size) for at in places)
        # A GPU's default precision would drown the difference of two close values.
        return jnp.dot(now - changes[:, None] * before, history.ravel(), precision="highest")

    def shaped(self, readings: Float[Array, " feature"]) -> Float[Array, " feature"]:
        """Return the features' values, given what `read` returned."""
        x = self.gain * readings + self.shift
        waves = self.shape == Shape.WAVE
        # A CPU takes sines one at a time, and that of zero far quicker.
        curved = jnp.where(waves, jnp.sin(jnp.where(waves, x, 0)), jnp.tanh(x))
        return jnp.where(self.shape >= Shape.WAVE, curved, x)
