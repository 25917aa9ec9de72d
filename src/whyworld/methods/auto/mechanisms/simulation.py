"""Forecasts in which groups of variables run free, with their slopes by the coefficients.

Each group sees its own members as forecast, and every other source as it was recorded.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from whyworld.core.kinds import whole_turns
from whyworld.data.clock import coarsen
from whyworld.data.windows import Series, WindowSource
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.priors.tabulation import Tabulation

_ROWS, _FEWEST_WINDOWS = 8000, 16
# In standard deviations. Past this a forecast is lost, however far it goes.
_LOST = 10.0


class Trials(NamedTuple):
    """Trials are windows to forecast, by environment, with the calendar's pushes on each step."""

    rows: list[Float[np.ndarray, "time source window"]]
    seen: list[Bool[np.ndarray, "time latent window"]]
    pushes: list[Float[np.ndarray, "time latent window"]]
    environments: list[int]
    independent: float
    """The number of forecasts that would not overlap."""

    @classmethod
    def of(
        cls,
        prior: SparsePrior,
        series: Sequence[Series],
        clock: int,
        horizon: int,
        rows: int = _ROWS,
    ) -> Self | None:
        """Return windows from all over the series, or None where no episode has one."""
        source = window_source(prior, series, clock, horizon)
        if not len(source):
            return None
        count = min(max(rows // horizon, _FEWEST_WINDOWS), len(source))
        # At random, since evenly spaced starts could fall in step with a periodic system.
        drawn = source.windows(np.random.default_rng(0).choice(source.starts, count, replace=False))
        actions, pushes = np.split(drawn.actions, [-prior.latents], axis=-1)
        table = np.concatenate([drawn.values, actions], axis=-1, dtype=float)
        environments = np.unique(drawn.environment).tolist()

        def grouped(part: np.ndarray) -> list[np.ndarray]:
            return [
                part[drawn.environment == own].transpose(1, 2, 0).copy() for own in environments
            ]

        independent = min(len(source) / (clock * horizon) + 1, count)
        return cls(grouped(table), grouped(drawn.seen), grouped(pushes), environments, independent)

    def at_most(self, windows: int) -> "Trials":
        """Return about so many of the windows, and at least a few."""
        most = max(windows, _FEWEST_WINDOWS) // len(self.rows) + 1
        rows, seen, pushes = ([part[..., :most] for part in parts] for parts in self[:3])
        return self._replace(rows=rows, seen=seen, pushes=pushes)


def window_source(
    prior: SparsePrior, series: Sequence[Series], clock: int, horizon: int
) -> WindowSource:
    """Return the windows of a prior's memory and a horizon. Its calendar follows the actions."""
    coarse = []
    for episode in (coarsen(episode, clock) for episode in series):
        pushes = np.zeros(episode.values.shape)
        if prior.calendar is not None:
            pushes = prior.calendar.pushes(episode.start + np.arange(len(pushes)))
        coarse.append(episode._replace(actions=np.hstack([episode.actions, pushes])))
    return WindowSource(coarse, prior.depth + horizon, whole=prior.depth + 1, stride=clock)


class Players(NamedTuple):
    """Players are the mechanisms that run free. A variable's rivals are in other groups."""

    latents: Int[np.ndarray, " player"]
    owners: Int[np.ndarray, "environment player"]
    groups: Int[np.ndarray, " player"]
    """In rising order, from 0."""

    @classmethod
    def together(cls, prior: SparsePrior, latents: Sequence[int], size: int) -> Self:
        """Return the prior's own mechanisms of these variables, in groups of so many."""
        owners = np.asarray(prior.owners)[:, latents]
        return cls(np.array(latents, int), owners, np.arange(len(latents)) // size)

    @classmethod
    def everyone(cls, prior: SparsePrior) -> Self:
        """Return all the prior's own mechanisms as one group."""
        return cls.together(prior, range(prior.latents), prior.latents)

    def take(self, chosen: Bool[np.ndarray, " player"]) -> "Players":
        """Return some of the players."""
        groups = np.unique(self.groups[chosen], return_inverse=True)[1]
        return Players(self.latents[chosen], self.owners[:, chosen], groups)


class Run(NamedTuple):
    """A run holds the players' errors on all trials, which are 0 where nothing was recorded."""

    errors: Float[np.ndarray, "step player window"]
    seen: Bool[np.ndarray, "step player window"]
    slopes: Float[np.ndarray, "step player window coefficient"]


def simulate(
    prior: SparsePrior,
    trials: Trials,
    players: Players,
    places: Int[np.ndarray, "bank slot"] | None = None,
) -> Run:
    """Forecast the trials. `places` numbers each group's coefficients, for their slopes."""
    runs = [_run(prior, players, places, *own) for own in zip(*trials[:4], strict=True)]
    return (
        runs[0] if len(runs) == 1 else Run(*(np.concatenate(p, 2) for p in zip(*runs, strict=True)))
    )


def laws_of(prior: SparsePrior, players: Players, environment: int) -> Tabulation:
    """Return the players' mechanisms, which read forecasts as sources after the recorded ones."""
    chosen, sources = players.owners[environment], prior.edges.shape[1]
    reads = np.tile(np.arange(sources), (players.groups[-1] + 1, 1))
    reads[players.groups, players.latents] = sources + np.arange(len(chosen))
    read = np.array(prior.bank.features.source)
    read[chosen] = reads[players.groups[:, None], read[chosen]]
    return Tabulation(
        replace(prior.bank, features=replace(prior.bank.features, source=read)), chosen
    )


def _run(
    prior: SparsePrior,
    players: Players,
    places: np.ndarray | None,
    rows: np.ndarray,
    seen: np.ndarray,
    pushes: np.ndarray,
    environment: int,
) -> Run:
    laws, latents, sources = laws_of(prior, players, environment), players.latents, rows.shape[1]
    path, pushes = np.concatenate([rows, rows[:, latents]], axis=1), pushes[:, latents]
    lowest, highest = prior.limits_in(np.array([environment]))[:, latents, None]
    periods = (
        None if prior.periods is None else np.r_[prior.periods, prior.periods[latents]][:, None]
    )
    count = 0 if places is None else places.max() + 1
    slopes = np.zeros((len(rows), len(latents), rows.shape[-1], count), np.float32)
    chain = (
        None if places is None else _Chain.of(laws, sources, places[players.owners[environment]])
    )
    for time in range(prior.depth, len(rows)):
        taps, now, turns = path[time - 1 - laws.lags, laws.sources], path[time - 1, sources:], 0
        if periods is not None:
            turns = whole_turns(path[time - 1], periods)
            taps, now, turns = taps - turns[laws.sources], now - turns[sources:], turns[sources:]
        table = laws.table_of_taps(taps)
        means = laws.means(table)
        confined = np.minimum(np.maximum(means, np.minimum(lowest, now)), np.maximum(highest, now))
        path[time, sources:] = confined + turns + pushes[time]
        if chain is not None:
            earlier = slopes[time - 1 - chain.lags, chain.players]
            earlier *= (chain.filters @ laws.gradients(table)).astype(np.float32)[..., None]
            fresh = (chain.sums @ earlier.reshape(len(earlier), slopes[0, 0].size)).reshape(
                slopes.shape[1:]
            )
            fresh[laws.owners[chain.terms], :, chain.places] += table.terms[chain.terms]
            is_near = np.abs(path[time, sources:] - rows[time, latents]) < _LOST
            np.multiply(
                fresh.clip(-1e6, 1e6), ((means == confined) & is_near)[..., None], slopes[time]
            )
    ahead = slice(prior.depth, None)
    errors = np.nan_to_num(path[ahead, sources:] - rows[ahead, latents], nan=_LOST)
    return Run(
        errors.clip(-_LOST, _LOST) * seen[ahead, latents], seen[ahead, latents], slopes[ahead]
    )


class _Chain(NamedTuple):
    """The chain rule's links, each from one earlier forecast to a mechanism that reads it."""

    lags: Int[np.ndarray, " link"]
    players: Int[np.ndarray, " link"]
    filters: sparse.csr_array
    """From the gradients by the features to each link's slope."""
    sums: sparse.csr_array
    """From the links to their mechanisms."""
    terms: Int[np.ndarray, " tuned"]
    places: Int[np.ndarray, " tuned"]

    @classmethod
    def of(cls, laws: Tabulation, sources: int, places: Int[np.ndarray, "player slot"]) -> Self:
        filters = laws.filters.tocoo()
        inner = laws.sources[filters.col] >= sources
        features, taps = filters.row[inner], filters.col[inner]
        (readers, taps), links = np.unique(
            [laws.feature_owners[features], taps], axis=1, return_inverse=True
        )
        numbers, count = places[laws.owners, laws.slots], len(taps)
        return cls(
            laws.lags[taps],
            laws.sources[taps] - sources,
            sparse.csr_array(
                (filters.data[inner], (links.ravel(), features)), (count, len(laws.feature_owners))
            ),
            sparse.csr_array(
                (np.ones(count, np.float32), (readers, np.arange(count))), (len(places), count)
            ),
            np.flatnonzero(numbers >= 0),
            numbers[numbers >= 0],
        )
