"""The default method, which chooses its codec and its family of prior from the data.

Actions either push the variables (`dynamics`, after VCD), or switch their laws (after BISCUIT).
"""

from functools import partial

import jax
import numpy as np
from jaxtyping import Bool
from scipy.linalg import null_space

from whyworld.core.errors import SettingError
from whyworld.core.progress import note
from whyworld.methods.auto.dynamics import fit_dynamics, repair_dynamics
from whyworld.methods.auto.objects.scene import find_objects
from whyworld.methods.auto.settings import AutoSettings
from whyworld.methods.auto.things.recipe import THINGS, FoundThings, insist_on_things, try_things
from whyworld.methods.auto.things.screening import keeps_moving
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
from whyworld.methods.biscuit.shared import adapt as adapt_interactions
from whyworld.methods.images import project_images, with_image_codec
from whyworld.methods.recipe import Recipe
from whyworld.methods.stages import FitState, Task, run_stages
from whyworld.models.codecs.autoencoder import FlowCodec
from whyworld.models.codecs.codec import AbstractCodec, IdentityCodec
from whyworld.models.inference import encode_with
from whyworld.models.nn.flows import Flow
from whyworld.models.priors.interactions import InteractionPrior
from whyworld.models.world_model import WorldModel
from whyworld.training.components import fit_decoder
from whyworld.training.pairs import PairSplit, affine

_DECODER_STEPS = 2000
_FLOW_STEPS, _FLOW_BLOCKS = 4000, 4
# A contrastive network's codes are nearly a linear mixture, which leaves a flow little to do.
_SHORT_FLOW_STEPS, _SHORT_FLOW_BLOCKS = 1600, 1
_ENOUGH_EXPLAINED = 0.6


def _choose_image_codec(state: FitState[None], settings: AutoSettings) -> FitState[WorldModel]:
    """Fit on the places of moving objects, the states of things, or principal components."""
    task, objects, share = state.task, None, 0.0
    if settings.lens in (None, "objects"):
        objects, share = find_objects(task.frames, task.seed) or (None, 0.0)
    if not settings.lens and share <= _ENOUGH_EXPLAINED:
        objects = None
    # Lamps and doors have colours of their own too, and may pass for objects that hardly move.
    is_moving = objects is not None and keeps_moving(objects, task.video)
    if not is_moving and (things := _find_things(task, settings)):
        return run_stages(THINGS, state.then(things), settings)
    if objects is not None:
        note(
            f"Moving objects account for {share:.0%} of what changes in the picture. There are "
            f"{len(objects.sprites)}, and their places, in pixels, are the variables."
        )
        return _choose_family(with_image_codec(state, objects, "columns"), settings)
    if settings.lens == "objects":
        raise SettingError(
            "No object of its own colour moves before a still background. Leave out lens=objects."
        )
    if settings.lens is None:
        note("Moving objects do not account for the picture, so its variables are learned.")
    return run_stages((project_images, _choose_family), state, settings)


def _find_things(task: Task, settings: AutoSettings) -> FoundThings | None:
    if settings.lens == "things":
        if settings.family == "dynamics":
            raise SettingError("lens=things learns what actions touch. Leave out family=dynamics.")
        return insist_on_things(task, settings)
    # These settings ask for smooth dynamics.
    dynamics = settings.family == "dynamics" or settings.clock or settings.horizon
    return None if settings.lens or dynamics else try_things(task, settings)


def _choose_family(state: FitState[None], settings: AutoSettings) -> FitState[WorldModel]:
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
    task, codes = state.task, state.learned
    if codes.autoencoder is None:
        blocks, usual = 0, _FLOW_STEPS
    elif codes.autoencoder.encoder.network is None:
        blocks, usual = _FLOW_BLOCKS, _FLOW_STEPS
    else:
        blocks, usual = _SHORT_FLOW_BLOCKS, _SHORT_FLOW_STEPS
    steps = budget(task, settings, codes.pairs, usual, usual)
    found = disentangle(
        codes.pairs, blocks=blocks, octaves=settings.octaves, steps=steps, seed=task.seed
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


def _adapt(
    model: WorldModel, task: Task, settings: AutoSettings, changed: Bool[np.ndarray, " latent"]
) -> WorldModel:
    if isinstance(model.prior, InteractionPrior):
        return adapt_interactions(model, task, settings, changed)
    return repair_dynamics(model, task, changed)


AUTO = Recipe(
    AutoSettings,
    (_choose_family,),
    _adapt,
    fit_images=(_choose_image_codec,),
    takes_knowledge=True,
    takes_angles=lambda settings: settings.family != "interactions",
)
