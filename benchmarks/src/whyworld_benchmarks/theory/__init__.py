"""Small problems on which a method's own theory says that it recovers the truth."""

from collections.abc import Callable
from functools import partial

from whyworld.core.errors import SettingError
from whyworld.core.settings import Effort
from whyworld_benchmarks.suite import Trial, chosen, titled
from whyworld_benchmarks.table import Figures, Plan, Table, matching
from whyworld_benchmarks.theory import baselines, citris, dcdi

_PROBLEMS: dict[str, tuple[str, Callable[[int, Effort], Figures]]] = {
    "ivae": ("ivae", baselines.ivae),
    "ivae on moving means": ("ivae", baselines.ivae_on_moving_means),
    "leap": ("leap", baselines.leap),
    "dms": ("dms", baselines.dms),
    "known-mechanism": ("known-mechanism", baselines.known_mechanism),
    "citris": ("citris", citris.citris),
    "icitris": ("icitris", citris.icitris),
    "dcdi with known targets": ("dcdi", dcdi.dcdi_known),
    "dcdi with unknown targets": ("dcdi", dcdi.dcdi_unknown),
}
"""By the name of its column: the method that a problem is for, and what measures it."""


def theory(plan: Plan) -> Table:
    plan.refuse_a_path()
    if unknown := [name for name in plan.settings if name != "parts"]:
        raise SettingError(
            f"There is no setting {unknown[0]!r}. Each method runs with its defaults here, and "
            "the only setting is parts."
        )
    names = chosen(plan.settings.get("parts"), _PROBLEMS)
    offered = dict.fromkeys(_PROBLEMS[name][0] for name in names)
    methods = matching("problem for the method", plan.methods or ["*"], offered)
    runs: dict[str, list[Figures]] = {name: [] for name in names if _PROBLEMS[name][0] in methods}
    for seed in plan.seeds:
        for name, column in runs.items():
            method, measure = _PROBLEMS[name]
            trial = Trial.of(plan, seed, {}, {}, method=method)
            work = partial(measure, seed, plan.effort)
            column.append(trial.measured(f"{name}, seed {seed}", name, work))
    return Table(titled("Each method where its theory holds", plan), plan.seeds, runs, {})
