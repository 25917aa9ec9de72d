"""The measured tables in the docs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from whyworld.benchmarks.changes import changes
from whyworld.benchmarks.interactions import interactions
from whyworld.benchmarks.pages import pages
from whyworld.benchmarks.particles import particles
from whyworld.benchmarks.pendulum import pendulum
from whyworld.benchmarks.pixels import pixels
from whyworld.benchmarks.recordings import recordings
from whyworld.benchmarks.table import REPORTED_SEEDS, Plan, Table
from whyworld.spec.errors import SettingError
from whyworld.spec.settings import Effort

_SUITES = {
    "particles": (particles, REPORTED_SEEDS),
    "pendulum": (pendulum, REPORTED_SEEDS),
    "changes": (changes, REPORTED_SEEDS),
    "interactions": (interactions, REPORTED_SEEDS[:2]),
    "pixels": (pixels, REPORTED_SEEDS[:1]),
    "pages": (pages, REPORTED_SEEDS[:1]),
    # Leaving out each run in turn already takes some twenty fits a seed.
    "recordings": (recordings, REPORTED_SEEDS[:1]),
}


def run(
    suite: str,
    *,
    path: Path | None,
    seeds: Sequence[int] | None,
    methods: Sequence[str] | None,
    effort: Effort,
    settings: Mapping[str, Any],
) -> Table:
    if suite not in _SUITES:
        raise SettingError(f"There is no benchmark {suite!r}. Choose from: {', '.join(_SUITES)}.")
    measure, default_seeds = _SUITES[suite]
    return measure(Plan(path, seeds or default_seeds, methods, effort, settings))
