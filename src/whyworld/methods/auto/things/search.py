"""Things are found in rounds. What a round explains is set aside, so that fainter things show."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import null_space

from whyworld.methods.auto.things.components import (
    FeatureTransitions,
    JumpComponent,
    Thing,
    explained_steps,
    join_components,
)
from whyworld.methods.auto.things.jumps import fit_jump_model, ica_directions, jump_flags
from whyworld.methods.auto.things.parts import FEWEST_JUMPS, LEAST_SHARE, regroup

_UNITS = 32
_STEPS_A_UNIT = 400
_MOST_ROUNDS = 8
_LEAST_GAIN = 0.1
_SEEN_BEFORE = 0.8
_STILLER = 18


def find_actuated_things(
    steps: FeatureTransitions, *, octaves: int, iterations: int, seed: int
) -> list[Thing]:
    """Return the things whose jumps the actions predict, found by ICA with deflation."""
    components: list[JumpComponent] = []
    things: list[Thing] = []
    for attempt in range(_MOST_ROUNDS):
        free, basis = ~explained_steps(things, steps), residual_basis(things, steps)
        if not basis.shape[1] or free.sum() < 10 * FEWEST_JUMPS:
            break
        found = _round(steps, free, basis, octaves, iterations, seed + attempt)
        if not found:
            break
        components += found
        things = join_components(components, steps)
    return regroup(things, steps)


def residual_basis(
    things: Sequence[Thing], steps: FeatureTransitions
) -> Float[np.ndarray, "feature left"]:
    """Return the features that go with no known thing and not with the pose, slowest first."""
    taken, foreign = [steps.posed], explained_steps(things, steps)
    for thing in things:
        shares, weight = thing.specific_features(steps, foreign)
        taken.append(weight[:, shares > LEAST_SHARE])
    nothing = np.zeros((len(steps.noise), 1))
    return steps.slowest_first(null_space(np.hstack([nothing, *taken]).T @ steps.spread))


def _round(
    steps: FeatureTransitions,
    free: Bool[np.ndarray, " step"],
    basis: Float[np.ndarray, "feature left"],
    octaves: int,
    iterations: int,
    seed: int,
) -> list[JumpComponent]:
    changes = steps.changes @ basis.astype(np.float32)
    slowest = ica_directions(
        changes[free, : min(_UNITS, max(len(steps) // _STEPS_A_UNIT, 2))], seed
    )
    start = np.pad(slowest, ((0, basis.shape[1] - len(slowest)), (0, 0)))
    noise = basis.T @ steps.noise @ basis
    found = fit_jump_model(
        changes, steps.actions, free, start, noise, octaves=octaves, steps=iterations, seed=seed
    )
    components, claimed = [], ~free
    for unit in np.argsort(-found.gains)[: np.sum(found.gains > _LEAST_GAIN)]:
        weight, expected = basis @ found.weight[:, unit], found.expected[:, unit]
        jumps = jump_flags(changes @ found.weight[:, unit], free)
        component = JumpComponent(weight, jumps, jumps & expected & free, expected)
        if component.sure.sum() < FEWEST_JUMPS or claimed[component.sure].mean() > _SEEN_BEFORE:
            continue
        shares, specific = Thing.of([component]).specific_features(steps, np.zeros_like(free))
        if shares[0] > LEAST_SHARE and _lasts(component, steps):
            # To go with no known thing, it may have taken on some of one whose state goes with its.
            weight = specific @ (np.linalg.solve(specific, weight) * (shares > LEAST_SHARE))
            jumps = jump_flags(steps.changes @ weight.astype(np.float32), free)
            components.append(component._replace(weight=weight, jumps=jumps))
            claimed = claimed | component.sure
    return components


def _lasts(component: JumpComponent, steps: FeatureTransitions) -> bool:
    """Return whether a component is still between jumps.

    What an arm hides and shows again jumps too, but it is never quite still.
    """
    squares = (steps.changes @ component.weight.astype(np.float32)) ** 2
    return bool(squares[component.possible].mean() > _STILLER * squares[~component.possible].mean())
