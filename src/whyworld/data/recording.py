"""One source, read but not yet matched with the others or put on a common clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from jaxtyping import Float

from whyworld.data.notes import Notes
from whyworld.data.trajectories import Episode
from whyworld.spec.errors import DataError

DEFAULT_ENVIRONMENT = "default"


@dataclass(frozen=True, eq=False)
class Recording:
    """What every format's reader returns. Its episodes may still be unevenly spaced."""

    file: str
    layout: Literal["table", "array"]
    observations: tuple[str, ...]
    actions: tuple[str, ...]
    episodes: list[Episode]
    by_position: bool = False
    """Whether columns were chosen by position, so that their names need not match others'."""
    step: float | None = None
    """Set where the episodes are known to be evenly spaced already."""
    stride: int = 1
    time_column: str | None = None
    episode_column: str | None = None
    environment_column: str | None = None
    truth: Mapping[str, np.ndarray] = field(default_factory=dict)
    renames: Mapping[str, str] = field(default_factory=dict)
    reference: str | None = None


def hold_actions(
    actions: Float[np.ndarray, "time action"], names: tuple[str, ...], file: str, notes: Notes
) -> Float[np.ndarray, "time action"]:
    """Fill each missing action from the row before or, at the start, from the first known."""
    missing = np.isnan(actions)
    if not missing.any():
        return actions
    if missing.all(axis=0).any():
        raise DataError(
            f"In {file}, the action {names[missing.all(axis=0).argmax()]!r} has no value in a "
            "whole episode. Fill it in, or leave it out of --actions."
        )
    notes.add("Missing actions, held from the row before", file, count=int(missing.sum()))
    source = np.where(missing, missing.argmin(axis=0), np.arange(len(actions))[:, None])
    return np.take_along_axis(actions, np.maximum.accumulate(source), axis=0)
