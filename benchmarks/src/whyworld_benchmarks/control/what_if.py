"""What-ifs against the simulator under the same intervention."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from whyworld.core.progress import showing
from whyworld.worlds.particles import motion
from whyworld_benchmarks.changes.systems import SYSTEMS, record
from whyworld_benchmarks.suite import OURS, Columns, Trial, merged

_PLAIN = "plain forecast"
_CONTEXT = 10
_TESTS = 128

_PARTICLES = 4
_WORLD = {"observation": "state", "interventions": 0, "policy": "exploring", "run": 100}
_EPISODES = {"quick": 400, "normal": 2000, "thorough": 2000}
_HORIZON = 25
_SHORT = 10
_ACTION_SD = 3.0


class _Change(NamedTuple):
    """Of the particles, by position among x1, y1, x2, ... and the two actions."""

    source: int
    value: float | None = None
    effect: int | None = None
    """Given one, the edge to it is cut."""


_CHANGES = {
    "x2 held at 0": _Change(2, 0.0),
    "x4 held at 1": _Change(6, 1.0),
    "push along x held at -2": _Change(8, -2.0),
    "x1->x2 cut": _Change(0, effect=2),
}


def what_if(trial: Trial) -> Columns:
    data = trial.simulate("particles", trial.seed, episodes=_EPISODES[trial.effort], **_WORLD)
    model = trial.fit("the particles' positions", data, variables="columns")
    names = [*model.variables, *data.schema.actions]

    def forecast(log: np.ndarray, **question: Any) -> np.ndarray:
        logs = [pd.DataFrame(one, columns=names) for one in log]
        with showing(False):
            return model.predict(logs, context=_CONTEXT, **question).observations

    log, variables = _particles(trial.seed, None), 2 * _PARTICLES
    plain, results = forecast(log), []
    for label, change in _CHANGES.items():
        if change.effect is None:
            answer = forecast(log, do={names[change.source]: change.value})
        else:
            answer = forecast(log, cut=[(names[change.source], names[change.effect])])
        truth, reached = _particles(trial.seed, change)[..., :variables], _descendants(change)
        # What is held is right by construction.
        scored = reached & ((np.arange(variables) != change.source) | (change.value is None))
        errors = {
            OURS: answer - truth,
            _PLAIN: plain - truth,
            "with no intervention": plain - log[..., :variables],
        }
        pushed = np.arange(variables) >= variables - 2
        for group, own in {"chain": scored & ~pushed, "pushed particle": scored & pushed}.items():
            for column, error in errors.items() if own.any() else ():
                squares = np.mean(error[:, _CONTEXT:, own] ** 2, axis=2)
                short, each = (np.sqrt(squares[:, :n].mean(axis=1)) for n in (_SHORT, _HORIZON))
                figures = {"median error": float(np.median(each)), "mean error": float(each.mean())}
                figures[f"median error over {_SHORT} frames"] = float(np.median(short))
                results.append({column: {f"{label}, {group}, {k}": v for k, v in figures.items()}})
        moved = float(np.abs(answer - plain)[..., ~reached].max())
        results.append({OURS: {f"{label}, largest move of a non-descendant": moved}})
    return merged(*results)


def _descendants(change: _Change) -> Bool[np.ndarray, " variable"]:
    edges = motion.true_edges(_PARTICLES)
    reached = edges[:, change.source]
    if change.effect is not None:
        reached = np.arange(len(edges)) == change.effect
    for _ in edges:
        reached = reached | edges[:, : len(edges)][:, reached].any(axis=1)
    return reached


def _particles(seed: int, change: _Change | None) -> Float[np.ndarray, "run time source"]:
    """Fresh starts and random pushes, which are the same whatever the change."""
    random, shape = np.random.default_rng([seed, 1]), (_TESTS, _PARTICLES, 2)
    position, velocity = random.normal(size=shape).clip(-2.5, 2.5), 2 * random.normal(size=shape)
    log = np.zeros((_TESTS, _CONTEXT + _HORIZON, 2 * _PARTICLES + 2))
    log[..., -2:] = _ACTION_SD * random.normal(size=log[..., -2:].shape)
    law = motion.physics(_PARTICLES)

    def held(source: int, value: float | np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        own = np.arange(2 * _PARTICLES).reshape(-1, 2) == source
        still = np.where(own, np.reshape(value, (-1, 1, 1)), position)
        return law._replace(free=law.free * ~own), still, velocity * ~own

    for frame, row in enumerate(log.swapaxes(0, 1)):
        acting, now = change if frame >= _CONTEXT else None, law
        if acting and acting.value is not None:
            row[:, acting.source] = acting.value
            now, position, velocity = held(acting.source, acting.value)
        row[:, :-2] = position.reshape(_TESTS, -1)
        after = motion.advance(now, position, velocity, row[:, -2:])
        if acting and acting.effect is not None:
            # The effect moves as it would if its cause had stood still.
            frozen = held(acting.source, log[:, _CONTEXT - 1, acting.source])
            for own, other in zip(after, motion.advance(*frozen, row[:, -2:]), strict=True):
                own[:, *divmod(acting.effect, 2)] = other[:, *divmod(acting.effect, 2)]
        position, velocity = after
    return log


_ROWS = 100
_TRAINING = {"runs": 8, "rows": 1000}
_WEAK = 0.6


def counterfactuals(trial: Trial) -> Columns:
    """Recordings of tanks with a weak first pump, which the model meets in one other run."""
    system = SYSTEMS["tanks"]
    weak = np.ones((_ROWS, len(system.actions)))
    weak[:, 0] = _WEAK

    def runs(stream: int, gain: Any, runs: int = _TESTS, rows: int = _ROWS) -> list[pd.DataFrame]:
        return record(system, np.random.default_rng([trial.seed, stream]), runs, rows, gain=gain)

    model = trial.fit("the tanks", runs(0, 1.0, **_TRAINING), actions=list(system.actions))
    sound = model.environments[0]
    worn = runs(1, weak[0], 1, _TRAINING["rows"])
    model = model.adapt(worn, name="weak", seed=trial.seed, progress=False)

    # A mechanism acts on the step into the first forecast frame, and an action on the next.
    mended, off = weak.copy(), weak.copy()
    mended[_CONTEXT - 1 :], off[_CONTEXT:, 0] = 1, 0
    questions = {
        "sound again": (mended, {"as_environment": sound}),
        "switched off": (off, {"as_environment": "weak", "do": {system.actions[0]: 0}}),
    }
    recorded, results = runs(2, weak), []
    for label, (gain, question) in questions.items():
        truth, real = (
            np.array([one[list(system.observations)] for one in logs])
            for logs in (runs(2, gain), recorded)
        )
        with showing(False):
            plain = model.predict(recorded, context=_CONTEXT, **question)
            kept = model.predict(
                recorded, context=_CONTEXT, counterfactual=True, recorded_as="weak", **question
            )
        paths = {OURS: kept.observations, _PLAIN: plain.observations, "the recording": real}
        errors = {
            column: float(np.sqrt(np.mean(((path - truth) / truth.std((0, 1)))[:, _CONTEXT:] ** 2)))
            for column, path in paths.items()
        }
        results.append({column: {f"{label}, error in sd": one} for column, one in errors.items()})
        results.append({OURS: {f"{label}, share of plain error": errors[OURS] / errors[_PLAIN]}})
    return merged(*results)
