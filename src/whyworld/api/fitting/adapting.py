"""From a fitted model to one that knows another environment too."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from jaxtyping import Bool

from whyworld import catalogue
from whyworld.api.arguments import DEFAULT_FALSE_ALARM
from whyworld.api.examining import Examined
from whyworld.api.fitted import Fitted
from whyworld.api.fitting.checks import check_numbers, transitions
from whyworld.api.fitting.thresholds import adapted_calibration
from whyworld.api.fitting.timeless import in_runs
from whyworld.api.frames.images import as_seen
from whyworld.api.manifest import Manifest
from whyworld.core.errors import DataError, SettingError
from whyworld.data.long.sample import to_score_on
from whyworld.data.long.stretches import taken
from whyworld.data.trajectories import Trajectories
from whyworld.diagnosis.attribution import Doubt, Finding
from whyworld.diagnosis.examination import examine
from whyworld.methods.auto.controller import Controller, repair_controller
from whyworld.methods.stages import Task
from whyworld.models.inference import context_needed, encode
from whyworld.models.world_model import WorldModel
from whyworld.report.text import caution, counted, listing, tell
from whyworld.training.compilation import make_room

# Where a change covers this share, the rest is likelier a quiet spell than the old system.
_MOSTLY = 0.8


def adapt_model(
    fitted: Fitted, data: Trajectories, name: str | None, overrides: Mapping[str, Any], seed: int
) -> Fitted:
    """Return the model with one more environment, in which what changed is relearned."""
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
    data = as_seen(fitted, sample)
    make_room()
    finding, _ = examine(
        fitted.calibrations[0], Examined(fitted, data, 0).recording, DEFAULT_FALSE_ALARM
    )
    changed = listing(manifest.names[outcome.source] for outcome in finding.changed)
    tell(f"Adapting to {name}. Changed from {manifest.data.reference}: {changed}.")
    wrong, retuned = np.split(_to_relearn(finding, len(fitted.sources)), [len(manifest.names)])
    index = len(manifest.data.environments)
    series = fitted.series(_changed_part(fitted, data, finding, needed + 1))
    series = [episode._replace(environment=index) for episode in series]
    scaling = manifest.observation_scaling
    task = Task(series, (), index + 1, scaling, manifest.variables, manifest.effort, seed)
    world = recipe.adapt(fitted.world, task, settings, wrong)
    check_numbers(world)
    caution(*_shortfalls(manifest, name, world, finding))
    loop, controller = fitted.loop, None
    if loop is not None and fitted.world.policy is not None:
        old = Controller(loop.controller, fitted.world.policy)
        controller = repair_controller(old, encode(world, series), retuned, world.clock)
        world = replace(world, policy=controller.policy)
    world = replace(world, pool=fitted.pool and fitted.pool.extend(world, series))
    if loop is not None and controller is not None:
        loop = loop.extend(world, controller.rule, series)

    calibration = adapted_calibration(
        fitted.calibrations[0], world, loop and loop.controller, series
    )
    schema = manifest.data.model_copy(update={"environments": (*manifest.data.environments, name)})
    return replace(
        fitted,
        manifest=manifest.model_copy(update={"data": schema, "adapted": (*manifest.adapted, name)}),
        world=world,
        calibrations=(*fitted.calibrations, calibration),
        ridge=fitted.ridge.extend(series),
        intervals=fitted.intervals.extend(world, series),
        loop=loop,
    )


def _to_relearn(finding: Finding, sources: int) -> Bool[np.ndarray, " source"]:
    """Flag what changed, and what may not have but is wrong for this data all the same."""
    flags = np.zeros(sources, bool)
    for outcome in (*finding.mechanisms, *finding.controllers):
        flags[outcome.source] = bool(outcome.change) or outcome.doubt in (
            Doubt.NEW_GROUND,
            Doubt.BAD_SENSOR,
            Doubt.NO_THRESHOLD,
        )
    return flags


def _changed_part(
    fitted: Fitted, data: Trajectories, finding: Finding, fewest: int
) -> Trajectories:
    """Leave out what came before the change and after it, which would teach the old law again."""
    outcomes = (*finding.mechanisms, *finding.controllers)
    stretches = [
        span for outcome in outcomes if outcome.change for span in outcome.change.stretches
    ]
    start = min((start for start, _ in stretches), default=0)
    stop = max((stop for _, stop in stretches), default=data.frames)
    if stop - start > _MOSTLY * data.frames:
        return data
    # The first changed step needs the frames that lead up to it.
    pieces = Examined(fitted, data, 0).pieces(max(start - context_needed(fitted.world), 0), stop)
    part = taken(data, (piece for piece in pieces if piece.frames >= fewest))
    if not part.episodes:
        raise DataError(
            f"The change lasts only {counted(stop - start, 'frame')}, too few to learn it from. "
            "Give a longer recording of the changed system."
        )
    first, last = part.episodes[0], part.episodes[-1]
    tell(
        f"Learning from the changed stretch alone: from row {first.rows[0]:,} of {first.file} "
        f"to row {last.rows[-1]:,}{f' of {last.file}' * (last.file != first.file)}."
    )
    return part


def _shortfalls(manifest: Manifest, name: str, world: WorldModel, finding: Finding) -> list[str]:
    """Return a caution where the new environment has not learned what changed."""
    changes = world.prior.structure().changes
    if changes is None:
        return []
    is_learned = np.asarray(changes)[-1] > 0.5
    if missed := [
        manifest.names[outcome.source]
        for outcome in finding.changed
        if not is_learned[outcome.source]
    ]:
        return [
            f"In {name}, the change of {listing(missed)} could not be learned, so it is forecast "
            "as before. More or livelier recordings of the changed system may help."
        ]
    if is_learned.any() or any(outcome.change for outcome in finding.controllers):
        return []
    return [
        f"Nothing was found to differ in {name}, so it is forecast as {manifest.data.reference} is."
    ]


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
    environments = list(dict.fromkeys(episode.environment for episode in data.episodes))
    if len(environments) > 1:
        tell(f"The recordings of {listing(environments)} are pooled into one new environment.")
    elif environments[0] not in known:
        return environments[0]
    candidates = ("adapted" if number == 1 else f"adapted-{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in known)
