"""From recordings to a fitted model."""

from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import count, islice

import numpy as np
from jaxtyping import Bool

from whyworld import catalogue
from whyworld.api.fitted import Fitted, standardised
from whyworld.api.fitting.calibration import TrainingData, Uncalibrated, calibrate
from whyworld.api.fitting.checks import check_columns, check_numbers, check_rows
from whyworld.api.fitting.identifiability import structure_warnings
from whyworld.api.fitting.knowledge import Edges, parse_knowledge
from whyworld.api.fitting.review import review
from whyworld.api.fitting.targets import (
    block_names,
    scaling_of_actions,
    told_targets,
)
from whyworld.api.fitting.timeless import as_samples, known_targets
from whyworld.api.frames.images import as_table, encode_images
from whyworld.api.manifest import Manifest, describe_frames, describe_kinds
from whyworld.core.errors import SettingError
from whyworld.core.kinds import Labelled
from whyworld.core.knowledge import Knowledge
from whyworld.core.scaling import Scaling
from whyworld.core.schema import Schema
from whyworld.core.settings import Effort, Settings, Variables
from whyworld.data.kinds.parts import in_parts
from whyworld.data.long.columns import scaling_of
from whyworld.data.long.sample import Sample, to_learn_from
from whyworld.data.split import hold_out
from whyworld.data.timing.zones import shared_offset
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.methods.images import with_measurements
from whyworld.methods.stages import FitState, Task, run_stages
from whyworld.models.codecs.images.codec import owners_of
from whyworld.models.world_model import WorldModel
from whyworld.report.text import caution, counted, listing, tell
from whyworld.training.compilation import make_room


def fit_model(
    data: Trajectories,
    method: str,
    settings: Settings,
    variables: Variables | None,
    effort: Effort,
    seed: int,
    edges: tuple[Edges, Edges],
) -> Fitted:
    """Run the method's stages, then calibration. `edges` are those required and those forbidden."""
    recipe = catalogue.method(method).recipe()
    whole, variables, intervened = _as_taken(data, method, settings, variables)
    knowledge = _knowledge(whole, method, variables, *edges)
    sample = to_learn_from(whole, seed)
    data = whole if sample is None else sample.data
    check_columns(data, variables)
    check_rows(data)
    _announce(whole, data)
    make_room()

    start = _start(whole, data, variables, effort, seed, knowledge, intervened)
    stages = recipe.stages(start.task)
    if data.schema.measurements:
        # The video gives its variables first. Beside the measurements, they are then a table.
        stages = (
            *stages,
            partial(_measured_too, data),
            *recipe.stages(replace(start.task, video=())),
        )
    stages = (*stages, partial(_describe, method, whole, sample), calibrate)
    return run_stages(stages, start, settings).learned


def _start(
    whole: Trajectories,
    data: Trajectories,
    variables: Variables,
    effort: Effort,
    seed: int,
    knowledge: Knowledge | None,
    intervened: Bool[np.ndarray, "environment variable"] | None,
) -> FitState[None]:
    """Return the state before the first stage: `data`, in the standard units of `whole`."""
    schema, actions = whole.schema, scaling_of_actions(whole)
    if schema.image:
        scaling, episodes, video = Scaling.none(0), [], _video(data, actions)
    else:
        scaling = scaling_of([episode.observations for episode in whole.episodes], schema.periods)
        episodes, video = _as_series(schema, scaling, actions, data), []
    task = Task(
        *hold_out(episodes, seed),
        len(schema.environments),
        scaling,
        variables,
        effort,
        seed,
        knowledge,
        targets=schema.targets,
        intervened=intervened,
        video=video,
        action_scaling=actions,
        periods=scaling.periods_of(schema.periods),
        labelled=_labelled(schema, scaling),
        step=schema.step,
    )
    return FitState(task, None, episodes)


def _measured_too(
    data: Trajectories, state: FitState[WorldModel], settings: Settings
) -> FitState[None]:
    """Return the state whose columns are the video's variables, and then the measurements."""
    assert state.image_codec is not None
    schema = data.schema
    others = schema.actions + schema.measurements
    seen = schema.model_copy(update={"observations": state.image_codec.names, "actions": others})
    names = _names(state.learned, seen, state.task.variables)
    tell(f"Fitting {listing(names)} together with {listing(schema.measurements)} ...")
    measured = [e.measurements for e in data.episodes if e.measurements is not None]
    return with_measurements(state, names, schema.measurements, measured)


