"""Ground truth as scores ask for it, and scores that say why they do not apply."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from whyworld.data.trajectories import Trajectories

Measures = Mapping[str, Callable[[], Any]]


class NotApplicableError(Exception):
    """A score lacks something that it needs."""


def measured(measures: Measures) -> dict[str, Any]:
    """Return the result of each measure, by name.

    A score that lacks what it needs is None, with the reason under `not_applicable`.
    """
    scores, reasons = {}, {}
    for name, measure in measures.items():
        try:
            scores[name] = measure()
        except NotApplicableError as reason:
            scores[name], reasons[name] = None, str(reason)
    return {**scores, "not_applicable": reasons}


def truth(data: Trajectories, name: str, *shapes: tuple[int, ...]) -> np.ndarray:
    """Return an array of the data's truth, which must have one of these shapes if any is given."""
    if name not in data.truth:
        raise NotApplicableError(f"the data has no true_{name}")
    values = np.asarray(data.truth[name])
    if shapes and values.shape not in shapes:
        raise NotApplicableError(f"true_{name} has shape {values.shape}, not {shapes[-1]}")
    return values


def truth_by_frame(data: Trajectories, name: str) -> list[np.ndarray]:
    """Return an array of each episode's truth, with a row for each frame."""
    if any(name not in episode.truth for episode in data.episodes):
        raise NotApplicableError(f"the data has no true_{name}")
    return [episode.truth[name].reshape(len(episode), -1) for episode in data.episodes]
