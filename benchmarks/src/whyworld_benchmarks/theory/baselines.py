"""For each of iVAE, LEAP, DMS and a known mechanism, a world that meets its assumptions.

Four variables are seen through a curved mixture. The seed draws the world and the episodes.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.stats import ortho_group

import whyworld
from whyworld.analysis.scores.recovery import linear_r2, match, mean_correlation
from whyworld.core.progress import showing
from whyworld.core.settings import Effort
from whyworld_benchmarks.table import Figures

_SIZE = 4
_EPISODES = 200
_LENGTH = 200
_SETTLING = 20
_REGIMES = 10
_RING = np.eye(_SIZE, dtype=bool) | np.roll(np.eye(_SIZE, dtype=bool), 1, axis=0)
"""Each variable has the cause of its own number, and the one before."""

_Rows = Float[np.ndarray, "episode value"]
_Arrays = dict[str, np.ndarray]


def ivae(seed: int, effort: Effort) -> Figures:
    """Two actions move the variances, each in its own way. The past and the means say nothing."""
    random = np.random.default_rng(seed)
    directions = np.pi * (np.arange(_SIZE) / _SIZE + random.uniform())
    weights = 3 * np.array([np.cos(directions), np.sin(directions)])

    def step(z: _Rows, action: _Rows, noise: _Rows) -> _Rows:
        return np.exp(0.8 * np.sin(action @ weights)) * noise

    return _measure("ivae", *_recordings(step, 2, random), seed, effort)[1]


def leap(seed: int, effort: Effort) -> Figures:
    """Ten regimes scale the noise of fixed, curved mechanisms. The theory asks for nine."""
    random = np.random.default_rng(seed)
    regimes = np.arange(_EPISODES) % _REGIMES
    scales = 0.4 * np.exp(random.uniform(-1, 1, (_REGIMES, _SIZE)))[regimes]
    weights = _RING * _either_way(random, 0.6, 1.0)

    def step(z: _Rows, action: _Rows, noise: _Rows) -> _Rows:
        return np.tanh(z @ weights.T) + scales * noise

    known = {"environment": regimes, "true_edges": _RING}
    training, test = _recordings(step, 0, random)
    return _measure("leap", training | known, test | known, seed, effort)[1]


def dms(seed: int, effort: Effort) -> Figures:
    return _measure("dms", *_rings(seed), seed, effort)[1]


def ivae_on_moving_means(seed: int, effort: Effort) -> Figures:
    """DMS's world. Only the means move, so iVAE's theory leaves any rotation open."""
    return _measure("ivae", *_rings(seed), seed, effort)[1]


def _rings(seed: int) -> tuple[_Arrays, _Arrays]:
    """Rings of curved effects, so that any variable is the only common child of two causes.

    The noise is the same always and in every direction, so it singles out no axes.
    """
    random = np.random.default_rng(seed)
    sizes = 0.6 * np.hstack([_RING * _either_way(random, 0.7, 1.0) for _ in range(2)])
    rates = random.uniform(1, 2, sizes.shape) * np.repeat([1, 2], _SIZE)
    phases = random.uniform(0, np.pi, sizes.shape)

    def step(z: _Rows, action: _Rows, noise: _Rows) -> _Rows:
        causes = np.hstack([z, action])[:, None]
        return np.sum(sizes * np.sin(rates * causes + phases), axis=-1) + 0.3 * noise

    training, test = _recordings(step, _SIZE, random)
    return training, test | {"true_edges": sizes != 0}


def known_mechanism(seed: int, effort: Effort) -> Figures:
    """An affine transition, whose offsets span the state as the actions vary."""
    random = np.random.default_rng(seed)
    a, b = 0.8 * _rotation(random), _rotation(random)
    offset = random.normal(size=_SIZE)

    def step(z: _Rows, action: _Rows, noise: _Rows) -> _Rows:
        return z @ a.T + action @ b.T + offset + 0.1 * noise

    training, test = _recordings(step, _SIZE, random)
    settings = {"A": a, "B": b, "offset": offset}
    model, figures = _measure("known-mechanism", training, test, seed, effort, settings)
    true = test["true_variables"]
    errors = np.mean((model.encode(test).variables - true) ** 2, axis=(0, 1))
    return figures | {"R² with no matching or scaling": 1 - np.mean(errors / true.var(axis=(0, 1)))}


def _either_way(random: np.random.Generator, least: float, most: float) -> np.ndarray:
    return random.uniform(least, most, (_SIZE, _SIZE)) * random.choice([-1, 1], (_SIZE, _SIZE))


def _rotation(random: np.random.Generator) -> np.ndarray:
    return ortho_group.rvs(_SIZE, random_state=random)


def _recordings(
    step: Callable[[_Rows, _Rows, _Rows], _Rows], actions: int, random: np.random.Generator
) -> tuple[_Arrays, _Arrays]:
    """Episodes to fit on, and others with their truth."""
    shape = 2, _EPISODES, _SETTLING + _LENGTH
    done, z = random.uniform(-1, 1, (*shape, actions)), random.standard_normal((*shape, _SIZE))
    for part, frame in np.ndindex(2, shape[2] - 1):
        z[part, :, frame + 1] = step(z[part, :, frame], done[part, :, frame], z[part, :, frame + 1])
    z, done = z[:, :, _SETTLING:], done[:, :, _SETTLING:-1]
    seen = (z - z[0].mean(axis=(0, 1))) / z[0].std(axis=(0, 1))
    for _ in range(2):
        seen = seen @ _rotation(random)
        # Its slope runs from 0.3 to 1.7.
        seen = seen + 0.7 * np.hypot(seen, 1) - 1
    seen = seen @ _rotation(random)
    training, test = (
        {"observations": seen[part]} | ({"actions": done[part]} if actions else {})
        for part in range(2)
    )
    return training, test | {"true_variables": z[1]}


def _measure(
    method: str,
    training: _Arrays,
    test: _Arrays,
    seed: int,
    effort: Effort,
    settings: Mapping[str, Any] | None = None,
) -> tuple["whyworld.Model", Figures]:
    started = time.process_time()
    model = whyworld.fit(
        training, method=method, effort=effort, seed=seed, settings=settings, progress=False
    )
    seconds = round(time.process_time() - started)
    with showing(False):
        recovery = model.evaluate(test, horizon=1).recovery or {}
    true, seen = (test[key].reshape(-1, _SIZE) for key in ("true_variables", "observations"))
    found = model.encode(test).variables.reshape(len(true), -1)
    return model, {
        "MCC": recovery["mcc"],
        "MCC of the observations": mean_correlation(true, seen, match(true, seen)),
        "R² of the best linear map": linear_r2(true, found),
        "wrong edges": recovery["graph_distance"],
        "CPU seconds to fit": seconds,
    }
