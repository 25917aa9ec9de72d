"""Forecast combination: the mechanisms compete with simple forecasts, per variable and horizon."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.analysis.autoregression import (
    autocovariances,
    autoregression_forecast,
    cycle_lengths,
    last_cycle,
    partial_autocorrelations,
)
from whyworld.analysis.cases import Cases, cut_cases, model_forecast, persistence
from whyworld.analysis.direct import DirectRidge, fit_direct
from whyworld.analysis.ridge import Ridge
from whyworld.data.clock import filled
from whyworld.data.split import subsample, typical_length
from whyworld.data.windows import Series
from whyworld.models.inference import context_needed, one_step
from whyworld.models.trees import Part
from whyworld.models.world_model import WorldModel

_FRAMES, _MOST_CELLS = 100_000, 200_000
_CASES, _FEWEST_CASES = 128, 8
_KNOTS = 12
_LONGEST_HORIZON = 500
# Enough for a week of hours. An autoregression needs some 40 frames for each of its slopes.
_FEWEST_LAGS, _MOST_LAGS, _FRAMES_PER_LAG = 4, 200, 40
# A simple forecast must cut the squared error by this share, beyond chance, before it gets any
# weight, since only the mechanisms hold under actions and states that the data never showed.
_HANDICAP = 0.04
# In standard deviations. Past this a forecast is lost, however far it goes.
_LOST = 10.0
# Smaller weights are mostly noise in their estimate, and each member costs a forecast.
_LEAST_WEIGHT = 0.1
# Convex weights are sparse, and seldom leave more than this many of them free.
_FREE_WEIGHTS = 2
# The steps of a context on which a mechanism is checked. Fewer could not tell double the error.
_RECENT = 16
# With fewer rows for each weight, a ridge mostly recites them. Such an error rules it out.
_ROWS_PER_WEIGHT, _RULED_OUT = 2, 1e3
# The members' places, after the mechanisms and persistence.
_CYCLE, _AUTOREGRESSION, _DIRECT, _RIDGES = 2, 3, 4, 5


class ForecastPool(Part):
    """A pool is a convex combination of forecasts (Bates and Granger, 1969).

    Its members are the mechanisms, persistence, the last cycle, an autoregression, a direct ridge
    and the iterated ones.
    """

    ridges: tuple[Ridge, ...]
    """Each tuned for another horizon."""
    direct: DirectRidge
    cycles: Int[np.ndarray, " observation"]
    reflections: Float[np.ndarray, "lag observation"]
    horizons: Int[np.ndarray, " knot"]
    weights: Float[np.ndarray, "environment knot observation member"]
    errors: Float[np.ndarray, "knot observation member"]
    """Each member's root mean square in the reference."""
    familiar: Float[np.ndarray, " observation"]
    """The largest error that each mechanism expected in the fitted data."""

    @property
    def context(self) -> int:
        """The frames that its members would use. A ridge of no weight may yet be a fallback."""
        used = self.weights[0].sum(axis=(0, 1)) > 0
        own = len(self.reflections) * bool(used[_CYCLE:_DIRECT].any())
        return max(own, self.direct.context, *(ridge.context for ridge in self.ridges))

    def rivals(self, cases: Cases, needed: Sequence[bool]) -> list[np.ndarray | None]:
        """Return the simple forecasts that are `needed`. Any action must be known."""
        context, horizon = cases.context, cases.horizon
        # An environment that came later has the reference's ridges.
        is_known = cases.environments < len(self.ridges[0].weights)
        known = cases._replace(environments=cases.environments * is_known)
        makers = [
            lambda: persistence(cases),
            lambda: last_cycle(context, self.cycles, horizon),
            lambda: autoregression_forecast(self.reflections, context, horizon),
            lambda: self.direct.forecast(cases),
            *(lambda ridge=ridge: ridge.forecast(known) for ridge in self.ridges),
        ]
        return [make() if need else None for make, need in zip(makers, needed, strict=True)]

    def combined(
        self, model: WorldModel, cases: Cases, frames: Float[np.ndarray, "case horizon observation"]
    ) -> Float[np.ndarray, "case horizon observation"]:
        """Return the pool's forecast, given that of the mechanisms."""
        weights = self._weights_for(cases)
        # Past what was measured, the member that led there is left to itself.
        last = weights[:, -1:] - 2 * (np.arange(weights.shape[-1]) == _DIRECT)
        last = last == last.max(axis=-1, keepdims=True)
        weights = np.concatenate([weights, last / last.sum(axis=-1, keepdims=True)], axis=1)
        knots = np.append(self.horizons, 2 * self.horizons[-1])
        places = np.interp(np.arange(cases.horizon) + 1, knots, range(len(knots)))
        before, after, along = places.astype(int), np.ceil(places).astype(int), places[:, None] % 1
        used = weights[np.unique(cases.environments), : after[-1] + 1].sum(axis=(0, 1, 2)) > 0
        doubts, fallbacks = self._doubts(model, cases, frames, after.clip(max=len(knots) - 2))
        used[fallbacks[(doubts > 0).any(axis=0)]] = True
        result, kept = frames.astype(float), 1 - weights[..., 1:].sum(axis=-1)
        for member, rival in enumerate(self.rivals(cases, used[1:].tolist()), 1):
            if rival is not None:
                own, spare = (
                    ((1 - along) * part[:, before] + along * part[:, after])[cases.environments]
                    for part in (weights[..., member], kept)
                )
                result += (own + spare * doubts * (fallbacks == member)) * (rival - frames)
        return result

    def _doubts(
        self,
        model: WorldModel,
        cases: Cases,
        frames: Float[np.ndarray, "case horizon observation"],
        knots: Int[np.ndarray, " horizon"],
    ) -> tuple[
        Float[np.ndarray, "case horizon observation"], Int[np.ndarray, "horizon observation"]
    ]:
        """Return the share of its weight that each mechanism gives up, and the member that gets it.

        A curve's error grows with its leverage, so on new ground it may lose the lead that it had.
        So does a mechanism that did worse than persistence on the last steps of the context.
        """
        errors = np.where(self._is_ready(cases), self.errors, np.inf)[knots]
        errors[self.horizons[-1] :, :, _DIRECT] = np.inf
        fallbacks = 1 + errors[..., 1:].argmin(axis=-1)
        lead = np.take_along_axis(self.errors[knots], fallbacks[..., None], -1)[..., 0]
        lead = np.maximum(lead / (self.errors[knots, :, 0] + 1e-12), 1)
        past = min(context_needed(model) + _RECENT * model.clock, cases.context.shape[1])
        paths = np.concatenate([filled(cases.context)[:, -past:], frames], axis=1)
        starts = cases.dates + cases.context.shape[1] - past
        actions = cases.actions[:, -paths.shape[1] :]
        series = [*map(Series, paths, actions, cases.environments, starts)]
        errors, scales = _one_step(model, series)
        novelty = np.maximum.accumulate(scales[:, past:], axis=1) / (self.familiar * lead)
        recent = np.s_[:, model.clock : past]
        moves = paths[recent] - paths[:, : max(past - model.clock, 0)]
        allowed = np.sum((moves**2 + scales[recent] ** 2) * (scales[recent] > 0), axis=1)
        record = np.sum(errors[recent] ** 2, axis=1) / (allowed + 1e-20)
        return 1 - 1 / np.maximum(novelty, record[:, None]).clip(1) ** 2, fallbacks

    def _is_ready(self, cases: Cases) -> Bool[np.ndarray, "observation member"]:
        needs = np.ones(self.weights.shape[2:], int)
        needs[:, _CYCLE] = self.cycles
        needs[:, _DIRECT:] = [ridge.context for ridge in (self.direct, *self.ridges)]
        return needs <= cases.context.shape[1]

    def _weights_for(
        self, cases: Cases
    ) -> Float[np.ndarray, "environment knot observation member"]:
        """The autoregression makes do with any context, so it stands in for members that cannot.

        It knows no cause, so the mechanisms stand in for a ridge wherever they did better.
        """
        weights = self.weights * self._is_ready(cases)
        spare = self.weights - weights
        are_better = self.errors[..., 0] < self.errors[..., _AUTOREGRESSION]
        taken = spare[..., _DIRECT:].sum(axis=-1) * are_better
        weights[..., 0] += taken
        weights[..., _AUTOREGRESSION] += spare.sum(axis=-1) - taken
        return weights

    def extend(self, model: WorldModel, series: Sequence[Series]) -> "ForecastPool":
        """Return the pool with one more environment, whose weights suit these series."""
        weights, _ = _weights(self, replace(model, pool=None), (), series, 1)
        return replace(self, weights=np.concatenate([self.weights, weights[None]]))

    def fitted_to(self, series: Sequence[Series]) -> "ForecastPool":
        """Return the same weights on members that have learned from all of these series."""
        return replace(
            self,
            ridges=tuple(ridge.fitted_to(series) for ridge in self.ridges),
            direct=self.direct.fitted_to(_reference(series)),
            reflections=partial_autocorrelations(_few(series), len(self.reflections)),
        )

    def blended(self) -> "ForecastPool":
        """Return the pool with an environment that was never recorded, left to the mechanisms."""
        return replace(self, weights=np.concatenate([self.weights, _only_first(self.weights[:1])]))


