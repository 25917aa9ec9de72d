"""How much of the three-finger world to record."""

from typing import Self

from pydantic import Field, model_validator

from whyworld.spec.settings import Settings

CHANNELS = 12
_MOST_FRAMES = 1_000_000
_MOST_IMAGE_BYTES = 64 * 2**30


class TrifingerSettings(Settings):
    size: int = Field(default=64, ge=16, le=256, description="pixels a side")
    episodes: int = Field(default=100, ge=1, description="how many")
    length: int = Field(default=1000, ge=2, description="frames per episode")
    independent: int = Field(
        default=10_000, ge=0, description="test frames whose variables are drawn independently"
    )
    triplets: int = Field(default=1000, ge=0, description="test pairs of frames, and their mixture")

    @property
    def frames(self) -> int:
        return self.episodes * self.length + self.independent + 3 * self.triplets

    @property
    def image_bytes(self) -> int:
        return self.frames * self.size**2 * CHANNELS

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.frames > _MOST_FRAMES:
            raise ValueError(f"That is over {_MOST_FRAMES:,} frames. Ask for fewer")
        if self.image_bytes > _MOST_IMAGE_BYTES:
            raise ValueError(
                f"That is over {_MOST_IMAGE_BYTES // 2**30} GiB of images. "
                "Ask for fewer frames or a smaller size"
            )
        return self
