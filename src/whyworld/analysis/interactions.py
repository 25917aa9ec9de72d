"""What follows from the chances that a set of actions touch each variable."""

import numpy as np
from jaxtyping import Bool, Float

# The share of the actions in a box that must touch something, for it to count as filled.
_FULL = 0.9


def most_selective(
    chances: Float[np.ndarray, "sample variable"], wanted: Bool[np.ndarray, " variable"]
) -> int | None:
    """Return the action that touches all wanted variables and the fewest others, if any does."""
    sure = chances[:, wanted].min(axis=1, initial=1)
    merits = 2 * sure - chances[:, ~wanted].sum(axis=1)
    return int(np.where(sure > 0.5, merits, -np.inf).argmax()) if sure.max() > 0.5 else None


def touching_box(
    actions: Float[np.ndarray, "sample action"], chances: Float[np.ndarray, "sample variable"]
) -> Float[np.ndarray, "2 action"] | None:
    """Return the corners of the box that the actions which touch something fill, if they do."""
    if not (touching := chances.max(axis=1) > 0.5).any():
        return None
    box = np.quantile(actions[touching], (0.005, 0.995), axis=0)
    inside = ((box[0] <= actions) & (actions <= box[1])).all(axis=1)
    is_filled = touching[inside].sum() > _FULL * inside.sum() and (box[0] != box[1]).all()
    return box if is_filled else None
