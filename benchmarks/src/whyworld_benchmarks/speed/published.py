"""The steps of `vcd` and `biscuit-vae`, beside the same models in PyTorch."""

from collections.abc import Mapping
from typing import Any

import jax
from jaxtyping import PRNGKeyArray, PyTree

from whyworld.methods.vcd.elbo import code_noise
from whyworld_benchmarks.speed.race import race
from whyworld_benchmarks.speed.settings import SpeedSettings
from whyworld_benchmarks.speed.stages import stages_of
from whyworld_benchmarks.suite import Columns, Trial

_VCD = {"PyTorch": "vcd-modules", "PyTorch, batched by hand": "vcd"}
_AS_PUBLISHED = {"staged": False, "optimiser": "adam"}
# Twice Voronoi's six variables, which a fit would first take a while to count.
_BISCUIT = {"latents": 12, "steps": 50}


def vcd(settings: Mapping[str, Any], own: SpeedSettings, trial: Trial) -> Columns:
    data = trial.simulate("particles", trial.seed, system=trial.seed, episodes=100)
    (steps,) = stages_of(trial, data, "vcd", _AS_PUBLISHED | dict(settings), ["Fitting"]).values()
    objective: Any = steps.stage.objective
    prior, shape = steps.stage.moving.prior, steps.batches.values.shape[1:4]

    def gate_noise(key: PRNGKeyArray) -> PyTree:
        return {"edges": jax.random.logistic(jax.random.split(key)[0], prior.edge_logits.shape)}

    def noise(key: PRNGKeyArray) -> PyTree:
        code, gates = jax.random.split(key)
        drawn = jax.vmap(jax.vmap(gate_noise))(jax.random.split(gates, shape[:2]))
        return drawn | {"code": code_noise(code, (*shape, prior.latents))}

    constants = {
        "reconstruction_sd": objective.reconstruction_sd,
        "edge_penalty": objective.edge_penalty,
        "target_penalty": objective.target_penalty,
        "least_variance": prior.shared.least_variance,
        "gate_pace": steps.stage.multiples.prior.edge_logits,
    }
    return race(own, trial, steps, _VCD, constants, noise)


def biscuit_vae(settings: Mapping[str, Any], own: SpeedSettings, trial: Trial) -> Columns:
    world = {"system": trial.seed, "episodes": 4, "independent": 0, "triplets": 0}
    data, settings = trial.simulate("voronoi", trial.seed, **world), {**_BISCUIT, **settings}
    (steps,) = stages_of(trial, data, "biscuit-vae", settings, ["Training"]).values()
    model = steps.stage.moving
    shape = steps.batches.after.shape[1], len(model.causal.flow.last.bias)
    constants = {
        "octaves": model.causal.prior.octaves,
        "penalty": model.causal.prior.penalty,
        "fixed": model.compressor.sizes.size,
    }

    def noise(key: PRNGKeyArray) -> PyTree:
        return {"code": jax.random.normal(jax.random.split(key)[0], shape)}

    return race(own, trial, steps, {"PyTorch": "biscuit-vae"}, constants, noise)
