"""Whether two groups of stretches follow other laws, or only visit other states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import solve_triangular

from whyworld.methods.auto.regimes.equations import RegimeEquation
from whyworld.methods.auto.regimes.stretches import RegressionRows, SegmentedSteps, StretchMoments

_LEAST_GAIN = 0.06
"""Nats a step."""
_LEAST_SHARED_GAIN = 0.02
_FEWEST_STRETCHES = 3
_LEAST_SHARE = 0.01
_ROWS = 1000
_NEIGHBOURS = 12
_FEWEST_SHARED = 20
_MOST_TRIED = 4
_SOUND = 0.5
_MOST_SOURCES = 24
_NEARLY_ALWAYS = 0.8
_LEAST_OVERLAP = 0.15

Group = Bool[np.ndarray, " stretch"]


@dataclass(frozen=True, eq=False)
class RegimeData:
    """The steps that regimes are sought in, with an entry per variable in each list."""

    steps: SegmentedSteps
    equations: Sequence[RegimeEquation]
    rows: Sequence[RegressionRows]
    scatters: Sequence[StretchMoments]
    fed_back: Sequence[int]
    """The sources that are actions which follow the state."""

    @classmethod
    def of(
        cls,
        steps: SegmentedSteps,
        equations: Sequence[RegimeEquation],
        fed_back: Sequence[int] = (),
    ) -> "RegimeData":
        """Return the steps with each equation's rows and moments."""
        rows = [RegressionRows.of(steps, equation) for equation in equations]
        scatters = [
            StretchMoments.of(steps, table, f) for table, f in zip(rows, equations, strict=True)
        ]
        return cls(steps, equations, rows, scatters, fed_back)


class BayesFactor:
    """A Bayes factor says how much better two laws explain a variable's data than one.

    It is a log Bayes factor, so coefficients are paid for, and a part that alone visits some states
    says nothing there.
    """

    def __init__(self, scatter: StretchMoments, parts: Float[np.ndarray, "stretch part"]) -> None:
        members = parts.sum(axis=1, keepdims=True)
        shared = scatter.fit(members)
        weights = scatter.weights(shared, members)
        totals = scatter.totals(weights * parts)
        self._grams, self._influences = totals[:, :-1, :-1], totals[:, :-1] @ np.r_[-shared[0], 1]
        self._prior = scatter.equation.prior * weights.sum() / members.sum()
        every = np.ones(parts.shape[1], bool)
        self._together = self._of(every) + self._of(~every)

    def _of(self, parts: Bool[np.ndarray, " part"]) -> float:
        root = np.linalg.cholesky(self._prior + self._grams[parts].sum(axis=0))
        influence = solve_triangular(root, self._influences[parts].sum(axis=0), lower=True)
        return influence @ influence / 2 - np.log(np.diag(root)).sum()

    def for_split(self, parts: Bool[np.ndarray, " part"]) -> float:
        """Return the log Bayes factor for `parts` against the others, in nats."""
        return self._of(parts) + self._of(~parts) - self._together


def contrast(sample: RegimeData, first: Group, other: Group) -> float:
    """Return how clearly two groups follow other laws. From 1, they are two regimes.

    An imperfect equation gains from coefficients of its own in each region of the states. So the
    gain must also hold with the groups weighted to visit the same states, where that one vanishes.
    """
    if _is_rare(first) or _is_rare(other):
        return 0.0
    if (held := holding(sample, first, other)) >= 1:
        return held
    gains = np.array([_gain(scatter, first, other) for scatter in sample.scatters])
    freshness = np.ones(len(gains))
    for index in np.flatnonzero(gains).tolist():
        freshness[index] = _freshness(sample, index, first, other)
    gains *= freshness
    if (clearness := float(gains.sum() / _LEAST_GAIN)) < 1:
        return clearness
    steps, shared = sample.steps, 0.0
    for index in np.argsort(-gains)[: min(_MOST_TRIED, np.count_nonzero(gains))]:
        equation, sources = sample.equations[index], range(steps.table.history.shape[-1])
        # An equation whose errors drift may lack a parent, so then every source must be alike.
        if freshness[index] > _SOUND or len(sources) > _MOST_SOURCES:
            sources = sorted({feature.source for term in equation.terms for feature in term})
        weights, overlap = _overlap(steps, sources, first, other)
        if overlap >= _LEAST_OVERLAP:
            scatter = StretchMoments.of(steps, sample.rows[index], equation, weights)
            shared += freshness[index] * _gain(scatter, first, other)
        if shared >= _LEAST_SHARED_GAIN:
            return clearness
    return float(shared / _LEAST_SHARED_GAIN)


