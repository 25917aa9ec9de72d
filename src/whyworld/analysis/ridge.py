"""The linear model that every forecast is shown beside, tuned to be a fair rival."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from whyworld.analysis.cases import Cases, cut_cases
from whyworld.analysis.scores.forecasts import column_errors
from whyworld.data.clock import filled
from whyworld.data.split import subsample, typical_length
from whyworld.data.windows import Series
from whyworld.models.trees import Part
from whyworld.stats.regression import ridge_path

_STEPS = (1, 2, 5, 10, 20)
_LAGS = (1, 2, 3, 5, 10)
_PENALTIES = (1e-8, 1e-6, 1e-4, 1e-2, 1e-1, 1.0, 10.0)
_MOST_FEATURES = 300
_ROWS = 8_000
_FRAMES = 200_000
_TUNING_VALUES = 100_000
_SHORTEST_HORIZON, _LONGEST_HORIZON = 10, 250
_BOUND = 1e6


class Ridge(Part):
    """The ridge baseline is a vector autoregression with exogenous actions (VARX).

    It predicts the change over `step` frames from `lags` earlier frames and mean actions.
    """

    weights: Float[np.ndarray, "environment feature observation"]
    step: int
    lags: int
    penalty: float
    horizon: int
    """The frames ahead that it was tuned for."""

    @property
    def context(self) -> int:
        return self.step * self.lags

    def forecast(self, cases: Cases) -> Float[np.ndarray, "case horizon observation"]:
        """Return the forecast of each case, with the weights of its environment."""
        result = np.empty((len(cases.context), cases.horizon, cases.context.shape[2]))
        for environment in np.unique(cases.environments):
            chosen = cases.environments == environment
            weights = self.weights[environment]
            result[chosen] = _roll(weights[None], self.step, self.lags, cases.take(chosen))[0]
        return result

    def fitted_to(self, series: Sequence[Series]) -> "Ridge":
        """Return the same form with weights from these series, pooled where one has too few."""
        series, weights = subsample(series, _FRAMES), self.weights.copy()
        for environment in range(len(weights)):
            form = self.step, self.lags, [self.penalty]
            local = _solve(_within(series, environment), *form)
            if (solved := _solve(series, *form) if local is None else local) is not None:
                weights[environment] = solved[0]
        return replace(self, weights=weights)

    def extend(self, series: Sequence[Series]) -> "Ridge":
        """Return the model with one more environment. Too short a one gets the reference's."""
        series = subsample(series, _FRAMES)
        weights = _solve(series, self.step, self.lags, [self.penalty])
        weights = self.weights[:1] if weights is None else weights
        return replace(self, weights=np.concatenate([self.weights, weights]))

    def blended(self, environments: Sequence[int]) -> "Ridge":
        """Return the model with one more environment, in which the changes of these add up."""
        changes = self.weights[sorted(set(environments))] - self.weights[0]
        summed = self.weights[0] + changes.sum(axis=0)
        return replace(self, weights=np.concatenate([self.weights, summed[None]]))


def ridge_forecasts(ridges: Sequence[Ridge], cases: Cases) -> Iterator[np.ndarray]:
    """Yield every forecast that these ridges can make, of which a fair baseline is the best.

    One that was refitted on a little data is often worse than the reference's.
    """
    as_reference = cases._replace(environments=np.zeros_like(cases.environments))
    for ridge in ridges:
        yield ridge.forecast(as_reference)
        if 0 < cases.environments.max(initial=0) < len(ridge.weights):
            yield ridge.forecast(cases)


def fit_ridges(
    training: Sequence[Series], held_out: Sequence[Series], environments: int
) -> list[Ridge]:
    """Return the ridges that forecast held-out data best one frame ahead, far ahead and between.

    They are fitted to the training episodes alone, and the last is for the system's timescale.
    """
    training, held_out = subsample(training, _FRAMES), subsample(held_out, _FRAMES)
    ridges = []
    for (step, lags, penalty), horizon in _tune(training, held_out or training).items():
        shape = environments, _features(training, lags) + 1, training[0].values.shape[1]
        ridges.append(Ridge(np.zeros(shape), step, lags, penalty, horizon).fitted_to(training))
    return sorted(ridges, key=lambda ridge: ridge.horizon)


