"""The settings of the default method."""

from typing import Literal

from pydantic import Field

from whyworld.methods.biscuit.settings import InteractionSettings


class AutoSettings(InteractionSettings):
    """These are the settings of the default method."""

    family: Literal["dynamics", "interactions"] | None = Field(
        default=None, description="actions push the variables, or switch their laws; else chosen"
    )
    lens: Literal["objects", "things", "features", "components"] | None = Field(
        default=None,
        description="images as moving bodies, things to touch, features or components; else chosen",
    )
    pretrained: bool = Field(
        default=True, description="fetch a ResNet for cluttered video, if its extra is installed"
    )
    clock: int | None = Field(default=None, ge=1, description="frames per step; else chosen")
    change_penalty: float = Field(
        default=0.03, ge=0, description="nats per step that a change must gain"
    )
    false_discoveries: float = Field(
        default=0.01, gt=0, lt=1, description="the share of edges that may be there by chance"
    )
    contacts: bool = Field(
        default=True, description="look for edges that act only while two bodies touch"
    )
    gate_steps: int | None = Field(
        default=None, ge=0, description="of testing curved mechanisms; else set by the effort"
    )
    horizon: int | None = Field(
        default=None, ge=1, le=256, description="steps in each training forecast; else chosen"
    )
    hidden: int | None = Field(
        default=None, ge=1, le=1024, description="units in each layer of a mechanism; else chosen"
    )
