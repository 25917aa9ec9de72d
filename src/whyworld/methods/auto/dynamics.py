"""The stages that fit a sparse causal model to variables which actions push smoothly."""

import sys
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Bool

from whyworld.core.knowledge import Knowledge
from whyworld.core.progress import note
from whyworld.core.settings import Effort
from whyworld.core.threads import small_matrices
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.clock import choose_clock
from whyworld.methods.auto.discovery.contacts import find_contacts, with_push_sources
from whyworld.methods.auto.discovery.estimates import Discovery, SearchOptions
from whyworld.methods.auto.discovery.structure import discover
from whyworld.methods.auto.mechanisms.assembly import assemble
from whyworld.methods.auto.mechanisms.banks import silenced
from whyworld.methods.auto.mechanisms.competition import Contest, best_forms
from whyworld.methods.auto.mechanisms.contact_sizes import relearned_sizes
from whyworld.methods.auto.mechanisms.diagnostic import fit_diagnostic_prior
from whyworld.methods.auto.mechanisms.networks import fit_residual_networks
from whyworld.methods.auto.mechanisms.output_error import drift
from whyworld.methods.auto.mechanisms.predictive_scale import fit_predictive_scales
from whyworld.methods.auto.mechanisms.repair import repair
from whyworld.methods.auto.mechanisms.rollouts import tune_on_rollouts
from whyworld.methods.auto.mechanisms.simulation import Players
from whyworld.methods.auto.mechanisms.switching import with_rules
from whyworld.methods.auto.settings import AutoSettings
from whyworld.methods.auto.twins import without_twin_edges
from whyworld.methods.stages import FitState, Task, run_stages
from whyworld.models.codecs.codec import AbstractCodec
from whyworld.models.inference import encode, encode_with
from whyworld.models.priors.contact import Contact, ContactPrior, with_pushes
from whyworld.models.priors.prior import AbstractPrior
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.world_model import WorldModel
from whyworld.training.loop import Budget

_GATE_STEPS: dict[Effort, int] = {"quick": 2000, "normal": 4000, "thorough": 16_000}
_STEPS: dict[Effort, int] = {"quick": 500, "normal": 2500, "thorough": 15_000}
_GAUSS_NEWTON_STEPS: dict[Effort, int] = {"quick": 4, "normal": 8, "thorough": 30}
_LONGEST_BACKPROPAGATION = 24
# Shares of the budget: for single steps, and for forecasts once those have done most of the work.
_SHAPING, _POLISH = 0.7, 0.2
_CLEAR_GAIN = 0.3
_FULL_BUDGET_SAMPLE = 5000
_FULL_BUDGET_LATENTS = 8
_MOST_TURN = 0.2


class _Encoded(NamedTuple):
    """The episodes as variables. The pushes of any contacts come after their actions."""

    codec: AbstractCodec
    training: list[Series]
    held_out: list[Series]
    clock: int
    knowledge: Knowledge
    contacts: Contact | None = None

    @property
    def everything(self) -> list[Series]:
        return [*self.training, *self.held_out]

    @property
    def size(self) -> int:
        """The number of steps to train on."""
        return sum(len(episode.values) for episode in self.training) // self.clock


class _Mechanisms(NamedTuple):
    data: _Encoded
    discovery: Discovery
    prior: SparsePrior
    plain: SparsePrior | None


@small_matrices()
def fit_dynamics(state: FitState[AbstractCodec], settings: AutoSettings) -> FitState[WorldModel]:
    """Find the graph of a codec's variables, and fit their mechanisms."""
    stages = (
        _choose_clock,
        _forbid_twin_edges,
        _find_contacts,
        _discover_graph,
        _fit_mechanisms,
        _add_diagnostic_prior,
    )
    return run_stages(stages, state, settings)


def _choose_clock(state: FitState[AbstractCodec], settings: AutoSettings) -> FitState[_Encoded]:
    """Encode the episodes, and choose how many frames make one step."""
    task, codec = state.task, state.learned
    training, held_out = encode_with(codec, task.training), encode_with(codec, task.held_out)
    clock = settings.clock or min(choose_clock(training), _longest_clock(task))
    if clock > 1:
        note(f"The model takes {clock} frames as one step. You still get every frame.")
    sources = training[0].values.shape[1] + training[0].actions.shape[1]
    knowledge = task.knowledge or Knowledge.none(sources)
    return state.then(_Encoded(codec, training, held_out, clock, knowledge))


