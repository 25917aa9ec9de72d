"""What a mechanism reads from the recent past."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int


class Shape(IntEnum):
    VALUE = 0
    CHANGE = 1
    """The value less the one a step before."""
    WAVE = 2
    """A sine, for angles."""
    SIGN = 3
    """A soft sign, for friction and valves."""


class Feature(NamedTuple):
    """shape(gain * reading + shift), of one source `lag` steps ago."""

    source: int
    lag: int = 0
    shape: Shape = Shape.VALUE
    gain: float = 1.0
    shift: float = 0.0


class Features(eqx.Module):
    """Many features as arrays. NumPy in gives NumPy out, so the search and the prior agree."""

    source: Int[Any, "*feature"]
    lag: Int[Any, "*feature"]
    shape: Int[Any, "*feature"]
    gain: Float[Any, "*feature"]
    shift: Float[Any, "*feature"]

    @classmethod
    def of(cls, features: Sequence[Feature] | Sequence[Sequence[Feature]]) -> Self:
        source, lag, shape, gain, shift = np.moveaxis(np.array(features, np.float64), -1, 0)
        return cls(np.int32(source), np.int32(lag), np.int32(shape), gain, shift)

    def __call__(
        self, history: Float[Any, "*batch lag source"]
    ) -> Float[Any, "*batch_and_feature"]:
        """Row 0 of `history` is the present."""
        changes = self.shape == Shape.CHANGE
        before = history[..., self.lag + changes, self.source]
        return self.shaped(history[..., self.lag, self.source] - changes * before)

    def taps(self, lags: int, sources: int) -> Float[Array, "feature lag*source"]:
        """The readings as a linear map, whose gradient is far cheaper than a gather's."""
        place = self.lag * sources + self.source
        now, before = (jax.nn.one_hot(at, lags * sources) for at in (place, place + sources))
        return now - (self.shape == Shape.CHANGE)[:, None] * before

    def shaped(self, readings: Float[Any, "*feature"]) -> Float[Any, "*feature"]:
        xp = readings.__array_namespace__()
        x = self.gain * readings + self.shift
        curved = xp.where(self.shape == Shape.WAVE, xp.sin(x), xp.tanh(x))
        return xp.where(self.shape >= Shape.WAVE, curved, x)