def _describe(
    method: str,
    whole: Trajectories,
    sample: Sample | None,
    state: FitState[WorldModel],
    settings: Settings,
) -> FitState[Uncalibrated]:
    """Check the model, name its variables, and warn of what the data left open."""
    task, world, image_codec = state.task, state.learned, state.image_codec
    assert task.action_scaling is not None
    check_numbers(world, image_codec)
    if image_codec is not None and image_codec.angles:
        wrapping = {"codes": image_codec.names, "angles": whole.schema.angles | image_codec.angles}
        whole = replace(whole, schema=whole.schema.model_copy(update=wrapping))
    data, schema = whole if sample is None else sample.data, whole.schema
    if image_codec is not None:
        schema = as_table(schema, image_codec)
    names = _names(world, schema, task.variables)
    files = [episode.file for episode in data.episodes]
    normal = TrainingData(state.episodes, task.training, task.held_out, files, schema)
    owners = owners_of(image_codec, len(names))
    warnings = structure_warnings(world, data, state.episodes, names, owners, task.variables)
    if sample is not None:
        as_series = partial(_as_series, whole.schema, task.scaling, task.action_scaling)
        found = review(
            world, names, whole, sample, lambda part: as_series(encode_images(image_codec, part))
        )
        normal = normal.narrowed(partial(found.usual, state.episodes))
        warnings += tuple(found.warnings)
    caution(*warnings)
    manifest = Manifest(
        version=version("whyworld"),
        method=method,
        settings=settings.model_dump(mode="json"),
        effort=task.effort,
        seed=task.seed,
        data=whole.schema.model_copy(update={"utc_offset": shared_offset(whole.episodes)}),
        variables=task.variables,
        names=names,
        episodes=len(whole),
        frames=whole.frames,
        observation_scaling=task.scaling,
        action_scaling=task.action_scaling,
    )
    return state.then(Uncalibrated(manifest, world, normal))


def _as_taken(
    data: Trajectories, method: str, settings: Settings, variables: Variables | None
) -> tuple[Trajectories, Variables, Bool[np.ndarray, "environment variable"] | None]:
    """Return the data as the method takes it, its variables, and any targets of its samples."""
    recipe, intervened = catalogue.method(method).recipe(), None
    data = in_parts(data.without_truth())
    if recipe.needs_targets:
        data = told_targets(data, method)
    if recipe.timeless:
        data, variables = as_samples(data, method, variables), "columns"
        intervened = known_targets(data, getattr(settings, "targets", None))
    schema = data.schema
    variables = variables or ("columns" if schema.layout == "table" else "latent")
    takes_angles = variables == "columns" and recipe.takes_angles and recipe.takes_angles(settings)
    if schema.angles and not takes_angles:
        caution(
            f"Here {listing(schema.angles)} will be taken as plain numbers. Only the default "
            "method, with columns as its variables, knows that angles wrap."
        )
        data = replace(data, schema=schema.model_copy(update={"angles": {}}))
    if schema.image and variables == "columns":
        raise SettingError("Images have no columns to take as variables. Leave out --variables.")
    return data, variables, intervened


def _as_series(
    schema: Schema, values: Scaling, actions: Scaling, seen: Trajectories
) -> list[Series]:
    index = schema.environment_index
    return [
        standardised(episode, values, actions, index(episode.environment), schema)
        for episode in seen.episodes
    ]


def _video(data: Trajectories, actions: Scaling) -> list[Series]:
    index = data.schema.environment_index
    return [
        Series(
            episode.observations, actions.standardise(episode.actions), index(episode.environment)
        )
        for episode in data.episodes
    ]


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
            centre, spread = (np.take(values, parts) for values in (scaling.centre, scaling.spread))
            found.append(Labelled(tuple(parts), (labels.shares(labels.values) - centre) / spread))
    return found


def _announce(data: Trajectories, sample: Trajectories) -> None:
    schema = data.schema.in_columns()
    step = f", {schema.step:g} s apart" if schema.step else ""
    # A table's columns may have been guessed, so the user must be able to check every one.
    most = None if schema.layout == "table" else 12
    seen = describe_frames(schema) if schema.image else listing(schema.observations, most)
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


def _names(world: WorldModel, seen: Schema, variables: Variables) -> tuple[str, ...]:
    if variables == "columns":
        names = seen.observations
    elif (targets := world.prior.structure().targets) is not None:
        names = block_names(targets)
    else:
        free = (name for number in count(1) if (name := f"z{number}") not in seen.actions)
        names = islice(free, world.prior.latents)
    # An image codec knows nothing of the actions' names.
    return tuple(name + "_" * (name in seen.actions) for name in names)
