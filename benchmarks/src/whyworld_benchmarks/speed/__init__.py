"""How fast whyworld starts and trains, beside PyTorch and beside what the machine can do."""

from collections.abc import Callable
from functools import partial

from whyworld.core.errors import SettingError
from whyworld_benchmarks.speed.automatic import on_particles, on_voronoi
from whyworld_benchmarks.speed.fits import MIXED, VIDEO, VORONOI, whole_fit
from whyworld_benchmarks.speed.machine import describe_machine
from whyworld_benchmarks.speed.published import biscuit_vae, vcd
from whyworld_benchmarks.speed.settings import SpeedSettings
from whyworld_benchmarks.speed.start_up import start_up
from whyworld_benchmarks.suite import Columns, Trial, chosen_parts, split_settings, tabulate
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
}


def speed(plan: Plan) -> Table:
    own, settings = split_settings(plan, SpeedSettings)
    if plan.path is not None:
        raise SettingError("This benchmark simulates its data. Leave out the path.")
    if plan.methods is not None:
        raise SettingError("Each part here has its own method. Choose with --set parts=A,B.")
    parts = {name: partial(_PARTS[name], own) for name in chosen_parts(own, _PARTS)}
    return tabulate("Speed", plan, own, settings, parts, [describe_machine()])
