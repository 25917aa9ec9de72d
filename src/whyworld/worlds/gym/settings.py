"""What to record, and under which changes to the physics."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from whyworld.core.settings import Settings
from whyworld.worlds.limits import check_image_bytes

Change = Mapping[str, float]
"""New values of an environment's parameters."""

_MOST_FRAMES = 20_000_000
_FORM = 'Write changes="g=20;m=2,l=1.5", with a semicolon between environments'


def _parsed(text: str) -> Change:
    change = {}
    for assignment in text.split(","):
        name, _, number = (part.strip() for part in assignment.partition("="))
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if not name.isidentifier() or not math.isfinite(value):
            raise ValueError(f"{assignment.strip()!r} is not NAME=NUMBER. {_FORM}")
        if name in change:
            raise ValueError(f"One environment sets {name} twice. {_FORM}")
        change[name] = value
    return change


def written(change: Change) -> str:
    """Return a change as text, which also names its environment.

    Exponents lose their `+`, which joins environments.
    """
    return ",".join(f"{name}={value:.15g}".replace("+", "") for name, value in change.items())


def _as_text(value: object) -> object:
    """From Python, a change may be a mapping, and several may be a list."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={number}" for name, number in value.items())
    if isinstance(value, list | tuple):
        return ";".join(str(_as_text(item)) for item in value)
    return value


class GymSettings(Settings):
    """These are the settings of a Gymnasium world."""

    observation: Literal["state", "images"] = Field(
        default="state", description="state: what the environment returns; images: its rendering"
    )
    size: int = Field(default=64, ge=8, le=1024, description="images: pixels a side")
    episodes: int = Field(default=50, ge=1, description="per environment")
    length: int = Field(default=200, ge=2, description="frames per episode, unless it ends early")
    hold: int = Field(default=3, ge=1, description="steps for which each random action is held")
    changes: Annotated[str, BeforeValidator(_as_text)] = Field(
        default="", description='parameters to change, as in "g=20;m=2,l=1.5" for two environments'
    )
    undisturbed: bool = Field(default=True, description="whether to record it without changes too")
    discrete: Literal["one-hot", "index"] = Field(
        default="one-hot", description="how a choice among three or more is written"
    )

    @property
    def environments(self) -> dict[str, Change]:
        named: dict[str, Change] = {"undisturbed": {}} if self.undisturbed else {}
        for text in filter(str.strip, self.changes.split(";")):
            change = _parsed(text)
            if change in named.values():
                raise ValueError(f"The change {written(change)} is named twice. Name each once")
            named[written(change)] = change
        return named

    @property
    def most_frames(self) -> int:
        return len(self.environments) * self.episodes * self.length

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not self.environments:
            raise ValueError(f"With undisturbed=false there is nothing to record. {_FORM}")
        if self.most_frames > _MOST_FRAMES:
            raise ValueError(f"That is over {_MOST_FRAMES:,} frames. Ask for fewer")
        if self.observation != "images":
            if self.size != type(self).model_fields["size"].default:
                raise ValueError("The setting size needs observation=images")
        else:
            check_image_bytes(self.most_frames * self.size**2 * 3)
        return self
