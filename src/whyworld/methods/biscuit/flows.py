"""The codecs and the training that BISCUIT shares with its baselines. Only the prior differs."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int, PRNGKeyArray
from pydantic import Field

from whyworld.core.errors import SettingError
from whyworld.core.progress import note
from whyworld.methods.biscuit.contrastive import count_variables
from whyworld.methods.biscuit.objectives import (
    ComponentAutoencoder,
    FlowModel,
    FlowVAE,
    PairPrior,
    compression_loss,
    flow_loss,
    negative_elbo,
)
from whyworld.methods.biscuit.settings import MOST_LATENTS, StageSettings
from whyworld.methods.biscuit.shared import (
    CODEC_WIDTH,
    CONTRASTIVE_STEPS,
    Codes,
    as_components,
    budget,
)
from whyworld.methods.images import ProjectionSettings
from whyworld.methods.stages import Task
from whyworld.models.codecs.autoencoder import FlowCodec, ResidualMLP
from whyworld.models.codecs.codec import AbstractCodec, IdentityCodec
from whyworld.models.nn.flows import Flow
from whyworld.training.loop import Budget
from whyworld.training.pairs import PairSplit, affine, mapped, standardising, train

FLOW_STEPS = 10_000
_BARE_FLOW_STEPS = 1500
_BARE_HASTE = 3
_VAE_STEPS = 12_000
_COMPRESSION_STEPS = 6000
_MOST_BARE_COLUMNS = 16
_WIDTH = 128
_UNITS = 8
_ROWS = 20_000
# The published loss sums squared errors over pixels from -1 to 1.
_PIXEL_SD = 0.5**0.5
_COLUMN_SD = 0.05

Compression = Literal["autoencoder", "none"]
"""What comes before the flow, and is frozen while that is trained."""

MakePrior = Callable[[int, PRNGKeyArray], PairPrior]
"""(the number of latents, key) to an untrained prior."""


class FlowSettings(StageSettings, ProjectionSettings):
    """These are the settings of every method that trains a flow."""

    hidden: int = Field(default=32, ge=1, le=1024, description="units in each latent's networks")
    blocks: int = Field(default=4, ge=1, le=32, description="of the flow")
    rate: float = Field(default=3e-3, gt=0, description="the optimiser's first rate")
    optimiser: Literal["soap", "adam"] = Field(default="soap", description="adam is as published")


class ReconstructionSettings(FlowSettings):
    """These settings add the decoder's noise, for a variational autoencoder."""

    reconstruction_sd: float | None = Field(
        default=None,
        gt=0,
        description="in pixels from -1 to 1, or a column's sd; else set by those",
    )


class FlowFit(NamedTuple):
    """A flow fit is a trained flow and prior, with the codes that they were trained on."""

    codes: Codes
    model: FlowModel
    kept: Bool[np.ndarray, " code"]
    """The latents that carry information."""

    def codec(self) -> AbstractCodec:
        """Return the codec of the variables that are kept, each of unit spread."""
        if self.model.flow is None:
            return IdentityCodec()
        count, order = int(self.kept.sum()), np.argsort(~self.kept, kind="stable")
        return ordered_codec(self.codes, self.model.flow, order, count)


def ordered_codec(
    codes: Codes, flow: Flow, order: Int[np.ndarray, " code"], count: int
) -> FlowCodec:
    """Return the codec of the first `count` of the flow's outputs in `order`, of unit spread."""
    assert codes.autoencoder is not None
    note(f"Found {count} variable{'s' * (count != 1)}.")
    z = mapped(flow, codes.pairs.training.after[:_ROWS])[0]
    flow = flow.then(standardising(z, np.eye(len(order))[:, order]))
    return FlowCodec(codes.autoencoder, flow, count)


def usual_compression(task: Task, latents: int | None) -> Compression:
    """Return the default compression, which is none for a few columns."""
    columns = len(task.scaling.centre)
    bare = not task.images and columns <= (latents or _MOST_BARE_COLUMNS)
    return "none" if bare else "autoencoder"


def fit_vae(
    task: Task, settings: ReconstructionSettings, prior: MakePrior, octaves: int
) -> FlowFit:
    """Train a variational autoencoder, a flow and the prior together."""
    if task.variables == "columns":
        return fit_flow(task, settings, prior, Codes.of_columns(task))
    components, sample = as_components(task)
    latents = settings.latents or min(2 * _count(task, settings, sample, octaves), MOST_LATENTS)
    sd = settings.reconstruction_sd or (_PIXEL_SD if task.images else _COLUMN_SD)
    model = FlowVAE(
        _compressor(task, components.sizes / sd, 2 * latents, latents),
        FlowModel(new_flow(task, settings, latents), prior(latents, _keys(task)[1])),
    )
    plan = _plan(task, settings, sample, _VAE_STEPS, _VAE_STEPS)
    model = train(model, negative_elbo, sample, plan, label="Training", seed=task.seed)
    means = affine(np.eye(2 * latents, latents), np.zeros(latents))
    encoder = model.compressor.encoder.then(means)
    codes = Codes(components.around(encoder, model.compressor.decoder), sample.through(encoder))
    return FlowFit(codes, model.causal, model.informative(sample.training.after[:_ROWS]))


