"""Our own recipe for VCD's model: separate stages, each as simple as its job allows."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from jaxtyping import Bool
from pydantic import Field

from whyworld.methods.recipe import Recipe, Task
from whyworld.models.codec import IdentityCodec
from whyworld.models.inference import encode, encode_with
from whyworld.models.sparse import SparsePrior
from whyworld.models.world_model import WorldModel
from whyworld.spec.knowledge import Knowledge
from whyworld.spec.progress import note
from whyworld.spec.settings import Effort, Settings
from whyworld.training.assembly import assemble
from whyworld.training.discovery.clock import choose_clock
from whyworld.training.discovery.structure import Search, discover
from whyworld.training.doubt import measure_doubt
from whyworld.training.loop import Budget
from whyworld.training.repair import repair
from whyworld.training.rollouts import tune_on_rollouts
from whyworld.training.unmixing import find_variables
from whyworld.training.witness import fit_witness

_GATE_STEPS: dict[Effort, int] = {"quick": 2000, "normal": 4000, "thorough": 16_000}
_STEPS: dict[Effort, int] = {"quick": 500, "normal": 2500, "thorough": 15_000}
_LARGE_SAMPLE = 1000
_FULL_BUDGET_SAMPLE = 5000
_FULL_BUDGET_LATENTS = 8


class AutoSettings(Settings):
    clock: int | None = Field(default=None, ge=1, description="frames per step; else chosen")
    edge_penalty: float = Field(
        default=0.01, ge=0, description="nats per step that an edge must gain"
    )
    change_penalty: float = Field(
        default=0.03, ge=0, description="nats per step that a change must gain"
    )
    gate_steps: int | None = Field(
        default=None, ge=0, description="of testing curved mechanisms; else set by the effort"
    )
    steps: int | None = Field(
        default=None, ge=0, description="of tuning forecasts; else set by the effort and the data"
    )
    horizon: int | None = Field(
        default=None, ge=1, le=256, description="steps in each training forecast; else chosen"
    )
    hidden: int = Field(default=64, ge=1, le=1024, description="units in each layer of a mechanism")


def fit(task: Task, settings: AutoSettings) -> WorldModel:
    named = task.variables == "columns"
    codec = IdentityCodec() if named else find_variables(task.training, task.seed)
    training, held_out = encode_with(codec, task.training), encode_with(codec, task.held_out)
    everything = [*training, *held_out]

    clock = settings.clock or choose_clock(training)
    if clock > 1:
        note(f"The model takes {clock} frames as one step. You still get every frame.")
    sources = training[0].values.shape[1] + training[0].actions.shape[1]
    search = Search(
        settings.edge_penalty,
        settings.change_penalty,
        task.knowledge or Knowledge.none(sources),
        gate_steps=_GATE_STEPS[task.effort] if settings.gate_steps is None else settings.gate_steps,
        seed=task.seed,
    )
    scaling = task.scaling if named else None
    discovery = discover(training, held_out, search, clock=clock, scaling=scaling)
    size = sum(len(one.values) for one in training) // clock
    # Short equations cannot overfit a large sample, so there the held-out part may help too.
    sample = everything if size >= _LARGE_SAMPLE else training
    prior = assemble(discovery, sample, clock=clock, width=settings.hidden, seed=task.seed)
    steps = settings.steps
    if steps is None:
        share = min(1, max(size / _FULL_BUDGET_SAMPLE, 0.05), _FULL_BUDGET_LATENTS / prior.latents)
        steps = round(share * _STEPS[task.effort])
    prior = tune_on_rollouts(
        prior,
        training,
        held_out,
        clock=clock,
        horizon=settings.horizon,
        budget=Budget(steps, 3e-3, 0.02),
        seed=task.seed,
    )
    budget = Budget(2 * search.gate_steps, 5e-3, 0.02)
    witness = fit_witness(
        discovery, training, clock=clock, width=settings.hidden, budget=budget, seed=task.seed
    )
    return WorldModel(codec, measure_doubt(prior, everything, clock=clock), clock, witness=witness)


def adapt(
    model: WorldModel, task: Task, settings: AutoSettings, changed: Bool[np.ndarray, " latent"]
) -> WorldModel:
    series = encode(model, task.training)
    repaired = partial(repair, series=series, diagnosed=changed, clock=model.clock)
    prior = repaired(cast(SparsePrior, model.prior), forecasts=True)
    witness = model.witness and repaired(cast(SparsePrior, model.witness))
    return replace(model, prior=prior, witness=witness)


AUTO = Recipe(AutoSettings, fit, adapt, takes_knowledge=True)
