"""Between the user's units and standard ones, in double precision."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from whyworld.core.kinds import shortest

if TYPE_CHECKING:
    from jaxtyping import Float


class Scaling(BaseModel):
    """A scaling is each column's centre and spread. Networks see only standard values."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    centre: tuple[float, ...]
    spread: tuple[float, ...]

    @classmethod
    def of(cls, values: Float[np.ndarray, "row column"]) -> Self:
        """Return the mean and standard deviation. A constant column gets a spread of 1."""
        lowest, highest = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        constant = lowest == highest
        centre = np.where(constant, lowest, np.nanmean(values, axis=0, dtype=np.float64))
        spread = np.where(constant, 1.0, np.nanstd(values, axis=0, dtype=np.float64))
        return cls(centre=tuple(centre.tolist()), spread=tuple(spread.tolist()))

    @classmethod
    def around(
        cls, values: Float[np.ndarray, "row column"], periods: Float[np.ndarray, " column"] | None
    ) -> Self:
        """Return a scaling that centres each angle opposite the widest arc that it never visits."""
        plain = cls.of(values)
        if periods is None:
            return plain
        centre = np.array(plain.centre)
        for column in np.flatnonzero(periods):
            period, angles = periods[column], values[:, column]
            places = np.sort(angles[np.isfinite(angles)] % period)
            gaps = np.diff(places, append=places[0] + period)
            centre[column] = (places[gaps.argmax()] + gaps.max() / 2) % period - period / 2
        turned = cls.of(shortest(values - centre, periods))
        spread = np.where(periods > 0, turned.spread, plain.spread)
        return cls(centre=tuple(centre.tolist()), spread=tuple(spread.tolist()))

    @classmethod
    def none(cls, columns: int) -> Self:
        """Return the scaling that changes nothing."""
        return cls(centre=(0.0,) * columns, spread=(1.0,) * columns)

    def standardise(
        self, values: Float[np.ndarray, "*batch column"]
    ) -> Float[np.ndarray, "*batch column"]:
        """Return the values in standard units."""
        return (values - np.array(self.centre)) / np.array(self.spread)

    def periods_of(
        self, periods: Float[np.ndarray, " column"] | None
    ) -> Float[np.ndarray, " column"] | None:
        """Return the periods of angles in standard units."""
        return None if periods is None else periods / np.array(self.spread)

    def restore(
        self, values: Float[np.ndarray, "*batch column"]
    ) -> Float[np.ndarray, "*batch column"]:
        """Return standard values in the user's units."""
        return values * np.array(self.spread) + np.array(self.centre)
