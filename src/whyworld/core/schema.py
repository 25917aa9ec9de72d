"""What a model remembers about its data, so that later commands need no column options."""

from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from whyworld.core.errors import DataError
from whyworld.core.kinds import Angle, Labels, periods_of

ImageShape = tuple[int, int, int]
"""Height, width and channels."""
_ROLES = ("observations", "actions", "disturbances")


class Region(BaseModel):
    """A region is the part of the camera's frames that a model sees."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    box: tuple[int, int, int, int]
    """Its left and top edges, its width and its height, in pixels."""
    frame: tuple[int, int]
    """The height and the width of the frames that those are pixels of."""

    def __str__(self) -> str:
        return ",".join(map(str, self.box))


class Schema(BaseModel):
    """A schema is the columns, clock and environments of a set of recordings."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    layout: Literal["table", "array"]
    observations: tuple[str, ...]
    image: ImageShape | None = None
    """Set where observations are frames, which have no columns to name."""
    camera: str | None = None
    """Which camera of a data set the frames are from."""
    region: Region | None = None
    measurements: tuple[str, ...] = ()
    """The columns that were measured beside the frames."""
    actions: tuple[str, ...] = ()
    disturbances: tuple[str, ...] = ()
    """Those of the actions that are measured and not commanded, such as the weather."""
    environments: tuple[str, ...]
    """The reference comes first, and stays there."""
    step: float | None = None
    """Seconds between frames, or None where rows are the only clock."""
    stride: int = 1
    time_column: str | None = None
    time_unit: str | None = None
    """What the numbers of that column count, where the column itself did not say."""
    utc_offset: float | None = None
    """In seconds, of the time zone that a model's fitted dates shared."""
    episode_column: str | None = None
    environment_column: str | None = None
    renames: dict[str, str] = {}
    targets: int = 0
    """How many of the last actions are intervention targets, for a model that is told them."""
    labels: dict[str, Labels] = {}
    """By column. A model's `observations` and `actions` have such a column's parts in its place."""
    angles: dict[str, Angle] = {}
    codes: tuple[str, ...] = ()
    """For a model of images with angles: the values that stand for a frame, by name."""
    counters: dict[str, float] = {}
    """The observations that are unwrapped on reading, with the count after which each wraps."""
    jitter: bool | None = None
    """Whether the values showed that uneven times are real. None where nobody looked."""
    holds: dict[str, int] = {}
    """Per action that had blanks, the most rows for which a value was held."""

    @property
    def reference(self) -> str:
        return self.environments[0]

    @property
    def periods(self) -> np.ndarray | None:
        """Of each observation, with 0 for all but angles. None where there is no angle."""
        return periods_of(self.codes or self.observations, self.angles)

    def wrapped(self, values: np.ndarray) -> np.ndarray:
        """Return the observations with each angle in its range."""
        values = np.array(values) if self.angles else values
        for at, name in enumerate(self.codes or self.observations):
            if name in self.angles:
                values[..., at] = self.angles[name].wrapped(values[..., at])
        return values

    def longest_trusted_hold(self, action: str) -> int:
        """Return for how many blank rows an action's last value is believed.

        A command that is logged only when it changes stays blank for about as long as it did here.
        """
        return 2 * self.holds.get(action, 0)

    def column_of(self, part: str) -> str:
        """Return the user's column that a one-hot part, or a plain column, belongs to."""
        return next(
            (name for name, labels in self.labels.items() if part in labels.parts(name)), part
        )

    def places(self, parts: Iterable[str]) -> dict[str, list[int]]:
        """Return the indices of each column's parts among these."""
        places: dict[str, list[int]] = {}
        for at, part in enumerate(parts):
            places.setdefault(self.column_of(part), []).append(at)
        return places

    def in_columns(self) -> Self:
        """Return the schema with the user's columns in place of their one-hot parts."""
        columns = {role: tuple(self.places(getattr(self, role))) for role in _ROLES}
        return self.model_copy(update=columns)

    def in_parts(self) -> Self:
        """Return the schema with each column of labels split into its one-hot parts."""

        def parts(name: str) -> tuple[str, ...]:
            return self.labels[name].parts(name) if name in self.labels else (name,)

        split = {role: tuple(p for n in getattr(self, role) for p in parts(n)) for role in _ROLES}
        return self.model_copy(update=split)

    def environment_index(self, name: str) -> int:
        """Return an environment's place, or raise an error that lists those known."""
        if name not in self.environments:
            raise DataError(
                f"The model knows no environment {name!r}, only {', '.join(self.environments)}. "
                "Choose one of those, or run `adapt` on some of its recordings first."
            )
        return self.environments.index(name)


def describe_image(image: ImageShape) -> str:
    """Return the size of a frame in words."""
    height, width, channels = image
    return f"images of {height} x {width} pixels with {channels} channel{'s' * (channels > 1)}"
