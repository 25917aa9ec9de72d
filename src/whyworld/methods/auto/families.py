"""The stages that find latent variables, and choose between dynamics and interactions."""

from functools import partial

import jax
import numpy as np
from scipy.linalg import null_space

from whyworld.core.errors import SettingError
from whyworld.core.progress import note
from whyworld.methods.auto.dynamics import fit_dynamics
from whyworld.methods.auto.settings import AutoSettings
from whyworld.methods.auto.unmixing import find_variables
from whyworld.methods.biscuit.contrastive import fit_contrastive_encoder
from whyworld.methods.biscuit.disentangling import disentangle
from whyworld.methods.biscuit.screening import switching_gain
from whyworld.methods.biscuit.shared import (
    CODEC_WIDTH,
    CONTRASTIVE_STEPS,
    Codes,
    InteractionFit,
    as_components,
    budget,
    fit_other_environments,
    learn_graph,
)
from whyworld.methods.stages import FitState, Task, run_stages
from whyworld.models.codecs.autoencoder import FlowCodec
from whyworld.models.codecs.codec import AbstractCodec, IdentityCodec
from whyworld.models.inference import encode_with
from whyworld.models.nn.flows import Flow
from whyworld.models.world_model import WorldModel
from whyworld.training.components import fit_decoder
from whyworld.training.pairs import PairSplit, affine

_DECODER_STEPS = 2000
_FLOW_STEPS, _FLOW_BLOCKS = 4000, 4
# A contrastive network's codes are nearly a linear mixture, which leaves a flow little to do.
_SHORT_FLOW_STEPS, _SHORT_FLOW_BLOCKS = 1600, 1


def choose_family(state: FitState[None], settings: AutoSettings) -> FitState[WorldModel]:
    """Find the variables, and fit either smooth dynamics or interactions to them."""
    task, interactions = state.task, (_disentangle, learn_graph, fit_other_environments)
    if task.variables == "columns":
        if settings.family != "interactions":
            return fit_dynamics(state.then(IdentityCodec()), settings)
        if task.knowledge is not None:
            raise SettingError("family=interactions takes no --require or --forbid. Leave one out.")
        return run_stages(interactions, state.then(Codes.of_columns(task)), settings)
    if task.images:
        # Pixels are too far from a linear mixture to be judged before they are encoded.
        encoded = _learn_codes(state, settings)
        switches = _calls_for_interactions(task, settings, encoded.learned.pairs)
        return run_stages(
            interactions if switches else (_unmix_codes, fit_dynamics), encoded, settings
        )
    if _calls_for_interactions(task, settings, None):
        return run_stages((_learn_codes, *interactions), state, settings)
    return run_stages((_unmix_columns, fit_dynamics), state, settings)


def _calls_for_interactions(task: Task, settings: AutoSettings, codes: PairSplit | None) -> bool:
    if settings.family is not None:
        return settings.family == "interactions"
    gain = 0.0
    if task.training[0].actions.shape[1]:
        gain = switching_gain(codes or PairSplit.of(task.training, task.held_out), task.seed)
    if gain:
        note(
            "The actions switch laws on and off: a law for each kind of action explains the next "
            f"frame better than a smooth effect, by {gain:.0%} of a variable's variance. "
            "So the model learns which variables each action touches, as BISCUIT does."
        )
    elif task.images:
        note("No action switches a law, so the model learns smooth dynamics of the images' codes.")
    return bool(gain)


def _learn_codes(state: FitState[None], settings: AutoSettings) -> FitState[Codes]:
    """Train a contrastive encoder (InfoNCE), and then a decoder for its codes."""
    task = state.task
    components, sample = as_components(task)
    steps = partial(budget, task, settings, sample, main=_SHORT_FLOW_STEPS)
    encoder = fit_contrastive_encoder(
        sample,
        latents=settings.latents,
        width=CODEC_WIDTH,
        octaves=settings.octaves,
        steps=steps(CONTRASTIVE_STEPS),
        seed=task.seed,
    )
    decoder = fit_decoder(encoder, sample, CODEC_WIDTH, steps(_DECODER_STEPS), task.seed)
    return state.then(Codes(components.around(encoder, decoder), sample.through(encoder)))


def _disentangle(state: FitState[Codes], settings: AutoSettings) -> FitState[InteractionFit]:
    """Train a flow and the interaction networks by exact maximum likelihood."""
    task, codes, is_linear = state.task, state.learned, False
    if codes.autoencoder is None:
        blocks, usual = 0, _FLOW_STEPS
    elif codes.autoencoder.encoder.network is None:
        blocks, usual = _FLOW_BLOCKS, _FLOW_STEPS
    else:
        blocks, usual, is_linear = _SHORT_FLOW_BLOCKS, _SHORT_FLOW_STEPS, True
    steps = budget(task, settings, codes.pairs, usual, usual)
    found = disentangle(
        codes.pairs,
        blocks=blocks,
        is_linear=is_linear,
        octaves=settings.octaves,
        steps=steps,
        seed=task.seed,
    )
    return state.then(InteractionFit.of(codes, found, usual))


def _unmix_columns(state: FitState[None], settings: AutoSettings) -> FitState[AbstractCodec]:
    """Unmix the columns by independent component analysis of their innovations."""
    return state.then(find_variables(state.task.training, state.task.seed))


def _unmix_codes(state: FitState[Codes], settings: AutoSettings) -> FitState[AbstractCodec]:
    """Unmix the codes as columns would be, and append that to the encoder as a linear flow."""
    task, autoencoder = state.task, state.learned.autoencoder
    assert autoencoder is not None
    size = len(autoencoder.encoder.line.bias)
    flow = Flow.create(size, 1, key=jax.random.key(0), bends=False, units=1)
    codes = encode_with(FlowCodec(autoencoder, flow, size), task.training)
    unmixing = np.asarray(find_variables(codes, task.seed).unmixing)
    flow = flow.then(affine(np.hstack([unmixing, null_space(unmixing.T)]), np.zeros(size)))
    return state.then(FlowCodec(autoencoder, flow, unmixing.shape[1]))
