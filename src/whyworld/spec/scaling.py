"""Between the user's units and standard ones, in double precision."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from jaxtyping import Float


class Scaling(BaseModel):
    """Each column's centre and spread. Networks see only standard values."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    centre: tuple[float, ...]
    spread: tuple[float, ...]

    @classmethod
    def of(cls, values: Float[np.ndarray, "row column"]) -> Self:
        """A constant column gets spread 1, and so is exactly 0 in standard units."""
        lowest, highest = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        constant = lowest == highest
        centre = np.where(constant, lowest, np.nanmean(values, axis=0, dtype=np.float64))
        spread = np.where(constant, 1.0, np.nanstd(values, axis=0, dtype=np.float64))
        return cls(centre=tuple(centre.tolist()), spread=tuple(spread.tolist()))

    @classmethod
    def none(cls, columns: int) -> Self:
        return cls(centre=(0.0,) * columns, spread=(1.0,) * columns)

    def standardise(
        self, values: Float[np.ndarray, "*batch column"]
    ) -> Float[np.ndarray, "*batch column"]:
        return (values - np.array(self.centre)) / np.array(self.spread)

    def restore(
        self, values: Float[np.ndarray, "*batch column"]
    ) -> Float[np.ndarray, "*batch column"]:
        return values * np.array(self.spread) + np.array(self.centre)
