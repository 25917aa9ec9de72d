"""The baselines of VCD's Section 5, after the recurrent state-space model (Hafner et al., 2018).

RSSM has one transition for all environments. MultiRSSM has one for each, over a shared codec.
"""

from functools import partial
from typing import cast

import jax
import numpy as np
from jaxtyping import Bool

from whyworld.methods.recipe import Recipe
from whyworld.methods.stages import FitState, Task
from whyworld.methods.vcd.images import pretrain_codec, train_jointly
from whyworld.methods.vcd.settings import PublishedSettings
from whyworld.methods.vcd.shared import first_codec, least_variance, maximise_elbo, newest
from whyworld.models.priors.recurrent_dense import DensePrior
from whyworld.models.priors.recurrent_prior import Transition
from whyworld.models.world_model import WorldModel
from whyworld.training.loop import rates


def _initialise(
    state: FitState[None], settings: PublishedSettings, *, shared: bool
) -> FitState[WorldModel]:
    """Create the codec, and one transition that is `shared` or one for each environment."""
    task = state.task
    codec_key, prior_key = jax.random.split(jax.random.key(task.seed))
    codec, latents = first_codec(task, settings, key=codec_key)
    inputs = latents + task.training[0].actions.shape[1]
    transitions = tuple(
        Transition.create(inputs, latents, settings.hidden, least_variance(task), key=key)
        for key in jax.random.split(prior_key, 1 if shared else task.environments)
    )
    return state.then(WorldModel(codec, DensePrior.create(transitions, task.environments)))


def _train(state: FitState[WorldModel], settings: PublishedSettings) -> FitState[WorldModel]:
    """Learn the codec and the transitions together (VCD, Eq. 22)."""
    task, budget = state.task, settings.fit_budget(state.task)
    return state.then(
        maximise_elbo(
            state.learned, task.training, settings, budget, label="Fitting", seed=task.seed
        )
    )


def adapt(
    model: WorldModel,
    task: Task,
    settings: PublishedSettings,
    changed: Bool[np.ndarray, " latent"],
    *,
    shared: bool,
) -> WorldModel:
    """Learn a whole transition, whatever `changed`: RSSM from its trained one, MultiRSSM afresh."""
    prior = cast(DensePrior, model.prior)
    transition = prior.transitions[0]
    if not shared:
        inputs, hidden = transition.gru.inputs, transition.gru.hidden
        transition = Transition.create(
            inputs, prior.latents, hidden, transition.least_variance, key=jax.random.key(task.seed)
        )
    alone = WorldModel(model.codec, DensePrior.create((transition,), task.environments))
    alone = maximise_elbo(
        alone,
        newest(task),
        settings,
        settings.adapt_budget(task.effort),
        label="Adapting",
        seed=task.seed,
        multiples=rates(alone, (lambda m: m.prior, 1.0)),
    )
    return WorldModel(model.codec, prior.extended(cast(DensePrior, alone.prior).transitions[0]))


def _recipe(*, shared: bool) -> Recipe:
    stages = partial(_initialise, shared=shared), _train
    on_images = pretrain_codec, *stages, train_jointly
    return Recipe(PublishedSettings, stages, partial(adapt, shared=shared), fit_images=on_images)


RSSM, MULTI_RSSM = _recipe(shared=True), _recipe(shared=False)