def _timescale(series: Sequence[Series]) -> int:
    """Return the frames until the system has moved by about its spread, if episodes allow."""
    longest = max(min(_LONGEST_HORIZON, typical_length(series) // 2), 1)
    cases, future = cut_cases(series, 1, longest, most=500)
    for ahead in range(_SHORTEST_HORIZON, longest):
        errors = column_errors(filled(cases.context)[:, 0], future[:, ahead - 1])
        if (errors > 0).any() and errors[errors > 0].mean() >= 1:
            return ahead
    return longest


def _tune(
    training: Sequence[Series], held_out: Sequence[Series]
) -> dict[tuple[int, int, float], int]:
    """Return the best step, lags and penalty for a few horizons, each with the furthest of them."""
    length, timescale = typical_length(held_out), _timescale(training)
    horizon = max(min(timescale, length // 2), 1)
    room = min(length - horizon, typical_length(training)) // 2
    shapes = list(_shapes(training, horizon, room))
    most = int(np.clip(_TUNING_VALUES // (horizon * training[0].values.shape[1]), 32, 512))
    cases, future = cut_cases(held_out, max(s * n for s, n in shapes), horizon, most=most)
    if not len(future):
        return {(1, 1, 1e-2): timescale}
    scored = [max(ahead, 1) - 1 for ahead in (1, horizon // 8, horizon // 4, horizon // 2, horizon)]
    groups = {e: _within(training, e) for e in np.unique(cases.environments)}
    rows = max(_ROWS // len(groups), 1_000)
    losses = {}
    for step, lags in shapes:
        forecasts = np.full((len(_PENALTIES), *future[:, scored].shape), _BOUND)
        for environment, series in groups.items():
            chosen = cases.environments == environment
            if (weights := _solve(series, step, lags, _PENALTIES, rows)) is not None:
                forecasts[:, chosen] = _roll(weights, step, lags, cases.take(chosen))[:, :, scored]
        for penalty, forecast in zip(_PENALTIES, forecasts, strict=True):
            errors = [column_errors(forecast[:, i], future[:, h]) for i, h in enumerate(scored)]
            losses[step, lags, penalty] = np.log(np.nansum(errors, axis=1) + 1e-12)
    spans = {1: slice(1), scored[2] + 1: slice(1, 3), timescale: slice(2, None)}
    return {
        min(losses, key=lambda choice: losses[choice][span].sum()): ahead
        for ahead, span in spans.items()
    }


def _shapes(series: Sequence[Series], horizon: int, room: int) -> Iterator[tuple[int, int]]:
    yield 1, 1
    for step in _STEPS:
        for lags in _LAGS:
            affordable = lags <= 2 or _features(series, lags) <= _MOST_FEATURES
            if affordable and step <= horizon and 1 < step * lags <= room:
                yield step, lags


def _solve(
    series: Sequence[Series], step: int, lags: int, penalties: Sequence[float], rows: int = _ROWS
) -> Float[np.ndarray, "penalty feature observation"] | None:
    """Return the weights for each penalty, or None where the series are too short."""
    cases, future = cut_cases(series, step * lags, step, most=rows)
    if len(future) < 2:
        return None
    values = filled(np.concatenate([cases.context, future], axis=1))[:, step - 1 :: step]
    values = values.astype(np.float64)
    actions = _mean_actions(cases.actions, step)[:, step - 1 :: step][:, :lags]
    inputs = np.concatenate([values[:, :-1], actions], axis=2).reshape(len(values), -1)
    return ridge_path(inputs, values[:, -1] - values[:, -2], penalties)


def _roll(
    weights: Float[np.ndarray, "model feature observation"], step: int, lags: int, cases: Cases
) -> Float[np.ndarray, "model case horizon observation"]:
    """Forecast with each set of weights. Each of the `step` phases is a chain of its own."""
    count, given, columns = cases.context.shape
    blocks = lags + -(-cases.horizon // step)
    # Clipping repeats the first frame where the context is shorter than the lags.
    frames = given - step * lags + np.arange(blocks * step)
    context = filled(cases.context).take(frames[: step * lags], axis=1, mode="clip")
    actions = _mean_actions(cases.actions.take(frames, axis=1, mode="clip"), step)

    def chains(values: np.ndarray) -> np.ndarray:
        split = values.reshape(count, values.shape[1] // step, step, values.shape[2])
        return split.swapaxes(1, 2).reshape(count * step, split.shape[1], values.shape[2])

    state = np.zeros((len(weights), count * step, blocks, columns + actions.shape[2]))
    state[:, :, :lags, :columns] = chains(context)
    state[..., columns:] = chains(actions)
    for block in range(lags, blocks):
        inputs = state[:, :, block - lags : block].reshape(len(weights), count * step, -1)
        following = state[:, :, block - 1, :columns] + inputs @ weights[:, :-1] + weights[:, -1:]
        state[:, :, block, :columns] = following.clip(-_BOUND, _BOUND)
    ahead = state[:, :, lags:, :columns].reshape(len(weights), count, step, -1, columns)
    return ahead.swapaxes(2, 3).reshape(len(weights), count, -1, columns)[:, :, : cases.horizon]


def _mean_actions(
    actions: Float[np.ndarray, "case time action"], step: int
) -> Float[np.ndarray, "case time action"]:
    """Return, in row t, the mean of the actions that lead from frame t to frame t + `step`."""
    totals = np.pad(actions, ((0, 0), (1, step), (0, 0))).cumsum(axis=1, dtype=np.float64)
    return (totals[:, step:-1] - totals[:, : -step - 1]) / step


def _within(series: Sequence[Series], environment: int) -> list[Series]:
    return [episode for episode in series if episode.environment == environment]


def _features(series: Sequence[Series], lags: int) -> int:
    return lags * (series[0].values.shape[1] + series[0].actions.shape[1])
