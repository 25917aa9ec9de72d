"""BISCUIT (Lippe et al., 2023): as one variational autoencoder, or as a flow on a frozen one."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from whyworld.methods.interactions import (
    CHART_STEPS,
    CODEC_WIDTH,
    InteractionSettings,
    adapt,
    as_components,
    budget,
    conclude,
    flow_codec,
)
from whyworld.methods.recipe import Recipe, Task
from whyworld.models.autoencoder import FlowCodec, Residual
from whyworld.models.codec import IdentityCodec
from whyworld.models.world_model import WorldModel
from whyworld.nn.flows import Flow
from whyworld.nn.networks import MLP
from whyworld.training.interactions.chart import MOST_LATENTS, count_variables
from whyworld.training.interactions.compression import compress
from whyworld.training.interactions.objectives import (
    Compressor,
    Flowing,
    Variational,
    evidence_loss,
    flow_loss,
)
from whyworld.training.interactions.pairs import Sample, affine, mapped, standardising, train
from whyworld.training.interactions.relaxation import Relaxation, RelaxedPrior
from whyworld.training.interactions.untangling import Untangled
from whyworld.training.loop import Budget

_VAE_STEPS = 12_000
_COMPRESSION_STEPS = 6000
_FLOW_STEPS = 10_000
_WIDTH = 128
_UNITS = 8
_ROWS = 20_000
# The published loss sums squared errors over pixels from -1 to 1.
_PIXEL_SD = 0.5**0.5
_COLUMN_SD = 0.05


class BiscuitSettings(InteractionSettings):
    relaxation: Relaxation = Field(default="tanh", description="of the binary interactions")
    logit_penalty: float = Field(
        default=5e-4, ge=0, description="the weight that makes untouched the default"
    )
    sees_state: bool = Field(default=False, description="whether a touch may depend on the state")
    hidden: int = Field(default=32, ge=1, le=1024, description="units in each latent's networks")
    blocks: int = Field(default=4, ge=1, le=32, description="of the flow")
    rate: float = Field(default=3e-3, gt=0, description="the optimiser's first rate")
    optimiser: Literal["soap", "adam"] = Field(default="soap", description="adam is as published")


class VariationalSettings(BiscuitSettings):
    reconstruction_sd: float | None = Field(
        default=None,
        gt=0,
        description="in pixels from -1 to 1, or a column's sd; else set by those",
    )


_Untangle = Callable[[Task, BiscuitSettings], tuple[FlowCodec, MLP]]


def _vae(task: Task, settings: VariationalSettings) -> tuple[FlowCodec, MLP]:
    components, sample = as_components(task)
    latents = settings.latents or min(2 * _count(task, settings, sample), MOST_LATENTS)
    sd = settings.reconstruction_sd or (_PIXEL_SD if task.images else _COLUMN_SD)
    model = Variational(
        _compressor(task, components.sizes / sd, 2 * latents, latents),
        _flowing(task, settings, latents),
    )
    plan = _plan(task, settings, sample, _VAE_STEPS, _VAE_STEPS)
    model = train(model, evidence_loss, sample, plan, label="Training", seed=task.seed)
    means = affine(np.eye(2 * latents, latents), np.zeros(latents))
    encoder = model.compressor.encoder.then(means)
    return flow_codec(
        components.around(encoder, model.compressor.decoder),
        sample.through(encoder),
        Untangled(model.causal.flow, model.causal.prior.log_odds()),
        model.informative(sample.training.after[:_ROWS]),
    )


def _nf(task: Task, settings: BiscuitSettings) -> tuple[FlowCodec, MLP]:
    components, sample = as_components(task)
    latents = settings.latents or _count(task, settings, sample)
    model = _compressor(task, components.sizes, latents, latents)
    plan = _plan(task, settings, sample, _COMPRESSION_STEPS, _FLOW_STEPS)
    model = compress(model, sample, plan, task.seed)
    codes = sample.through(model.encoder)
    whitening = standardising(mapped(model.encoder, sample.training.after[:_ROWS]), np.eye(latents))
    causal = _flowing(task, settings, latents)
    assert causal.flow is not None
    causal = Flowing(causal.flow.after(whitening), causal.prior)
    found = _disentangle(task, settings, causal, codes)
    return flow_codec(components.around(model.encoder, model.decoder), codes, found)


def _disentangle(task: Task, settings: BiscuitSettings, model: Flowing, codes: Sample) -> Untangled:
    plan = _plan(task, settings, codes, _FLOW_STEPS, _FLOW_STEPS)
    model = train(model, flow_loss, codes, plan, label="Disentangling", seed=task.seed)
    return Untangled(model.flow, model.prior.log_odds())


def _count(task: Task, settings: BiscuitSettings, sample: Sample) -> int:
    steps = budget(task, settings, sample, CHART_STEPS, _FLOW_STEPS)
    return count_variables(
        sample, width=CODEC_WIDTH, octaves=settings.octaves, steps=steps, seed=task.seed
    )


def _plan(task: Task, settings: BiscuitSettings, sample: Sample, usual: int, main: int) -> Budget:
    steps = budget(task, settings, sample, usual, main)
    return Budget(steps, settings.rate, 0.05, settings.optimiser)


def _compressor(task: Task, sizes: np.ndarray, outputs: int, latents: int) -> Compressor:
    keys = jax.random.split(jax.random.key(task.seed))
    return Compressor(
        Residual.create(len(sizes), _WIDTH, outputs, key=keys[0]),
        Residual.create(latents, _WIDTH, len(sizes), key=keys[1]),
        jnp.asarray(sizes),
    )


def _flowing(task: Task, settings: BiscuitSettings, latents: int) -> Flowing:
    flow_key, prior_key = jax.random.split(jax.random.key(task.seed + 1))
    prior = RelaxedPrior.create(
        latents,
        task.training[0].actions.shape[1],
        settings.hidden,
        relaxation=settings.relaxation,
        octaves=settings.octaves,
        penalty=settings.logit_penalty,
        sees_state=settings.sees_state,
        key=prior_key,
    )
    if task.variables == "columns":
        return Flowing(None, prior)
    flow = Flow.create(latents, settings.blocks, key=flow_key, bends=False, units=_UNITS)
    return Flowing(flow, prior)


def _fit(untangle: _Untangle, task: Task, settings: BiscuitSettings) -> WorldModel:
    if task.variables == "latent":
        return conclude(task, settings, *untangle(task, settings), _FLOW_STEPS)
    columns = Sample.of(task.training, task.held_out)
    model = _flowing(task, settings, columns.training.after.shape[1])
    touch = _disentangle(task, settings, model, columns).touch
    return conclude(task, settings, IdentityCodec(), touch, _FLOW_STEPS)


BISCUIT_VAE = Recipe(VariationalSettings, partial(_fit, _vae), adapt)  # pyright: ignore[reportArgumentType]
BISCUIT_NF = Recipe(BiscuitSettings, partial(_fit, _nf), adapt)
