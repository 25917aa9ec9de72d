"""BISCUIT's baselines: its codecs and its training, each with the prior of another paper."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Literal, NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field
from scipy.special import expit

from whyworld.core.errors import DataError
from whyworld.core.progress import warn
from whyworld.core.settings import Settings
from whyworld.methods.baselines.conditions import Conditions
from whyworld.methods.baselines.dms import MaskedPrior
from whyworld.methods.baselines.ivae import AuxiliaryPrior
from whyworld.methods.baselines.leap import RegimePrior
from whyworld.methods.baselines.rotation import sparsest_flow
from whyworld.methods.biscuit.flows import (
    FLOW_STEPS,
    FlowFit,
    MakePrior,
    ReconstructionSettings,
    fit_autoencoder,
    fit_flow,
    fit_vae,
    train_flow,
    usual_compression,
)
from whyworld.methods.biscuit.objectives import FlowModel
from whyworld.methods.biscuit.relearning import mechanism_loss
from whyworld.methods.biscuit.shared import (
    adapt,
    budget,
    fit_other_environments,
    has_varying_actions,
    in_reference,
)
from whyworld.methods.recipe import Recipe
from whyworld.methods.stages import FitState, Task
from whyworld.models.codecs.codec import AbstractCodec, IdentityCodec
from whyworld.models.priors.markov import MarkovPrior
from whyworld.models.world_model import WorldModel
from whyworld.training.loop import Budget, rates
from whyworld.training.pairs import train

_MECHANISM_STEPS = 1500
_ROWS = 20_000
_NAME_ACTIONS = "Name the actions with --actions, or put `actions` in the arrays"


class BaselineSettings(ReconstructionSettings):
    """These are the settings of iVAE, which LEAP and DMS share."""

    codec: Literal["autoencoder", "vae", "none"] | None = Field(
        default=None, description="none: the observations are codes already; else by the data"
    )
    octaves: int = Field(
        default=4, ge=0, le=10, description="of waves of an action that is a place; more is finer"
    )


class LeapSettings(BaselineSettings):
    """These are the settings of LEAP."""

    edge_penalty: float = Field(
        default=0.01, ge=0, description="nats per step that an edge must gain; 0 keeps all"
    )


class DmsSettings(BaselineSettings):
    """These are the settings of disentanglement via mechanism sparsity."""

    edge_penalty: float = Field(
        default=0.03, ge=0, description="nats per step that an edge from a variable costs"
    )
    action_penalty: float = Field(default=0.03, ge=0, description="the same, from an action")


class _VariablesAndGraph(NamedTuple):
    codec: AbstractCodec
    chances: Float[np.ndarray, "latent source"] | None
    """Of each edge, or None where the method learns no graph."""


def _require_conditions(need: str, state: FitState[None], settings: Settings) -> FitState[None]:
    if state.task.environments == 1 and not has_varying_actions(state.task):
        raise DataError(
            f"{need}, and the data has one environment and no action that varies. "
            f"{_NAME_ACTIONS}, or add recordings of other environments."
        )
    return state


def _train_ivae(state: FitState[None], settings: BaselineSettings) -> FitState[_VariablesAndGraph]:
    """Train with iVAE's prior (Khemakhem et al., 2020), whose auxiliary variable holds the past."""
    codec = IdentityCodec()
    if state.task.variables == "latent":
        prior = partial(AuxiliaryPrior.create, _conditions(state.task, settings), settings.hidden)
        codec = _disentangle(state.task, settings, prior).codec()
    return state.then(_VariablesAndGraph(codec, None))


def _train_leap(state: FitState[None], settings: LeapSettings) -> FitState[FlowFit]:
    """Train with LEAP's prior (Yao et al., 2022), whose regime is the environment and action."""
    task = state.task
    prior = partial(RegimePrior.create, _conditions(task, settings), settings.hidden)
    found = _disentangle(task, settings, prior)
    needed = 2 * int(found.kept.sum()) + 1
    if task.variables == "latent" and not has_varying_actions(task) and task.environments < needed:
        warn(
            f"LEAP takes {needed} regimes to tell {needed // 2} variables apart, and the data has "
            f"{task.environments} environments. The variables may be mixtures of the real ones."
        )
    return state.then(found)


