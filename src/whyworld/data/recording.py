"""One source, read but not yet matched with the others or put on a common clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from whyworld.core.kinds import Angle, Labels
from whyworld.core.schema import ImageShape, Region
from whyworld.data.images.footage import Footage
from whyworld.data.trajectories import Episode

DEFAULT_ENVIRONMENT = "default"


@dataclass(frozen=True, eq=False)
class Recording:
    """A recording is what every adapter returns. Its episodes may be uneven, or lack actions."""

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
    time_unit: str | None = None
    episode_column: str | None = None
    environment_column: str | None = None
    truth: Mapping[str, np.ndarray] = field(default_factory=dict)
    renames: Mapping[str, str] = field(default_factory=dict)
    reference: str | None = None
    image: ImageShape | None = None
    """The shape that frames are to have. They are brought to it last, once the clock is set."""
    region: Region | None = None
    """The part of the camera's frames that they are to show."""
    is_cut: bool = True
    """Whether they show no more than that already."""
    measurements: tuple[str, ...] = ()
    """The columns that were measured beside the frames."""
    camera: str | None = None
    footage: Footage | None = None
    """Set where the episodes have no pixels yet, and their `rows` name frames of this."""
    labels: Mapping[str, Labels] = field(default_factory=dict)
    angles: Mapping[str, Angle] = field(default_factory=dict)
    counters: Mapping[str, float] = field(default_factory=dict)
    quaternions: Sequence[Sequence[str]] = ()
    """Each four observations that are a rotation, and so keep a norm of 1 when resampled."""
    jitter: bool = False
    """Whether an earlier reading found its uneven times to be real."""
    disturbances: tuple[str, ...] = ()
    """Those of the actions that are measured and not commanded."""
    is_written: bool = False
    """Whether its values are a table's cells, whose kinds are yet to be guessed."""

    @property
    def crop(self) -> Region | None:
        """The region that the frames have yet to be cut to."""
        return None if self.is_cut else self.region

    def with_kinds_renamed(self, old: Sequence[str], new: Sequence[str]) -> Self:
        """Return the same with its labels, angles and disturbances under the columns' new names."""
        pairs = list(zip(old, new, strict=False))

        def renamed(kinds: Mapping) -> dict:
            others = {name: kind for name, kind in kinds.items() if name not in old}
            return others | {to: kinds[name] for name, to in pairs if name in kinds}

        return replace(
            self,
            labels=renamed(self.labels),
            angles=renamed(self.angles),
            disturbances=tuple(dict(pairs).get(name, name) for name in self.disturbances),
        )
