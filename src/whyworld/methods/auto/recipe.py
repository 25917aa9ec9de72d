"""Our own recipes for VCD's model and BISCUIT's, in stages that are as simple as can be."""

import sys
from dataclasses import replace
from functools import partial
from typing import Literal, cast

import jax
import numpy as np
from jaxtyping import Bool
from pydantic import Field
from scipy.linalg import null_space

from whyworld.core.errors import SettingError
from whyworld.core.knowledge import Knowledge
from whyworld.core.progress import note
from whyworld.core.settings import Effort
from whyworld.core.threads import small_matrices
from whyworld.methods.auto.discovery.clock import choose_clock
from whyworld.methods.auto.discovery.contacts import find_contacts, with_push_sources
from whyworld.methods.auto.discovery.structure import SearchOptions, discover
from whyworld.methods.auto.mechanisms.assembly import assemble
from whyworld.methods.auto.mechanisms.diagnostic import fit_diagnostic_prior
from whyworld.methods.auto.mechanisms.predictive_scale import fit_predictive_scales
from whyworld.methods.auto.mechanisms.repair import repair
from whyworld.methods.auto.mechanisms.rollouts import tune_on_rollouts
from whyworld.methods.auto.mechanisms.switching_gain import with_rules
from whyworld.methods.auto.objects.scene import find_objects
from whyworld.methods.auto.things.recipe import insist_on_things, try_things
from whyworld.methods.auto.things.screening import keeps_moving
from whyworld.methods.auto.twins import without_twin_edges
from whyworld.methods.auto.unmixing import find_variables
from whyworld.methods.biscuit.contrastive import fit_contrastive_encoder
from whyworld.methods.biscuit.disentangling import disentangle
from whyworld.methods.biscuit.screening import switching_gain
from whyworld.methods.biscuit.shared import (
    CODEC_WIDTH,
    CONTRASTIVE_STEPS,
    InteractionSettings,
    as_components,
    budget,
    conclude,
    flow_codec,
)
from whyworld.methods.biscuit.shared import adapt as adapt_interactions
from whyworld.methods.recipe import ImageFit, Recipe, Task, Video, by_components
from whyworld.models.codecs.autoencoder import Autoencoder, FlowCodec
from whyworld.models.codecs.codec import AbstractCodec, IdentityCodec
from whyworld.models.inference import encode, encode_with
from whyworld.models.nn.flows import Flow
from whyworld.models.priors.contact import Contact, ContactPrior, with_pushes
from whyworld.models.priors.interactions import InteractionPrior
from whyworld.models.priors.prior import AbstractPrior
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.world_model import WorldModel
from whyworld.training.components import fit_decoder
from whyworld.training.loop import Budget
from whyworld.training.pairs import PairSplit, affine

_GATE_STEPS: dict[Effort, int] = {"quick": 2000, "normal": 4000, "thorough": 16_000}
_STEPS: dict[Effort, int] = {"quick": 500, "normal": 2500, "thorough": 15_000}
_LARGE_SAMPLE = 1000
_FULL_BUDGET_SAMPLE = 5000
_FULL_BUDGET_LATENTS = 8
_DECODER_STEPS = 2000
_FLOW_STEPS = 4000
_FLOW_BLOCKS = 4
# A learned chart is nearly a straight mixture of the variables, which leaves a flow little to do.
_CHARTED_FLOW_STEPS = 1600
_CHARTED_FLOW_BLOCKS = 1
_ENOUGH_EXPLAINED = 0.6
_MOST_TURN = 0.2


class AutoSettings(InteractionSettings):
    family: Literal["dynamics", "interactions"] | None = Field(
        default=None, description="actions push the variables, or switch their laws; else chosen"
    )
    lens: Literal["objects", "things", "components"] | None = Field(
        default=None,
        description="images as moving objects, things to touch, or components; else chosen",
    )
    clock: int | None = Field(default=None, ge=1, description="frames per step; else chosen")
    change_penalty: float = Field(
        default=0.03, ge=0, description="nats per step that a change must gain"
    )
    contacts: bool = Field(
        default=True, description="look for edges that act only while two bodies touch"
    )
    gate_steps: int | None = Field(
        default=None, ge=0, description="of testing curved mechanisms; else set by the effort"
    )
    horizon: int | None = Field(
        default=None, ge=1, le=256, description="steps in each training forecast; else chosen"
    )
    hidden: int | None = Field(
        default=None, ge=1, le=1024, description="units in each layer of a mechanism; else chosen"
    )


