"""What `--set` may change in the benchmark of speed."""

from pathlib import Path

from pydantic import Field

from whyworld_benchmarks.suite import SuiteSettings

# Where they are when whyworld runs from its source.
_BASELINES = Path(__file__).parents[3] / "pytorch"


class SpeedSettings(SuiteSettings):
    rounds: int = Field(default=5, ge=1, description="timings of each step or command, per seed")
    machines: int = Field(default=200, ge=1, description="in the fleet that is timed")
    watched_rows: int = Field(default=200_000, ge=1000, description="in the log that watch reads")
    baselines: Path = Field(default=_BASELINES, description="the folder of the PyTorch baselines")
    earlier: Path | None = Field(default=None, description="the src folder of a version to race")
