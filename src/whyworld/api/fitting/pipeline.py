"""From recordings to a fitted model, and from a fitted model to an adapted one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from typing import Any

import equinox as eqx
import jax
import numpy as np

from whyworld import catalogue
from whyworld.api.arguments import DEFAULT_FALSE_ALARM
from whyworld.api.fitted import Fitted, standardised
from whyworld.api.fitting.assumptions import warnings_of
from whyworld.api.fitting.compiled import make_room
from whyworld.api.fitting.knowledge import Edges, parse_knowledge
from whyworld.api.fitting.samples import as_samples, in_runs, known_targets, sample_warnings
from whyworld.api.fitting.targets import (
    block_names,
    scaling_of_actions,
    target_warnings,
    told_targets,
)
from whyworld.api.frames.images import seen_through
from whyworld.api.loop import Loop
from whyworld.api.manifest import Manifest, describe_kinds
from whyworld.api.text import counted, listing, tell
from whyworld.data.kinds.parts import in_parts
from whyworld.data.split import as_runs, hold_out, subsample
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.data.windows import Series
from whyworld.diagnosis.calibration import calibrate, extend
from whyworld.diagnosis.rehearsal import rehearsed
from whyworld.diagnosis.trim import measure_trims
from whyworld.evaluation.intervals import fit_intervals
from whyworld.evaluation.ridge import fit_ridge
from whyworld.methods.recipe import Footage, Task
from whyworld.models.effects import effects
from whyworld.models.inference import context_needed, encode, touch_chances
from whyworld.models.interactions import InteractionPrior
from whyworld.models.targets import TargetPrior
from whyworld.models.things.lens import owners_of
from whyworld.models.world_model import WorldModel
from whyworld.spec.errors import DataError, SettingError
from whyworld.spec.kinds import Labelled
from whyworld.spec.knowledge import Knowledge
from whyworld.spec.progress import keeping_warnings
from whyworld.spec.scaling import Scaling
from whyworld.spec.schema import Schema, describe_image
from whyworld.spec.settings import Effort, Settings, Variables
from whyworld.training.controller import Controller, fit_controller, repair_controller
from whyworld.training.interactions.pairs import Pairs
from whyworld.training.links import Links, find_links
from whyworld.training.loop import DIVERGENCE_ADVICE
from whyworld.training.targets.links import learned_links

FEWEST_TRANSITIONS = 30
MOST_VARIABLES = 256
_TOUCHES_TO_CHECK = 30_000


def fit_model(
    data: Trajectories,
    method: str,
    settings: Settings,
    variables: Variables | None,
    effort: Effort,
    seed: int,
    edges: tuple[Edges, Edges],
) -> Fitted:
    """`edges` are those required and those forbidden."""
    data, recipe, intervened = data.without_truth(), catalogue.method(method).recipe(), None
    data = in_parts(data)
    if recipe.needs_targets:
        data = told_targets(data, method)
    if recipe.timeless:
        data, variables = as_samples(data, method, variables), "columns"
        intervened = known_targets(data, getattr(settings, "targets", None))
    schema = data.schema
    variables = variables or ("columns" if schema.layout == "table" else "latent")
    takes_angles = variables == "columns" and recipe.takes_angles and recipe.takes_angles(settings)
    if schema.angles and not takes_angles:
        tell(
            f"Here {listing(schema.angles)} will be taken as plain numbers. Only the default "
            "method, with columns as its variables, knows that angles wrap."
        )
        data = replace(data, schema=(schema := schema.model_copy(update={"angles": {}})))
    if schema.image and variables == "columns":
        raise SettingError("Images have no columns to take as variables. Leave out --variables.")
    knowledge = _knowledge(data, method, variables, *edges)
    check_columns(data, variables)
    check_rows(data)
    _announce(data)
    make_room()

    action_scaling = scaling_of_actions(data)
    lens = world = None
    if schema.image:
        footage = _footage(data, action_scaling, effort, seed)
        lens, variables, world = recipe.see(footage, settings)
        data = seen_through(lens, data)
    observations = np.concatenate([episode.observations for episode in data.episodes])
    scaling = (
        Scaling.none(observations.shape[1])
        if world
        else Scaling.around(observations, schema.periods)
    )
    scalings = scaling, action_scaling
    series = [
        standardised(
            episode, *scalings, schema.environment_index(episode.environment), schema.periods
        )
        for episode in data.episodes
    ]
    training, held_out = hold_out(series, seed)
    environments = len(schema.environments)
    task = Task(training, held_out, environments, scalings[0], variables, effort, seed, knowledge)
    task = replace(task, action_scaling=action_scaling, targets=schema.targets)
    task = replace(
        task, periods=scaling.periods_of(schema.periods), labelled=_labelled(schema, scaling)
    )
    with keeping_warnings() as doubts:
        world = world or recipe.fit(
            replace(task, images=bool(lens), intervened=intervened), settings
        )

    _check_numbers(world, lens)
    latents, named = world.prior.latents, variables == "columns"
    names = data.schema.observations if named else _latent_names(latents, schema.actions)
    if isinstance(world.prior, TargetPrior) and not named:
        names = block_names(world.prior)
    # A lens knows nothing of the actions' names.
    names = tuple(name + "_" * (name in schema.actions) for name in names)
    warnings = _warnings(world, series, names, owners_of(lens, latents)) + _target_warnings(
        world, data
    )
    tell(*warnings)
    knowledge = knowledge or Knowledge.none(latents + len(schema.actions))
    tell("Looking for effects within a row, and for feedback ...")
    if isinstance(world.prior, TargetPrior):
        links = learned_links(world.prior, encode(world, training))
    else:
        # Latent variables have no links: they are chosen so that each is surprised on its own.
        apart = _without_siblings(knowledge, data.schema) if named else None
        links = _links(world, series, apart) if apart else Links.none(len(knowledge.required))
    # What an action drives within its row cannot be what the action follows.
    forbidden = knowledge.forbidden | (links.slopes.T != 0)
    controller = fit_controller(
        encode(world, training), world.clock, Knowledge(knowledge.required, forbidden), task.periods
    )
    world = replace(world, pilot=controller and controller.pilot)

    tell("Calibrating the diagnosis, the baseline and the intervals ...")
    calibration = calibrate(world, training, held_out, links.slopes[:latents] != 0)
    files = [episode.file for episode in data.episodes]
    calibration = rehearsed(calibration, world, as_runs(series, files, environments))
    ridge = fit_ridge(training, held_out, environments)
    intervals = fit_intervals(world, training, held_out, environments, ridge.horizon)
    loop = controller and Loop.measure(world, controller.rule, (training, held_out), ridge.horizon)
    trims = measure_trims(as_runs(encode(world, series), files, environments))
    has_graph = world.prior.structure().edges is not None
    manifest = Manifest(
        version=version("whyworld"),
        method=method,
        settings=settings.model_dump(mode="json"),
        effort=effort,
        seed=seed,
        data=schema,
        variables=variables,
        names=names,
        warnings=(*doubts, *warnings),
        episodes=len(data),
        frames=data.frames,
        observation_scaling=scalings[0],
        action_scaling=scalings[1],
    )
    strengths = effects(world, training) if has_graph else None
    return Fitted(
        manifest, world, calibration, ridge, intervals, strengths, links, loop, trims, lens
    )


def adapt_model(
    fitted: Fitted, data: Trajectories, name: str | None, overrides: Mapping[str, Any], seed: int
) -> Fitted:
    data = in_runs(data.without_truth()) if fitted.timeless else data.without_truth()
    manifest = fitted.manifest
    name = _new_name(manifest, data, name)
    recipe = catalogue.method(manifest.method).recipe()
    settings = recipe.settings.parse({**manifest.settings, **overrides})
    needed = context_needed(fitted.world) + 2 * fitted.world.clock
    if max(map(_transitions, data.episodes)) < needed:
        raise DataError(
            f"There are too few rows to adapt on. This model needs an episode with at least "
            f"{needed + 1} recorded frames. Give it a longer recording."
        )

    make_room()
    series = fitted.series(data)
    examiner = fitted.examiner(0, DEFAULT_FALSE_ALARM)
    outcome = examiner.examine(examiner.prepare(series))
    # On new ground a mechanism may not have changed, but it is wrong there all the same.
    wrong = outcome.plant.changed | outcome.plant.strayed
    changed = listing(manifest.names[index] for index in np.flatnonzero(outcome.plant.changed))
    tell(f"Adapting to {name}. Changed from {manifest.data.reference}: {changed}.")
    index = len(manifest.data.environments)
    series = [one._replace(environment=index) for one in series]
    scaling = manifest.observation_scaling
    task = Task(series, (), index + 1, scaling, manifest.variables, manifest.effort, seed)
    world = recipe.adapt(fitted.world, task, settings, wrong)
    _check_numbers(world)
    loop = fitted.loop
    if loop is not None and fitted.world.pilot is not None:
        retuned = np.zeros(len(manifest.data.actions), bool)
        retuned = retuned if outcome.controller is None else outcome.controller.changed
        old = Controller(loop.rule, fitted.world.pilot)
        controller = repair_controller(old, encode(world, series), retuned, world.clock)
        world = replace(world, pilot=controller.pilot)
        loop = loop.extend(world, controller.rule, series)

    schema = manifest.data.model_copy(update={"environments": (*manifest.data.environments, name)})
    return replace(
        fitted,
        manifest=manifest.model_copy(update={"data": schema, "adapted": (*manifest.adapted, name)}),
        world=world,
        calibration=extend(fitted.calibration, world, series),
        ridge=fitted.ridge.extend(series),
        intervals=fitted.intervals.extend(world, series),
        loop=loop,
        trims=(*fitted.trims, fitted.trims[0] and fitted.trims[0].moved_to(encode(world, series))),
    )


def _check_numbers(*parts: object) -> None:
    """The gradient loop guards itself, but other stages and a plug-in's do not."""
    if any(np.isnan(leaf).any() for leaf in jax.tree.leaves(parts) if eqx.is_inexact_array(leaf)):
        raise DataError(f"The fit diverged: the model holds NaN. {DIVERGENCE_ADVICE}")