def fit_flow(task: Task, settings: FlowSettings, prior: MakePrior, codes: Codes) -> FlowFit:
    """Train a flow and the prior on frozen codes, or the prior alone on columns."""
    latents = codes.pairs.training.after.shape[1]
    flow = None if codes.autoencoder is None else flow_on(task, settings, codes.pairs)
    return train_flow(task, settings, FlowModel(flow, prior(latents, _keys(task)[1])), codes)


def fit_autoencoder(
    task: Task, settings: FlowSettings, octaves: int, compression: Compression
) -> Codes:
    """Train the autoencoder that a flow starts from, whatever the prior, and return its codes."""
    if task.variables == "columns":
        return Codes.of_columns(task)
    components, sample = as_components(task)
    if compression == "none":
        rank = len(components.sizes)
        if rank > (most := settings.latents or MOST_LATENTS):
            raise SettingError(
                f"With codec=none, each of the data's {rank} directions becomes a variable, and "
                f"at most {most} are allowed. Set codec=autoencoder."
            )
        same = ResidualMLP(affine(np.eye(rank), np.zeros(rank)), None)
        return Codes(components.around(same, same), sample, is_bare=True)
    latents = settings.latents or max(_count(task, settings, sample, octaves), task.targets)
    model = _compressor(task, components.sizes, latents, latents)
    plan = _plan(task, settings, sample, _COMPRESSION_STEPS, FLOW_STEPS)
    model = train(model, compression_loss, sample, plan, label="Compressing", seed=task.seed)
    return Codes(components.around(model.encoder, model.decoder), sample.through(model.encoder))


def new_flow(task: Task, settings: FlowSettings, latents: int, *, bends: bool = False) -> Flow:
    """Return an untrained flow."""
    return Flow.create(latents, settings.blocks, key=_keys(task)[0], bends=bends, units=_UNITS)


def flow_on(task: Task, settings: FlowSettings, codes: PairSplit, *, bends: bool = False) -> Flow:
    """Return an untrained flow that starts by bringing the codes to unit spread."""
    seen = codes.training.after[:_ROWS]
    whitening = standardising(seen, np.eye(seen.shape[1]))
    return new_flow(task, settings, seen.shape[1], bends=bends).after(whitening)


def train_flow(task: Task, settings: FlowSettings, model: FlowModel, codes: Codes) -> FlowFit:
    """Maximise the likelihood of the codes under the flow and its prior."""
    plan = _plan(task, settings, codes.pairs, FLOW_STEPS, FLOW_STEPS)
    if codes.is_bare:
        # This is the path for comparing many fits, so it takes fewer and longer steps.
        plan = _plan(task, settings, codes.pairs, _BARE_FLOW_STEPS, _BARE_FLOW_STEPS)
        plan = plan._replace(rate=_BARE_HASTE * plan.rate)
    model = train(model, flow_loss, codes.pairs, plan, label="Disentangling", seed=task.seed)
    return FlowFit(codes, model, np.ones(codes.pairs.training.after.shape[1], bool))


def _keys(task: Task) -> PRNGKeyArray:
    """Return the keys of the flow and of the prior."""
    return jax.random.split(jax.random.key(task.seed + 1))


def _count(task: Task, settings: FlowSettings, sample: PairSplit, octaves: int) -> int:
    steps = budget(task, settings, sample, CONTRASTIVE_STEPS, FLOW_STEPS)
    return count_variables(sample, width=CODEC_WIDTH, octaves=octaves, steps=steps, seed=task.seed)


def _plan(task: Task, settings: FlowSettings, sample: PairSplit, usual: int, main: int) -> Budget:
    steps = budget(task, settings, sample, usual, main)
    return Budget(steps, settings.rate, 0.05, settings.optimiser)


def _compressor(task: Task, sizes: np.ndarray, outputs: int, latents: int) -> ComponentAutoencoder:
    keys = jax.random.split(jax.random.key(task.seed))
    return ComponentAutoencoder(
        ResidualMLP.create(len(sizes), _WIDTH, outputs, key=keys[0]),
        ResidualMLP.create(latents, _WIDTH, len(sizes), key=keys[1]),
        jnp.asarray(sizes),
    )
