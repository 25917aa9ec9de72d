"""A sample of single steps, each with its past: the table that discovery regresses on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.core.knowledge import Knowledge
from whyworld.data.clock import coarsen, filled
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.sampling import sampling_intervals
from whyworld.models.priors.calendar import Calendar
from whyworld.models.priors.features import Feature, Features, Shape

_FEWEST_COMPLETE = 0.25
# The fewest rows still show the least gain that counts, 0.002 nats, at over five standard errors.
_FEWEST_ROWS, _MOST_ROWS, _ROWS_OF_ALL = 8000, 24_000, 600_000


class _Motions(NamedTuple):
    moving: list[int]
    """The sources that are not constant."""
    sizes: Float[np.ndarray, " source"]
    """Of each source's change in a step."""


class Controls(NamedTuple):
    """Controls are taken out of every column before a regression (Frisch, Waugh and Lovell)."""

    basis: Float[np.ndarray, "row control"]
    """Orthonormal."""
    units: Int[np.ndarray, " unit"] | None
    """The first row of each unit that has a level of its own."""

    @property
    def size(self) -> int:
        """The degrees of freedom that they use."""
        return self.basis.shape[1] + (0 if self.units is None else len(self.units))

    def __call__(self, values: Float[np.ndarray, "row column"]) -> Float[np.ndarray, "row column"]:
        if self.units is not None:
            sizes = np.diff(self.units, append=len(values))
            values = values - (np.add.reduceat(values, self.units) / sizes[:, None]).repeat(
                sizes, 0
            )
        return values - self.basis @ (self.basis.T @ values)


