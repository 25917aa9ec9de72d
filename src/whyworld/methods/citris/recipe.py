"""CITRIS and iCITRIS (Lippe et al., 2022 and 2023), as flows on a frozen autoencoder."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
from pydantic import Field

from whyworld.core.errors import DataError, SettingError
from whyworld.methods.biscuit.flows import (
    Compression,
    FlowSettings,
    fit_autoencoder,
    flow_on,
    ordered_codec,
    usual_compression,
)
from whyworld.methods.biscuit.shared import (
    Codes,
    adapt,
    budget,
    fit_other_environments,
    in_reference,
)
from whyworld.methods.citris.blocks import BlockPrior, blocks_loss, linear_gains
from whyworld.methods.citris.disentangling import Disentangler, TargetClassifier, disentangling_loss
from whyworld.methods.citris.graphs import DagDistribution
from whyworld.methods.citris.revision import revised
from whyworld.methods.recipe import Recipe
from whyworld.methods.stages import FitState, Task, run_stages
from whyworld.models.codecs.autoencoder import FlowCodec
from whyworld.models.codecs.codec import IdentityCodec
from whyworld.models.world_model import WorldModel
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend, rates
from whyworld.training.pairs import PairSplit, train

_FLOW_STEPS = 2500
_REVISION_STEPS = 2000
_MOST_MOVES = 3
# Four blocks in the reverse order take six exchanges after the first revision.
_MOST_REORDERINGS = 7
_GRAPH_STEPS = 1000
_BATCH = 128
_CHOICE_PACE = 4.0


class CitrisSettings(FlowSettings):
    """These are the settings of CITRIS and iCITRIS."""

    blocks: int = Field(default=3, ge=1, le=32, description="of the flow")
    rate: float = Field(default=1e-2, gt=0, description="the optimiser's first rate")
    codec: Compression | None = Field(
        default=None, description="none: the observations are codes already; else by the data"
    )
    perfect: bool = Field(default=False, description="whether a target forgets its past")
    classifier_weight: float = Field(
        default=2.0, ge=0, description="of the loss that keeps other targets out of a block"
    )
    edge_penalty: float = Field(
        default=0.01, ge=0, description="nats per step that an edge must gain"
    )


def _train_autoencoder(state: FitState[None], settings: CitrisSettings) -> FitState[Codes]:
    """Train an autoencoder with no prior, and freeze it."""
    task = state.task
    if (settings.latents or task.targets) < task.targets:
        raise SettingError(
            f"latents={settings.latents} is fewer than the {task.targets} targets. Raise it."
        )
    compression = settings.codec or usual_compression(task, settings.latents)
    return state.then(fit_autoencoder(task, settings, 0, compression))


def _train_flow(
    instant: bool, state: FitState[Codes], settings: CitrisSettings
) -> FitState[tuple[Codes, Disentangler]]:
    """Train a flow, the assignment of its latents to targets, and the target classifier."""
    task, pairs = state.task, state.learned.pairs
    latents, targets = pairs.training.after.shape[1], pairs.training.action[:, -task.targets :]
    _check_enough(latents, task.targets)
    weight, key = settings.classifier_weight, jax.random.key(task.seed + 2)
    # Any latent suits any target, since the flow can bring it what it needs.
    prior = _blocks(instant, task, settings, pairs).with_head_start(np.eye(latents, task.targets))
    model = Disentangler(
        flow_on(task, settings, pairs, bends=True),
        replace(prior, past=None),
        TargetClassifier.create(latents, targets, weight, key) if weight else None,
    )
    plan = _plan(task, settings, pairs, _FLOW_STEPS)
    return state.then((state.learned, _train(model, pairs, plan, "Disentangling", task.seed)))


def _revise_blocks(
    state: FitState[tuple[Codes, Disentangler]], settings: CitrisSettings
) -> FitState[tuple[FlowCodec, BlockPrior]]:
    """Try other assignments and orders while they gain on held-out pairs. This is in no paper."""
    task, (codes, model) = state.task, state.learned
    pairs, latents = codes.pairs, len(model.prior.blocks)
    plan = _plan(task, settings, pairs, _REVISION_STEPS)
    # A revision moves one spare latent, and one block in the order.
    moves = np.clip(latents - task.targets, 1, _MOST_MOVES)
    most = _MOST_REORDERINGS if model.prior.instant else moves
    for revision in range(1, 1 + most * (plan.steps > 0)):
        found = model.latents(pairs.training)
        if (prior := revised(model.prior, found, is_first=revision == 1)) is None:
            break
        rival = _train(replace(model, prior=prior), pairs, plan, "Revising", task.seed + revision)
        if not rival.cost(pairs.held_out) < model.cost(pairs.held_out):
            break
        model = rival
    order = np.argsort(_leftovers_last(model.prior), kind="stable")
    return state.then((ordered_codec(codes, model.flow, order, latents), model.prior))


def _learn_graph(
    instant: bool, state: FitState[tuple[FlowCodec, BlockPrior] | None], settings: CitrisSettings
) -> FitState[WorldModel]:
    """Learn the graph and the mechanisms on fixed variables, with ENCO's gradient estimator."""
    task, (codec, found) = state.task, state.learned or (IdentityCodec(), None)
    variables = in_reference(_pooled_if_needed(task), codec)
    model = _blocks(instant, task, settings, variables)
    if found is None:
        _check_enough(len(model.blocks), task.targets)
        model = model.with_head_start(linear_gains(variables.training, task.targets))
    else:
        # The order is kept, but each edge is tested anew now that the variables stand still.
        same_step = DagDistribution.leaning(found.same_step.order)
        model = replace(
            model.assigned(np.sort(_leftovers_last(found)) % (task.targets + 1)),
            same_step=same_step,
        )
    model = descend(
        model,
        blocks_loss,
        ShardedBatches.rows(variables.training.size, _BATCH, variables.training.take),
        _plan(task, settings, variables, _GRAPH_STEPS),
        label="Testing causes",
        seed=task.seed,
        multiples=_paces(model),
    )
    return state.then(WorldModel(codec, model.prior()))