def _forbid_twin_edges(state: FitState[_Encoded], settings: AutoSettings) -> FitState[_Encoded]:
    """Rule out edges between redundant sensors."""
    data = state.learned
    knowledge = without_twin_edges(data.everything, data.knowledge, data.clock)
    return state.then(data._replace(knowledge=knowledge))


def _find_contacts(state: FitState[_Encoded], settings: AutoSettings) -> FitState[_Encoded]:
    """Learn any collisions, whose pushes the later stages take as given inputs."""
    if not settings.contacts:
        return state
    codec, training, held_out, clock, knowledge, _ = state.learned
    penalty, seed = settings.edge_penalty, state.task.seed
    contacts = find_contacts(training, held_out, knowledge, clock=clock, penalty=penalty, seed=seed)
    if contacts is None:
        return state
    note(f"Some variables act on each other only in contact. Contacts: {len(contacts.pace)}.")
    training, held_out = (with_pushes(contacts, part, clock) for part in (training, held_out))
    knowledge = with_push_sources(knowledge, contacts)
    return state.then(_Encoded(codec, training, held_out, clock, knowledge, contacts))


def _discover_graph(
    state: FitState[_Encoded], settings: AutoSettings
) -> FitState[tuple[_Encoded, Discovery]]:
    """Find each variable's parents, and the environments in which its mechanism differs."""
    task, data = state.task, state.learned
    search = SearchOptions(
        settings.edge_penalty,
        settings.change_penalty,
        data.knowledge,
        gate_steps=_gate_steps(task, settings),
        seed=task.seed,
        periods=task.periods,
        false_discoveries=settings.false_discoveries,
        step=task.step,
    )
    scaling = task.scaling if task.variables == "columns" else None
    whole = with_pushes(data.contacts, encode_with(data.codec, state.episodes), data.clock)
    discovery = discover(
        data.training, data.held_out, search, clock=data.clock, scaling=scaling, whole=whole
    )
    return state.then((data, discovery))


def _fit_mechanisms(
    state: FitState[tuple[_Encoded, Discovery]], settings: AutoSettings
) -> FitState[_Mechanisms]:
    """Fit rival forms of each variable's equation to forecasts, and keep the best."""
    task, (data, discovery) = state.task, state.learned
    steps = _GAUSS_NEWTON_STEPS[task.effort] * (settings.steps != 0)
    forms = assemble(
        discovery,
        data.training,
        clock=data.clock,
        width=settings.hidden,
        seed=task.seed,
        with_rivals=steps > 0,
    )
    forms = forms._replace(prior=_with_kinds(forms.prior, task, data))
    parts = data.training, data.held_out
    contest = Contest.of(forms.prior, parts, data.clock, settings.horizon, steps)
    train_networks = partial(_train_networks, task, settings, state.learned, contest)
    winners = best_forms(forms, contest, train_networks)
    differs = winners.plain is not None or bool(discovery.rates)
    if differs and not forms.rooms.any() and data.held_out:
        # Nothing is chosen for diagnosis, so its equations may learn from every row.
        plain = assemble(
            discovery,
            data.everything,
            clock=data.clock,
            width=1,
            seed=task.seed,
            diagnostic_prior=True,
        ).prior
        plain = silenced(plain, np.ones(plain.latents, bool))
        winners = winners._replace(plain=_with_kinds(plain, task, data))
    return state.then(_Mechanisms(data, discovery, *winners))


def _train_networks(
    task: Task,
    settings: AutoSettings,
    found: tuple[_Encoded, Discovery],
    contest: Contest,
    prior: SparsePrior,
    start: SparsePrior,
) -> SparsePrior:
    """Train networks on single steps and then, where they clearly matter, on forecasts.

    They are added to the equations of `start`, and must then forecast better than `prior`.
    """
    (data, discovery), steps = found, settings.steps
    curved = prior.bank.unit[prior.owners].max(axis=0) > 0
    is_markov = all(one.is_markov for one in compress(discovery.estimates, curved))
    if steps is None:
        # Forecasts run all the variables, and single steps only the curved ones.
        running = curved.sum() if is_markov else prior.latents
        share = min(1, max(data.size / _FULL_BUDGET_SAMPLE, 0.05), _FULL_BUDGET_LATENTS / running)
        steps = round(share * _STEPS[task.effort])
    budget = Budget(round(_SHAPING * steps), 1e-2, 0.02, "soap", is_brief=True)
    shaped = fit_residual_networks(
        start, data.training, curved, clock=data.clock, budget=budget, seed=task.seed
    )
    before, after = drift([prior, shaped], contest.checks[-1:], Players.everyone(prior)).mean(
        axis=1
    )
    if not is_markov and after < before - _CLEAR_GAIN:
        prior, budget = shaped, Budget(round(_POLISH * steps), 4e-3, 0.02, "soap", is_brief=True)
    elif any(one.network_gain and not one.is_markov for one in discovery.estimates):
        budget = Budget(steps, 3e-3, 0.02, is_brief=True)
    else:
        return shaped if after < before else silenced(prior, curved)
    horizon = settings.horizon or min(contest.horizon, _LONGEST_BACKPROPAGATION)
    return tune_on_rollouts(
        prior,
        data.training,
        data.held_out,
        clock=data.clock,
        horizon=horizon,
        budget=budget,
        seed=task.seed,
    )


