"""BISCUIT (Lippe et al., 2023): as one variational autoencoder, or as a flow on a frozen one."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from jaxtyping import PRNGKeyArray
from pydantic import Field

from whyworld.core.errors import DataError
from whyworld.methods.biscuit.disentangling import Disentangled
from whyworld.methods.biscuit.flows import (
    FLOW_STEPS,
    Compression,
    FlowFit,
    FlowSettings,
    MakePrior,
    ReconstructionSettings,
    end_to_end,
    on_codes,
    on_columns,
)
from whyworld.methods.biscuit.relaxation import Relaxation, RelaxedPrior
from whyworld.methods.biscuit.shared import InteractionSettings, adapt, conclude, flow_codec
from whyworld.methods.recipe import Recipe, Task
from whyworld.models.codecs.codec import IdentityCodec
from whyworld.models.world_model import WorldModel


class BiscuitSettings(FlowSettings, InteractionSettings):
    relaxation: Relaxation = Field(default="tanh", description="of the binary interactions")
    logit_penalty: float = Field(
        default=5e-4, ge=0, description="the weight that makes untouched the default"
    )
    sees_state: bool = Field(default=False, description="whether a touch may depend on the state")


class VariationalSettings(ReconstructionSettings, BiscuitSettings):
    pass


class FrozenSettings(BiscuitSettings):
    codec: Compression = Field(
        default="autoencoder", description="none: the observations are codes already"
    )


def _vae(task: Task, settings: VariationalSettings, prior: MakePrior) -> FlowFit:
    return end_to_end(task, settings, prior, settings.octaves)


def _nf(task: Task, settings: FrozenSettings, prior: MakePrior) -> FlowFit:
    return on_codes(task, settings, prior, settings.octaves, settings.codec)


def _fit(
    disentangle: Callable[[Task, Any, MakePrior], FlowFit], task: Task, settings: BiscuitSettings
) -> WorldModel:
    def prior(latents: int, key: PRNGKeyArray) -> RelaxedPrior:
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

    if task.variables == "latent" and not settings.sees_state:
        _require_actions(task)
    found = (disentangle if task.variables == "latent" else on_columns)(task, settings, prior)
    codec, gates = IdentityCodec(), cast(RelaxedPrior, found.model.prior).log_odds()
    if found.autoencoder is not None:
        untangled = Disentangled(found.model.flow, gates)
        codec, gates = flow_codec(found.autoencoder, found.codes, untangled, found.kept)
    return conclude(task, settings, codec, gates, FLOW_STEPS)


def _require_actions(task: Task) -> None:
    if not np.ptp(np.concatenate([one.actions for one in task.training]), axis=0).any():
        raise DataError(
            "BISCUIT tells variables apart by the actions that touch them, and the data has no "
            "action that varies. Name the actions with --actions, put `actions` in the arrays, "
            "or use the default method."
        )


BISCUIT_VAE = Recipe(VariationalSettings, partial(_fit, _vae), adapt)
BISCUIT_NF = Recipe(FrozenSettings, partial(_fit, _nf), adapt)