def holding(sample: RegimeData, first: Group, other: Group) -> float:
    """Return how clearly a variable stands still in one group only, though all else is alike.

    From 1, it is being held, and not merely resting.
    """
    if _is_rare(first) or _is_rare(other):
        return 0.0
    held = {
        equation.latent
        for equation, scatter in zip(sample.equations, sample.scatters, strict=True)
        if abs(scatter.still[first].mean() - scatter.still[other].mean()) > _NEARLY_ALWAYS
    }
    others = sorted(set(range(sample.steps.table.history.shape[-1])) - held - {*sample.fed_back})
    if not held or not others:
        return 0.0
    return _overlap(sample.steps, others, first, other)[1] / _LEAST_OVERLAP


def _is_rare(group: Group) -> bool:
    return bool(group.sum() < max(_FEWEST_STRETCHES, _LEAST_SHARE * len(group)))


def _freshness(sample: RegimeData, index: int, first: Group, other: Group) -> float:
    """Return the effective share of a variable's steps, given its errors' autocorrelation.

    Errors that drift are a flaw of the equation, and some choice of stretches always lines up with
    them.
    """
    scatter, stretch = sample.scatters[index], sample.steps.stretch
    laws, side = scatter.fit(np.column_stack([first, other]) * 1.0), other.astype(int)
    scales = np.sqrt(scatter.variances(laws)[np.arange(len(side)), side])
    errors = sample.rows[index].table @ np.vstack([-laws.T, np.ones(2)])
    errors = errors[np.arange(len(errors)), side[stretch]] / scales[stretch]
    echoes = np.r_[0, errors[1:] * errors[:-1]]
    drift = np.clip(max(echoes[group[stretch]].mean() for group in (first, other)), 0, 1)
    return float((1 - drift) / (1 + drift))


def _gain(scatter: StretchMoments, first: Group, other: Group) -> float:
    """Return the nats a step that two laws gain, as if the groups were of one size, or 0."""
    sides = np.column_stack([first, other]) * (scatter.size[:, None] > 0) * 1.0
    sizes = scatter.size @ sides
    if sizes.min() < _FEWEST_SHARED:
        return 0.0
    nats = BayesFactor(scatter, sides).for_split(np.array([True, False]))
    return max(nats, 0.0) * float(np.sum(1 / sizes)) / 4


def _overlap(
    steps: SegmentedSteps, sources: Sequence[int], first: Group, other: Group
) -> tuple[Float[np.ndarray, " row"], float]:
    """Return overlap weights: the other group's share of each row's nearest states elsewhere.

    With them comes their lower mean, which is 0.5 where the groups visit the same states.
    """
    now, before = (steps.table.history[:, lag, sources] for lag in (0, 1))
    states = np.hstack([now, now - before])
    random, known = np.random.default_rng(0), np.isfinite(states).all(axis=1)
    groups = [np.flatnonzero(group[steps.stretch] & known) for group in (first, other)]
    size, weights = min(_ROWS, *map(len, groups)), np.zeros(len(states))
    if size <= _NEIGHBOURS:
        return weights, 0.0
    rows = np.concatenate([random.permutation(group)[:size] for group in groups])
    states = states[rows] - states[rows].mean(axis=0)
    states = (states / (states.std(axis=0) + 1e-9)).astype(np.float32)
    distances = np.sum(states**2, axis=1) - 2 * states @ states.T
    distances[steps.stretch[rows, None] == steps.stretch[rows]] = np.inf
    nearest = np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    side = np.arange(len(rows)) >= size
    weights[rows] = np.mean(side[nearest] != side[:, None], axis=1)
    return weights, float(weights[rows].reshape(2, -1).mean(axis=1).min())
