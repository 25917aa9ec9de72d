"""Variational Causal Dynamics, as published (Lei, Schölkopf and Posner, 2023)."""

from typing import cast

import jax
import numpy as np
from jaxtyping import Bool
from pydantic import Field

from whyworld.methods.recipe import Recipe
from whyworld.methods.stages import FitState, Task
from whyworld.methods.vcd.images import pretrain_codec, train_jointly
from whyworld.methods.vcd.shared import (
    PublishedSettings,
    first_codec,
    least_variance,
    maximise_elbo,
    newest,
)
from whyworld.models.priors.recurrent_causal import CausalPrior
from whyworld.models.world_model import WorldModel
from whyworld.training.loop import rates

# A gate that shuts before its mechanism has learned to use it rarely opens again, and one that
# moves too slowly never shuts. So the gates' pace follows the budget.
_GATE_TRAVEL = 100.0
_FASTEST_GATE_RATE = 0.04
_LEAST_MASK_TRAVEL = 5.0


class VCDSettings(PublishedSettings):
    """These settings add VCD's penalties and the pace of its gates."""

    hidden: int = Field(default=32, ge=1, description="units in each GRU and layer of its head")
    edge_penalty: float = Field(default=0.005, ge=0, description="nats per frame for each edge")
    target_penalty: float = Field(
        default=0.002, ge=0, description="nats per frame for each intervention target"
    )
    adapt_penalty: float = Field(
        default=0.5, ge=0, description="nats per frame for each target, when adapting"
    )
    gate_rate: float | None = Field(
        default=None, gt=0, description="the gate logits' first rate when fitting; else 100 / steps"
    )


def _initialise(state: FitState[None], settings: VCDSettings) -> FitState[WorldModel]:
    """Create the codec, and a GRU for each variable behind a gate for each edge and target."""
    task = state.task
    codec_key, prior_key = jax.random.split(jax.random.key(task.seed))
    codec, latents = first_codec(task, settings, key=codec_key)
    actions = task.training[0].actions.shape[1]
    prior = CausalPrior.create(
        latents, actions, task.environments, settings.hidden, least_variance(task), key=prior_key
    )
    return state.then(WorldModel(codec, prior))


def _train(state: FitState[WorldModel], settings: VCDSettings) -> FitState[WorldModel]:
    """Learn the codec, the mechanisms, the graph and the targets together (Eq. 30)."""
    task, model = state.task, state.learned
    budget = settings.fit_budget(task.effort)
    gate_rate = settings.gate_rate or min(_GATE_TRAVEL / budget.steps, _FASTEST_GATE_RATE)
    pace = gate_rate / budget.rate
    edges, targets = (lambda m: m.prior.edge_logits, pace), (lambda m: m.prior.target_logits, pace)
    model = maximise_elbo(
        model,
        task.training,
        settings,
        budget,
        label="Fitting",
        seed=task.seed,
        multiples=rates(model, edges, targets, rest=1.0),
        edge_penalty=settings.edge_penalty,
        target_penalty=settings.target_penalty,
    )
    return state.then(model)


def adapt(
    model: WorldModel, task: Task, settings: VCDSettings, changed: Bool[np.ndarray, " latent"]
) -> WorldModel:
    """Learn only a fresh bank and its mask (Eq. 13). The mask takes the place of `changed`."""
    prior = cast(CausalPrior, model.prior).extended(key=jax.random.key(task.seed))
    model = WorldModel(model.codec, prior)
    budget = settings.adapt_budget(task.effort)
    pace = max(1.0, _LEAST_MASK_TRAVEL / (budget.steps * budget.rate))
    bank, mask = (lambda m: m.prior.local[-1], 1.0), (lambda m: m.prior.target_logits[-1], pace)
    return maximise_elbo(
        model,
        newest(task),
        settings,
        budget,
        label="Adapting",
        seed=task.seed,
        multiples=rates(model, bank, mask),
        target_penalty=settings.adapt_penalty,
    )


VCD = Recipe(
    VCDSettings,
    (_initialise, _train),
    adapt,
    fit_images=(pretrain_codec, _initialise, _train, train_jointly),
)
