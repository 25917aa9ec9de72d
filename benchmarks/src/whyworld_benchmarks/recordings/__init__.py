"""Diagnosis on public recordings, beside the peers."""

from whyworld_benchmarks.recordings.crazypad import crazypad
from whyworld_benchmarks.recordings.faults import OPTIONS, faults
from whyworld_benchmarks.recordings.pendulum import builds_as_regimes, pendulum
from whyworld_benchmarks.recordings.tclab import tclab
from whyworld_benchmarks.recordings.tep import tep
from whyworld_benchmarks.suite import (
    SuiteSettings,
    chosen_parts,
    parts_in_folders,
    split_settings,
    tabulate,
)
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
    parts, notes, folders = parts_in_folders(plan, chosen_parts(own, _PARTS), _PARTS)
    return tabulate("Public recordings", plan, own, settings, parts, notes, folders)