def _prune_edges(state: FitState[FlowFit], settings: LeapSettings) -> FitState[_VariablesAndGraph]:
    """Keep the edges that pass a permutation test on held-out pairs."""
    found, actions = state.learned, _conditions(state.task, settings).actions
    pairs = found.codes.pairs.held_out.take(slice(_ROWS)).through(found.model.variables)
    chances = cast(RegimePrior, found.model.prior).pruned(pairs, settings.edge_penalty)
    return state.then(_VariablesAndGraph(found.codec(), _among_kept(found, chances, actions)))


def _train_dms(state: FitState[None], settings: DmsSettings) -> FitState[FlowFit]:
    """Train with sparse masks (Lachapelle et al., 2022). An environment counts as an action."""
    task, prices = state.task, (settings.edge_penalty, settings.action_penalty)
    if not has_varying_actions(task):
        raise DataError(f"DMS needs actions that vary, and the data has none. {_NAME_ACTIONS}.")
    prior = partial(MaskedPrior.create, _conditions(task, settings), settings.hidden)
    if task.variables == "columns" or settings.codec == "vae":
        return state.then(_disentangle(task, settings, partial(prior, prices)))
    # Masks that shut before the latents are turned would hide slopes that the turn needs.
    dense = _disentangle(task, settings, partial(prior, (0.0, 0.0)))
    flow = sparsest_flow(dense.model, dense.codes.pairs.training, task.seed)
    model = FlowModel(flow, prior(prices, len(dense.kept), jax.random.key(task.seed)))
    return state.then(train_flow(task, settings, model, dense.codes))


def _read_masks(state: FitState[FlowFit], settings: DmsSettings) -> FitState[_VariablesAndGraph]:
    """Take the learned masks as the graph."""
    found, conditions = state.learned, _conditions(state.task, settings)
    chances = expit(np.asarray(cast(MaskedPrior, found.model.prior).logits))
    if state.task.variables == "latent":
        _check_sparse(_among_kept(found, chances, conditions.size) > 0.5)
    chances = _among_kept(found, chances, conditions.actions)
    return state.then(_VariablesAndGraph(found.codec(), chances))


def _fit_mechanisms(
    state: FitState[_VariablesAndGraph], settings: BaselineSettings
) -> FitState[WorldModel]:
    """Fit the mechanisms that forecast, with the method's variables and graph held fixed."""
    task, (codec, chances) = state.task, state.learned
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
    return state.then(WorldModel(codec, prior))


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


def _conditions(task: Task, settings: BaselineSettings) -> Conditions:
    return Conditions(task.training[0].actions.shape[1], task.environments, settings.octaves)


def _disentangle(task: Task, settings: BaselineSettings, prior: MakePrior) -> FlowFit:
    training, held_out = map(_conditions(task, settings).labelled, (task.training, task.held_out))
    task = replace(task, training=training, held_out=held_out)
    codec = settings.codec or usual_compression(task, settings.latents)
    if codec == "vae":
        return fit_vae(task, settings, prior, settings.octaves)
    return fit_flow(task, settings, prior, fit_autoencoder(task, settings, settings.octaves, codec))


def _among_kept(
    found: FlowFit, chances: Float[np.ndarray, "code input"], conditions: int
) -> Float[np.ndarray, "latent source"]:
    sources = np.flatnonzero(np.r_[found.kept, np.ones(conditions)])
    return chances[found.kept][:, sources]


_require_auxiliary = partial(_require_conditions, "iVAE needs an auxiliary variable")
_require_regimes = partial(_require_conditions, "LEAP needs regimes that change the noise")
_MECHANISMS = _fit_mechanisms, fit_other_environments

IVAE = Recipe(BaselineSettings, (_require_auxiliary, _train_ivae, *_MECHANISMS), adapt)
LEAP = Recipe(LeapSettings, (_require_regimes, _train_leap, _prune_edges, *_MECHANISMS), adapt)
DMS = Recipe(DmsSettings, (_train_dms, _read_masks, *_MECHANISMS), adapt)
