"""How much a world may be asked to draw."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from whyworld.core.settings import Settings

_MOST_IMAGE_BYTES = 64 * 2**30


def check_image_bytes(count: int) -> None:
    """Raise a ValueError, as a validator of settings should, if so many bytes are too many."""
    if count > _MOST_IMAGE_BYTES:
        raise ValueError(
            f"That is over {_MOST_IMAGE_BYTES // 2**30} GiB of images. "
            "Ask for fewer episodes or a smaller size"
        )


class SceneSettings(Settings):
    """These are the settings of any world that draws episodes and BISCUIT's test frames."""

    channels: ClassVar[int]
    most_frames: ClassVar[int]

    size: int
    episodes: int
    length: int
    independent: int = Field(
        default=10_000, ge=0, description="test frames whose variables are drawn independently"
    )
    triplets: int = Field(default=1000, ge=0, description="test pairs of frames, and their mixture")

    @property
    def frames(self) -> int:
        return self.episodes * self.length + self.independent + 3 * self.triplets

    @property
    def image_bytes(self) -> int:
        return self.frames * self.size**2 * self.channels

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.frames > self.most_frames:
            raise ValueError(f"That is over {self.most_frames:,} frames. Ask for fewer")
        check_image_bytes(self.image_bytes)
        return self
