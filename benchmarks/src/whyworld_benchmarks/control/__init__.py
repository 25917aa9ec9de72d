"""Using a fitted model, in simulation, where the outcome can be checked."""

from collections.abc import Callable

from whyworld.core.errors import SettingError
from whyworld_benchmarks.control.contact import contact
from whyworld_benchmarks.control.swing_up import swing_up
from whyworld_benchmarks.control.what_if import counterfactuals, what_if
from whyworld_benchmarks.suite import (
    Columns,
    SuiteSettings,
    Trial,
    chosen_parts,
    split_settings,
    tabulate,
)
from whyworld_benchmarks.table import Plan, Table

_PARTS: dict[str, Callable[[Trial], Columns]] = {
    "what-if": what_if,
    "counterfactual": counterfactuals,
    "swing-up": swing_up,
    "contact": contact,
}


def control(plan: Plan) -> Table:
    own, settings = split_settings(plan, SuiteSettings)
    plan.refuse_a_path()
    if plan.methods:
        raise SettingError("This benchmark measures the default method. Leave out --methods.")
    chosen = {name: _PARTS[name] for name in chosen_parts(own, _PARTS)}
    return tabulate("Using a fitted model", plan, own, settings, chosen)
