"""The sizes at which each part is measured."""

from pydantic import Field

from whyworld.benchmarks.suite import SuiteSettings


class ScaleSettings(SuiteSettings):
    rows: int = Field(default=10_000_000, ge=10_000, description="of the longer log")
    frames: int = Field(default=1_000_000, ge=20_000, description="of the longer video")