def _footage(data: Trajectories, actions: Scaling, effort: Effort, seed: int) -> Footage:
    index = data.schema.environment_index
    episodes = [
        Series(one.observations, actions.standardise(one.actions), index(one.environment))
        for one in data.episodes
    ]
    return Footage(episodes, len(data.schema.environments), effort, seed)


def _knowledge(
    data: Trajectories, method: str, variables: Variables, require: Edges, forbid: Edges
) -> Knowledge | None:
    if not require and not forbid:
        return None
    if variables != "columns":
        raise SettingError(
            "--require and --forbid name variables, and latent ones have no names before the fit. "
            "Add --variables columns, or leave them out."
        )
    if not catalogue.method(method).recipe().takes_knowledge:
        raise SettingError(
            f"The method {method} takes no --require or --forbid. Use the default method."
        )
    return parse_knowledge((*data.schema.observations, *data.schema.actions), require, forbid)


def _warnings(
    world: WorldModel, series: Sequence[Series], names: Sequence[str], owners: np.ndarray
) -> tuple[str, ...]:
    if not isinstance(world.prior, InteractionPrior):
        return ()
    pairs = Pairs.of(encode(world, subsample(series, _TOUCHES_TO_CHECK)), _TOUCHES_TO_CHECK)
    touched = touch_chances(world, pairs.before, pairs.action) > 0.5
    firsts = np.unique(owners, return_index=True)[1]
    return warnings_of(touched[:, firsts], [names[int(first)] for first in firsts])


