"""Gated networks as rivals of the equations whose errors still hold a curve."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int

from whyworld.core.threads import side_by_side
from whyworld.methods.auto.discovery.equation import columns
from whyworld.methods.auto.discovery.estimates import MechanismEstimate, SearchOptions
from whyworld.methods.auto.discovery.gating import GateResult, learn_gates
from whyworld.methods.auto.discovery.transitions import Transitions
from whyworld.stats.curvature import pairwise_gain, smooth_gain
from whyworld.stats.gain import Gain
from whyworld.stats.regression import cost, typical_error
from whyworld.training.loop import Budget

ENOUGH_FOR_NETWORKS = 3000
# The nats a step, a tenth of the errors' variance, from which a network is worth its seconds.
_LEAST_ROOM, _LARGE_SAMPLE, _NOISE_OF_ROOM = 0.05, 10_000, 0.01
# Most of the cost is compiling, so each further network is worth this share of that room.
_FURTHER = 0.5
# These bound the time and the memory of training.
_GATED_ROWS, _HELD_OUT_ROWS = 400_000, 12_000
_MOST_CANDIDATES = _MOST_GATED = 16
# More networks than these share their steps, so that the time stays the same.
_FULL_BUDGET = 8
# Random features find little among many idle inputs.
_MORE_CANDIDATES = 4
# A network must win by this many times that room. From few rows, it would otherwise follow each
# run so closely that a new one looks changed, as it did on a drone's flights at half this margin.
_NETWORK_MARGIN = 6
# In nats a step. On three seeds of the particles, polish gained up to 0.23, and a change from 0.58.
_MERE_POLISH = 0.3
# Within half a nat of its tolerance, an equation has nothing left that is worth explaining.
_AT_THE_FLOOR = 1.6


def least_room(rows: float) -> float:
    """Return the room that calls for a network, given so many independent rows to train on.

    A quick test finds less of what a network could, the more rows that has beyond the test's own.
    """
    return max(_LEAST_ROOM * min(_LARGE_SAMPLE / rows, 1), _NOISE_OF_ROOM)


_Sampler = Callable[[int, int], Transitions]
"""From a depth and a number of rows."""


def gated_estimates(
    estimates: Sequence[MechanismEstimate],
    steps: Transitions,
    training: _Sampler,
    held_out: _Sampler,
    search: SearchOptions,
    least: float,
) -> Iterator[MechanismEstimate]:
    """Yield the estimates in which a gated network beats the equation, of those with room."""
    rooms = np.array([*side_by_side(_room, estimates)])
    if rooms.max() <= least:
        return
    # The quick test can miss a force of many causes, so where most variables have room, all try.
    roomy, unexplained = int(np.sum(rooms > _FURTHER * least)), int(np.sum(rooms >= 0))
    count = min(unexplained if 2 * roomy > unexplained else roomy, _MOST_GATED)
    unsettled = [estimates[at] for at in np.argsort(rooms)[-count:]]
    depth = 2 + max(lag for estimate in unsettled for lag in (0, *estimate.equation.lags.values()))
    unseen = held_out(depth, _HELD_OUT_ROWS)
    if len(unseen) < ENOUGH_FOR_NETWORKS // 10:
        return
    plenty = training(depth, _GATED_ROWS)
    # An environment's only long episode may be among those that were held out.
    if len(plenty.groups) < len(steps.groups):
        return
    candidates = [_candidates(estimate) for estimate in unsettled]
    longest = max(map(len, candidates))
    steps_of_each = search.gate_steps * _FULL_BUDGET // max(len(unsettled), _FULL_BUDGET)
    found = learn_gates(
        [estimate.equation for estimate in unsettled],
        [offered + offered[:1] * (longest - len(offered)) for offered in candidates],
        plenty,
        unseen,
        width=64 if len(unsettled) <= 4 else 32,
        budget=Budget(steps_of_each, 1e-2, 0.02, "soap", is_brief=True),
        edge_penalty=search.edge_penalty,
        change_penalty=search.change_penalty,
        seed=search.seed,
    )
    for estimate, gated in zip(unsettled, found, strict=True):
        changes = _changes(estimate, gated, unseen)
        errors = np.where(changes[unseen.environment] > 0.5, gated.errors[1], gated.errors[0])
        before, after = (
            _costs(own, unseen.environment, estimate.equation.floor)
            for own in (_errors(estimate, unseen), errors)
        )
        gain = Gain.of(before - after)
        if gain.mean - 2 * gain.error > _NETWORK_MARGIN * least:
            yield _adopt(
                estimate,
                gated._replace(changes=changes),
                gain.mean,
                steps.given_knowledge(search.knowledge, estimate.equation.latent),
            )


def _room(estimate: MechanismEstimate) -> float:
    """Return the nats a step that a flexible model of any likely parents adds to the equation.

    That is -inf where there is nothing for a network to learn.
    """
    equation = estimate.equation
    if estimate.integral or equation.latent in equation.steps.hidden:
        return -np.inf
    steps, lags, fit = equation.steps, equation.lags, equation.fits[0]
    if fit.scale < _AT_THE_FLOOR * equation.floor:
        return -np.inf
    features = [
        f._replace(lag=lags.get(s, 0)) for s in _candidates(estimate) for f in steps.motion(s)
    ]
    inputs = steps.read(features)[steps.groups[0]]
    likeliest = inputs[:, : 2 * (len(estimate.parents) + _MORE_CANDIDATES)]
    # A force that is mostly weak, and now and then huge, shows only once its errors are tamed.
    tamed = fit.residuals * np.sqrt(fit.weights)
    return max(
        smooth_gain(likeliest, fit.residuals, equation.floor),
        smooth_gain(inputs, tamed, equation.floor),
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


def _errors(estimate: MechanismEstimate, steps: Transitions) -> Float[np.ndarray, " row"]:
    equation = estimate.equation
    changed = estimate.changes > 0.5
    group = np.where(changed, np.cumsum(changed), 0)[steps.environment]
    coefficients = np.array([fit.coefficients for fit in equation.fits])[group]
    means = np.sum(columns(steps, equation.terms) * coefficients, axis=1)
    return steps.outcomes[:, equation.latent] - means


def _costs(
    errors: Float[np.ndarray, " row"], groups: Int[np.ndarray, " row"], floor: float
) -> Float[np.ndarray, " row"]:
    """Return each error's cost at the scale of its group."""
    labels, places = np.unique(groups, return_inverse=True)
    scales = np.array([typical_error(errors[groups == label], floor) for label in labels])
    return cost(errors, scales[places])


