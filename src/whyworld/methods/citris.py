"""CITRIS and iCITRIS (Lippe et al., 2022 and 2023), as flows on a frozen autoencoder."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
from pydantic import Field

from whyworld.methods.interactions import (
    CHART_STEPS,
    CODEC_WIDTH,
    StageSettings,
    adapt,
    as_components,
    budget,
    with_other_environments,
)
from whyworld.methods.recipe import Recipe, Task
from whyworld.models.autoencoder import Autoencoder, FlowCodec, Residual
from whyworld.models.codec import AbstractCodec, IdentityCodec
from whyworld.models.inference import encode_with
from whyworld.models.world_model import WorldModel
from whyworld.nn.flows import Flow
from whyworld.spec.errors import DataError, SettingError
from whyworld.training.interactions.chart import find_chart
from whyworld.training.interactions.components import fit_decoder
from whyworld.training.interactions.pairs import BATCH, Sample, mapped, standardising, train
from whyworld.training.loop import Budget, descend, rates
from whyworld.training.targets.blocks import Blocks, blocks_loss
from whyworld.training.targets.disentangling import Classifier, Disentangler, disentangling_loss

_FLOW_STEPS = 3000
_GRAPH_STEPS = 1500
_DECODER_STEPS = 2000
_RATE = 1e-2
_CHOICE_PACE = 4.0
_UNITS = 8
_ROWS = 20_000


class CitrisSettings(StageSettings):
    perfect: bool = Field(default=False, description="whether a target forgets its past")
    classifier_weight: float = Field(
        default=2.0, ge=0, description="of the loss that keeps other targets out of a block"
    )
    edge_penalty: float = Field(
        default=0.01, ge=0, description="nats per step that an edge must gain"
    )
    hidden: int = Field(default=32, ge=1, le=1024, description="units in each latent's networks")
    blocks: int = Field(default=3, ge=1, le=32, description="of the flow")


def _fit(instant: bool, task: Task, settings: CitrisSettings) -> WorldModel:
    codec, found = IdentityCodec(), None
    if task.variables == "latent":
        codec, found = _disentangle(instant, task, settings)
    variables = _in_reference(task, codec)
    model = _blocks(instant, task, settings, variables)
    if found is not None:
        # The order is kept, but each edge is tested anew now that the variables stand still.
        same_step = replace(model.same_step, ranks=found.same_step.ranks)
        model = replace(
            model.assigned(np.sort(_leftovers_last(found)) % (task.targets + 1)),
            same_step=same_step,
        )
    seen = variables.training
    model = descend(
        model,
        blocks_loss,
        lambda random, count: seen.take(random.integers(seen.size, size=(count, BATCH))),
        Budget(budget(task, settings, variables, _GRAPH_STEPS, _FLOW_STEPS), _RATE, 0.02, "soap"),
        label="Testing causes",
        seed=task.seed,
        multiples=_paces(model),
    )
    return with_other_environments(WorldModel(codec, model.prior()), task, settings)


def _disentangle(instant: bool, task: Task, settings: CitrisSettings) -> tuple[FlowCodec, Blocks]:
    autoencoder, codes = _compress(task, settings)
    latents, targets = codes.training.after.shape[1], codes.training.action[:, -task.targets :]
    flow_key, classifier_key = jax.random.split(jax.random.key(task.seed + 1))
    weight = settings.classifier_weight
    model = Disentangler(
        Flow.create(latents, settings.blocks, key=flow_key, bends=True, units=_UNITS),
        replace(_blocks(instant, task, settings, codes).with_head_start(), past=None),
        Classifier.create(latents, targets, weight, classifier_key) if weight else None,
    )
    paces = replace(rates(model, rest=1.0), prior=_paces(model.prior))
    if model.classifier is not None:
        paces = replace(paces, classifier=rates(model.classifier, (lambda c: c.network, 1.0)))
    plan = Budget(budget(task, settings, codes, _FLOW_STEPS, _FLOW_STEPS), _RATE, 0.01, "soap")
    model = train(
        model,
        disentangling_loss,
        codes,
        plan,
        label="Disentangling",
        seed=task.seed,
        multiples=paces,
    )
    order = np.argsort(_leftovers_last(model.prior), kind="stable")
    z = mapped(model.flow, codes.training.after[:_ROWS])[0]
    flow = model.flow.then(standardising(z, np.eye(latents)[:, order]))
    return FlowCodec(autoencoder, flow, latents), model.prior


def _compress(task: Task, settings: CitrisSettings) -> tuple[Autoencoder, Sample]:
    """Few columns are taken whole, since block 0 has room for what is spare."""
    components, sample = as_components(task)
    frames, steps = sample.training.after[:_ROWS], partial(budget, task, settings, sample)
    rank = frames.shape[1]
    if rank < task.targets:
        raise DataError(
            f"The observations vary in {rank} ways, too few for {task.targets} targets with a "
            "variable each. Record more of the system, or leave out some columns of `targets`."
        )
    if (settings.latents or task.targets) < task.targets:
        raise SettingError(
            f"latents={settings.latents} is fewer than the {task.targets} targets. Raise it."
        )
    if rank <= (settings.latents or 2 * task.targets * (not task.images)):
        encoder = Residual(standardising(frames, np.eye(rank)), None)
    else:
        shared = {"width": CODEC_WIDTH, "octaves": 0, "seed": task.seed}
        chart = partial(find_chart, sample, steps=steps(CHART_STEPS, _FLOW_STEPS), **shared)
        encoder = chart(latents=settings.latents)
        if len(encoder.line.bias) < task.targets:
            encoder = chart(latents=task.targets)
    drawing = steps(_DECODER_STEPS, _FLOW_STEPS)
    decoder = fit_decoder(encoder, sample, CODEC_WIDTH, drawing, task.seed)
    return components.around(encoder, decoder), sample.through(encoder)


def _blocks(instant: bool, task: Task, settings: CitrisSettings, sample: Sample) -> Blocks:
    seen = sample.training
    return Blocks.create(
        seen.after.shape[1],
        seen.action.shape[1],
        task.targets,
        width=settings.hidden,
        instant=instant,
        perfect=settings.perfect,
        # A needless input gains about this much by chance.
        edge_price=settings.edge_penalty + settings.hidden / seen.size,
        seed=task.seed,
    )


def _paces(model: Blocks) -> Blocks:
    return rates(
        model,
        (lambda m: (m.usual, m.targeted), 1.0),
        (lambda m: (m.flat_assignment, m.same_step), _CHOICE_PACE),
        *([(lambda m: m.past, _CHOICE_PACE)] if model.past else []),
    )


def _leftovers_last(model: Blocks) -> np.ndarray:
    return np.where(model.blocks, model.blocks, model.logits.shape[1])


def _in_reference(task: Task, codec: AbstractCodec) -> Sample:
    """All environments are pooled where the reference does not show every target on and off."""
    parts = [task.training, task.held_out]
    own = [[one for one in part if not one.environment] for part in parts]
    targets = np.concatenate([one.actions[:-1, -task.targets :] for one in own[0]])
    parts = own if np.ptp(targets, axis=0).all() else parts
    return Sample.of(*(encode_with(codec, part) for part in parts))


CITRIS = Recipe(CitrisSettings, partial(_fit, False), adapt, needs_targets=True)
ICITRIS = Recipe(CitrisSettings, partial(_fit, True), adapt, needs_targets=True)
