"""What the time of day, of the week and of the year adds to each mechanism."""

from dataclasses import field
from enum import IntEnum

import numpy as np
from jaxtyping import Float

from whyworld.models.trees import STATIC, Part

SECONDS_PER_DAY = 86_400
# Enough for a shift that starts within an hour or two.
DAILY_HARMONICS = 8
_DAYS_PER_YEAR = 365.2425
_YEARLY_HARMONICS = _WEEKEND_HARMONICS = 2
# Day 0 is the first of January 1970, a Thursday.
_FIRST_WEEKDAY, _SATURDAY = 3, 5


class Cycle(IntEnum):
    """A cycle of the calendar has its length in whole days as its value."""

    DAY = 1
    WEEK = 7
    YEAR = 365


def harmonics(turns: Float[np.ndarray, "*batch"], count: int) -> Float[np.ndarray, "*batch wave"]:
    """Return a sine and a cosine for each of the first harmonics of a cycle."""
    phases = 2 * np.pi * (turns % 1)[..., None] * np.arange(1, count + 1)
    return np.stack([np.sin(phases), np.cos(phases)], axis=-1).reshape(*turns.shape, 2 * count)


def calendar_terms(days: Float[np.ndarray, "*batch"], step: float) -> dict[Cycle, np.ndarray]:
    """Return the regressors of each cycle, with mean zero, for steps that end on these days."""
    # A step into a new day carries a jump in level, which takes the day before to describe.
    today, before = (
        (np.floor(days - back + step / 100) + _FIRST_WEEKDAY) % 7 for back in (0, step)
    )
    weekdays = [(day[..., None] == np.arange(7)) - 1 / 7 for day in (today, before)]
    weekend = ((today >= _SATURDAY) - 2 / 7)[..., None] * harmonics(days, _WEEKEND_HARMONICS)
    return {
        Cycle.DAY: harmonics(days, DAILY_HARMONICS),
        Cycle.WEEK: np.concatenate([*weekdays, weekend], axis=-1),
        Cycle.YEAR: harmonics(days / _DAYS_PER_YEAR, _YEARLY_HARMONICS),
    }


class Calendar(Part):
    """A calendar is a push on each variable's next value that depends only on the date."""

    weights: Float[np.ndarray, "latent term"]
    """Of all the `calendar_terms` in turn."""
    frame: float = field(metadata=STATIC)
    """In days."""
    clock: int = field(metadata=STATIC)

    def pushes(self, starts: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch latent"]:
        """Return the push on steps that begin at these dates, or NaN where one is not known."""
        terms = calendar_terms(np.nan_to_num(starts) * self.frame, self.clock * self.frame)
        pushes = np.concatenate([*terms.values()], axis=-1) @ np.asarray(self.weights).T
        return np.where(np.isnan(starts)[..., None] & self.weights.any(axis=1), np.nan, pushes)

    def cycles(self, latent: int) -> list[Cycle]:
        """Return the cycles that one variable follows."""
        widths = [terms.shape[-1] for terms in calendar_terms(np.zeros(1), 1).values()]
        parts = np.split(np.asarray(self.weights[latent]), np.cumsum(widths)[:-1])
        return [cycle for cycle, part in zip(Cycle, parts, strict=True) if part.any()]