def _changes(
    estimate: MechanismEstimate, gated: GateResult, unseen: Transitions
) -> Float[np.ndarray, " environment"]:
    """Return the gates' changes, of which the equation must confirm those that gain little.

    An environment's own mechanism also wins by polishing the states that only it visits.
    """
    environment, floor = unseen.environment, estimate.equation.floor
    shared, local = (_costs(errors, environment, floor) for errors in gated.errors)
    sums, counts = (
        np.bincount(environment, by, len(gated.changes)) for by in (shared - local, None)
    )
    is_clear = sums > _MERE_POLISH * counts
    return np.where(is_clear, gated.changes, np.minimum(gated.changes, estimate.changes))


def _adopt(
    estimate: MechanismEstimate, gated: GateResult, gain: float, steps: Transitions
) -> MechanismEstimate:
    parents = {source: chance for source, chance in gated.edges.items() if chance > 0.5}
    if estimate.equation.latent not in estimate.parents:
        del parents[estimate.equation.latent]
    parents |= dict.fromkeys(steps.given, 1.0)
    changes = gated.changes
    strangers = [any(f.source not in parents for f in term) for term in estimate.equation.terms]
    equation = estimate.equation.without(np.array(strangers)).on(steps.by_mechanism(changes))
    return estimate._replace(
        equation=equation,
        parents=parents,
        changes=changes,
        integral=False,
        network_gain=gain,
        needs_network=parents.keys() != estimate.parents.keys(),
    )