@dataclass(frozen=True, eq=False)
class Transitions:
    """Transitions are single steps with their pasts, by environment and then in order of time."""

    history: Float[np.ndarray, "row lag source"]
    """Lag 0 is the present. The sources are the variables, then the actions."""
    outcomes: Float[np.ndarray, "row latent"]
    environment: Int[np.ndarray, " row"]
    episode: Int[np.ndarray, " row"]
    frame: Int[np.ndarray, " row"]
    """Of the outcome, within its episode."""
    date: Float[np.ndarray, " row"]
    """Of the outcome, as `Series.start` counts them."""
    is_fresh: Bool[np.ndarray, "row latent"]
    """Whether each outcome is a new reading, and not one that is held or missing."""
    intervals: Int[np.ndarray, " source"]
    """The steps from one reading of each source to the next."""
    independent: float
    """The share of rows that do not overlap, since a coarse clock is read at every phase."""
    given: frozenset[int] = frozenset()
    hidden: frozenset[int] = frozenset()
    """For one variable's search, the sources that the user required and forbade."""
    turning: frozenset[int] = frozenset()
    """Angles that go all the way round. Their count of turns can drive nothing."""
    controls: Controls | None = None
    """For one variable's tests."""

    motions: _Motions | None = None
    """Measured once and handed on, since each variable gets a view of its own."""

    def __len__(self) -> int:
        return len(self.history)

    @cached_property
    def groups(self) -> list[slice]:
        """The rows of each environment that has any."""
        _, starts, counts = np.unique(self.environment, return_index=True, return_counts=True)
        return [slice(start, start + count) for start, count in zip(starts, counts, strict=True)]

    @cached_property
    def varying(self) -> list[int]:
        """The sources that may be parents."""
        return [source for source in self._motions.moving if source not in self.hidden]

    def given_knowledge(self, knowledge: Knowledge, latent: int) -> "Transitions":
        """Return a variable's own rows, with the sources that are required and forbidden for it."""
        given, hidden = (frozenset(np.flatnonzero(part[latent]).tolist()) for part in knowledge)
        return self.of_variable(latent)._view(given=given, hidden=hidden)

    def of_variable(self, latent: int) -> "Transitions":
        """Return the rows that end in a new reading of a variable, if each environment has some."""
        rows = np.flatnonzero(self.is_fresh[:, latent])
        if len(rows) == len(self) or len(np.unique(self.environment[rows])) < len(self.groups):
            return self
        return self._take(rows)

    def with_controls(self, controls: Controls | None) -> "Transitions":
        """Return the same rows, from whose columns `controlled` takes these controls."""
        return self._view(controls=controls)

    def controlled(
        self, values: Float[np.ndarray, "row column"]
    ) -> Float[np.ndarray, "row column"]:
        """Return what the controls leave of some columns."""
        return values if self.controls is None else self.controls(values)

    @property
    def freedom(self) -> float:
        """The share of the rows' degrees of freedom that the controls leave."""
        return 1 if self.controls is None else 1 - self.controls.size / len(self)

    @property
    def lags(self) -> int:
        """The number of lags at which a source and its change can be read."""
        return self.history.shape[1] - 1

    @cached_property
    def _motions(self) -> _Motions:
        if self.motions is not None:
            return self.motions
        moving = np.flatnonzero(np.ptp(self.history, axis=(0, 1)) > 1e-9).tolist()
        sizes = np.sqrt(np.mean((self.history[:, 0] - self.history[:, 1]) ** 2, axis=0))
        # A held reading changes in jumps, which say nothing of how fast its quantity moves.
        sizes[self.intervals > 1] = 0
        # Rounded, so that the same rows in another order give equal features.
        return _Motions(moving, sizes.astype(np.float32))

    def _view(self, **changes: Any) -> "Transitions":
        return replace(self, motions=self._motions, **changes)

    def change(self, source: int, lag: int = 0) -> Feature:
        """Return the feature that is a source's change in one step, of unit size."""
        size = float(self._motions.sizes[source])
        return Feature(source, lag, Shape.CHANGE, 1 / max(size, 1e-6) if size else 0.0)

    def motion(self, source: int) -> list[Feature]:
        """Return the features that are a source's value and its change."""
        return [Feature(source), self.change(source)]

    def by_mechanism(self, changes: Float[np.ndarray, " environment"]) -> "Transitions":
        """Return the same rows, with unchanged environments counted as the reference."""
        if len(changes) == 1:
            return self
        environment = np.where(changes[self.environment] > 0.5, self.environment, 0)
        steps, order = self._view(environment=environment), np.argsort(environment, kind="stable")
        return steps._take(order) if (np.diff(environment) < 0).any() else steps

    def part(self, rows: slice, most: int) -> "Transitions":
        """Return at most `most` of these rows, evenly spaced."""
        every = -(-(rows.stop - rows.start) // most)
        kept = slice(rows.start, rows.stop, every)
        return replace(self._take(kept), independent=min(1.0, self.independent * every))

    def _take(self, rows: slice | Int[np.ndarray, " row"]) -> "Transitions":
        names = ("history", "outcomes", "environment", "episode", "frame", "date", "is_fresh")
        return self._view(**{name: _rows_last(getattr(self, name), rows) for name in names})

    def read(self, features: Sequence[Feature]) -> Float[np.ndarray, "row feature"]:
        """Return the value of each feature in each row."""
        return Features.of(features)(self.history) if features else np.zeros((len(self), 0))

    def affine(self, features: Sequence[Feature]) -> Float[np.ndarray, "row feature+1"]:
        """Return the features after a column of ones."""
        return np.column_stack([np.ones(len(self)), self.read(features)])


def _rows_last(values: np.ndarray, rows: slice | Int[np.ndarray, " row"]) -> np.ndarray:
    """Return those rows, still with each column in one piece of memory."""
    return values[rows] if isinstance(rows, slice) else values.T.take(rows, axis=-1).T


def transitions(
    series: Sequence[Series], clock: int, depth: int, most: int, calendar: Calendar | None = None
) -> Transitions:
    """Return at most `most` steps with `depth` steps of past, evenly from the environments.

    What a `calendar` adds is taken off the outcomes.
    """
    coarse = sorted(
        (coarsen(episode, clock) for episode in series), key=lambda episode: episode.environment
    )
    latents = coarse[0].values.shape[1]
    table = np.concatenate([np.hstack([episode.values, episode.actions]) for episode in coarse])
    sizes = [len(episode.values) for episode in coarse]
    environment = np.repeat([episode.environment for episode in coarse], sizes)
    frame = np.arange(len(table)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    offsets = clock * np.arange(depth + 1)
    ends = np.flatnonzero(frame >= offsets[-1])

    missing = np.isnan(table)
    is_fresh, intervals = ~missing[:, :latents], np.ones(table.shape[1], int)
    if clock == 1:
        intervals[:latents], is_fresh = sampling_intervals(table[:, :latents])
    if missing.any():
        gaps = np.count_nonzero(missing[:, intervals == 1], axis=1) > 0
        complete = ~gaps[ends[:, None] - offsets[:3]].any(axis=1)
        # With many columns, scattered holes leave no row whole. Then a stale reading must do.
        whole = complete.sum() >= _FEWEST_COMPLETE * len(ends)
        ends = ends[complete if whole else ~missing[ends, :latents].all(axis=1)]
        table = filled(table)

    random = np.random.default_rng(0)
    groups = [ends[environment[ends] == label] for label in np.unique(environment[ends])]
    kept = [np.sort(random.permutation(group)[: most // len(groups)]) for group in groups]
    rows = np.concatenate(kept) if kept else ends
    # Rows come last in memory, since all later work reads a few columns.
    history = np.ascontiguousarray(table.T).take(rows - offsets[1:, None], axis=1).T
    date = np.repeat([episode.start for episode in coarse], sizes)[rows] + frame[rows]
    pushes = 0 if calendar is None else np.nan_to_num(calendar.pushes(date))
    return Transitions(
        history=history,
        outcomes=np.asfortranarray(table[rows, :latents] - pushes),
        frame=frame[rows],
        date=date,
        is_fresh=is_fresh[rows],
        intervals=intervals,
        environment=environment[rows],
        episode=np.repeat(np.arange(len(sizes)), sizes)[rows],
        independent=min(1.0, len(ends) / clock / max(len(rows), 1)),
    )


def affordable_rows(latents: int) -> int:
    """Return the rows that each variable's regressions get, so that many share one budget."""
    return min(max(_ROWS_OF_ALL // latents, _FEWEST_ROWS), _MOST_ROWS)


class Coarseness(NamedTuple):
    """Coarseness is the resolution of columns that often repeat exactly, and 0 for others.

    Those are coarse or sample-and-hold sensors.
    """

    error: Float[np.ndarray, " latent"]
    """The size of a frame's change. No likelihood may trust the column more than this."""
    jump: Float[np.ndarray, " latent"]
    """The size of a change that is not zero."""


def coarseness(series: Sequence[Series]) -> Coarseness:
    """Return the resolution of each column that repeats in many of its steps."""
    runs = [episode.values for episode in series if len(episode.values)]
    firsts = np.cumsum([0, *map(len, runs[:-1])])
    steps = np.diff(np.concatenate(runs), axis=0, prepend=np.nan)
    steps[firsts] = np.nan
    known = np.isfinite(steps)
    steps[~known] = 0
    recorded, moves = (np.add.reduceat(flags, firsts, dtype=int) for flags in (known, steps != 0))
    frames = np.sum(recorded * (moves > 0), axis=0) + 1e-9
    energy = np.einsum("rl,rl->l", steps, steps) * (moves.sum(axis=0) < 0.7 * frames)
    return Coarseness(np.sqrt(energy / frames), np.sqrt(energy / (moves.sum(axis=0) + 1e-9)))


def pace(series: Sequence[Series], frames: int, clock: int = 1) -> Float[np.ndarray, " latent"]:
    """Return how far each variable moves in so many frames, in standard deviations."""
    means = [coarsen(episode, clock).values for episode in series]
    moves = np.concatenate([values[frames:] - values[:-frames] for values in means])
    return np.sqrt(np.nansum(moves**2, axis=0) / np.maximum(np.isfinite(moves).sum(axis=0), 1))
