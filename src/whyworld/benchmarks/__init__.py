"""The measured tables in the docs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from whyworld.benchmarks.particles import particles
from whyworld.benchmarks.pendulum import pendulum
from whyworld.benchmarks.table import REPORTED_SEEDS, Plan, Table
from whyworld.spec.errors import SettingError
from whyworld.spec.settings import Effort

_SUITES = {"particles": particles, "pendulum": pendulum}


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
    return _SUITES[suite](Plan(path, seeds or REPORTED_SEEDS, methods, effort, settings))