def _identify(
    instant: bool, state: FitState[None], settings: CitrisSettings
) -> FitState[WorldModel]:
    """Learn the graph, and first the variables unless they are the columns."""
    latent = _train_autoencoder, partial(_train_flow, instant), _revise_blocks
    stages = latent if state.task.variables == "latent" else ()
    return run_stages((*stages, partial(_learn_graph, instant)), state, settings)


def _train(
    model: Disentangler, codes: PairSplit, plan: Budget, label: str, seed: int
) -> Disentangler:
    paces = replace(rates(model, rest=1.0), prior=_paces(model.prior))
    if model.classifier is not None:
        paces = replace(paces, classifier=rates(model.classifier, (lambda c: c.network, 1.0)))
    return train(
        model,
        disentangling_loss,
        codes,
        plan,
        label=label,
        seed=seed,
        multiples=paces,
        batch=_BATCH,
    )


def _check_enough(dimensions: int, targets: int) -> None:
    if dimensions < targets:
        raise DataError(
            f"The observations have {dimensions} dimension{'s' * (dimensions != 1)}, too few for "
            f"{targets} targets with a variable each. Record more of the system, or leave out some "
            "columns of `targets`."
        )


def _plan(task: Task, settings: CitrisSettings, sample: PairSplit, usual: int) -> Budget:
    steps = budget(task, settings, sample, usual, _FLOW_STEPS)
    return Budget(steps, settings.rate, 0.02, settings.optimiser)


def _blocks(instant: bool, task: Task, settings: CitrisSettings, sample: PairSplit) -> BlockPrior:
    seen = sample.training
    return BlockPrior.create(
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


def _paces(model: BlockPrior) -> BlockPrior:
    return rates(
        model,
        (lambda m: (m.usual, m.targeted), 1.0),
        (lambda m: (m.flat_assignment, m.same_step), _CHOICE_PACE),
        *([(lambda m: m.past, _CHOICE_PACE)] if model.past else []),
    )


def _leftovers_last(model: BlockPrior) -> np.ndarray:
    return np.where(model.blocks, model.blocks, model.logits.shape[1])


def _pooled_if_needed(task: Task) -> Task:
    """Pool the environments, where the reference does not show every target on and off."""
    targets = [
        episode.actions[:-1, -task.targets :]
        for episode in task.training
        if not episode.environment
    ]
    if np.ptp(np.concatenate(targets), axis=0).all():
        return task
    training, held_out = (
        [episode._replace(environment=0) for episode in part]
        for part in (task.training, task.held_out)
    )
    return replace(task, training=training, held_out=held_out)


def _recipe(*, instant: bool) -> Recipe:
    stages = partial(_identify, instant), fit_other_environments
    return Recipe(CitrisSettings, stages, adapt, needs_targets=True)


CITRIS, ICITRIS = _recipe(instant=False), _recipe(instant=True)
