"""What data must hold for a fit, and what a fit must not leave behind."""

from collections import Counter

import numpy as np

from whyworld.core.errors import DataError
from whyworld.core.settings import Variables
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.models.trees import tree_leaves
from whyworld.report.text import counted, listing
from whyworld.training.loop import DIVERGENCE_ADVICE

FEWEST_TRANSITIONS = 30
MOST_VARIABLES = 1000


def check_columns(data: Trajectories, variables: Variables) -> None:
    """Refuse observations that never vary, or that are too many to be variables."""
    schema = data.schema
    if schema.image:
        first = data.episodes[0].observations[0]
        if all(np.array_equal(f, first) for episode in data.episodes for f in episode.observations):
            raise DataError(
                "All frames are alike, so there is nothing to learn. Give other recordings."
            )
        return
    observations = np.concatenate([episode.observations for episode in data.episodes])
    if variables == "columns" and len(schema.observations) > MOST_VARIABLES:
        raise DataError(
            f"{len(schema.observations)} columns are over the limit of {MOST_VARIABLES} variables. "
            "Choose fewer with --observations, or find fewer with --variables latent."
        )
    if len(observations) > 1 and (np.nanmin(observations, 0) == np.nanmax(observations, 0)).all():
        raise DataError(
            f"Nothing varies in {listing(schema.observations)}, so there is nothing to learn. "
            "Choose other columns with --observations, or other rows."
        )


def check_rows(data: Trajectories) -> None:
    """Refuse data in which some environment has too few steps."""
    steps = Counter[str]()
    for episode in data.episodes:
        steps[episode.environment] += transitions(episode)
    environments = data.schema.environments
    scarcest = min(environments, key=lambda name: steps[name])
    if steps[scarcest] < FEWEST_TRANSITIONS:
        if len(data.episodes) > 1 and all(len(episode) == 1 for episode in data.episodes):
            raise DataError(
                "This method learns from steps in time, and every episode has a single frame. "
                "Join consecutive frames into episodes, or choose a method for data without "
                "time from `whyworld list`."
            )
        several = len(environments) > 1
        where = f"the environment {scarcest}" if several else "the data"
        raise DataError(
            f"There are too few rows to fit: {where} "
            f"has {counted(steps[scarcest], 'usable step')} from one row to the next, and at least "
            f"{FEWEST_TRANSITIONS} are needed. Record more{', or leave it out' if several else ''}."
        )


def transitions(episode: Episode) -> int:
    """Return how many steps of the episode have a reading at both ends."""
    if episode.observations.ndim > 2:
        return len(episode) - 1
    recorded = np.isfinite(episode.observations).sum(axis=1) > 0
    return int((recorded[:-1] & recorded[1:]).sum())


def check_numbers(*parts: object) -> None:
    """Refuse a model that holds NaN. Only the gradient loop guards itself against that."""
    # On the host, since a device would compile the test for each shape.
    arrays = (np.asarray(leaf) for leaf in tree_leaves(parts) if hasattr(leaf, "dtype"))
    # Only NaN differs from itself, which holds for arrays of every kind.
    if any((array != array).any() for array in arrays):
        raise DataError(f"The fit diverged: the model holds NaN. {DIVERGENCE_ADVICE}")
