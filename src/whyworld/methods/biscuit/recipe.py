"""BISCUIT (Lippe et al., 2023): as one variational autoencoder, or as a flow on a frozen one."""

from functools import partial
from typing import cast

from jaxtyping import PRNGKeyArray
from pydantic import Field

from whyworld.core.errors import DataError
from whyworld.methods.biscuit.disentangling import Disentangled
from whyworld.methods.biscuit.flows import (
    FLOW_STEPS,
    Compression,
    FlowFit,
    FlowSettings,
    ReconstructionSettings,
    fit_autoencoder,
    fit_flow,
    fit_vae,
)
from whyworld.methods.biscuit.relaxation import Relaxation, RelaxedPrior
from whyworld.methods.biscuit.settings import InteractionSettings
from whyworld.methods.biscuit.shared import (
    Codes,
    InteractionFit,
    adapt,
    fit_other_environments,
    has_varying_actions,
    learn_graph,
)
from whyworld.methods.recipe import Recipe
from whyworld.methods.stages import FitState, Task, if_latent


class BiscuitSettings(FlowSettings, InteractionSettings):
    """These are the settings that both forms of BISCUIT share."""

    relaxation: Relaxation = Field(default="tanh", description="of the binary interactions")
    logit_penalty: float = Field(
        default=5e-4, ge=0, description="the weight that makes untouched the default"
    )
    sees_state: bool = Field(default=False, description="whether a touch may depend on the state")


class VariationalSettings(ReconstructionSettings, BiscuitSettings):
    """These are the settings of BISCUIT as one variational autoencoder."""


class FrozenSettings(BiscuitSettings):
    """These are the settings of BISCUIT as a flow on a frozen autoencoder."""

    codec: Compression = Field(
        default="autoencoder", description="none: the observations are codes already"
    )


def _require_actions(state: FitState[None], settings: BiscuitSettings) -> FitState[None]:
    if not settings.sees_state and not has_varying_actions(state.task):
        raise DataError(
            "BISCUIT tells variables apart by the actions that touch them, and the data has no "
            "action that varies. Name the actions with --actions, put `actions` in the arrays, "
            "or use the default method."
        )
    return state


def _train_vae(state: FitState[None], settings: VariationalSettings) -> FitState[FlowFit]:
    """Train the encoder, the decoder and the interaction prior together, on the ELBO."""
    prior = partial(_prior, state.task, settings)
    return state.then(fit_vae(state.task, settings, prior, settings.octaves))


def _train_autoencoder(state: FitState[None], settings: FrozenSettings) -> FitState[Codes]:
    """Train an autoencoder with no prior, and freeze it."""
    return state.then(fit_autoencoder(state.task, settings, settings.octaves, settings.codec))


def _train_flow(state: FitState[Codes], settings: FrozenSettings) -> FitState[FlowFit]:
    """Train a normalising flow from the codes to the variables, with the interaction prior."""
    prior = partial(_prior, state.task, settings)
    return state.then(fit_flow(state.task, settings, prior, state.learned))


def _select_variables(
    state: FitState[FlowFit], settings: BiscuitSettings
) -> FitState[InteractionFit]:
    """Drop the spare latents, and keep of the relaxed prior only its interaction networks."""
    codes, model, kept = state.learned
    found = Disentangled(model.flow, cast(RelaxedPrior, model.prior).log_odds())
    return state.then(InteractionFit.of(codes, found, FLOW_STEPS, kept))


def _prior(task: Task, settings: BiscuitSettings, latents: int, key: PRNGKeyArray) -> RelaxedPrior:
    return RelaxedPrior.create(
        latents,
        task.training[0].actions.shape[1],
        settings.hidden,
        relaxation=settings.relaxation,
        octaves=settings.octaves,
        penalty=settings.logit_penalty,
        sees_state=settings.sees_state,
        key=key,
    )


_GRAPH = _select_variables, learn_graph, fit_other_environments
BISCUIT_VAE = Recipe(VariationalSettings, (if_latent(_require_actions), _train_vae, *_GRAPH), adapt)
BISCUIT_NF = Recipe(
    FrozenSettings, (if_latent(_require_actions), _train_autoencoder, _train_flow, *_GRAPH), adapt
)
