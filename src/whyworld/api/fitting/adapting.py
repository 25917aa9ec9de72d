"""From a fitted model to one that knows another environment too."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from whyworld import catalogue
from whyworld.api.arguments import DEFAULT_FALSE_ALARM
from whyworld.api.fitted import Fitted
from whyworld.api.fitting.checks import check_numbers, transitions
from whyworld.api.fitting.compiled import make_room
from whyworld.api.fitting.timeless import in_runs
from whyworld.api.frames.images import seen_through
from whyworld.api.manifest import Manifest
from whyworld.api.text import counted, listing, tell
from whyworld.data.long.sample import to_score_on
from whyworld.data.trajectories import Trajectories
from whyworld.diagnosis.calibration import extend
from whyworld.methods.recipe import Task
from whyworld.models.inference import context_needed, encode
from whyworld.spec.errors import DataError, SettingError
from whyworld.training.controller import Controller, repair_controller


def adapt_model(
    fitted: Fitted, data: Trajectories, name: str | None, overrides: Mapping[str, Any], seed: int
) -> Fitted:
    data = in_runs(data.without_truth()) if fitted.timeless else data.without_truth()
    manifest = fitted.manifest
    name = _new_name(manifest, data, name)
    recipe = catalogue.method(manifest.method).recipe()
    settings = recipe.settings.parse({**manifest.settings, **overrides})
    needed = context_needed(fitted.world) + 2 * fitted.world.clock
    if max(map(transitions, data.episodes)) < needed:
        raise DataError(
            f"There are too few rows to adapt on. This model needs an episode with at least "
            f"{needed + 1} recorded frames. Give it a longer recording."
        )

    if (sample := to_score_on(data, needed + 1, seed)) is not data:
        tell(f"Adapting on {counted(sample.frames, 'frame')} in stretches from all over the data.")
    data = seen_through(fitted.lens, sample)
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
    check_numbers(world)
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
