"""How much of the three-finger world to record."""

from pydantic import Field

from whyworld.worlds.limits import SceneSettings

CHANNELS = 12


class TrifingerSettings(SceneSettings):
    """These are the settings of the robot hand's world."""

    channels = CHANNELS
    most_frames = 1_000_000

    size: int = Field(default=64, ge=16, le=256, description="pixels a side")
    episodes: int = Field(default=100, ge=1, description="how many")
    length: int = Field(default=1000, ge=2, description="frames per episode")