def _target_warnings(world: WorldModel, data: Trajectories) -> tuple[str, ...]:
    if not isinstance(prior := world.prior, TargetPrior):
        return ()
    if prior.timeless:
        edges, changes = np.asarray(prior.same_step) > 0, np.asarray(prior.changes) > 0.5
        return tuple(sample_warnings(data, edges, changes))
    return tuple(target_warnings(prior, data.schema.actions))


def _labelled(schema: Schema, scaling: Scaling) -> list[Labelled]:
    found = []
    for name, parts in schema.places(schema.observations).items():
        if (labels := schema.labels.get(name)) and len(labels.names) > 1:
            centre, spread = (np.take(one, parts) for one in (scaling.centre, scaling.spread))
            found.append(Labelled(tuple(parts), (labels.shares(labels.values) - centre) / spread))
    return found


def _without_siblings(knowledge: Knowledge, schema: Schema) -> Knowledge:
    """One label of a column ends as another begins, which is no effect within a row."""
    forbidden = knowledge.forbidden.copy()
    for own in schema.places(schema.observations + schema.actions).values():
        forbidden[np.ix_(own, own)] |= ~np.eye(len(own), dtype=bool)
    return Knowledge(knowledge.required, forbidden)


def _links(world: WorldModel, series: Sequence[Series], knowledge: Knowledge) -> Links:
    sources, edges = len(knowledge.required), world.prior.structure().edges
    edges = np.zeros((world.prior.latents, sources)) if edges is None else np.asarray(edges)
    reference = [one for one in series if one.environment == 0]
    return find_links(reference, edges > 0.5, knowledge, world.clock)


