"""What the sources take away or vary: interventions in training, episodes, and the relaxation."""

from functools import partial
from typing import get_args

import numpy as np
from pydantic import Field

from whyworld import catalogue
from whyworld.core.errors import SettingError
from whyworld.core.progress import showing
from whyworld.core.settings import Settings
from whyworld_benchmarks.changes.adaptation import (
    BASELINES,
    EPISODES,
    episodes_named,
    lessons_and_tests,
    outcomes,
)
from whyworld_benchmarks.changes.interventions import (
    CLEAN,
    SEEN,
    TRAINING_EPISODES,
    UNSEEN,
    independent_episodes,
    training_data,
)
from whyworld_benchmarks.comparison import Part, compare
from whyworld_benchmarks.particles import recovery_figures
from whyworld_benchmarks.runs import episodes_of, subset
from whyworld_benchmarks.suite import Trial
from whyworld_benchmarks.table import Figures, Plan, Table
from whyworld_benchmarks.voronoi import on_voronoi
from whyworld_benchmarks.workspace import Fit

_RECOVERY_EPISODES = 64
_RECOVERY_ROWS = ("MCC", "edges missed", "edges false", "edges on", "edges possible")
# Read off the plots in the authors' notebooks. Those in the paper give no numbers.
_PUBLISHED_ADAPTATION = {
    "published VCD": {"intervention 8, 4 episodes": "about 11"},
    "published RSSM": {"intervention 8, 4 episodes": "about 24"},
}
_PUBLISHED_WITH: dict[str, dict[str, str]] = {
    "published VCD": dict(zip(_RECOVERY_ROWS, ("0.975", "7", "8", "42", "288"), strict=True))
}
_PUBLISHED_TANH = {"published BISCUIT": {"R² diag": "0.989", "R² sep": "0.019"}}


class AblationSettings(Settings):
    interventions: str = Field(
        default="12,4,9,13,8", description="to adapt to; Appendix G's parts take the first"
    )
    episodes: int | None = Field(
        default=None, ge=2, description="to fit on, per environment; else set by the effort"
    )
    most_lessons: int = Field(default=max(EPISODES), ge=1, description="episodes to adapt on")

    @property
    def unseen(self) -> list[int]:
        names = [name.strip() for name in self.interventions.split(",")]
        if not set(names) <= set(map(str, UNSEEN)):
            raise SettingError(
                f"The setting interventions={self.interventions} is not allowed. Choose among "
                f"those not seen in training: {', '.join(map(str, UNSEEN))}."
            )
        return list(dict.fromkeys(map(int, names)))


def ablations(plan: Plan) -> Table:
    from whyworld.methods.biscuit.relaxation import Relaxation

    plan.refuse_a_path()
    taken = AblationSettings.model_fields
    own = AblationSettings.parse({n: value for n, value in plan.settings.items() if n in taken})
    if any(name.rpartition(".")[2] == "relaxation" for name in plan.settings):
        raise SettingError("Each relaxation is a part here. Choose one with --set parts=*tanh.")
    causal, unseen = (catalogue.DEFAULT_METHOD, "vcd"), own.unseen
    moving = partial(Part, suits=lambda method: not _relaxes(method))
    parts = {
        "adaptation": moving(
            partial(_adaptation, own, unseen), (*causal, *BASELINES), _PUBLISHED_ADAPTATION
        ),
        "with interventions": moving(partial(_training, own, SEEN), causal, _PUBLISHED_WITH),
        "without interventions": moving(partial(_training, own, SEEN[:1]), causal),
    }
    for name in get_args(Relaxation):
        published = _PUBLISHED_TANH if name == "tanh" else {}
        measure = partial(_relaxation, own, name)
        parts[f"relaxation {name}"] = Part(measure, ["biscuit-nf"], published, _relaxes)
    notes = [
        "A row that ends in episodes is the rollout error at 50 steps, after adapting on them."
    ]
    return compare("Ablations (on re-creations)", plan, parts, taken=taken, notes=notes)


def _relaxes(method: str) -> bool:
    return "relaxation" in catalogue.method(method).recipe().settings.model_fields


def _adaptation(own: AblationSettings, unseen: list[int], trial: Trial) -> Figures:
    """VCD's Figures 6 and 14 to 16, on the mixed state."""
    fit = _fit(own, SEEN, trial)
    curves = {number: _curve(own, SEEN, number, fit, trial) for number in unseen}
    figures: Figures = {
        f"mean over interventions, {row}": float(np.mean([one[row] for one in curves.values()]))
        for row in curves[unseen[0]]
    }
    for number, curve in curves.items():
        figures |= {f"intervention {number}, {row}": error for row, error in curve.items()}
    return figures | {"CPU seconds to fit": round(fit.cpu_seconds)}


def _training(own: AblationSettings, seen: tuple[int, ...], trial: Trial) -> Figures:
    """VCD's Appendix G."""
    fit, number = _fit(own, seen, trial), own.unseen[0]
    tests = independent_episodes(trial, CLEAN, seen, _RECOVERY_EPISODES, stream=6)
    with showing(False):
        evaluation = fit.model.evaluate(subset(tests[0], episodes_of(tests)), horizon=1)
    figures = recovery_figures(evaluation.recovery or {})
    curve = _curve(own, seen, number, fit, trial)
    return {row: figures[row] for row in _RECOVERY_ROWS} | {
        f"intervention {number}, {row}": error for row, error in curve.items()
    }


def _fit(own: AblationSettings, seen: tuple[int, ...], trial: Trial) -> Fit:
    """On as many episodes in all however few the environments, so that only their variety tells."""
    episodes = (own.episodes or TRAINING_EPISODES[trial.effort]) * len(SEEN) // len(seen)
    data = training_data(trial, CLEAN, interventions=seen, episodes=episodes)
    return trial.timed_fit(trial.method, data)


def _curve(
    own: AblationSettings, seen: tuple[int, ...], number: int, fit: Fit, trial: Trial
) -> dict[str, float]:
    def measure() -> dict[str, float]:
        counts = [count for count in EPISODES if count <= own.most_lessons]
        lessons, tests = lessons_and_tests(trial, [number])
        results = outcomes(trial, trial.method, fit.model, counts, lessons, tests)
        figures = {episodes_named(count): one.error for count, (one,) in results.items()}
        for count, (one,) in results.items():
            if one.targets is not None:
                name = f"{episodes_named(count)}, targets"
                figures |= {f"{name} {kind}": one.targets[kind] for kind in ("missed", "false")}
        return figures

    return trial.remembered(f"trained on {seen}, adapted to {number}", measure)


def _relaxation(own: AblationSettings, name: str, trial: Trial) -> Figures:
    """On Voronoi with six variables and random interactions. The three share their autoencoder."""
    return on_voronoi(trial, own.episodes, {}, {"relaxation": name})
