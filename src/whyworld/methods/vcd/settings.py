"""The settings of VCD and its baselines."""

from typing import Literal

from pydantic import Field

from whyworld.core.settings import Effort, Settings
from whyworld.methods.stages import Task
from whyworld.training.loop import Budget

# A cold start needs about the normal steps to tell the particles' variables apart.
_STEPS: dict[Effort, int] = {"quick": 300, "normal": 20_000, "thorough": 60_000}
# The codes of a video need only an affine map, where columns have a network each way.
_VIDEO_STEPS: dict[Effort, int] = {**_STEPS, "normal": 6000}
_ADAPT_STEPS: dict[Effort, int] = {"quick": 300, "normal": 1000, "thorough": 5000}


class PublishedSettings(Settings):
    """These are the settings of RSSM and MultiRSSM, which VCD shares."""

    steps: int | None = Field(default=None, ge=1, description="of fitting; else set by the effort")
    adapt_steps: int | None = Field(
        default=None, ge=1, description="of adapting; else set by the effort"
    )
    start: Literal["cold", "warm"] = Field(
        default="cold", description="warm starts the codec from a linear unmixing"
    )
    latents: int = Field(default=16, ge=1, description="how many, from a cold start")
    hidden: int = Field(default=64, ge=1, description="units in each GRU and layer of its head")
    window: int = Field(default=50, ge=2, description="frames in a training window")
    batch: int | None = Field(
        default=None,
        ge=1,
        description="windows per environment and step; else 12 in all, and at least 2 each",
    )
    optimiser: Literal["soap", "adam"] = Field(
        default="soap", description="of fitting; adam is as published"
    )
    rate: float = Field(default=3e-3, gt=0, description="the optimiser's first rate when fitting")
    adapt_rate: float = Field(default=5e-3, gt=0, description="Adam's first rate when adapting")
    final_rate: float = Field(
        default=0.1, ge=0, le=1, description="the share of itself that the rate falls to"
    )
    reconstruction_sd: float = Field(
        default=0.165, gt=0, description="of the decoder's error, as a share of a column's sd"
    )

    pixels: int | None = Field(
        default=None, ge=16, le=256, description="images: a side; else 64, or 128 with a GPU"
    )
    channels: int = Field(default=32, ge=1, le=256, description="images: units that read a patch")
    pretraining_steps: int | None = Field(
        default=None, ge=1, description="images: of the codec alone; else set by the effort"
    )
    joint_steps: int | None = Field(
        default=None, ge=0, description="images: of codec and prior together; else by the effort"
    )

    def fit_budget(self, task: Task) -> Budget:
        """Return the steps and rates of fitting."""
        steps = self.steps or (_VIDEO_STEPS if task.images else _STEPS)[task.effort]
        return Budget(steps, self.rate, self.final_rate, self.optimiser)

    def adapt_budget(self, effort: Effort) -> Budget:
        """Return the steps and rates of adapting."""
        return Budget(self.adapt_steps or _ADAPT_STEPS[effort], self.adapt_rate, self.final_rate)


class VCDSettings(PublishedSettings):
    """These settings add VCD's penalties and the schedule of its gates."""

    hidden: int = Field(default=32, ge=1, description="units in each GRU and layer of its head")
    adapt_rate: float = Field(default=5e-4, gt=0, description="Adam's first rate when adapting")
    edge_penalty: float = Field(default=0.01, ge=0, description="nats per frame for each edge")
    target_penalty: float = Field(
        default=0.002, ge=0, description="nats per frame for each intervention target"
    )
    adapt_penalty: float = Field(
        default=0.04, ge=0, description="nats per frame for each target, when adapting"
    )
    gate_rate: float | None = Field(
        default=None, gt=0, description="the edge logits' first rate when fitting; else 100 / steps"
    )
    staged: bool = Field(
        default=True, description="false learns everything from the first step, as published"
    )
