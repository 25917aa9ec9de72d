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
from whyworld.data.split import subsample
from whyworld.methods.auto.discovery.sampling import sampling_intervals
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.changes import change_probabilities
from whyworld.methods.auto.discovery.decision import FALSE_DISCOVERIES, Decision, decide
from whyworld.methods.auto.discovery.delays import lags_to_search
from whyworld.methods.auto.discovery.equation import Equation, columns
from whyworld.methods.auto.discovery.gating import GateResult, learn_gates
from whyworld.methods.auto.discovery.library import frequencies, sign, waves
from whyworld.methods.auto.discovery.parents import (
    Form,
    Standard,
    best_form,
    description_length,
    linear_forms,
    prune,
)
from whyworld.methods.auto.discovery.screening import MANY_SOURCES, screened
from whyworld.methods.auto.discovery.shortcuts import Shortcuts
from whyworld.methods.auto.discovery.stability import stability
from whyworld.methods.auto.discovery.transitions import (
    Transitions,
    coarseness,
    transitions,
    typical_length,
)
from whyworld.models.priors.calendar import SECONDS_PER_DAY, Calendar
from whyworld.models.priors.features import Feature, Shape
from whyworld.stats.curvature import pairwise_gain, smooth_gain
from whyworld.stats.gain import Gain
from whyworld.stats.regression import cost
from whyworld.training.loop import Budget

_ROWS = 24_000
_GATED_ROWS = 400_000
_MOST_CELLS = 20_000_000
_FEWEST_ROWS = 4000
# In shorter runs, a second step of past would use up over a quarter of the rows.
_FEWEST_FOR_CHANGES = 6
_ENOUGH_FOR_NETWORKS = 3000
_MOST_CANDIDATES = 16
_MOST_GATED = 16
_NETWORK_MARGIN = 0.02
NETWORK_ROOM = 0.05
_AT_THE_FLOOR = 1.6
_MORE_CANDIDATES = 4
_MERE_POLISH = 0.15
_FEEDBACK_CONFIDENCE = 0.55


class MechanismEstimate(NamedTuple):
    """An estimate is what is known of a variable's mechanism before it is tuned."""

    equation: Equation
    """Its rows are grouped by mechanism: the reference's, then each changed environment's."""
    parents: dict[int, float]
    """Each with its confidence."""
    changes: Float[np.ndarray, " environment"]
    integral: bool = False
    first_order: bool = False
    network_gain: float = 0.0
    """Nats a step by which a network did better than the equation."""
    surprisal: Float[np.ndarray, " source"] | None = None
    """Minus the log p-value of each source, parent or not."""


class Discovery(NamedTuple):
    """A discovery holds each variable's estimate, and the features and shortcuts behind them."""

    estimates: list[MechanismEstimate]
    library: list[Feature]
    shortcuts: Shortcuts
    calendar: Calendar | None = None


class SearchOptions(NamedTuple):
    """The options of a graph search are its penalties, prior knowledge and budget."""

    edge_penalty: float
    change_penalty: float
    knowledge: Knowledge
    least_error: float = 0.0
    gate_steps: int = 0
    seed: int = 0
    blurs_feedback: bool = True
    periods: Float[np.ndarray, " latent"] | None = None
    """Of the variables that are known to be angles, and 0 for the rest."""
    false_discoveries: float = FALSE_DISCOVERIES
    step: float | None = None
    """The seconds from one frame to the next, where the calendar may matter."""


