"""BISCUIT's baselines: its codecs and its training, each with the prior of another paper."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Literal, cast

import jax
import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field
from scipy.special import expit

from whyworld.core.errors import DataError
from whyworld.core.progress import warn
from whyworld.methods.baselines.conditions import Conditions
from whyworld.methods.baselines.dms import MaskedPrior
from whyworld.methods.baselines.ivae import AuxiliaryPrior
from whyworld.methods.baselines.leap import RegimePrior
from whyworld.methods.biscuit.flows import (
    FLOW_STEPS,
    FlowFit,
    MakePrior,
    ReconstructionSettings,
    end_to_end,
    on_codes,
    on_columns,
    usual_compression,
)
from whyworld.methods.biscuit.relearning import mechanism_loss
from whyworld.methods.biscuit.shared import adapt, budget, in_reference, with_other_environments
from whyworld.methods.recipe import Recipe, Task
from whyworld.models.codecs.codec import AbstractCodec, IdentityCodec
from whyworld.models.priors.markov import MarkovPrior
from whyworld.models.world_model import WorldModel
from whyworld.training.loop import Budget, rates
from whyworld.training.pairs import train

_MECHANISM_STEPS = 1500
_ROWS = 20_000
_NAME_ACTIONS = "Name the actions with --actions, or put `actions` in the arrays"


class BaselineSettings(ReconstructionSettings):
    codec: Literal["autoencoder", "vae", "none"] | None = Field(
        default=None, description="none: the observations are codes already; else by the data"
    )
    octaves: int = Field(
        default=4, ge=0, le=10, description="of waves of an action that is a place; more is finer"
    )


class LeapSettings(BaselineSettings):
    edge_penalty: float = Field(
        default=0.01, ge=0, description="nats per step that an edge must gain; 0 keeps all"
    )


class DmsSettings(BaselineSettings):
    edge_penalty: float = Field(
        default=0.03, ge=0, description="nats per step that an edge from a variable costs"
    )
    action_penalty: float = Field(default=0.03, ge=0, description="the same, from an action")


def _ivae(task: Task, settings: BaselineSettings) -> WorldModel:
    """Khemakhem et al. (2020), with the past in the auxiliary variable as Lippe et al. have it."""
    conditions = _conditions(task, settings, "iVAE needs an auxiliary variable")
    if task.variables == "columns":
        return _conclude(task, settings, IdentityCodec(), None)
    prior = partial(AuxiliaryPrior.create, conditions, settings.hidden)
    return _conclude(task, settings, _untangle(task, settings, conditions, prior).codec(), None)


def _leap(task: Task, settings: LeapSettings) -> WorldModel:
    """Yao et al. (2022). The regime is the environment and the action."""
    conditions = _conditions(task, settings, "LEAP needs regimes that change the noise")
    prior = partial(RegimePrior.create, conditions, settings.hidden)
    found = _untangle(task, settings, conditions, prior)
    needed = 2 * int(found.kept.sum()) + 1
    if task.variables == "latent" and not _varying(task) and task.environments < needed:
        warn(
            f"LEAP takes {needed} regimes to tell {needed // 2} variables apart, and the data has "
            f"{task.environments} environments. The variables may be mixtures of the real ones."
        )
    pairs = found.codes.held_out.take(slice(_ROWS)).through(found.model.variables)
    chances = cast(RegimePrior, found.model.prior).pruned(pairs, settings.edge_penalty)
    return _conclude(task, settings, found.codec(), _among_kept(found, chances, conditions.actions))


def _dms(task: Task, settings: DmsSettings) -> WorldModel:
    """Lachapelle et al. (2022). An environment counts as one more action."""
    if not _varying(task):
        raise DataError(f"DMS needs actions that vary, and the data has none. {_NAME_ACTIONS}.")
    conditions = Conditions(task.training[0].actions.shape[1], task.environments, settings.octaves)
    prices = settings.edge_penalty, settings.action_penalty
    prior = partial(MaskedPrior.create, conditions, settings.hidden, prices)
    found = _untangle(task, settings, conditions, prior)
    chances = expit(np.asarray(cast(MaskedPrior, found.model.prior).logits))
    if task.variables == "latent":
        _check_sparse(_among_kept(found, chances, conditions.size) > 0.5)
    return _conclude(task, settings, found.codec(), _among_kept(found, chances, conditions.actions))


def _check_sparse(parents: Bool[np.ndarray, "latent source"]) -> None:
    if any((a == b).all() for a, b in combinations(parents, 2)):
        warn(
            "Two variables have the same causes, so sparsity cannot tell them apart. "
            "They may be mixtures of the real ones."
        )
    elif len(parents) > 1 and parents[:, len(parents) :].all():
        warn(
            "Every action moves every variable, so they may be mixtures of the real ones. "
            "If each action should move only a few, raise the setting action_penalty."
        )


def _varying(task: Task) -> bool:
    return bool(np.ptp(np.concatenate([one.actions for one in task.training]), axis=0).any())


def _conditions(task: Task, settings: BaselineSettings, need: str) -> Conditions:
    if task.environments == 1 and not _varying(task):
        raise DataError(
            f"{need}, and the data has one environment and no action that varies. "
            f"{_NAME_ACTIONS}, or add recordings of other environments."
        )
    return Conditions(task.training[0].actions.shape[1], task.environments, settings.octaves)


def _untangle(
    task: Task, settings: BaselineSettings, conditions: Conditions, prior: MakePrior
) -> FlowFit:
    training, held_out = map(conditions.labelled, (task.training, task.held_out))
    task = replace(task, training=training, held_out=held_out)
    if task.variables == "columns":
        return on_columns(task, settings, prior)
    codec = settings.codec or usual_compression(task, settings.latents)
    if codec == "vae":
        return end_to_end(task, settings, prior, settings.octaves)
    return on_codes(task, settings, prior, settings.octaves, codec)


def _among_kept(
    found: FlowFit, chances: Float[np.ndarray, "code source"], conditions: int
) -> Float[np.ndarray, "latent source"]:
    sources = np.flatnonzero(np.r_[found.kept, np.ones(conditions)])
    return chances[found.kept][:, sources]


def _conclude(
    task: Task,
    settings: BaselineSettings,
    codec: AbstractCodec,
    chances: Float[np.ndarray, "latent source"] | None,
) -> WorldModel:
    """The mechanisms that forecast, with the method's variables and graph held fixed."""
    variables = in_reference(task, codec)
    prior = MarkovPrior.create(
        variables.training.after.shape[1],
        variables.training.action.shape[1],
        settings.hidden,
        octaves=settings.octaves,
        chances=chances,
        key=jax.random.key(task.seed),
    )
    steps = budget(task, settings, variables, _MECHANISM_STEPS, FLOW_STEPS)
    prior = train(
        prior,
        mechanism_loss,
        variables,
        Budget(steps, 1e-2, 0.01),
        label="Fitting mechanisms",
        seed=task.seed,
        multiples=rates(prior, (lambda p: p.bank, 1.0)),
    )
    return with_other_environments(WorldModel(codec, prior), task, settings)


IVAE = Recipe(BaselineSettings, _ivae, adapt)
LEAP = Recipe(LeapSettings, _leap, adapt)
DMS = Recipe(DmsSettings, _dms, adapt)
