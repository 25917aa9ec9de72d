"""Columns that are no plain quantities: labels, and angles that wrap."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from jaxtyping import Float, Int


class Labels(BaseModel):
    """Labels are the values that a column of categories may hold."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    names: tuple[str, ...]
    switch: bool = False
    """Whether they are off and on, and so the ends of a quantity from 0 to 1."""

    @property
    def kind(self) -> str:
        return "on/off" if self.switch else "category"

    @property
    def codes(self) -> list[float] | None:
        """The labels as numbers, if all of them are."""
        try:
            codes = [float(name) for name in self.names]
        except ValueError:
            return None
        return codes if all(map(math.isfinite, codes)) and len({*codes}) == len(codes) else None

    @property
    def values(self) -> Float[np.ndarray, " label"]:
        """What stands for each in an array: its own number, or else its place."""
        return np.array(self.codes or range(len(self.names)), float)

    def parts(self, column: str) -> tuple[str, ...]:
        """Return the columns that a model sees: one-hot ones, if there are three labels or more."""
        return tuple(f"{column}={name}" for name in self.names) if self.is_split else (column,)

    @property
    def is_split(self) -> bool:
        return len(self.names) > 2

    def nearest(self, values: Float[np.ndarray, "*batch"]) -> Int[np.ndarray, "*batch"]:
        """Return the index of the label nearest to each value."""
        return np.abs(np.nan_to_num(values)[..., None] - self.values).argmin(axis=-1)

    def shares(self, values: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch part"]:
        """Return the one-hot encoding of a column, or the column itself if it is not split."""
        if not self.is_split:
            return values[..., None]
        return np.where(np.isnan(values)[..., None], np.nan, values[..., None] == self.values)

    def likeliest(self, shares: Float[np.ndarray, "*batch part"]) -> Float[np.ndarray, "*batch"]:
        """Return the likeliest label's value, which undoes `shares`."""
        places = shares.argmax(axis=-1) if shares.shape[-1] > 1 else self.nearest(shares[..., 0])
        return np.where(np.isnan(shares).any(axis=-1), np.nan, self.values[places])


class Labelled(NamedTuple):
    """A column of labels among a model's variables, in standard units."""

    parts: tuple[int, ...]
    levels: Float[np.ndarray, "label part"]

    def label(self, values: Float[np.ndarray, "row part"]) -> Int[np.ndarray, " row"]:
        """Return the index of the label nearest to each row."""
        misses = (values[:, None] - self.levels) / np.ptp(self.levels, axis=0)
        return np.sum(misses**2, axis=-1).argmin(axis=1)


class Angle(BaseModel):
    """A column that runs from `low` through one `period`, and then starts again."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    low: float
    period: float

    def wrapped(self, values: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch"]:
        """Return the same angles within this range."""
        return values - self.period * np.floor((values - self.low) / self.period)

    def __str__(self) -> str:
        unit = "degrees" if self.period == 360 else "radians"
        return f"{unit}, from {self.low:.3g} to {self.low + self.period:.3g}"


def periods_of(
    names: Sequence[str], angles: Mapping[str, Angle]
) -> Float[np.ndarray, " column"] | None:
    """Return each named column's period, or 0. None where there is no angle."""
    periods = [angles[name].period if name in angles else 0 for name in names]
    return np.array(periods) if any(periods) else None


def whole_turns(
    values: Float[Any, "*batch"], periods: Float[Any, "*#batch"]
) -> Float[Any, "*batch"]:
    """Return what to subtract to come within half a turn of 0, in NumPy or JAX.

    A period of 0 marks a column that is no angle.
    """
    xp = values.__array_namespace__()
    turns = xp.round(xp.where(periods > 0, values, 0) / xp.where(periods > 0, periods, 1))
    return periods * turns


def shortest(
    values: Float[np.ndarray, "*batch"], periods: Float[np.ndarray, "*#batch"] | None
) -> Float[np.ndarray, "*batch"]:
    """Return the values with each angle, or difference of angles, within half a turn of 0."""
    return values if periods is None else values - whole_turns(values, periods)


def unwrapped(
    values: Float[np.ndarray, "time column"], periods: Float[np.ndarray, " column"] | None
) -> Float[np.ndarray, "time column"]:
    """Return the values with each angle unwrapped, starting within half a turn of 0."""
    if periods is None:
        return values
    values = values.astype(float)
    for column in np.flatnonzero(periods):
        seen = np.isfinite(values[:, column])
        path = np.unwrap(np.r_[0, values[seen, column]], period=periods[column])
        values[seen, column] = path[1:]
    return values
