"""Variational Causal Dynamics (Lei, Schölkopf and Posner, 2023)."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from whyworld.data.windows import Series
from whyworld.methods.recipe import Recipe
from whyworld.methods.stages import FitState
from whyworld.methods.vcd.adaptation import adapt
from whyworld.methods.vcd.images import pretrain_codec, train_jointly
from whyworld.methods.vcd.settings import VCDSettings
from whyworld.methods.vcd.shared import first_codec, least_variance, maximise_elbo
from whyworld.models.codecs.variational import VariationalCodec
from whyworld.models.priors.recurrent_causal import CausalPrior
from whyworld.models.world_model import WorldModel
from whyworld.training.loop import rates

# A gate that moves too slowly never shuts, so the gates' pace follows the budget.
_GATE_TRAVEL = 100.0
# In a brief fit that pace would let a few noisy steps shut a gate. At this one it takes 60.
_FASTEST_GATE_RATE = 0.1
# The authors' targets start on. At even odds, the shared mechanisms learn from every environment.
_PUBLISHED_TARGET_LOGIT = 5.0
# A latent whose mean varies by less than this share of its noise's variance carries nothing.
_LEAST_SIGNAL = 0.1
_FRAMES_TO_JUDGE = 20_000


class _Phase(NamedTuple):
    """A phase is a share of the steps, with the paces of its gates as multiples of `gate_rate`."""

    label: str
    share: float
    edges: float
    targets: float
    falls: bool = True
    """Whether the rate falls during the phase."""
    is_late: bool = False
    """Whether the weights' rate starts where the phase before left it."""


# A gate that shuts before its mechanism has learned to use it rarely opens again. So the edges
# wait for the shared mechanisms, and the targets for the local ones. A target's gain is smaller
# than the jitter of the weights at the full rate, so the targets are settled last.
# The shares are round guesses and were not searched. Most goes to the phase with most to learn.
_POOLED = (
    _Phase("Fitting the mechanisms", 0.15, 0.0, 0.0, falls=False),
    _Phase("Fitting the graph", 0.15, 1.0, 0.0, falls=False),
)
_APART = (
    _Phase("Fitting the environments", 0.6, 1.0, 0.0),
    _Phase("Fitting the targets", 0.1, 1.0, 4.0, is_late=True),
)
_AT_ONCE = (_Phase("Fitting", 1.0, 1.0, 1.0),)


def _initialise(state: FitState[None], settings: VCDSettings) -> FitState[WorldModel]:
    """Create the codec, and a GRU for each variable behind a gate for each edge."""
    task = state.task
    codec_key, prior_key = jax.random.split(jax.random.key(task.seed))
    codec, latents = first_codec(task, settings, key=codec_key)
    actions = task.training[0].actions.shape[1]
    prior = CausalPrior.create(
        latents, actions, settings.hidden, least_variance(task), key=prior_key
    )
    return state.then(WorldModel(codec, prior))


def _train_pooled(state: FitState[WorldModel], settings: VCDSettings) -> FitState[WorldModel]:
    """Learn the codec, the shared mechanisms and the graph as if there were one environment."""
    if not settings.staged:
        return state
    pooled = [episode._replace(environment=0) for episode in state.task.training]
    return state.then(_descend(state, pooled, settings, _POOLED))


def _train_apart(state: FitState[WorldModel], settings: VCDSettings) -> FitState[WorldModel]:
    """Give each other environment a copy of the mechanisms, and learn all together (Eq. 30)."""
    task, prior = state.task, cast(CausalPrior, state.learned.prior)
    logit, phases = (0.0, _APART) if settings.staged else (_PUBLISHED_TARGET_LOGIT, _AT_ONCE)
    for _ in range(1, task.environments):
        prior = prior.extended(prior.shared, jnp.full(prior.latents, logit, jnp.float32))
    state = state.then(WorldModel(state.learned.codec, prior))
    return state.then(_descend(state, task.training, settings, phases))


def _descend(
    state: FitState[WorldModel],
    series: Sequence[Series],
    settings: VCDSettings,
    phases: Sequence[_Phase],
) -> WorldModel:
    """Return the model after these phases of maximising Eq. 30."""
    task, model = state.task, state.learned
    whole = settings.fit_budget(task)
    gate_rate = settings.gate_rate or min(_GATE_TRAVEL / whole.steps, _FASTEST_GATE_RATE)
    for number, phase in enumerate(phases):
        budget = whole._replace(
            steps=math.ceil(phase.share * whole.steps),
            final_rate=whole.final_rate if phase.falls else 1,
        )
        pace = gate_rate / budget.rate
        gates = [(lambda m: m.prior.edge_logits, phase.edges * pace)]
        if cast(CausalPrior, model.prior).local:
            gates.append((lambda m: m.prior.target_logits, phase.targets * pace))
        model = maximise_elbo(
            model,
            series,
            settings,
            budget,
            label=phase.label,
            seed=task.seed + number,
            multiples=rates(model, *gates, rest=whole.final_rate if phase.is_late else 1.0),
            edge_penalty=settings.edge_penalty,
            target_penalty=settings.target_penalty,
        )
    return model


def _drop_spare_latents(state: FitState[WorldModel], settings: VCDSettings) -> FitState[WorldModel]:
    """Drop the latents that have collapsed, each of which costs as much time as a live one."""
    codec, prior = state.learned.codec, cast(CausalPrior, state.learned.prior)
    if not settings.staged or not isinstance(codec, VariationalCodec) or codec.linear is not None:
        return state
    frames = np.concatenate([episode.values for episode in state.task.training])
    frames = frames[np.isfinite(frames).all(axis=1)]
    mean, variance = codec.encode(jnp.asarray(frames[:: 1 + len(frames) // _FRAMES_TO_JUDGE]))
    signal = np.var(mean, axis=0) / np.mean(variance, axis=0)
    kept = np.flatnonzero(signal >= min(_LEAST_SIGNAL, signal.max()))
    return state.then(WorldModel(codec.restricted(kept), prior.restricted(kept)))


_FITTING = _initialise, _train_pooled, _drop_spare_latents, _train_apart, _drop_spare_latents
VCD = Recipe(VCDSettings, _FITTING, adapt, fit_images=(pretrain_codec, *_FITTING, train_jointly))
