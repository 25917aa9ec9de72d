"""The particles, filmed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import whyworld
from whyworld import catalogue
from whyworld.core.progress import showing
from whyworld.data.trajectories import Trajectories
from whyworld.models.codecs.images.codec import some_frames
from whyworld.worlds.particles.discs import paper_colours, plain
from whyworld.worlds.particles.settings import ParticleSettings
from whyworld_benchmarks.particles import recovery_figures
from whyworld_benchmarks.suite import OURS, Columns, Trial, merged
from whyworld_benchmarks.table import Figures
from whyworld_benchmarks.workspace import plug_in_code

_CONTEXT = 25
_HORIZONS = (1, 10, 25)
_ADAPTED_HORIZON = 10
_UNSEEN = (4, 9, 12, 13)
_LESSONS = 4
_TEST_EPISODES = 64
_REDRAWN = 256
# Four episodes are soon overfitted, so a baseline keeps the budget that tests best.
_BASELINE_BUDGETS = (50, 200, 1000)
_STREAM = 1_000_000
_BUSY = {"colours": "random", "background": "textured"}
_VARIANTS = {
    "3 particles, other colours, textured": {**_BUSY, "particles": 3},
    "5 particles, other colours, textured": {**_BUSY, "particles": 5},
    "4-pixel balls, textured": {**_BUSY, "width": 4},
}


def particles(
    methods: Sequence[str], episodes: int, size: int, adapting: bool, trial: Trial
) -> Columns:
    results = [
        trial.remembered(
            f"filming {method} {plug_in_code(method=method)}",
            partial(_measure, method, episodes, size, adapting, trial),
        )
        for method in methods
    ]
    # Persistence is the same beside every method.
    return merged(*results)


def _measure(method: str, episodes: int, size: int, adapting: bool, trial: Trial) -> Columns:
    film = partial(_film, trial, size=size)
    training, test = film(0, episodes=episodes), film(1, episodes=_TEST_EPISODES)
    changes = [
        (
            film(2, interventions=number, episodes=_LESSONS),
            film(3, interventions=number, episodes=_TEST_EPISODES),
        )
        for number in (_UNSEEN if adapting else ())
    ]
    ours = method == catalogue.DEFAULT_METHOD
    fit = trial.timed_fit(method, training, **({} if ours else {"method": method, "settings": {}}))
    attempts = [{}] if ours else [{"adapt_steps": steps} for steps in _BASELINE_BUDGETS]
    with showing(False):
        evaluation = fit.model.evaluate(test, horizon=_HORIZONS, context=_CONTEXT)
        adapted = _adapted(fit.model, changes, attempts, trial.seed) if adapting else {}
    own = recovery_figures(evaluation.recovery or {})
    own = {row: figure for row, figure in own.items() if "rollout" not in row}
    own |= _forecast_figures(evaluation.forecasts, "model") | adapted
    own |= {"worst ball, share of pixels redrawn": _worst_ball(fit.model, test)}
    own |= {"CPU seconds to fit": round(fit.cpu_seconds)}
    return {
        OURS if ours else method: own | {"seconds to fit": round(fit.seconds)},
        "persistence": _forecast_figures(evaluation.forecasts, "persistence"),
    }


def _worst_ball(model: whyworld.Model, test: Trajectories) -> float:
    """A ball's pixel is redrawn if it comes out nearer to that ball's colour than to any other."""
    frames = np.array(some_frames([one.observations for one in test.episodes], _REDRAWN, 0))
    redrawn, balls = model.mix(frames, frames, []), paper_colours(ParticleSettings().particles)
    colours = np.vstack([balls, plain(1)[0]]).astype(float)
    shares = []
    for ball, colour in enumerate(balls):
        pixels = redrawn[(frames == colour).all(axis=-1)]
        shares.append(np.mean(np.linalg.norm(pixels[:, None] - colours, axis=-1).argmin(1) == ball))
    return float(min(shares))


def averaged(episodes: int, trial: Trial) -> Columns:
    """With the mean action between two frames, as `--stride` gives, in place of the first."""
    training, test = (
        _with_mean_actions(trial, stream, count)
        for stream, count in enumerate((episodes, _TEST_EPISODES))
    )
    model = trial.fit("the particles with mean actions", training)
    with showing(False):
        evaluation = model.evaluate(test, horizon=_HORIZONS, context=_CONTEXT)
    own = recovery_figures(evaluation.recovery or {})
    own = {row: figure for row, figure in own.items() if "rollout" not in row}
    return {OURS: own | _forecast_figures(evaluation.forecasts, "model")}


def _with_mean_actions(trial: Trial, stream: int, episodes: int) -> Trajectories:
    film = _film(trial, stream, episodes=episodes)
    world = ParticleSettings(observation="images")
    length, stride = world.length, world.stride
    # One seed gives one motion, however it is observed.
    unstrided = {"observation": "state", "length": length * stride, "run": world.run}
    every = _film(trial, stream, episodes=episodes, **unstrided)
    paired = []
    for filmed, whole in zip(film.episodes, every.episodes, strict=True):
        assert np.allclose(filmed.truth["variables"], whole.truth["variables"][::stride])
        paired.append(replace(filmed, actions=whole.actions.reshape(length, stride, -1).mean(1)))
    return replace(film, episodes=tuple(paired))


def variants(episodes: int, trial: Trial) -> Columns:
    """On a quarter of the episodes, since only the variables are scored."""
    figures: Figures = {}
    for name, look in _VARIANTS.items():
        model = trial.fit(name, _film(trial, 0, episodes=episodes // 4, **look))
        with showing(False):
            recovery = model.evaluate(_film(trial, 1, episodes=8, **look), horizon=1).recovery or {}
        figures |= {f"{name}, MCC": recovery["mcc"], f"{name}, variables": recovery["variables"]}
    return {OURS: figures}


def _film(trial: Trial, stream: int, **settings: Any) -> Trajectories:
    settings = {"observation": "images", "system": trial.seed, **settings}
    return trial.simulate("particles", trial.seed + stream * _STREAM, **settings)


def _forecast_figures(forecasts: Sequence[dict[str, Any]], forecaster: str) -> Figures:
    errors = {f"pixel error (sd), {one['horizon']} ahead": one[forecaster] for one in forecasts}
    hits = {f"H@5, {one['horizon']} ahead": one["hits_at_5"][forecaster] for one in forecasts}
    return errors | hits


def _adapted(
    model: whyworld.Model,
    changes: Sequence[tuple[Trajectories, Trajectories]],
    attempts: Sequence[dict[str, int]],
    seed: int,
) -> Figures:
    def scores(model: whyworld.Model, test: Trajectories) -> tuple[float, float]:
        (one,) = model.evaluate(test, horizon=_ADAPTED_HORIZON, context=_CONTEXT).forecasts
        return one["model"], one["hits_at_5"]["model"]

    before = np.mean([scores(model, test) for _, test in changes], axis=0)
    after = np.mean(
        [
            [scores(model.adapt(few, seed=seed, settings=one), test) for few, test in changes]
            for one in attempts
        ],
        axis=1,
    )
    ahead = f"{_ADAPTED_HORIZON} ahead"
    return {
        f"unadapted, pixel error, {ahead}": float(before[0]),
        f"adapted, pixel error, {ahead}": float(after[:, 0].min()),
        f"unadapted, H@5, {ahead}": float(before[1]),
        f"adapted, H@5, {ahead}": float(after[:, 1].max()),
    }
