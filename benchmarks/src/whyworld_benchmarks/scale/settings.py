"""The sizes at which each part is measured."""

from pydantic import Field

from whyworld_benchmarks.suite import SuiteSettings


class ScaleSettings(SuiteSettings):
    rows: int = Field(default=10_000_000, ge=10_000, description="of the longer log")
    frames: int = Field(default=1_000_000, ge=20_000, description="of the longer video")
    variables: int = Field(default=100, ge=4, le=200, description="and five times as many")
    variable_rows: int = Field(default=50_000, ge=2000, description="of the many variables")
