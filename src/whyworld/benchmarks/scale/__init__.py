"""What ten times the data costs, in time, memory and accuracy."""

from collections.abc import Callable
from functools import partial

from whyworld.benchmarks.scale.frames import frames
from whyworld.benchmarks.scale.rows import phases, rows
from whyworld.benchmarks.scale.settings import ScaleSettings
from whyworld.benchmarks.scale.variables import variables
from whyworld.benchmarks.suite import Columns, Trial, chosen_parts, split_settings, tabulate
from whyworld.benchmarks.table import Plan, Table
from whyworld.spec.errors import SettingError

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
