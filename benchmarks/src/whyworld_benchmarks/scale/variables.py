"""Many variables, each a curved function of three others."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

import whyworld
from whyworld.core.storage.npz import write_npz
from whyworld_benchmarks.scale.commands import fit_options, run_verb, scratch, unit_seconds
from whyworld_benchmarks.scale.settings import ScaleSettings
from whyworld_benchmarks.suite import Columns, Trial
from whyworld_benchmarks.table import Figures

_PARENTS = 3
_EPISODES = 50
_WARM_UP = 50
_UNITS = 16
_FORMS = 5
_MEMORY, _EFFECT, _NOISE = 0.3, 0.85, 0.3


class Web(NamedTuple):
    """Two of the five forms have effects that no straight line can see."""

    parents: Int[np.ndarray, "variable parent"]
    forms: Int[np.ndarray, " variable"]
    weights: Float[np.ndarray, "variable parent"]
    phases: Float[np.ndarray, "variable parent"]
    network: Float[np.ndarray, "variable parent+2 unit"]
    """The hidden layer's weights, its biases, and the weights of the output."""

    @classmethod
    def draw(cls, count: int, random: np.random.Generator) -> Self:
        shape = count, _PARENTS
        others = [1 + random.choice(count - 1, _PARENTS, replace=False) for _ in range(count)]
        return cls(
            (np.arange(count)[:, None] + others) % count,
            random.integers(_FORMS, size=count),
            random.uniform(0.6, 1.4, shape) * random.choice([-1, 1], shape),
            random.uniform(0, 2 * np.pi, shape),
            random.normal(size=(count, _PARENTS + 2, _UNITS)),
        )

    def _effects(self, now: Float[np.ndarray, "row variable"]) -> Float[np.ndarray, "row variable"]:
        causes, weights = now[:, self.parents], self.weights
        levels = np.tanh(causes) * weights
        hidden = np.einsum("rvp,vpu->rvu", causes, self.network[:, :_PARENTS])
        forms = (
            np.tanh(np.sum(weights * causes, axis=-1)),
            np.sum(weights * np.sin(1.5 * causes + self.phases), axis=-1),
            np.sum(np.sign(weights) * np.abs(levels), axis=-1),
            levels[..., 0] * levels[..., 1] + 0.6 * levels[..., 2],
            np.sum(np.tanh(hidden + self.network[:, -2]) * self.network[:, -1], axis=-1),
        )
        return np.choose(self.forms, forms)

    def run(
        self, rows: int, random: np.random.Generator
    ) -> Float[np.ndarray, "episode time variable"]:
        count = len(self.forms)
        usual = self._effects(np.random.default_rng(0).normal(size=(1000, count)))
        centre, spread = usual.mean(axis=0), usual.std(axis=0)
        frames = [random.normal(size=(_EPISODES, count))]
        for _ in range(_WARM_UP + rows // _EPISODES - 1):
            effects = (self._effects(frames[-1]) - centre) / spread
            noise = random.normal(size=effects.shape)
            frames.append(_MEMORY * frames[-1] + _EFFECT * effects + _NOISE * noise)
        return np.stack(frames[_WARM_UP:], axis=1, dtype=np.float32)


def variables(own: ScaleSettings, trial: Trial) -> Columns:
    return {
        f"{count} variables": trial.remembered(
            f"{count} variables", lambda count=count: _measure(trial, count, own.variable_rows)
        )
        for count in (own.variables, 5 * own.variables)
    }


def _measure(trial: Trial, count: int, rows: int) -> Figures:
    random = np.random.default_rng([trial.seed, count])
    web = Web.draw(count, random)
    with scratch(trial) as folder:
        data, path = folder / "web.npz", folder / "model.safetensors"
        write_npz(data, {"observations": web.run(rows, random)})
        words = "fit", data, "-o", path, "--variables=columns", *fit_options(trial)
        unit = unit_seconds(folder)
        run = run_verb(*words, cache=folder / "cache")
        model = whyworld.load(path)
    graph = model.graph()
    place = {name: index for index, name in enumerate(graph.variables)}
    found = {(place[one["from"]], place[one["to"]]) for one in graph.edges}
    found = {(cause, effect) for cause, effect in found if cause != effect}
    true = {(int(cause), effect) for effect, own in enumerate(web.parents) for cause in own}
    (errors,) = model.evaluate({"observations": web.run(rows // 10, random)}, horizon=1).forecasts
    return run.figures("fit") | {
        "fit, units": round(run.cpu_seconds / unit),
        "edge F1": 2 * len(found & true) / (len(found) + len(true)),
        "forecast error": errors["model"],
        "forecast error of ridge": errors["ridge"],
    }
