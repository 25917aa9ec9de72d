"""The measured tables in the docs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from whyworld.api.arguments import check_seed
from whyworld.core.errors import SettingError
from whyworld.core.paths import expanded
from whyworld.core.settings import Effort
from whyworld_benchmarks.ablations import ablations
from whyworld_benchmarks.baselines import baselines
from whyworld_benchmarks.camera import camera
from whyworld_benchmarks.changes import changes
from whyworld_benchmarks.control import control
from whyworld_benchmarks.forecasts import forecasts
from whyworld_benchmarks.graphs import graphs
from whyworld_benchmarks.interactions import interactions
from whyworld_benchmarks.pages import pages
from whyworld_benchmarks.particles import particles
from whyworld_benchmarks.pendulum import pendulum
from whyworld_benchmarks.pixels import pixels
from whyworld_benchmarks.recordings import recordings
from whyworld_benchmarks.scale import scale
from whyworld_benchmarks.speed import speed
from whyworld_benchmarks.suite import LOCAL_PATHS
from whyworld_benchmarks.table import REPORTED_SEEDS, Plan, Table, command
from whyworld_benchmarks.theory import theory
from whyworld_benchmarks.video import video
from whyworld_benchmarks.workspace import Workspace

WORK = Path("whyworld-benchmarks")
_SUITES = {
    "particles": (particles, REPORTED_SEEDS),
    "pendulum": (pendulum, REPORTED_SEEDS),
    "changes": (changes, REPORTED_SEEDS),
    "control": (control, REPORTED_SEEDS),
    "interactions": (interactions, REPORTED_SEEDS[:2]),
    "baselines": (baselines, REPORTED_SEEDS),
    "theory": (theory, REPORTED_SEEDS),
    "speed": (speed, REPORTED_SEEDS),
    "scale": (scale, REPORTED_SEEDS[:1]),
    "pixels": (pixels, REPORTED_SEEDS[:1]),
    "video": (video, REPORTED_SEEDS),
    "camera": (camera, REPORTED_SEEDS[:1]),
    "ablations": (ablations, REPORTED_SEEDS[:1]),
    "pages": (pages, REPORTED_SEEDS[:1]),
    # Leaving out each run in turn already takes some twenty fits a seed.
    "recordings": (recordings, REPORTED_SEEDS[:1]),
    "graphs": (graphs, REPORTED_SEEDS[:1]),
    "forecasts": (forecasts, REPORTED_SEEDS[:1]),
}


def run(
    suite: str,
    *,
    path: Path | None,
    seeds: Sequence[int] | None,
    methods: Sequence[str] | None,
    effort: Effort,
    settings: Mapping[str, Any],
    work: Path | None = None,
    fresh: bool = False,
) -> Table:
    """What an earlier run left in the folder `work` is used, unless `fresh`."""
    if suite not in _SUITES:
        raise SettingError(f"There is no benchmark {suite!r}. Choose from: {', '.join(_SUITES)}.")
    measure, default_seeds = _SUITES[suite]
    seeds = list(dict.fromkeys(map(check_seed, seeds or default_seeds)))
    methods = methods and list(dict.fromkeys(methods))
    workspace = Workspace(work or WORK, fresh=fresh)
    plan = Plan(path, seeds, methods, effort, settings, suite, workspace)
    table = measure(plan)
    shown = {name: value for name, value in settings.items() if name not in LOCAL_PATHS}
    private = {"PATH": path, "WORK": workspace.folder, "PYTHON": settings.get("peers_python")}
    return replace(
        table,
        notes=[_without_paths(note, private) for note in table.notes],
        suite=suite,
        effort=effort,
        settings=shown,
        command=command(plan, shown),
        versions={**workspace.versions, "source": workspace.source},
    )


def _without_paths(note: str, paths: Mapping[str, Path | str | None]) -> str:
    """A result is for sharing, so it does not say where things lie on this machine."""
    for name, path in {**paths, "~": Path.home()}.items():
        if path is not None and len((whole := expanded(path).absolute()).parts) > 1:
            note = note.replace(str(whole), name)
    return note