def _add_diagnostic_prior(
    state: FitState[_Mechanisms], settings: AutoSettings
) -> FitState[WorldModel]:
    """Finish the model, with other networks for diagnosis where its own would hide a change."""
    task, (data, discovery, prior, plain) = state.task, state.learned
    diagnostic = fit_diagnostic_prior(
        discovery,
        data.training,
        clock=data.clock,
        width=settings.hidden,
        budget=Budget(_gate_steps(task, settings), 1e-2, 0.02, "soap", is_brief=True),
        seed=task.seed,
    )
    if diagnostic is not None:
        diagnostic = _with_kinds(diagnostic, task, data)
    elif plain is not None:
        diagnostic = fit_predictive_scales(plain, data.everything, clock=data.clock)
    diagnostic = diagnostic and _with_contacts(diagnostic, data.contacts)
    prior = fit_predictive_scales(prior, data.everything, clock=data.clock)
    prior = _with_contacts(prior, data.contacts)
    return state.then(WorldModel(data.codec, prior, data.clock, diagnostic_prior=diagnostic))


def _gate_steps(task: Task, settings: AutoSettings) -> int:
    return _GATE_STEPS[task.effort] if settings.gate_steps is None else settings.gate_steps


def _longest_clock(task: Task) -> int:
    """In one step, an angle must stay well short of half a turn, or its way is unclear."""
    if task.periods is None:
        return sys.maxsize
    angles = task.periods > 0
    moves = np.concatenate(
        [np.diff(episode.values[:, angles], axis=0) for episode in task.training]
    )
    fastest = np.nanquantile(np.abs(moves) / task.periods[angles], 0.99, axis=0).max()
    return max(int(_MOST_TURN / (fastest + 1e-9)), 1)


def _with_kinds(prior: SparsePrior, task: Task, data: _Encoded) -> SparsePrior:
    if task.periods is not None:
        periods = np.pad(task.periods, (0, prior.edges.shape[1] - prior.latents))
        prior = replace(prior, periods=periods)
    labelled = task.labelled if task.variables == "columns" else ()
    return with_rules(prior, data.everything, labelled, data.knowledge, clock=data.clock)


def _with_contacts(prior: SparsePrior, contacts: Contact | None) -> AbstractPrior:
    return prior if contacts is None else ContactPrior(prior, contacts)


@small_matrices()
def repair_dynamics(
    model: WorldModel, task: Task, changed: Bool[np.ndarray, " latent"]
) -> WorldModel:
    """Return the model with one more environment, in which the changed mechanisms are refitted."""
    series, contacts, sizes = encode(model, task.training), None, None
    if isinstance(model.prior, ContactPrior):
        contacts = model.prior.contacts
        found = relearned_sizes(contacts, series, model.clock)
        sizes = np.vstack([model.prior.every_size, found])
        series = with_pushes(contacts.resized(found), series, model.clock)
        changed = changed | np.asarray(contacts.shares)[found != 1].any(axis=(0, 2))

    def repaired(prior: AbstractPrior, forecasts: bool) -> AbstractPrior:
        inner = prior.inner if isinstance(prior, ContactPrior) else cast(SparsePrior, prior)
        inner = repair(inner, series, changed, clock=model.clock, forecasts=forecasts)
        return inner if contacts is None else ContactPrior(inner, contacts, sizes)

    diagnostic_prior = model.diagnostic_prior and repaired(model.diagnostic_prior, forecasts=False)
    return replace(
        model, prior=repaired(model.prior, forecasts=True), diagnostic_prior=diagnostic_prior
    )