def see(footage: Video, settings: AutoSettings) -> ImageFit:
    found = None
    if settings.lens in (None, "objects"):
        found = find_objects(footage.frames, footage.seed)
    if found is not None and not settings.lens and found[1] <= _ENOUGH_EXPLAINED:
        found = None
    # Lamps and doors have colours of their own too, and may pass for objects that hardly move.
    if not (found and keeps_moving(found[0], footage.episodes)) and (
        sight := _as_things(footage, settings)
    ):
        return sight
    if found is not None:
        objects, share = found
        note(
            f"Moving objects account for {share:.0%} of what changes in the picture. There are "
            f"{len(objects.sprites)}, and their places, in pixels, are the variables."
        )
        return ImageFit(objects, "columns")
    if settings.lens == "objects":
        raise SettingError(
            "No object of its own colour moves before a still background. Leave out lens=objects."
        )
    if settings.lens is None:
        note("Moving objects do not account for the picture, so its variables are learned.")
    return by_components(footage, settings)


def _as_things(footage: Video, settings: AutoSettings) -> ImageFit | None:
    if settings.lens == "things":
        if settings.family == "dynamics":
            raise SettingError("lens=things learns what actions touch. Leave out family=dynamics.")
        return insist_on_things(footage, settings)
    # These settings ask for smooth dynamics.
    dynamics = settings.family == "dynamics" or settings.clock or settings.horizon
    return None if settings.lens or dynamics else try_things(footage, settings)


def fit(task: Task, settings: AutoSettings) -> WorldModel:
    shared = {"octaves": settings.octaves, "seed": task.seed}
    if task.variables == "columns":
        if settings.family != "interactions":
            return _dynamics(task, settings, IdentityCodec())
        if task.knowledge is not None:
            raise SettingError("family=interactions takes no --require or --forbid. Leave one out.")
        columns = PairSplit.of(task.training, task.held_out)
        steps = budget(task, settings, columns, _FLOW_STEPS, _FLOW_STEPS)
        gates = disentangle(columns, blocks=0, steps=steps, **shared).gates
        return conclude(task, settings, IdentityCodec(), gates, _FLOW_STEPS)
    if not task.images and not _calls_for_interactions(task, settings, None):
        return _dynamics(task, settings, find_variables(task.training, task.seed))

    components, sample = as_components(task)
    steps = partial(budget, task, settings, sample, main=_CHARTED_FLOW_STEPS)
    encoder = fit_contrastive_encoder(
        sample,
        latents=settings.latents,
        width=CODEC_WIDTH,
        steps=steps(CONTRASTIVE_STEPS),
        **shared,
    )
    decoder = fit_decoder(encoder, sample, CODEC_WIDTH, steps(_DECODER_STEPS), task.seed)
    autoencoder, codes = components.around(encoder, decoder), sample.through(encoder)
    if task.images and not _calls_for_interactions(task, settings, codes):
        return _dynamics(task, settings, _unmixed(task, autoencoder))
    charted = _CHARTED_FLOW_BLOCKS, _CHARTED_FLOW_STEPS
    blocks, main = (_FLOW_BLOCKS, _FLOW_STEPS) if encoder.network is None else charted
    found = disentangle(codes, blocks=blocks, steps=steps(main, main=main), **shared)
    return conclude(task, settings, *flow_codec(autoencoder, codes, found), main)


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


def _unmixed(task: Task, autoencoder: Autoencoder) -> FlowCodec:
    size = len(autoencoder.encoder.line.bias)
    flow = Flow.create(size, 1, key=jax.random.key(0), bends=False, units=1)
    codes = encode_with(FlowCodec(autoencoder, flow, size), task.training)
    unmixing = np.asarray(find_variables(codes, task.seed).unmixing)
    whole = np.hstack([unmixing, null_space(unmixing.T)])
    return FlowCodec(autoencoder, flow.then(affine(whole, np.zeros(size))), unmixing.shape[1])


