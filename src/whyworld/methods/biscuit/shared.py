"""What the recipes for BISCUIT's model share: their first steps, their last, and adaptation."""

from dataclasses import replace
from typing import NamedTuple, Self, cast

import numpy as np
from jaxtyping import Bool

from whyworld.core.progress import note
from whyworld.core.settings import Effort, Settings
from whyworld.methods.biscuit.disentangling import Disentangled
from whyworld.methods.biscuit.relearning import BankedPrior, relearn
from whyworld.methods.biscuit.settings import InteractionSettings, StageSettings
from whyworld.methods.biscuit.structure import learn_structure, standardised
from whyworld.methods.stages import FitState, Task
from whyworld.models.codecs.autoencoder import Autoencoder, FlowCodec
from whyworld.models.codecs.codec import AbstractCodec, IdentityCodec
from whyworld.models.inference import encode, encode_with
from whyworld.models.nn.networks import MLP
from whyworld.models.world_model import WorldModel
from whyworld.training.components import Components
from whyworld.training.pairs import PairSplit

EFFORT: dict[Effort, float] = {"quick": 0.3, "normal": 1.0, "thorough": 4.0}
CONTRASTIVE_STEPS = 3600
CODEC_WIDTH = 96
_STRUCTURE_STEPS = 1000
_RELEARNING_STEPS = 1000


def budget(task: Task, settings: StageSettings, sample: PairSplit, usual: int, main: int) -> int:
    """Return the steps of a stage that usually takes `usual`, where the main stage takes `main`."""
    if settings.steps is not None:
        return round(usual * min(settings.steps / main, 1 if usual != main else np.inf))
    return sample.afforded(round(EFFORT[task.effort] * usual))


def as_components(task: Task) -> tuple[Components, PairSplit]:
    """Return the observations' principal components, and the task's pairs in them."""
    sample = PairSplit.of(task.training, task.held_out)
    spread = np.array(task.scaling.spread)
    # Pixels share a unit, so a faint component of an image is a faint one. Columns do not.
    components = Components.of(sample.training.after, spread if task.images else 0 * spread + 1)
    return components, sample.through(components.into)


class Codes(NamedTuple):
    """Pairs of frames as the codes of a frozen autoencoder, which a flow is to disentangle."""

    autoencoder: Autoencoder | None
    """None where the columns are the variables, and no flow is needed."""
    pairs: PairSplit
    is_bare: bool = False
    """Whether the autoencoder only takes principal components."""

    @classmethod
    def of_columns(cls, task: Task) -> Self:
        """Return the task's columns as they are."""
        return cls(None, PairSplit.of(task.training, task.held_out))


class InteractionFit(NamedTuple):
    """The variables that were found, and the networks that say when an action touches each."""

    codec: AbstractCodec
    gates: MLP
    main_steps: int
    """The usual steps of the stage that found them, by which later stages are budgeted."""

    @classmethod
    def of(
        cls,
        codes: Codes,
        found: Disentangled,
        main_steps: int,
        kept: Bool[np.ndarray, " code"] | None = None,
    ) -> Self:
        """Return the variables with unit spread, without the latents that are not `kept`."""
        if codes.autoencoder is None or found.flow is None:
            return cls(IdentityCodec(), found.gates, main_steps)
        kept = np.ones(codes.pairs.training.after.shape[1], bool) if kept is None else kept
        note(f"Found {kept.sum()} variable{'s' * int(kept.sum() != 1)}.")
        flow, gates = standardised(found.flow, found.gates, codes.pairs, kept)
        return cls(FlowCodec(codes.autoencoder, flow, int(kept.sum())), gates, main_steps)


def learn_graph(
    state: FitState[InteractionFit], settings: InteractionSettings
) -> FitState[WorldModel]:
    """Learn the reference's graph and mechanisms, with the variables and interactions fixed."""
    task, (codec, gates, main_steps) = state.task, state.learned
    variables = in_reference(task, codec)
    prior = learn_structure(
        variables,
        gates,
        octaves=settings.octaves,
        price=settings.edge_penalty,
        steps=budget(task, settings, variables, _STRUCTURE_STEPS, main_steps),
        seed=task.seed,
    )
    return state.then(WorldModel(codec, prior))


def in_reference(task: Task, codec: AbstractCodec) -> PairSplit:
    """Return the reference's pairs, as the codec's variables."""
    parts = (
        [episode for episode in part if not episode.environment]
        for part in (task.training, task.held_out)
    )
    return PairSplit.of(*(encode_with(codec, part) for part in parts))


def fit_other_environments(state: FitState[WorldModel], settings: Settings) -> FitState[WorldModel]:
    """Adapt the reference's model to each other environment in turn."""
    task, model = state.task, state.learned
    undiagnosed = np.zeros(model.prior.latents, bool)
    for environment in range(1, task.environments):
        episodes = (*task.training, *task.held_out)
        series = [episode for episode in episodes if episode.environment == environment]
        model = adapt(model, replace(task, training=series), settings, undiagnosed)
    return state.then(model)


def adapt(
    model: WorldModel, task: Task, settings: Settings, changed: Bool[np.ndarray, " latent"]
) -> WorldModel:
    """Return the model with the task's last environment, by fine-tuning what changed."""
    prior, variables = cast(BankedPrior, model.prior), encode(model, task.training)
    steps = round(EFFORT[task.effort] * _RELEARNING_STEPS)
    return replace(model, prior=relearn(prior, variables, changed, steps=steps, seed=task.seed))


def has_varying_actions(task: Task) -> bool:
    """Return whether any action takes more than one value in the training data."""
    return bool(
        np.ptp(np.concatenate([episode.actions for episode in task.training]), axis=0).any()
    )
