"""Forecasts of public recordings, beside simple forecasters that are tuned on the same data."""

import re
from functools import partial

from whyworld_benchmarks.forecasts.ett import ett
from whyworld_benchmarks.forecasts.identification import PROTOCOLS, identification
from whyworld_benchmarks.forecasts.recordings import SETS, held_out
from whyworld_benchmarks.suite import (
    SuiteSettings,
    chosen,
    parts_in_folders,
    split_settings,
    tabulate,
)
from whyworld_benchmarks.table import Plan, Table

_PARTS = {
    **{name: (f"forecasts/{name}", partial(identification, PROTOCOLS[name])) for name in PROTOCOLS},
    "ett": ("forecasts/ett", ett),
    **{f"recordings/{name}": (one.folder, partial(held_out, one)) for name, one in SETS.items()},
}


def forecasts(plan: Plan) -> Table:
    own, settings = split_settings(plan, SuiteSettings)
    # Alone, `recordings` stands for all its sets.
    asked = own.parts and re.sub(r"\brecordings(?=\s*(,|$))", "recordings/*", own.parts)
    parts, notes, folders = parts_in_folders(plan, chosen(asked, _PARTS), _PARTS)
    return tabulate("Public forecasts", plan, own, settings, parts, notes, folders)
