"""What ten times the data costs, in time, memory and accuracy."""

from collections.abc import Callable
from functools import partial

from whyworld.core.errors import SettingError
from whyworld_benchmarks.scale.frames import frames
from whyworld_benchmarks.scale.rows import phases, rows
from whyworld_benchmarks.scale.settings import ScaleSettings
from whyworld_benchmarks.scale.variables import variables
from whyworld_benchmarks.suite import Columns, Trial, chosen_parts, split_settings, tabulate
from whyworld_benchmarks.table import Plan, Table

_PARTS: dict[str, Callable[[ScaleSettings, Trial], Columns]] = {
    "rows": rows,
    "phases": phases,
    "frames": frames,
    "variables": variables,
}


def scale(plan: Plan) -> Table:
    own, settings = split_settings(plan, ScaleSettings)
    if plan.path is not None:
        raise SettingError("This benchmark simulates its data. Leave out the path.")
    if plan.methods is not None:
        raise SettingError("This benchmark is of the default method. Leave out --methods.")
    parts = {name: partial(_PARTS[name], own) for name in chosen_parts(own, _PARTS)}
    return tabulate("Scale", plan, own, settings, parts)