@small_matrices()
def _dynamics(task: Task, settings: AutoSettings, codec: AbstractCodec) -> WorldModel:
    named = task.variables == "columns"
    training, held_out = encode_with(codec, task.training), encode_with(codec, task.held_out)

    clock = settings.clock or min(choose_clock(training), _longest_clock(task))
    if clock > 1:
        note(f"The model takes {clock} frames as one step. You still get every frame.")
    sources = training[0].values.shape[1] + training[0].actions.shape[1]
    knowledge, contacts = task.knowledge or Knowledge.none(sources), None
    knowledge = without_twin_edges([*training, *held_out], knowledge, clock)
    if settings.contacts:
        contacts = find_contacts(
            training,
            held_out,
            knowledge,
            clock=clock,
            penalty=settings.edge_penalty,
            seed=task.seed,
        )
    if contacts is not None:
        note(f"Some variables act on each other only in contact. Contacts: {len(contacts.pace)}.")
    training, held_out = (with_pushes(contacts, part, clock) for part in (training, held_out))
    everything = [*training, *held_out]
    search = SearchOptions(
        settings.edge_penalty,
        settings.change_penalty,
        with_push_sources(knowledge, contacts),
        gate_steps=_GATE_STEPS[task.effort] if settings.gate_steps is None else settings.gate_steps,
        seed=task.seed,
        periods=task.periods,
    )
    scaling = task.scaling if named else None
    discovery = discover(training, held_out, search, clock=clock, scaling=scaling)
    size = sum(len(one.values) for one in training) // clock
    # Short equations cannot overfit a large sample, so there the held-out part may help too.
    sample = everything if size >= _LARGE_SAMPLE else training
    prior = assemble(discovery, sample, clock=clock, width=settings.hidden, seed=task.seed)
    labelled = task.labelled if named else ()

    def with_kinds(prior: SparsePrior) -> SparsePrior:
        return with_rules(
            _turning(prior, task), everything, labelled, search.knowledge, clock=clock
        )

    prior = with_kinds(prior)
    steps = settings.steps
    if steps is None:
        share = min(1, max(size / _FULL_BUDGET_SAMPLE, 0.05), _FULL_BUDGET_LATENTS / prior.latents)
        steps = round(share * _STEPS[task.effort])
    prior = tune_on_rollouts(
        prior,
        training,
        held_out,
        clock=clock,
        horizon=settings.horizon,
        budget=Budget(steps, 3e-3, 0.02),
        seed=task.seed,
    )
    judging = Budget(search.gate_steps, 1e-2, 0.02, "soap")
    diagnostic_prior = fit_diagnostic_prior(
        discovery, training, clock=clock, width=settings.hidden, budget=judging, seed=task.seed
    )
    prior = _touching(fit_predictive_scales(prior, everything, clock=clock), contacts)
    diagnostic_prior = diagnostic_prior and _touching(with_kinds(diagnostic_prior), contacts)
    return WorldModel(codec, prior, clock, diagnostic_prior=diagnostic_prior)


def _longest_clock(task: Task) -> int:
    """In one step, an angle must stay well short of half a turn, or its way is unclear."""
    if task.periods is None:
        return sys.maxsize
    angles = task.periods > 0
    moves = np.concatenate([np.diff(one.values[:, angles], axis=0) for one in task.training])
    fastest = np.nanquantile(np.abs(moves) / task.periods[angles], 0.99, axis=0).max()
    return max(int(_MOST_TURN / (fastest + 1e-9)), 1)


def _turning(prior: SparsePrior, task: Task) -> SparsePrior:
    if task.periods is None:
        return prior
    periods = np.pad(task.periods, (0, prior.edges.shape[1] - prior.latents))
    return replace(prior, periods=jax.numpy.asarray(periods))


def _touching(prior: SparsePrior, contacts: Contact | None) -> AbstractPrior:
    return prior if contacts is None else ContactPrior(prior, contacts)


def adapt(
    model: WorldModel, task: Task, settings: AutoSettings, changed: Bool[np.ndarray, " latent"]
) -> WorldModel:
    if isinstance(model.prior, InteractionPrior):
        return adapt_interactions(model, task, settings, changed)
    contacts = model.prior.contacts if isinstance(model.prior, ContactPrior) else None
    series = with_pushes(contacts, encode(model, task.training), model.clock)

    def repaired(prior: AbstractPrior, forecasts: bool) -> AbstractPrior:
        inner = prior.inner if isinstance(prior, ContactPrior) else cast(SparsePrior, prior)
        inner = repair(inner, series, changed, clock=model.clock, forecasts=forecasts)
        return _touching(inner, contacts)

    diagnostic_prior = model.diagnostic_prior and repaired(model.diagnostic_prior, forecasts=False)
    return replace(
        model, prior=repaired(model.prior, forecasts=True), diagnostic_prior=diagnostic_prior
    )


AUTO = Recipe(
    AutoSettings,
    fit,
    adapt,
    takes_knowledge=True,
    see=see,
    takes_angles=lambda settings: settings.family != "interactions",
)
