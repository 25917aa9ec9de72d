"""The settings that the methods built on BISCUIT's stages share."""

from pydantic import Field

from whyworld.core.settings import Settings

MOST_LATENTS = 64


class StageSettings(Settings):
    """These settings bound the number of variables and the steps of training."""

    latents: int | None = Field(
        default=None, ge=1, le=MOST_LATENTS, description="at most so many variables; else found"
    )
    steps: int | None = Field(
        default=None, ge=0, description="of the main stage; else set by the effort and the data"
    )


class InteractionSettings(StageSettings):
    """These are the settings of every method that learns interactions."""

    octaves: int = Field(
        default=4, ge=0, le=10, description="of waves of an action that is a place; more is finer"
    )
    edge_penalty: float = Field(
        default=0.01, ge=0, description="nats per step that an edge must gain"
    )
