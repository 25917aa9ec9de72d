"""How the actions follow the state, found as the plant's equations are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Bool, Float

from whyworld.core.errors import DataError
from whyworld.core.kinds import shortest
from whyworld.core.knowledge import Knowledge
from whyworld.core.progress import showing
from whyworld.data.clock import coarsen
from whyworld.data.split import least_typical_length, subsample
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.estimates import Discovery, SearchOptions
from whyworld.methods.auto.discovery.structure import discover
from whyworld.methods.auto.discovery.transitions import transitions
from whyworld.methods.auto.mechanisms.assembly import assemble
from whyworld.methods.auto.mechanisms.predictive_scale import fit_predictive_scales
from whyworld.methods.auto.mechanisms.repair import repair
from whyworld.models.codecs.codec import IdentityCodec
from whyworld.models.feedback import Policy, as_controller_sees
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.world_model import WorldModel

_FRAMES = 100_000
# Higher than the plant's: a false loop would put invented actions into forecasts.
_EDGE_PENALTY = 0.03
_CHANGE_PENALTY = 0.05
_LARGEST_STATIC_ERROR = 0.5
# In standard deviations. A law is an approximation, whose small errors move with the plant.
_LEAST_ERROR = 0.03
_OWN_LAGS = 16
_ROWS = 20_000
_TOLERANCE = 1e-3


class Controller(NamedTuple):
    """A controller is the law by which the actions follow the state, on two clocks."""

    rule: WorldModel
    """Frame by frame, where it owes nothing to the plant, so that its changes are its own."""
    policy: Policy


def fit_controller(
    series: Sequence[Series],
    clock: int,
    knowledge: Knowledge,
    periods: Float[np.ndarray, " latent"] | None = None,
) -> Controller | None:
    """Find how the actions follow the state, or return None where none does.

    The series are encoded, and their angles have `periods`.
    """
    series = [episode._replace(values=shortest(episode.values, periods)) for episode in series]
    series, actions = subsample(series, _FRAMES), series[0].actions.shape[1]
    if not actions:
        return None
    swapped = Knowledge(*(np.roll(part, actions, axis=(0, 1)) for part in knowledge))
    seen = [as_controller_sees(episode) for episode in series]
    found = _discover(seen, swapped)
    if found is None:
        return None
    coarse = _coarse(series, clock)
    gains = np.maximum(_responsiveness(seen, swapped), _responsiveness(coarse, swapped))
    unexplained = np.flatnonzero((gains > _EDGE_PENALTY) & ~_driven(found))
    # A smooth command's own past predicts it well enough to hide the law behind it.
    memoryless = Knowledge(swapped.required, swapped.forbidden.copy())
    memoryless.forbidden[unexplained, unexplained] = True
    if len(unexplained) and (static := _discover(seen, memoryless)):
        for action in unexplained:
            if static.estimates[action].equation.fits[0].residuals.std() < _LARGEST_STATIC_ERROR:
                found.estimates[action], swapped.forbidden[action, action] = (
                    static.estimates[action],
                    True,
                )
    insisted = swapped.required[:actions, actions:].any(axis=1)
    driven = _driven(found) & ((gains > _EDGE_PENALTY) | insisted)
    if not driven.any():
        return None
    rule = policy = _assemble(found, seen)
    if clock > 1:
        policy = _assemble(found, coarse) if (found := _discover(coarse, swapped)) else rule
    if periods is not None:
        padded = np.pad(periods, (actions, 0))
        rule, policy = replace(rule, periods=padded), replace(policy, periods=padded)
    return Controller(WorldModel(IdentityCodec(), rule), Policy(policy, driven))


def repair_controller(
    old: Controller, series: Sequence[Series], changed: Bool[np.ndarray, " action"], clock: int
) -> Controller:
    """Return the controller with one more environment, in which changed actions are refitted."""
    if (periods := old.rule.prior.angles()) is not None:
        series = [
            episode._replace(values=shortest(episode.values, periods[len(changed) :]))
            for episode in series
        ]
    rule, policy = (
        repair(cast(SparsePrior, prior), _coarse(series, k), changed, clock=1, others=False)
        for prior, k in ((old.rule.prior, 1), (old.policy.prior, clock))
    )
    return Controller(WorldModel(IdentityCodec(), rule), Policy(policy, old.policy.driven))


def _driven(found: Discovery) -> Bool[np.ndarray, " action"]:
    return np.array(
        [max(estimate.parents, default=0) >= len(found.estimates) for estimate in found.estimates]
    )


def _responsiveness(series: Sequence[Series], knowledge: Knowledge) -> Float[np.ndarray, " action"]:
    """Return the nats a step that the state adds to a long memory of each action (a Granger test).

    A planned input goes with the state that it causes, but only feedback answers the state's
    innovations.
    """
    depth = int(np.clip(least_typical_length(series) // 4, 2, _OWN_LAGS))
    steps, gains = transitions(series, 1, depth, _ROWS), []
    actions, ones = steps.outcomes.shape[1], np.ones((len(steps), 1))
    for action, target in enumerate(steps.outcomes.T):
        past = np.hstack([ones, steps.history[..., action]])
        allowed = actions + np.flatnonzero(~knowledge.forbidden[action, actions:])
        state = steps.history[:, :2, allowed].reshape(len(steps), -1)
        before, after = (
            np.sum((target - inputs @ np.linalg.lstsq(inputs, target)[0]) ** 2)
            / max(len(steps) - inputs.shape[1], 1)
            + _TOLERANCE**2
            for inputs in (past, np.hstack([past, state]))
        )
        gains.append(np.log(before / after) / 2)
    return np.array(gains)


def _coarse(series: Sequence[Series], clock: int) -> list[Series]:
    steps = [coarsen(episode, clock) for episode in series]
    return [
        as_controller_sees(
            Series(episode.values[::clock], episode.actions[::clock], episode.environment)
        )
        for episode in steps
        if len(episode.values)
    ]


def _discover(series: Sequence[Series], knowledge: Knowledge) -> Discovery | None:
    search = SearchOptions(
        _EDGE_PENALTY, _CHANGE_PENALTY, knowledge, _LEAST_ERROR, blurs_feedback=False
    )
    try:
        with showing(False):
            return discover(series, (), search, clock=1, scaling=None)
    except DataError:
        return None


def _assemble(found: Discovery, series: Sequence[Series]) -> SparsePrior:
    with showing(False):
        prior = assemble(found, series, clock=1, width=1, seed=0).prior
    return fit_predictive_scales(prior, series, clock=1)
