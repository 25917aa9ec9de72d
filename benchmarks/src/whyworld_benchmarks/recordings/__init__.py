"""Diagnosis and intervals on public recordings, beside the peers."""

from functools import partial

from whyworld import catalogue
from whyworld.core.errors import SettingError
from whyworld.report.text import listing, tell
from whyworld_benchmarks.recordings.crazypad import crazypad
from whyworld_benchmarks.recordings.faults import OPTIONS, faults
from whyworld_benchmarks.recordings.pendulum import builds_as_regimes, pendulum
from whyworld_benchmarks.recordings.tclab import tclab
from whyworld_benchmarks.recordings.tep import tep
from whyworld_benchmarks.suite import SuiteSettings, chosen_parts, split_settings, tabulate
from whyworld_benchmarks.table import Plan, Table

_PARTS = {
    **{name: (f"faults/{name}", faults) for name in OPTIONS},
    "tep": ("tep", tep),
    "crazypad": ("crazypad", crazypad),
    "pendulum": ("double_pendulum", pendulum),
    "regimes": ("double_pendulum", builds_as_regimes),
    "tclab": ("tclab", tclab),
}


def recordings(plan: Plan) -> Table:
    own, settings = split_settings(plan, SuiteSettings)
    if plan.methods and set(plan.methods) != {catalogue.DEFAULT_METHOD}:
        raise SettingError("This benchmark measures the default method only. Leave out --methods.")
    chosen = {name: _PARTS[name] for name in chosen_parts(own, _PARTS)}
    parts, notes = {}, []
    for name, (folder, part) in chosen.items():
        if plan.path is not None and (plan.path / folder).is_dir():
            parts[name] = partial(part, plan.path / folder)
        else:
            notes.append(f"Skipped {name}: there is no folder {folder}.")
    if not parts:
        folders = listing(dict.fromkeys(folder for folder, _ in chosen.values()))
        found = "" if plan.path is None else f" {plan.path} holds none."
        raise SettingError(f"Give this benchmark a folder that holds any of: {folders}.{found}")
    tell(*notes)
    read = [plan.path / folder for folder, _ in _PARTS.values()] if plan.path else []
    return tabulate("Public recordings", plan, own, settings, parts, notes, read)
