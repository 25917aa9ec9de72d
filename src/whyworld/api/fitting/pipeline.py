"""From recordings to a fitted model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from operator import call
from typing import Any

import numpy as np

from whyworld import catalogue
from whyworld.api.fitted import Fitted, standardised
from whyworld.api.fitting.checks import check_columns, check_numbers, check_rows
from whyworld.api.fitting.compiled import make_room
from whyworld.api.fitting.doubts import structure_warnings
from whyworld.api.fitting.knowledge import Edges, parse_knowledge
from whyworld.api.fitting.review import review
from whyworld.api.fitting.samples import as_samples, known_targets
from whyworld.api.fitting.targets import (
    block_names,
    scaling_of_actions,
    told_targets,
)
from whyworld.api.frames.images import seen_through
from whyworld.api.loop import Loop
from whyworld.api.manifest import Manifest, describe_kinds
from whyworld.api.text import counted, listing, tell
from whyworld.data.kinds.parts import in_parts
from whyworld.data.long.columns import scaling_of
from whyworld.data.long.sample import to_learn_from
from whyworld.data.split import as_runs, hold_out
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.diagnosis.calibration import calibrate
from whyworld.diagnosis.rehearsal import rehearsed
from whyworld.diagnosis.trim import measure_trims
from whyworld.evaluation.intervals import fit_intervals
from whyworld.evaluation.ridge import fit_ridge
from whyworld.methods.recipe import Footage, Task
from whyworld.models.effects import effects
from whyworld.models.inference import encode
from whyworld.models.targets import TargetPrior
from whyworld.models.things.lens import owners_of
from whyworld.models.world_model import WorldModel
from whyworld.spec.errors import SettingError
from whyworld.spec.kinds import Labelled
from whyworld.spec.knowledge import Knowledge
from whyworld.spec.progress import keeping_warnings
from whyworld.spec.scaling import Scaling
from whyworld.spec.schema import Schema, describe_image
from whyworld.spec.settings import Effort, Settings, Variables
from whyworld.spec.threads import side_by_side
from whyworld.training.controller import fit_controller
from whyworld.training.links import Links, find_links
from whyworld.training.targets.links import learned_links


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
    whole, sample = data, to_learn_from(data, seed)
    data = whole if sample is None else sample.data
    check_columns(data, variables)
    check_rows(data)
    _announce(whole, data)
    make_room()

    action_scaling = scaling_of_actions(whole)
    lens = world = None
    if schema.image:
        footage = _footage(data, action_scaling, effort, seed)
        lens, variables, world = recipe.see(footage, settings)
        data = seen_through(lens, data)
    observations = [episode.observations for episode in (data if lens else whole).episodes]
    scaling = (
        Scaling.none(observations[0].shape[1])
        if world
        else scaling_of(observations, schema.periods)
    )
    scalings = scaling, action_scaling

    def as_series(seen: Trajectories) -> list[Series]:
        return [
            standardised(one, *scalings, schema.environment_index(one.environment), schema.periods)
            for one in seen.episodes
        ]

    series = as_series(data)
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

    check_numbers(world, lens)
    latents, named = world.prior.latents, variables == "columns"
    names = data.schema.observations if named else _latent_names(latents, schema.actions)
    if isinstance(world.prior, TargetPrior) and not named:
        names = block_names(world.prior)
    # A lens knows nothing of the actions' names.
    names = tuple(name + "_" * (name in schema.actions) for name in names)
    warnings = structure_warnings(world, data, series, names, owners_of(lens, latents))
    file_of = {id(one): episode.file for one, episode in zip(series, data.episodes, strict=True)}
    if sample is not None:
        found = review(world, names, whole, sample, lambda few: as_series(seen_through(lens, few)))
        training, held_out, series = (found.usual(series, p) for p in (training, held_out, series))
        warnings += tuple(found.warnings)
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
    files, split = [file_of[id(one)] for one in series], (training, held_out)
    ridge = fit_ridge(*split, environments)
    # Each compiles on one core, which leaves the others to the rest.
    measurements: list[Callable[[], Any]] = [
        lambda: controller and Loop.measure(world, controller.rule, split, ridge.horizon),
        lambda: calibrate(world, *split, links.slopes[:latents] != 0),
        lambda: fit_intervals(world, *split, environments, ridge.horizon),
    ]
    loop, calibration, intervals = side_by_side(call, measurements)
    calibration = rehearsed(calibration, world, as_runs(series, files, environments))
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
        episodes=len(whole),
        frames=whole.frames,
        observation_scaling=scalings[0],
        action_scaling=scalings[1],
    )
    strengths = effects(world, training) if has_graph else None
    return Fitted(
        manifest, world, calibration, ridge, intervals, strengths, links, loop, trims, lens
    )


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


def _announce(data: Trajectories, sample: Trajectories) -> None:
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
    if sample is not data:
        tell(
            f"The model learns from {counted(sample.frames, 'frame')} in stretches from all over "
            "the data and from every environment, and is then checked against every frame."
        )


def _latent_names(latents: int, actions: tuple[str, ...]) -> tuple[str, ...]:
    names = (name for number in count(1) if (name := f"z{number}") not in actions)
    return tuple(next(names) for _ in range(latents))
