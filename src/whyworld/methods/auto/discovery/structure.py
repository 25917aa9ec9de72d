"""The graph and the changes, from two kinds of mechanism that compete on held-out data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.core.errors import DataError
from whyworld.core.knowledge import Knowledge
from whyworld.core.progress import bar
from whyworld.core.scaling import Scaling
from whyworld.core.threads import side_by_side
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.changes import change_probabilities
from whyworld.methods.auto.discovery.equation import Equation, columns
from whyworld.methods.auto.discovery.gating import Gated, learn_gates
from whyworld.methods.auto.discovery.library import frequencies, sign, waves
from whyworld.methods.auto.discovery.parents import Outline, elaborate, outline, prune
from whyworld.methods.auto.discovery.screening import MANY_SOURCES, screened
from whyworld.methods.auto.discovery.shortcuts import Shortcuts
from whyworld.methods.auto.discovery.stability import stability
from whyworld.methods.auto.discovery.transitions import (
    Transitions,
    coarseness,
    transitions,
    typical_length,
)
from whyworld.models.priors.features import Feature, Shape
from whyworld.stats.gain import Gain
from whyworld.stats.regression import cost
from whyworld.training.loop import Budget

_ROWS = 24_000
_GATED_ROWS = 400_000
_MOST_CELLS = 20_000_000
_LONGEST_DELAY = 24
_MOST_TERMS = 30
_ENOUGH_FOR_NETWORKS = 3000
_MOST_CANDIDATES = 16
_MOST_GATED = 16
_NETWORK_MARGIN = 0.02
_MERE_POLISH = 0.15
_DOUBTFUL = 0.55


class Law(NamedTuple):
    """What is known of one variable's mechanism before it is tuned for forecasting."""

    equation: Equation
    """Its rows are grouped by mechanism: the reference's, then each changed environment's."""
    parents: dict[int, float]
    """Each with its confidence."""
    changes: Float[np.ndarray, " environment"]
    integral: bool = False
    first_order: bool = False
    network_gain: float = 0.0
    """Nats a step by which a network did better than the equation."""


class Discovery(NamedTuple):
    laws: list[Law]
    vocabulary: list[Feature]
    shortcuts: Shortcuts


class Search(NamedTuple):
    edge_penalty: float
    change_penalty: float
    knowledge: Knowledge
    least_error: float = 0.0
    gate_steps: int = 0
    seed: int = 0
    wary_of_feedback: bool = True
    periods: Float[np.ndarray, " latent"] | None = None
    """Of the variables that are known to be angles, and 0 for the rest."""


