"""The graph and the changes, from two kinds of mechanism that compete on held-out data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from whyworld.core.errors import DataError
from whyworld.core.scaling import Scaling
from whyworld.core.threads import side_by_side
from whyworld.data.split import least_typical_length, subsample
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.changes import change_probabilities
from whyworld.methods.auto.discovery.curves import ENOUGH_FOR_NETWORKS, gated_estimates, least_room
from whyworld.methods.auto.discovery.decision import Decision, decide
from whyworld.methods.auto.discovery.delays import lags_to_search
from whyworld.methods.auto.discovery.estimates import Discovery, MechanismEstimate, SearchOptions
from whyworld.methods.auto.discovery.forms import search_forms
from whyworld.methods.auto.discovery.parents import (
    Form,
    Standard,
    prune,
    rates_in,
)
from whyworld.methods.auto.discovery.sampling import sampling_intervals
from whyworld.methods.auto.discovery.screening import MANY_SOURCES, screened
from whyworld.methods.auto.discovery.shortcuts import Shortcuts
from whyworld.methods.auto.discovery.stability import stability
from whyworld.methods.auto.discovery.transitions import (
    Transitions,
    affordable_rows,
    coarseness,
    transitions,
)
from whyworld.models.priors.calendar import SECONDS_PER_DAY

# These bound the time and the memory of a search.
_FEWEST_ROWS, _MOST_CELLS = 4000, 20_000_000
# In shorter runs, a second step of past would use up over a quarter of the rows.
_FEWEST_FOR_CHANGES = 6
# An edge from an action that the state all but determines is hardly likelier than not.
_FEEDBACK_CONFIDENCE = 0.55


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
    forms, library = search_forms(steps, floors, search, scaling)
    equations = [
        form.equation.on(steps.given_knowledge(knowledge, latent))
        for latent, form in enumerate(forms)
    ]
    frame = search.step and search.step / SECONDS_PER_DAY
    decided, calendar = decide(
        equations, search.edge_penalty, search.false_discoveries, frame, clock
    )
    estimates = [*side_by_side(partial(_estimate, search), zip(forms, decided, strict=True))]

    def sample(series: Sequence[Series], depth: int, most: int) -> Transitions:
        most = min(most, _MOST_CELLS // (sources * depth))
        return shortcuts.close(transitions(series, clock, depth, most, calendar))

    frames = sum(len(episode.values) for episode in training)
    if search.gate_steps and held_out and frames / clock >= ENOUGH_FOR_NETWORKS:
        samplers = partial(sample, training), partial(sample, held_out)
        for estimate in gated_estimates(
            estimates, steps, *samplers, search, least_room(frames / clock)
        ):
            estimates[estimate.equation.latent] = estimate
    for action in shortcuts.fed_back:
        for estimate in estimates:
            if action in estimate.parents and action not in estimate.equation.steps.given:
                estimate.parents[action] = min(estimate.parents[action], _FEEDBACK_CONFIDENCE)
    return Discovery(estimates, library, shortcuts, calendar, rates_in(steps))


def _steps(series: Sequence[Series], clock: int) -> Transitions:
    """Return the steps to search, with as much past as delays and slow columns may need."""
    sources = series[0].values.shape[1] + series[0].actions.shape[1]
    rows, length = affordable_rows(series[0].values.shape[1]), least_typical_length(series)
    if length // clock < _FEWEST_FOR_CHANGES:
        steps = transitions(series, clock, 1, rows)
        return replace(steps, history=steps.history[:, [0, 0]])
    intervals, _ = sampling_intervals(np.concatenate([e.values for e in subsample(series, rows)]))
    slowest = intervals.max()
    # The causes of a slow column are smoothed over half as long again as its interval.
    between = min(2 * (slowest - 1) * (clock == 1), length // _FEWEST_FOR_CHANGES)
    depth = 2 + max(lags_to_search(series, clock), int(between))
    depth = min(depth, max(_MOST_CELLS // (_FEWEST_ROWS * sources), 8))
    return transitions(series, clock, depth, min(rows, _MOST_CELLS // (depth * sources)))


def _estimate(search: SearchOptions, found: tuple[Form, Decision]) -> MechanismEstimate:
    form, (equation, standard, surprisal, chances) = found
    steps = equation.steps
    changes = change_probabilities(equation, len(steps.groups), search.change_penalty)
    if len(changes) > 1:
        # An input that helps in one environment only, and is no change there, is borrowed
        # sensor noise. It fails once the unchanged environments share their coefficients.
        equation = prune(equation.on(steps.by_mechanism(changes)), standard)
    equation = prune(equation, Standard(-np.log(search.false_discoveries), 0), {equation.latent})
    parents = {s: min(again, chances[s]) for s, again in stability(equation).items()}
    parents |= dict.fromkeys(steps.given, 1.0)
    return MechanismEstimate(
        equation, parents, changes, form.integral, form.first_order, surprisal=surprisal
    )
