"""From recordings to the regime of each of their frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from whyworld.core.knowledge import Knowledge
from whyworld.core.progress import showing
from whyworld.core.scaling import Scaling
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.clock import choose_clock
from whyworld.methods.auto.discovery.estimates import Discovery, SearchOptions
from whyworld.methods.auto.discovery.structure import discover
from whyworld.methods.auto.regimes.clustering import SWITCH, cluster
from whyworld.methods.auto.regimes.contrast import RegimeData
from whyworld.methods.auto.regimes.equations import RegimeEquation, regime_equations
from whyworld.methods.auto.regimes.stretches import STRETCH, RegimeModels, SegmentedSteps
from whyworld.stats.segmentation import cheapest_path

_PIECE = 640
_STEPS_FOR_TERMS = 12_000
_STEPS_FOR_LAWS = 30_000
_EDGE_PENALTY = 0.005


class Span(NamedTuple):
    """A span is frames of one recording that are in one regime. `stop` is left out."""

    start: int
    stop: int
    regime: int


RegimeClassifier = Callable[[Sequence[Series]], list[list[Span]]]
"""Gives each recording's spans, which are none if it is too short to tell."""


def find_regimes(series: Sequence[Series], scaling: Scaling | None, seed: int) -> list[list[Span]]:
    """Return each recording's spans, by regimes that are learned from the same recordings."""
    return learn_regimes(series, scaling, seed)(series)


def learn_regimes(series: Sequence[Series], scaling: Scaling | None, seed: int) -> RegimeClassifier:
    """Learn the regimes of these recordings, and return a function that labels any others.

    `scaling` leads to the user's units. With none, the columns are mixtures of the variables.
    """
    unmixing = None
    if scaling is None:
        some = _some(
            [p for episode in series for p in _pieces(episode, _PIECE)], _STEPS_FOR_LAWS, seed
        )
        with showing(False):
            from whyworld.methods.auto.unmixing import find_variables

            unmixing = np.asarray(find_variables(some, seed).unmixing)

    def unmixed(series: Sequence[Series]) -> Sequence[Series]:
        return (
            series if unmixing is None else [s._replace(values=s.values @ unmixing) for s in series]
        )

    series = unmixed(series)
    clock = choose_clock(series)
    pieces = [piece for episode in series for piece in _pieces(episode, _PIECE * clock)]
    discovery = _discovered(_some(pieces, _STEPS_FOR_TERMS * clock, seed), clock, scaling)
    if not (equations := regime_equations(discovery)):
        return lambda series: [[Span(0, len(episode.values), 0)] for episode in series]
    # An action under feedback betrays the next state, whatever the law that leads to it.
    blurred, frames = discovery.shortcuts.blurred, _STEPS_FOR_LAWS * clock
    steps = SegmentedSteps.of(blurred(_some(pieces, frames, seed)), equations, clock)
    sample = RegimeData.of(steps, equations, discovery.shortcuts.fed_back)
    laws = RegimeModels.of(sample.scatters, cluster(sample))

    def sort(series: Sequence[Series]) -> list[list[Span]]:
        parts = [list(_pieces(episode, frames)) for episode in unmixed(series)]
        batches = _batches([part for pieces in parts for part in pieces], frames)
        found = (
            spans
            for batch in batches
            for spans in _assigned(blurred(batch), equations, laws, clock)
        )
        return [joined(islice(found, len(pieces))) for pieces in parts]

    return sort


def joined(parts: Iterable[Sequence[Span]]) -> list[Span]:
    """Return the spans of consecutive parts of a recording, as those of the whole."""
    spans: list[Span] = []
    for start, stop, regime in chain.from_iterable(parts):
        first = spans[-1].stop if spans else 0
        last = first + stop - start
        if spans and spans[-1].regime == regime:
            first = spans.pop().start
        spans.append(Span(first, last, regime))
    return spans


def _pieces(series: Series, frames: int) -> Iterator[Series]:
    count = max(len(series.values) // frames, 1)
    for values, actions in zip(*(np.array_split(part, count) for part in series[:2]), strict=True):
        yield Series(values, actions, 0)


def _some(pieces: Sequence[Series], frames: int, seed: int) -> list[Series]:
    """Return a random choice of pieces that holds about so many frames, in order."""
    order = np.random.default_rng(seed).permutation(len(pieces))
    count = np.searchsorted(np.cumsum([len(pieces[index].values) for index in order]), frames) + 1
    return [pieces[index] for index in np.sort(order[:count])]


def _batches(series: Sequence[Series], frames: int) -> list[Sequence[Series]]:
    batch = np.cumsum([len(episode.values) for episode in series]) // frames
    starts = np.flatnonzero(np.diff(batch, prepend=-1)).tolist()
    return [series[a:b] for a, b in zip(starts, [*starts[1:], len(series)], strict=True)]


def _discovered(series: Sequence[Series], clock: int, scaling: Scaling | None) -> Discovery:
    sources = series[0].values.shape[1] + series[0].actions.shape[1]
    search = SearchOptions(_EDGE_PENALTY, 0.0, Knowledge.none(sources))
    with showing(False):
        return discover(series, (), search, clock=clock, scaling=scaling)


def _assigned(
    series: Sequence[Series],
    equations: Sequence[RegimeEquation],
    laws: RegimeModels,
    clock: int,
) -> list[list[Span]]:
    steps = SegmentedSteps.of(series, equations, clock)
    spans: list[list[Span]] = [[] for _ in series]
    if not len(steps.frame):
        return spans
    sample, recording, starts = RegimeData.of(steps, equations), steps.recording, steps.starts
    labels = cheapest_path(laws.costs(sample.scatters), recording, SWITCH)
    for stretch in np.flatnonzero(np.diff(labels, prepend=-1) | np.diff(recording, prepend=-1)):
        found, start = spans[recording[stretch]], 0
        if found:
            rows = starts[stretch] + np.arange(1 - STRETCH, STRETCH)
            row = _switch(sample, laws, rows, labels[stretch - 1 : stretch + 1])
            start = max(int(steps.frame[row]), found[-1].start + 1)
            found[-1] = found[-1]._replace(stop=start)
        found.append(Span(start, len(series[recording[stretch]].values), int(labels[stretch])))
    return spans


def _switch(
    sample: RegimeData,
    laws: RegimeModels,
    rows: Int[np.ndarray, " near"],
    regimes: Int[np.ndarray, " 2"],
) -> int:
    """Return the one of `rows` from which the second regime takes over from the first."""
    lead = np.zeros(len(rows))
    for equation, regression, law in zip(
        sample.equations, sample.rows, laws.coefficients, strict=True
    ):
        squares = (regression.table[rows, -1:] - regression.table[rows, :-1] @ law[regimes].T) ** 2
        scale = 4 * np.median(squares.min(axis=1)) + equation.floor**2
        lead += np.log(scale + squares) @ [1, -1]
    return int(rows[np.argmin(np.cumsum(lead) - lead)])