def discover(
    training: Sequence[Series],
    held_out: Sequence[Series],
    search: Search,
    *,
    clock: int,
    scaling: Scaling | None,
) -> Discovery:
    """`scaling` leads to the user's units, where the variables have any."""
    environments = max(one.environment for one in training) + 1
    latents = training[0].values.shape[1]
    sources = latents + training[0].actions.shape[1]
    depth = 2 + min(typical_length(training) // clock // 8, _LONGEST_DELAY)
    depth = min(depth, max(_MOST_CELLS // (_ROWS * sources), 8))
    steps = transitions(training, clock, depth, min(_ROWS, 2 * _MOST_CELLS // (depth * sources)))
    if len(steps.groups) < environments:
        raise DataError(
            "The episodes are too short: each environment needs one of at least "
            f"{(depth + 1) * clock} frames. Record longer ones, or check --episode."
        )
    shortcuts = Shortcuts.find(steps, environments)
    if not search.wary_of_feedback:
        shortcuts = shortcuts._replace(blur=0 * shortcuts.blur)
    steps = shortcuts.close(steps)
    if (periods := search.periods) is not None:
        turning = (periods > 0) & (np.abs(steps.outcomes).max(axis=0) > periods / 2)
        steps = replace(steps, turning=frozenset(np.flatnonzero(turning).tolist()))
    floors = np.maximum(coarseness(training).error / np.sqrt(clock), search.least_error)
    if sources > MANY_SOURCES:
        search = search._replace(knowledge=screened(steps, search.knowledge))
    laws, vocabulary = _equations(steps, floors, search, scaling)

    frames = sum(len(one.values) for one in training)
    if search.gate_steps and held_out and frames / clock >= _ENOUGH_FOR_NETWORKS:

        def sample(series: Sequence[Series], depth: int, most: int) -> Transitions:
            most = min(most, _MOST_CELLS // (sources * depth))
            return shortcuts.close(transitions(series, clock, depth, most))

        for law in _networks(
            laws, steps, partial(sample, training), partial(sample, held_out), search
        ):
            laws[law.equation.latent] = law
    for action in shortcuts.fed_back:
        for law in laws:
            if action in law.parents and action not in law.equation.steps.given:
                law.parents[action] = min(law.parents[action], _DOUBTFUL)
    return Discovery(laws, vocabulary, shortcuts)


def _equations(
    steps: Transitions,
    floors: Float[np.ndarray, " latent"],
    search: Search,
    scaling: Scaling | None,
) -> tuple[list[Law], list[Feature]]:
    penalty, outlines, laws = search.edge_penalty, [], []

    def outlined(latent: int) -> Outline:
        return outline(steps.told(search.knowledge, latent), latent, floors[latent], penalty)

    with bar("Finding parents", 3 * len(floors)) as advance:
        for start in side_by_side(outlined, range(len(floors))):
            outlines.append(start)
            advance(1)
        vocabulary = _vocabulary(steps, outlines, scaling, search.periods)
        for law in side_by_side(partial(_law, vocabulary, floors, search), outlines):
            laws.append(law)
            advance(2)
    return laws, vocabulary


def _law(
    vocabulary: Sequence[Feature],
    floors: Float[np.ndarray, " latent"],
    search: Search,
    start: Outline,
) -> Law:
    steps, latent, penalty = start.prompt.steps, start.prompt.latent, search.edge_penalty
    curves = [feature for feature in vocabulary if feature.shape == Shape.WAVE]
    if curves and not start.integral:
        start = outline(steps, latent, floors[latent], penalty, curves)
    equation = prune(elaborate(start, vocabulary, most=_MOST_TERMS, penalty=penalty), penalty)
    changes = change_probabilities(equation, len(steps.groups), search.change_penalty)
    # An input that helps in one environment only, and is no change there, is borrowed
    # sensor noise. It fails once the unchanged environments share their coefficients.
    equation = prune(_shared(equation, steps, changes), penalty)
    parents = stability(equation, penalty) | dict.fromkeys(equation.steps.given, 1.0)
    return Law(equation, parents, changes, start.integral, start.first_order)


_Sampler = Callable[[int, int], Transitions]
"""From a depth and a number of rows."""


def _networks(
    laws: Sequence[Law], steps: Transitions, training: _Sampler, held_out: _Sampler, search: Search
) -> Iterator[Law]:
    """The laws in which a gated network beats the equation."""
    open_laws = sorted((law for law in laws if _room(law) > 0.5), key=_room)[-_MOST_GATED:]
    if not open_laws:
        return
    depth = 2 + max(lag for law in open_laws for lag in (0, *law.equation.lags.values()))
    unseen = held_out(depth, _ROWS // 2)
    if len(unseen) < _ENOUGH_FOR_NETWORKS // 10:
        return
    candidates = [_candidates(law) for law in open_laws]
    longest, plenty = max(map(len, candidates)), training(depth, _GATED_ROWS)
    found = learn_gates(
        [law.equation for law in open_laws],
        [own + own[:1] * (longest - len(own)) for own in candidates],
        plenty,
        unseen,
        width=64 if len(open_laws) <= 4 else 32,
        budget=Budget(search.gate_steps, 5e-3, 0.1),
        edge_penalty=search.edge_penalty,
        change_penalty=search.change_penalty,
        seed=search.seed,
    )
    for law, gated in zip(open_laws, found, strict=True):
        gain = Gain.of(_costs(law, unseen) - gated.costs)
        if gain.mean - 2 * gain.error > _NETWORK_MARGIN:
            yield _adopt(law, gated, gain.mean, steps.told(search.knowledge, law.equation.latent))


def _vocabulary(
    steps: Transitions,
    outlines: Sequence[Outline],
    scaling: Scaling | None,
    periods: Float[np.ndarray, " latent"] | None,
) -> list[Feature]:
    words = [feature for source in steps.varying for feature in steps.motion(source)]
    words = [f for f in words if f.shape != Shape.VALUE or f.source not in steps.turning]
    driven = [start.prompt for start in outlines if not start.integral]
    integrals = [latent for latent, start in enumerate(outlines) if start.integral]
    spreads = {latent: scaling.spread[latent] if scaling else None for latent in integrals}
    turning = frequencies(driven, spreads) if driven else {}
    if periods is not None:
        turning |= {latent: float(2 * np.pi / periods[latent]) for latent in steps.turning}
    for latent, start in enumerate(outlines):
        zero = -scaling.centre[latent] / scaling.spread[latent] if scaling else 0.0
        if latent in turning:
            words += waves(latent, turning[latent], zero)
        elif scaling and start.prompt.sources and abs(zero) < 1:
            words.append(sign(latent, zero))
    return words


def _shared(equation: Equation, steps: Transitions, changes: np.ndarray) -> Equation:
    return Equation(steps.by_mechanism(changes), equation.latent, equation.terms, equation.floor)


def _room(law: Law) -> float:
    """Nats a step that are left to explain."""
    if law.integral or law.equation.latent in law.equation.steps.hidden:
        return 0.0
    return float(np.log(max(fit.scale for fit in law.equation.fits) / law.equation.floor))


def _candidates(law: Law) -> list[int]:
    """The variable, its parents so far, then whatever bears most on the size of its errors."""
    equation = law.equation
    sizes = np.concatenate([np.log1p(np.abs(fit.residuals) / fit.scale) for fit in equation.fits])
    values = equation.steps.history[:, 0]
    bearing = np.abs((sizes - sizes.mean()) @ np.array([values, np.abs(values)])).sum(axis=0)
    order = sorted(
        equation.steps.varying,
        key=lambda s: (s != equation.latent, s not in law.parents, -bearing[s]),
    )
    return order[:_MOST_CANDIDATES]


def _costs(law: Law, steps: Transitions) -> Float[np.ndarray, " row"]:
    equation = law.equation
    changed = law.changes > 0.5
    group = np.where(changed, np.cumsum(changed), 0)[steps.environment]
    coefficients = np.array([fit.coefficients for fit in equation.fits])[group]
    means = np.sum(columns(steps, equation.terms) * coefficients, axis=1)
    scales = np.array([fit.scale for fit in equation.fits])[group]
    return cost(steps.outcomes[:, equation.latent] - means, scales)


def _adopt(law: Law, gated: Gated, gain: float, steps: Transitions) -> Law:
    parents = {source: chance for source, chance in gated.edges.items() if chance > 0.5}
    if law.equation.latent not in law.parents:
        del parents[law.equation.latent]
    parents |= dict.fromkeys(steps.given, 1.0)
    changes = np.zeros_like(law.changes)
    changes[np.unique(steps.environment)] = gated.changes
    if parents.keys() == law.parents.keys() and gain < _MERE_POLISH:
        # An environment's own network also wins by polishing rare steps, such as bounces.
        changes = np.minimum(changes, law.changes)
    strangers = [any(f.source not in parents for f in term) for term in law.equation.terms]
    equation = _shared(law.equation.without(np.array(strangers)), steps, changes)
    return Law(equation, parents, changes, False, law.first_order, gain)
