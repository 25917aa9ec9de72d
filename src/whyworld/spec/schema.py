"""What a model remembers about its data, so that later commands need no column options."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from whyworld.spec.errors import DataError

ImageShape = tuple[int, int, int]
"""Height, width and channels."""


class Schema(BaseModel):
    """The columns, clock and environments of a set of recordings."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    layout: Literal["table", "array"]
    observations: tuple[str, ...]
    image: ImageShape | None = None
    """Set where observations are frames, which have no columns to name."""
    camera: str | None = None
    """Which camera of a data set the frames are from."""
    actions: tuple[str, ...] = ()
    environments: tuple[str, ...]
    """The reference comes first, and stays there."""
    step: float | None = None
    """Seconds between frames, or None where rows are the only clock."""
    stride: int = 1
    time_column: str | None = None
    episode_column: str | None = None
    environment_column: str | None = None
    renames: dict[str, str] = {}
    targets: int = 0
    """How many of the last actions are intervention targets, for a model that is told them."""

    @property
    def reference(self) -> str:
        return self.environments[0]

    def environment_index(self, name: str) -> int:
        if name not in self.environments:
            raise DataError(
                f"The model knows no environment {name!r}, only {', '.join(self.environments)}. "
                "Choose one of those, or run `adapt` on some of its recordings first."
            )
        return self.environments.index(name)


def describe_image(image: ImageShape) -> str:
    height, width, channels = image
    return f"images of {height} x {width} pixels with {channels} channel{'s' * (channels > 1)}"
