"""Which particles to record, how much, and through what."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from whyworld.core.settings import Settings
from whyworld.worlds.limits import check_image_bytes
from whyworld.worlds.particles.motion import WALL

_MOST_VALUES = 500_000_000
_IMAGE_STRIDE = 5
_IMAGE_DEFAULTS = {"episodes": 200, "run": 250}
PAPER_SIZE = 128
_PAPER_WIDTH = 20.0


def _listed(value: object) -> object:
    if isinstance(value, str):
        return value.split(",")
    return [value] if isinstance(value, int) else value


class ParticleSettings(Settings):
    """These are the settings of the particles world."""

    interventions: Annotated[
        tuple[Annotated[int, Field(ge=0, le=18)], ...], BeforeValidator(_listed)
    ] = Field(
        default=(0, 1, 5, 11, 14, 17),
        min_length=1,
        description="one environment each, numbered as in the paper's Table 3; 0 is undisturbed",
    )
    episodes: int = Field(default=2000, ge=1, description="per environment; 200 with images")
    length: int = Field(default=50, ge=2, description="frames per episode")
    run: int = Field(
        default=1000,
        ge=2,
        description="simulator frames per run, which is cut into episodes; 250 with images",
    )
    particles: int = Field(default=4, ge=3, le=32, description="how many")
    radius: float = Field(
        default=0.0, ge=0, description="particles collide as discs of this radius; 0 is never"
    )
    stiffness: float = Field(
        default=1000.0, gt=0, le=20_000, description="of a collision: force per unit of overlap"
    )
    observation: Literal["mixed", "state", "images"] = Field(
        default="mixed",
        description="mixed: three random mixtures per particle; state: positions; "
        "images: discs, at every fifth frame",
    )
    noise: float = Field(
        default=0.0,
        ge=0,
        description="sd of the sensor noise; with images, as a share of the full range",
    )
    policy: Literal["logging", "exploring"] = Field(
        default="logging", description="exploring adds noise to the paper's logging policy"
    )
    system: int = Field(
        default=0,
        ge=0,
        description="seeds the mixing matrix, colours and texture, apart from the episodes",
    )
    size: int = Field(default=PAPER_SIZE, ge=16, le=1024, description="images: pixels a side")
    width: float = Field(
        default=_PAPER_WIDTH,
        ge=1,
        description="images: a disc's diameter in pixels; scales with size unless set",
    )
    colours: Literal["paper", "random"] = Field(
        default="paper", description="images: paper or random"
    )
    background: Literal["plain", "textured"] = Field(
        default="plain", description="images: plain or textured"
    )

    @property
    def stride(self) -> int:
        """Simulator frames per recorded frame."""
        return _IMAGE_STRIDE if self.observation == "images" else 1

    @property
    def diameter(self) -> float:
        return self.width * (1 if "width" in self.model_fields_set else self.size / PAPER_SIZE)

    @property
    def frames(self) -> int:
        return len(self.interventions) * self.episodes * self.length

    @property
    def image_bytes(self) -> int:
        return self.frames * self.size**2 * 3 if self.observation == "images" else 0

    @model_validator(mode="before")
    @classmethod
    def _with_image_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        return _IMAGE_DEFAULTS | values if values.get("observation") == "images" else values

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if len(set(self.interventions)) < len(self.interventions):
            raise ValueError("Name each intervention once")
        if self.frames * self.stride * 3 * self.particles > _MOST_VALUES:
            raise ValueError(f"That is over {_MOST_VALUES:,} values. Ask for fewer episodes")
        # Below this, the discs that are placed cannot block the whole box for the next one.
        largest = np.floor(50 * WALL / np.sqrt(self.particles)) / 100
        if self.radius > largest:
            raise ValueError(f"With {self.particles} particles, radius can be at most {largest:g}")
        if not self.radius and self.stiffness != type(self).model_fields["stiffness"].default:
            raise ValueError("The setting stiffness needs a radius above 0")
        if self.observation != "images":
            for name in ("size", "width", "colours", "background"):
                if getattr(self, name) != type(self).model_fields[name].default:
                    raise ValueError(f"The setting {name} needs observation=images")
        elif self.diameter > self.size / 2:
            raise ValueError(f"At size={self.size}, width can be at most {self.size / 2:g}")
        elif self.noise > 1:
            raise ValueError("With images, noise is a share of the full range, from 0 to 1")
        else:
            check_image_bytes(self.image_bytes)
        return self
