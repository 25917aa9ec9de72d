"""Before and after a fit that is told which variables each step intervened on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from whyworld import catalogue
from whyworld.core.errors import DataError
from whyworld.core.scaling import Scaling
from whyworld.data.long.columns import scaling_of
from whyworld.data.targets import as_actions, count_targets
from whyworld.data.trajectories import Trajectories
from whyworld.report.text import listing

if TYPE_CHECKING:
    from whyworld.models.priors.targets import TargetPrior

_MOST_TARGETS = 64


def told_targets(data: Trajectories, method: str) -> Trajectories:
    """Return the data with its targets as its last actions, if they tell the variables apart."""
    if not (count := count_targets(data.episodes)):
        raise DataError(
            f"The method {method} must be told which variables each step intervened on, and the "
            "data has no `targets`. Add them to the array format, as 0 and 1 with the shape "
            "(episodes, T - 1, variables), or use the default method, which needs none."
        )
    if count > _MOST_TARGETS:
        raise DataError(f"{count} targets are over the limit of {_MOST_TARGETS}. Leave some out.")
    data = as_actions(data, count)
    names = data.schema.actions[-count:]
    steps = np.concatenate([episode.actions[:-1, -count:] for episode in data.episodes]) > 0.5
    if not len(steps):
        timeless = " or ".join(catalogue.methods_that(lambda recipe: recipe.timeless))
        raise DataError(
            f"The method {method} needs steps from one frame to the next, and every episode has "
            f"one frame. For samples without time, use {timeless}."
        )
    for at, flags in enumerate(steps.T):
        if flags.all() or not flags.any():
            raise DataError(
                f"Column {at + 1} of `targets` is {int(flags[0])} in every step, so it shows "
                "nothing of its variable. Record steps of both kinds, or leave that column out."
            )
        for other in range(at):
            if np.ptp(1 * (flags == steps[:, other])) == 0:
                raise DataError(
                    f"Columns {other + 1} and {at + 1} of `targets` ({names[other]}, {names[at]}) "
                    "always change together, so their variables cannot be told apart. Keep one, "
                    "for a variable of several dimensions, or intervene on them separately."
                )
    return data


def scaling_of_actions(data: Trajectories) -> Scaling:
    """Return the scaling of the actions, which leaves targets as 0 and 1."""
    scaling = scaling_of([episode.actions for episode in data.episodes])
    count, others = data.schema.targets, slice(len(scaling.centre) - data.schema.targets)
    return Scaling(
        centre=scaling.centre[others] + (0.0,) * count,
        spread=scaling.spread[others] + (1.0,) * count,
    )


def block_names(prior: "TargetPrior") -> tuple[str, ...]:
    """Name each latent for its target: z2 for the second, or z2_1, z2_2, ... if it has several."""
    assignment = np.asarray(prior.assignment)
    stems = [f"z{row.argmax() + 1}" if row.any() else "rest" for row in assignment]
    return tuple(
        stem if stems.count(stem) == 1 else f"{stem}_{stems[: at + 1].count(stem)}"
        for at, stem in enumerate(stems)
    )


def target_warnings(prior: "TargetPrior", actions: Sequence[str]) -> list[str]:
    """Return a warning if some target was assigned no latent."""
    members = np.asarray(prior.assignment).sum(axis=0)
    names = np.array(actions[len(actions) - len(members) :])
    if members.all():
        return []
    return [
        f"No variable was seen to answer to {listing(names[members == 0])}. Check that row t of "
        "`targets` belongs to the step from frame t to t + 1, or record more such steps."
    ]
