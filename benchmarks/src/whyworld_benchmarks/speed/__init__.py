"""How fast whyworld starts and trains, beside PyTorch and beside what the machine can do."""

from collections.abc import Callable
from functools import partial

from whyworld.core.errors import SettingError
from whyworld.report.text import listing
from whyworld_benchmarks.speed import commands
from whyworld_benchmarks.speed.automatic import on_particles, on_voronoi
from whyworld_benchmarks.speed.fits import MIXED, VIDEO, VORONOI, whole_fit
from whyworld_benchmarks.speed.machine import describe_machine
from whyworld_benchmarks.speed.published import biscuit_vae, vcd
from whyworld_benchmarks.speed.settings import SpeedSettings
from whyworld_benchmarks.speed.start_up import start_up
from whyworld_benchmarks.suite import (
    Columns,
    Trial,
    chosen_parts,
    parts_in_folders,
    split_settings,
    tabulate,
)
from whyworld_benchmarks.table import Plan, Table

_PARTS: dict[str, Callable[[SpeedSettings, Trial], Columns]] = {
    "start-up": start_up,
    "vcd": partial(vcd, {"steps": 10}),
    "vcd-100": partial(vcd, {"steps": 4, "batch": 100}),
    "biscuit-vae": partial(biscuit_vae, {}),
    "biscuit-vae-adam": partial(biscuit_vae, {"optimiser": "adam"}),
    "auto-particles": on_particles,
    "auto-voronoi": on_voronoi,
    "fit-particles": partial(whole_fit, MIXED),
    "fit-voronoi": partial(whole_fit, VORONOI),
    "fit-video": partial(whole_fit, VIDEO),
    "command-fit": commands.small_fit,
    "command-compare": commands.small_comparison,
    "command-demo": commands.demo,
    "command-watch": commands.watch,
    "command-fleet": commands.fleet,
}
_RECORDED = {
    "command-tep": ("tep", commands.tep_fit),
    "command-pendulum": ("double_pendulum", commands.pendulum_fit),
}


def speed(plan: Plan) -> Table:
    own, settings = split_settings(plan, SpeedSettings)
    if plan.methods is not None:
        raise SettingError("Each part here has its own method. Choose with --set parts=A,B.")
    names = chosen_parts(own, [*_PARTS, *_RECORDED])
    parts = {name: partial(_PARTS[name], own) for name in names if name in _PARTS}
    recorded, notes, folders = [name for name in names if name in _RECORDED], [], []
    if plan.path is not None and not recorded:
        raise SettingError("These parts simulate their data. Leave out the path.")
    if plan.path is not None or not parts:
        known = {name: (folder, partial(part, own)) for name, (folder, part) in _RECORDED.items()}
        present, notes, folders = parts_in_folders(plan, recorded, known)
        parts |= present
    elif recorded:
        notes = [f"Skipped {listing(recorded)}: there is no path to the recordings."]
    return tabulate("Speed", plan, own, settings, parts, [describe_machine(), *notes], folders)