def check_columns(data: Trajectories, variables: Variables) -> None:
    schema = data.schema
    if schema.image:
        first = data.episodes[0].observations[0]
        if all(np.array_equal(f, first) for episode in data.episodes for f in episode.observations):
            raise DataError(
                "All frames are alike, so there is nothing to learn. Give other recordings."
            )
        return
    observations = np.concatenate([episode.observations for episode in data.episodes])
    if variables == "columns" and len(schema.observations) > MOST_VARIABLES:
        raise DataError(
            f"{len(schema.observations)} columns are over the limit of {MOST_VARIABLES} variables. "
            "Choose fewer with --observations, or find fewer with --variables latent."
        )
    if len(observations) > 1 and (np.nanmin(observations, 0) == np.nanmax(observations, 0)).all():
        raise DataError(
            f"Nothing varies in {listing(schema.observations)}, so there is nothing to learn. "
            "Choose other columns with --observations, or other rows."
        )


def check_rows(data: Trajectories) -> None:
    steps = Counter[str]()
    for episode in data.episodes:
        steps[episode.environment] += _transitions(episode)
    environments = data.schema.environments
    scarcest = min(environments, key=lambda name: steps[name])
    if steps[scarcest] < FEWEST_TRANSITIONS:
        if len(data.episodes) > 1 and all(len(episode) == 1 for episode in data.episodes):
            raise DataError(
                "This method learns from steps in time, and every episode has a single frame. "
                "Join consecutive frames into episodes, or choose a method for data without "
                "time from `whyworld list`."
            )
        several = len(environments) > 1
        where = f"the environment {scarcest}" if several else "the data"
        raise DataError(
            f"There are too few rows to fit: {where} "
            f"has {counted(steps[scarcest], 'usable step')} from one row to the next, and at least "
            f"{FEWEST_TRANSITIONS} are needed. Record more{', or leave it out' if several else ''}."
        )


def _transitions(episode: Episode) -> int:
    if episode.observations.ndim > 2:
        return len(episode) - 1
    recorded = np.isfinite(episode.observations).sum(axis=1) > 0
    return int((recorded[:-1] & recorded[1:]).sum())


def _announce(data: Trajectories) -> None:
    schema = data.schema.in_columns()
    step = f", {schema.step:g} s apart" if schema.step else ""
    # A table's columns may have been guessed, so the user must be able to check every one.
    most = None if schema.layout == "table" else 12
    seen = describe_image(schema.image) if schema.image else listing(schema.observations, most)
    tell(
        f"Read {counted(len(data), 'episode')} with {counted(data.frames, 'frame')}{step}.",
        f"Observations: {seen}",
        f"Actions: {listing(schema.actions, most)}",
        f"Environments: {listing(schema.environments)} (the reference is {schema.reference})",
        *describe_kinds(schema),
    )


def _latent_names(latents: int, actions: tuple[str, ...]) -> tuple[str, ...]:
    names = (name for number in count(1) if (name := f"z{number}") not in actions)
    return tuple(next(names) for _ in range(latents))


def _new_name(manifest: Manifest, data: Trajectories, name: str | None) -> str:
    known = manifest.data.environments
    if name is not None:
        if not name.strip():
            raise SettingError("--name cannot be empty. Name the new environment, or leave it out.")
        if name in known:
            raise SettingError(
                f"The model already has an environment {name!r}. Choose another --name."
            )
        return name
    own = list(dict.fromkeys(episode.environment for episode in data.episodes))
    if len(own) > 1:
        tell(f"The recordings of {listing(own)} are pooled into one new environment.")
    elif own[0] not in known:
        return own[0]
    candidates = ("adapted" if number == 1 else f"adapted-{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in known)
