"""The inputs that each mechanism's errors are held against, frame by frame."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.data.clock import coarsen
from whyworld.data.windows import Series
from whyworld.models.inference import encode, one_step, variable_periods
from whyworld.models.world_model import WorldModel
from whyworld.spec.kinds import shortest, whole_turns

_MOST_PARENTS = 10


class Kind(IntEnum):
    NONE = 0
    CONSTANT = 1
    VALUE = 2
    CHANGE = 3


class Readers(eqx.Module):
    """Per mechanism, what each of its readings is. The first is the constant 1."""

    source: Int[np.ndarray, "latent reading"]
    lag: Int[np.ndarray, "latent reading"]
    """Steps before the one that is predicted."""
    kind: Int[np.ndarray, "latent reading"]
    periods: Float[np.ndarray, " source"] | None = None

    @classmethod
    def of(cls, model: WorldModel, same_row: Bool[np.ndarray, "latent source"]) -> Self:
        """Each parent, each cause within a row, and the variable's own motion."""
        edges, _, delays, _ = model.prior.structure()
        shape = same_row.shape
        edges = np.ones(shape) if edges is None else np.asarray(edges)
        delays = np.zeros(shape, int) if delays is None else np.asarray(delays)
        rows = []
        for latent, chances in enumerate(edges):
            # Where there are too many, actions come first: their effects are asked about most.
            order = [s for s in np.argsort(chances, kind="stable")[::-1] if s != latent]
            parents = [source for source in order[:_MOST_PARENTS] if chances[source] > 0.5]
            row = [(latent, 1, kind) for kind in (Kind.CONSTANT, Kind.VALUE, Kind.CHANGE)]
            # Over a coarse step, only a parent's effect within the row still is one.
            prompt = np.flatnonzero(same_row[latent] & ((chances > 0.5) | (model.clock == 1)))
            for source in prompt:
                row += [(source, 0, Kind.VALUE), (source, 0, Kind.CHANGE), (source, 1, Kind.CHANGE)]
            late = [(source, 1 + delays[latent, source], Kind.VALUE) for source in parents]
            rows.append(row + [one for one in late if one[0] not in prompt or one[1] > 2])
        width = max(map(len, rows))
        padded = np.array([row + [(0, 1, Kind.NONE)] * (width - len(row)) for row in rows])
        return cls(*np.moveaxis(padded, -1, 0), periods=model.prior.angles())

    def read(self, steps: Series, clock: int) -> Float[np.ndarray, "time latent reading"]:
        """From coarse steps, for the last frame of each. An unknown reading is NaN."""
        table = shortest(np.hstack([steps.values, steps.actions]), self.periods).astype(np.float32)
        reach = clock * (int(self.lag.max()) + 1)
        table = np.pad(table, ((reach + clock - 1, 0), (0, 0)), constant_values=np.nan)
        rows = np.arange(reach, len(table))[:, None, None] - clock * self.lag
        now, before = table[rows, self.source], table[rows - clock, self.source]
        values = np.where(self.kind == Kind.CHANGE, now - before, now)
        if self.periods is not None:
            values = shortest(values, self.periods[self.source].astype(np.float32))
        return np.where(self.kind >= Kind.VALUE, values, self.kind == Kind.CONSTANT)


class Steps(NamedTuple):
    """One recording against a model. NaN errors mark frames that cannot be judged."""

    errors: Float[np.ndarray, "time latent"]
    scales: Float[np.ndarray, "time latent"]
    outcomes: Float[np.ndarray, "time latent"]
    readings: Float[np.ndarray, "time latent reading"]


def compare(
    model: WorldModel, readers: Readers, series: Sequence[Series], environment: int
) -> list[Steps]:
    results, periods = [], variable_periods(model)
    predicted = one_step(model, series, model.prior.scenario(environment))
    for one, (errors, scales) in zip(encode(model, series), predicted, strict=True):
        steps = coarsen(one, model.clock)
        lead = len(errors) - len(steps.values)
        outcomes = np.pad(steps.values, ((lead, 0), (0, 0)), constant_values=np.nan)
        readings = readers.read(steps, model.clock)[: len(errors)]
        # On the turn of the step before, as the readings are.
        if periods is not None:
            outcomes[model.clock :] -= whole_turns(np.nan_to_num(outcomes[: -model.clock]), periods)
        errors = np.where(np.isnan(readings).any(axis=-1), np.nan, errors)
        results.append(Steps(errors, scales, outcomes, np.nan_to_num(readings)))
    return results
