"""The truth that BISCUIT's scores need, whoever found the latents."""

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.analysis.scores.scalars import KINDS, Scalars
from whyworld.analysis.truth import NotApplicableError, truth, truth_by_frame
from whyworld.data.trajectories import Trajectories

MOST_FRAMES = 20_000
_FEWEST_FRAMES = 100


def independent_variables(data: Trajectories) -> Float[np.ndarray, "row true"]:
    """Return the true variables of the frames in which all were drawn independently."""
    true = truth(data, "independent_variables")
    if true.ndim != 2 or len(true) < _FEWEST_FRAMES or not np.isfinite(true).all():
        raise NotApplicableError(
            f"true_independent_variables must be at least {_FEWEST_FRAMES} complete rows"
        )
    return true


def true_scalars(data: Trajectories, true: Float[np.ndarray, "row true"]) -> Scalars:
    """Return the kind and the range of each true scalar. By default they are continuous."""
    if "kinds" not in data.truth:
        return Scalars.of(true, [KINDS[0]] * true.shape[1])
    kinds = [str(kind) for kind in truth(data, "kinds", true.shape[1:])]
    if set(kinds) - set(KINDS):
        raise NotApplicableError(f"true_kinds may hold only {', '.join(KINDS)}")
    return Scalars.of(true, kinds)


def true_groups(data: Trajectories, count: int) -> Int[np.ndarray, " true"]:
    """Return the variable that each true scalar belongs to. By default each is its own."""
    return truth(data, "groups", (count,)) if "groups" in data.truth else np.arange(count)


def true_touches(data: Trajectories) -> Bool[np.ndarray, "step variable"]:
    """Return whether each step truly touched each variable."""
    true = np.concatenate([episode[:-1] for episode in truth_by_frame(data, "interactions")])
    # The scalars of one variable share their interactions, which count once.
    return true[:, np.unique(true_groups(data, true.shape[1]), return_index=True)[1]] > 0