def discover(
    training: Sequence[Series],
    held_out: Sequence[Series],
    search: SearchOptions,
    *,
    clock: int,
    scaling: Scaling | None,
    whole: Sequence[Series] = (),
) -> Discovery:
    """Find each variable's parents and changes, by sparse regression and then gated networks.

    `scaling` leads to the user's units, where the variables have any. Equations are tested on the
    `whole` episodes, if those are given.
    """
    environments = max(episode.environment for episode in training) + 1
    sources = training[0].values.shape[1] + training[0].actions.shape[1]
    steps = _steps(whole or training, clock)
    if len(steps.groups) < environments:
        raise DataError(
            "The episodes are too short: each environment needs one of at least "
            f"{(steps.lags + 2) * clock} frames. Record longer ones, or check --episode."
        )
    shortcuts = Shortcuts.find(steps, environments)
    if not search.blurs_feedback:
        shortcuts = shortcuts._replace(blur=0 * shortcuts.blur)
    steps = shortcuts.close(steps)
    if (periods := search.periods) is not None:
        turning = (periods > 0) & (np.abs(steps.outcomes).max(axis=0) > periods / 2)
        steps = replace(steps, turning=frozenset(np.flatnonzero(turning).tolist()))
    floors = np.maximum(coarseness(training).error / np.sqrt(clock), search.least_error)
    knowledge = search.knowledge
    if sources > MANY_SOURCES:
        search = search._replace(knowledge=screened(steps, search.knowledge))
    forms, library = _forms(steps, floors, search, scaling)
    equations = [
        form.equation.on(steps.given_knowledge(knowledge, latent))
        for latent, form in enumerate(forms)
    ]
    frame = search.step and search.step / SECONDS_PER_DAY
    decided, calendar = decide(
        equations, search.edge_penalty, search.false_discoveries, frame, clock
    )
    estimates = [*side_by_side(partial(_estimate, search), zip(forms, decided, strict=True))]

    frames = sum(len(episode.values) for episode in training)
    if search.gate_steps and held_out and frames / clock >= _ENOUGH_FOR_NETWORKS:

        def sample(series: Sequence[Series], depth: int, most: int) -> Transitions:
            most = min(most, _MOST_CELLS // (sources * depth))
            return shortcuts.close(transitions(series, clock, depth, most, calendar))

        for estimate in _networks(
            estimates, steps, partial(sample, training), partial(sample, held_out), search
        ):
            estimates[estimate.equation.latent] = estimate
    for action in shortcuts.fed_back:
        for estimate in estimates:
            if action in estimate.parents and action not in estimate.equation.steps.given:
                estimate.parents[action] = min(estimate.parents[action], _FEEDBACK_CONFIDENCE)
    return Discovery(estimates, library, shortcuts, calendar)


def _steps(series: Sequence[Series], clock: int) -> Transitions:
    """Return the steps to search, with as much past as delays and slow columns may need."""
    sources = series[0].values.shape[1] + series[0].actions.shape[1]
    if typical_length(series) // clock < _FEWEST_FOR_CHANGES:
        steps = transitions(series, clock, 1, _ROWS)
        return replace(steps, history=steps.history[:, [0, 0]])
    slowest = sampling_intervals(np.concatenate([e.values for e in subsample(series, _ROWS)]))[0].max()
    # The causes of a slow column are smoothed over half as long again as its interval.
    between = min(2 * (slowest - 1) * (clock == 1), typical_length(series) // _FEWEST_FOR_CHANGES)
    depth = 2 + max(lags_to_search(series, clock), int(between))
    depth = min(depth, max(_MOST_CELLS // (_FEWEST_ROWS * sources), 8))
    return transitions(series, clock, depth, min(_ROWS, _MOST_CELLS // (depth * sources)))


def _forms(
    steps: Transitions,
    floors: Float[np.ndarray, " latent"],
    search: SearchOptions,
    scaling: Scaling | None,
) -> tuple[list[Form], list[Feature]]:
    """Return each variable's best form, and the library of features that they were made from."""
    penalty, latents = search.edge_penalty, range(len(floors))
    standard = Standard(-np.log(search.false_discoveries), penalty)

    def outlined(latent: int, curves: Sequence[Feature] = ()) -> list[Form]:
        own = steps.given_knowledge(search.knowledge, latent)
        return linear_forms(own, latent, floors[latent], penalty, curves)

    def completed(latent: int) -> Form:
        forms, curves = linear[latent], [f for f in library if f.shape == Shape.WAVE]
        if curves and not forms[0].integral:
            forms = [outlined(latent, curves)[0], *forms[1:]]
        return best_form(forms, library, penalty, standard)

    with bar("Finding parents", 3 * len(floors)) as advance:
        linear, best = [], []
        for forms in side_by_side(outlined, latents):
            linear.append(forms)
            advance(1)
        shortest = [min(f, key=lambda f: description_length(f.equation, penalty)) for f in linear]
        library = _library(steps, shortest, scaling, search.periods)
        for form in side_by_side(completed, latents):
            best.append(form)
            advance(2)
    return best, library


def _estimate(search: SearchOptions, found: tuple[Form, Decision]) -> MechanismEstimate:
    form, (equation, standard, surprisal, chances) = found
    steps = equation.steps
    changes = change_probabilities(equation, len(steps.groups), search.change_penalty)
    if len(changes) > 1:
        # An input that helps in one environment only, and is no change there, is borrowed
        # sensor noise. It fails once the unchanged environments share their coefficients.
        equation = prune(_shared(equation, steps, changes), standard)
    equation = prune(equation, Standard(-np.log(search.false_discoveries), 0), {equation.latent})
    parents = {s: min(again, chances[s]) for s, again in stability(equation).items()}
    parents |= dict.fromkeys(steps.given, 1.0)
    return MechanismEstimate(
        equation, parents, changes, form.integral, form.first_order, surprisal=surprisal
    )


_Sampler = Callable[[int, int], Transitions]
"""From a depth and a number of rows."""


def _networks(
    estimates: Sequence[MechanismEstimate],
    steps: Transitions,
    training: _Sampler,
    held_out: _Sampler,
    search: SearchOptions,
) -> Iterator[MechanismEstimate]:
    """Yield the estimates in which a gated network beats the equation."""
    rooms = np.array([*side_by_side(_room, estimates)])
    import os

    if os.environ.get("DBG"):
        print("room", rooms.round(2))
    unsettled = [
        estimates[at] for at in np.argsort(rooms)[-_MOST_GATED:] if rooms[at] > NETWORK_ROOM
    ]
    if not unsettled:
        return
    depth = 2 + max(lag for estimate in unsettled for lag in (0, *estimate.equation.lags.values()))
    unseen = held_out(depth, _ROWS // 2)
    if len(unseen) < _ENOUGH_FOR_NETWORKS // 10:
        return
    candidates = [_candidates(estimate) for estimate in unsettled]
    longest, plenty = max(map(len, candidates)), training(depth, _GATED_ROWS)
    found = learn_gates(
        [estimate.equation for estimate in unsettled],
        [offered + offered[:1] * (longest - len(offered)) for offered in candidates],
        plenty,
        unseen,
        width=64 if len(unsettled) <= 4 else 32,
        budget=Budget(search.gate_steps, 5e-3, 0.1),
        edge_penalty=search.edge_penalty,
        change_penalty=search.change_penalty,
        seed=search.seed,
    )
    for estimate, gated in zip(unsettled, found, strict=True):
        gain = Gain.of(_costs(estimate, unseen) - gated.costs)
        if gain.mean - 2 * gain.error > _NETWORK_MARGIN:
            yield _adopt(
                estimate,
                gated,
                gain.mean,
                steps.given_knowledge(search.knowledge, estimate.equation.latent),
            )


def _library(
    steps: Transitions,
    outlines: Sequence[Form],
    scaling: Scaling | None,
    periods: Float[np.ndarray, " latent"] | None,
) -> list[Feature]:
    features = [feature for source in steps.varying for feature in steps.motion(source)]
    features = [f for f in features if f.shape != Shape.VALUE or f.source not in steps.turning]
    driven = [start.equation for start in outlines if not start.integral]
    integrals = [latent for latent, start in enumerate(outlines) if start.integral]
    spreads = {latent: scaling.spread[latent] if scaling else None for latent in integrals}
    turning = frequencies(driven, spreads) if driven else {}
    if periods is not None:
        turning |= {latent: float(2 * np.pi / periods[latent]) for latent in steps.turning}
    for latent, start in enumerate(outlines):
        zero = -scaling.centre[latent] / scaling.spread[latent] if scaling else 0.0
        if latent in turning:
            features += waves(latent, turning[latent], zero)
        elif scaling and start.equation.sources and abs(zero) < 1:
            features.append(sign(latent, zero))
    return features


def _shared(equation: Equation, steps: Transitions, changes: np.ndarray) -> Equation:
    return Equation(steps.by_mechanism(changes), equation.latent, equation.terms, equation.floor)


def _room(estimate: MechanismEstimate) -> float:
    """Return the nats a step that a flexible model of any likely parents adds to the equation."""
    equation = estimate.equation
    if estimate.integral or equation.latent in equation.steps.hidden:
        return 0.0
    steps, lags, fit = equation.steps, equation.lags, equation.fits[0]
    if fit.scale < _AT_THE_FLOOR * equation.floor:
        return 0.0
    features = [f._replace(lag=lags.get(s, 0)) for s in _candidates(estimate) for f in steps.motion(s)]
    inputs = steps.read(features)[steps.groups[0]]
    likeliest = inputs[:, : 2 * (len(estimate.parents) + _MORE_CANDIDATES)]
    return max(
        smooth_gain(likeliest, fit.residuals, equation.floor),
        pairwise_gain(inputs[:, ::2], fit.residuals, equation.floor),
    )


def _candidates(estimate: MechanismEstimate) -> list[int]:
    """Return the variable, its parents so far, then what bears most on the size of its errors."""
    equation = estimate.equation
    sizes = np.concatenate([np.log1p(np.abs(fit.residuals) / fit.scale) for fit in equation.fits])
    values = equation.steps.history[:, 0]
    bearing = np.abs((sizes - sizes.mean()) @ np.array([values, np.abs(values)])).sum(axis=0)
    order = sorted(
        equation.steps.varying,
        key=lambda s: (s != equation.latent, s not in estimate.parents, -bearing[s]),
    )
    return order[:_MOST_CANDIDATES]


def _costs(estimate: MechanismEstimate, steps: Transitions) -> Float[np.ndarray, " row"]:
    equation = estimate.equation
    changed = estimate.changes > 0.5
    group = np.where(changed, np.cumsum(changed), 0)[steps.environment]
    coefficients = np.array([fit.coefficients for fit in equation.fits])[group]
    means = np.sum(columns(steps, equation.terms) * coefficients, axis=1)
    scales = np.array([fit.scale for fit in equation.fits])[group]
    return cost(steps.outcomes[:, equation.latent] - means, scales)


def _adopt(
    estimate: MechanismEstimate, gated: GateResult, gain: float, steps: Transitions
) -> MechanismEstimate:
    parents = {source: chance for source, chance in gated.edges.items() if chance > 0.5}
    if estimate.equation.latent not in estimate.parents:
        del parents[estimate.equation.latent]
    parents |= dict.fromkeys(steps.given, 1.0)
    changes = np.zeros_like(estimate.changes)
    changes[np.unique(steps.environment)] = gated.changes
    if parents.keys() == estimate.parents.keys() and gain < _MERE_POLISH:
        # An environment's own network also wins by polishing rare steps, such as bounces.
        changes = np.minimum(changes, estimate.changes)
    strangers = [any(f.source not in parents for f in term) for term in estimate.equation.terms]
    equation = _shared(estimate.equation.without(np.array(strangers)), steps, changes)
    return estimate._replace(
        equation=equation, parents=parents, changes=changes, integral=False, network_gain=gain
    )