def fit_pool(
    model: WorldModel,
    ridges: Sequence[Ridge],
    training: Sequence[Series],
    held_out: Callable[[int], Sequence[Series]],
) -> ForecastPool:
    """Return the pool whose weights would have forecast these episodes best.

    `held_out` returns the unseen episodes, given the frames of context that they should start with.
    """
    sample = subsample(training, _FRAMES)
    frames, length = sum(len(episode.values) for episode in sample), typical_length(sample)
    covariances = autocovariances(sample, max(min(_MOST_LAGS, length // 3), 1))
    # A cycle is worth its slopes, however few the frames.
    cycles = cycle_lengths(covariances)
    if (cycles > 1).any():
        # A drift may hide the machine's cycle in some columns.
        cycles = np.where(cycles > 1, cycles, np.bincount(cycles[cycles > 1]).argmax())
    lags = min(max(frames // _FRAMES_PER_LAG, cycles.max() + _FEWEST_LAGS), len(covariances) - 1)
    longest = max(min(4 * ridges[-1].horizon, _LONGEST_HORIZON, length // 3), 1)
    horizons = np.unique(np.geomspace(1, longest, _KNOTS).round().astype(int))
    few = _few(training)
    familiar = np.max([_one_step(model, [e])[1, 0].max(axis=0) for e in few[:_CASES]], 0) + 1e-12
    blank = np.zeros((0, 0, 0, 0))
    direct, flattery = fit_direct(_reference(training), horizons)
    members = tuple(ridges), direct, cycles, partial_autocorrelations(few, lags)
    pool = ForecastPool(*members, horizons, blank, blank.sum(0), familiar)
    parts, found = (training, held_out(_context(pool, model))), []
    for environment in range(len(ridges[0].weights)):
        seen, unseen = ([e for e in part if e.environment == environment] for part in parts)
        found.append(_weights(pool, model, seen, unseen, 1 if environment else flattery))
    return replace(pool, weights=np.array([weights for weights, _ in found]), errors=found[0][1])


def _reference(series: Sequence[Series]) -> list[Series]:
    return subsample([episode for episode in series if not episode.environment], _FRAMES)


def _few(series: Sequence[Series]) -> list[Series]:
    """Return as many frames as an autoregression of every column can afford."""
    frames = max(_MOST_CELLS // series[0].values.shape[1], _FRAMES_PER_LAG * _MOST_LAGS)
    return [episode.cut(0, frames) for episode in subsample(series, frames)]


def _context(pool: ForecastPool, model: WorldModel) -> int:
    ridges = pool.direct, *pool.ridges
    return max(context_needed(model), len(pool.reflections), *(ridge.context for ridge in ridges))


def _one_step(
    model: WorldModel, series: Sequence[Series]
) -> Float[np.ndarray, "2 episode time observation"]:
    """Return the errors made and expected in each step of equally long episodes, or else 0."""
    model = replace(model, diagnostic_prior=None)
    result = np.zeros((len(series), 2, *series[0].values.shape))
    for environment in {episode.environment for episode in series}:
        own = [at for at, episode in enumerate(series) if episode.environment == environment]
        result[own] = one_step(model, [series[at] for at in own], model.scenario(int(environment)))
    return np.nan_to_num(result).swapaxes(0, 1)


def _weights(
    pool: ForecastPool,
    model: WorldModel,
    seen: Sequence[Series],
    unseen: Sequence[Series],
    direct_flattery: Float[np.ndarray, "knot observation"] | int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best weights on episodes that were fitted and others, and the members' errors."""
    # Akaike's final prediction error undoes what a ridge's own rows flatter it.
    frames = sum(len(episode.values) for episode in seen)
    shares = np.array([r.weights.shape[1] * r.step / max(frames, 1) for r in pool.ridges]).clip(
        0, 0.9
    )
    fitted, fresh = _moments(pool, model, seen), _moments(pool, model, unseen)
    flattery = np.ones(fitted.products.shape[:-1])
    flattery[..., _DIRECT] = direct_flattery
    flattery[..., _RIDGES:] = np.sqrt((1 + shares) / (1 - shares))
    moments = fitted.products * flattery[..., None] * flattery[..., None, :] + fresh.products
    if not fresh.independent.any():
        reciting = [at for at, ridge in enumerate(pool.ridges, _RIDGES) if _recites(ridge, seen)]
        moments[..., reciting, reciting] += _RULED_OUT**2
    # Each free weight fits one case's worth of noise, as in Akaike's criterion.
    chance = _FREE_WEIGHTS / np.maximum(fitted.independent + fresh.independent, 1)
    errors = np.sqrt(np.diagonal(moments, axis1=-2, axis2=-1) / 2)
    return _least_on_simplex(moments, (_HANDICAP + chance)[:, None, None, None]), errors


def _recites(ridge: Ridge, series: Sequence[Series]) -> bool:
    """Return whether a ridge has too many weights for its errors on these series to say much."""
    rows = sum(max(len(episode.values) - ridge.context - ridge.step + 1, 0) for episode in series)
    return rows < _ROWS_PER_WEIGHT * ridge.weights.shape[1]


class _Moments(NamedTuple):
    products: Float[np.ndarray, "knot observation member member"]
    """The mean products of the members' errors."""
    independent: Float[np.ndarray, " knot"]
    """The number of cases that do not overlap."""


def _moments(pool: ForecastPool, model: WorldModel, series: Sequence[Series]) -> _Moments:
    members, columns = _RIDGES + len(pool.ridges), len(pool.cycles)
    products = np.zeros((len(pool.horizons), columns, members, members))
    length = typical_length(series) if series else 0
    context = max(min(_context(pool, model), length // 2), 1)
    horizon = max(min(int(pool.horizons[-1]), 2 * (length - context) // 3), 1)
    starts = sum(max(len(episode.values) - context - horizon + 1, 0) for episode in series)
    if starts < _FEWEST_CASES:
        return _Moments(products, np.zeros(len(products)))
    cases, future = cut_cases(series, context, horizon, most=_CASES)
    forecasts = [model_forecast(model, cases).frames, *pool.rivals(cases, [True] * (members - 1))]
    errors = np.nan_to_num(np.stack(forecasts, axis=-1) - future[..., None]).clip(-_LOST, _LOST)
    # Each knot stands for the frames since the one before.
    for knot, (start, stop) in enumerate(pairwise([0, *pool.horizons])):
        near = errors[:, start:stop].reshape(-1, columns, members).swapaxes(0, 1)
        products[knot] = near.mT @ near / max(near.shape[1], 1)
    is_reached = np.r_[0, pool.horizons[:-1]] < horizon
    return _Moments(products, np.minimum(starts / pool.horizons + 1, len(future)) * is_reached)


def _least_on_simplex(
    moments: Float[np.ndarray, "*batch member member"], handicap: np.ndarray
) -> Float[np.ndarray, "*batch member"]:
    """Minimise a quadratic form over convex weights, with a price on all but the leader.

    The first member leads unless another beats it by that price.
    """
    size, own = moments.shape[-1], np.diagonal(moments, axis1=-2, axis2=-1)[..., None, :]
    least, members = own.min(axis=-1, keepdims=True), np.arange(size)
    follows = members != np.argmin(own * (1 + handicap * (members > 0)), axis=-1, keepdims=True)
    # On the simplex, a price per weight is the same as this quadratic form.
    prices = handicap * (follows / 2 + follows.mT / 2)
    # Two members may be one forecast, and far worse than the best.
    moments = moments * (1 + 1e-9 * np.eye(size)) / (least + 1e-20)
    moments = moments + prices + (handicap * follows + 1e-6) * np.eye(size)
    active, weights = np.ones(moments.shape[:-1], bool), np.zeros(moments.shape[:-1])
    for _ in range(size):
        both = active[..., None] & active[..., None, :]
        weights = np.linalg.solve(np.where(both, moments, np.eye(size)), 1.0 * active[..., None])[
            ..., 0
        ]
        weights /= weights.sum(axis=-1, keepdims=True)
        lowest = np.where(active, weights, np.inf)
        active &= (lowest > lowest.min(axis=-1, keepdims=True)) | (lowest >= _LEAST_WEIGHT)
    return np.where(least[..., 0] > 0, weights, _only_first(weights))


def _only_first(weights: np.ndarray) -> np.ndarray:
    return np.ones(weights.shape) * (np.arange(weights.shape[-1]) == 0)
