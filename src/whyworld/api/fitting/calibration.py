"""The last stage of every fit: what the later verbs need beside the model, whatever the method."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import call
from typing import Any, NamedTuple

import numpy as np

from whyworld.analysis.closed_loop import ClosedLoop
from whyworld.analysis.intervals import fit_intervals
from whyworld.analysis.pooling import fit_pool
from whyworld.analysis.ridge import fit_ridges
from whyworld.api.fitted import Fitted
from whyworld.api.fitting.camera import with_camera
from whyworld.api.fitting.skill import with_idle_actions, with_skill
from whyworld.api.fitting.thresholds import calibrations_of, with_detectable, with_uncalibrated
from whyworld.api.fitting.video_checks import video_warnings
from whyworld.api.manifest import Manifest
from whyworld.core.knowledge import Knowledge
from whyworld.core.schema import Schema
from whyworld.core.settings import Settings
from whyworld.core.threads import side_by_side, small_matrices
from whyworld.data.split import hold_out, least_typical_length
from whyworld.data.windows import Series
from whyworld.methods.auto.controller import fit_controller
from whyworld.methods.auto.links import Links, find_links
from whyworld.methods.stages import FitState
from whyworld.models.effects import effects
from whyworld.models.inference import encode
from whyworld.models.world_model import WorldModel
from whyworld.report.text import caution, tell


class TrainingData(NamedTuple):
    """The episodes that a model learned from, in standard units."""

    series: Sequence[Series]
    training: Sequence[Series]
    held_out: Sequence[Series]
    files: Sequence[str]
    """Of each of `series`."""
    schema: Schema
    """Of what the model sees, so after any image codec."""

    def narrowed(self, kept: Callable[[Sequence[Series]], Sequence[Series]]) -> "TrainingData":
        """Return the same data with only the episodes that `kept` lets through."""
        file_of = dict(zip(map(id, self.series), self.files, strict=True))
        series, training, held_out = map(kept, (self.series, self.training, self.held_out))
        return TrainingData(
            series, training, held_out, [file_of[id(s)] for s in series], self.schema
        )


class Uncalibrated(NamedTuple):
    """A finished model, with its manifest and the data that counts as normal."""

    manifest: Manifest
    world: WorldModel
    normal: TrainingData


@small_matrices()
def calibrate(state: FitState[Uncalibrated], settings: Settings) -> FitState[Fitted]:
    """Add links within a row, the controller, the detector, the baseline and the intervals.

    This is the last stage of every fit.
    """
    (manifest, world, normal), knowledge = state.learned, state.task.knowledge
    series, training, held_out, files, schema = normal
    latents, environments = world.prior.latents, len(schema.environments)
    knowledge = knowledge or Knowledge.none(latents + len(schema.actions))
    knowledge = Knowledge(knowledge.required, knowledge.forbidden.copy())
    knowledge.forbidden[[latents + schema.actions.index(n) for n in _disturbances(schema)]] = True
    tell("Looking for effects within a row, and for feedback ...")
    if (targets := world.prior.structure().targets) is not None:
        from whyworld.methods.citris.links import learned_links

        links = learned_links(targets, encode(world, training))
    elif manifest.variables == "columns":
        links = _links(world, series, _without_siblings(knowledge, schema))
    else:
        # Latent variables are chosen to have independent innovations.
        links = Links.none(len(knowledge.required))
    # What an action drives within its row cannot be what the action follows.
    knowledge = Knowledge(knowledge.required, knowledge.forbidden | (links.slopes.T != 0))
    periods = manifest.observation_scaling.periods_of(manifest.data.periods)
    controller = fit_controller(encode(world, training), world.clock, knowledge, periods)
    world = replace(world, policy=controller and controller.policy)

    tell("Calibrating the diagnosis, the baseline and the intervals ...")
    split = training, held_out
    ridges = fit_ridges(*split, environments)
    ridge = ridges[-1].fitted_to(series)
    # The published methods forecast as their papers do, and images have no simple forecast.
    is_pooled = world.prior.structure().equations is not None and manifest.variables == "columns"

    def led_in(context: int) -> Sequence[Series]:
        # A long input has lost its unusual pieces since it was split, and has rows to spare.
        is_whole = len(series) == len(state.episodes)
        return hold_out(series, state.task.seed, context)[1] if is_whole else held_out

    pool = None
    if is_pooled and not state.image_codec:
        pool = fit_pool(world, ridges, training, led_in)
        world = replace(world, pool=pool)
    if held_out and not state.image_codec and not world.prior.timeless:
        manifest = with_skill(manifest, world, ridges, held_out)
    # Each compiles on one core, which leaves the others to the rest.
    measurements: list[Callable[[], Any]] = [
        lambda: controller and ClosedLoop.measure(world, controller.rule, split, ridge.horizon),
        lambda: calibrations_of(
            manifest, world, controller and controller.rule, links, series, files
        ),
        lambda: fit_intervals(world, *split, environments, ridge.horizon),
    ]
    loop, (calibrations, baselines), intervals = side_by_side(call, measurements)
    world = replace(world, pool=pool and pool.fitted_to(series))
    strengths = None if world.prior.structure().edges is None else effects(world, training)
    fitted = Fitted(
        manifest,
        world,
        calibrations,
        baselines,
        ridge,
        intervals,
        strengths,
        links,
        loop,
        state.image_codec,
    )
    fitted = with_idle_actions(with_camera(with_uncalibrated(fitted), state.task.frames))
    caution(*video_warnings(fitted, state.task))
    return state.then(with_detectable(fitted, least_typical_length(series)))


def _disturbances(schema: Schema) -> list[str]:
    return [part for part in schema.actions if schema.column_of(part) in schema.disturbances]


def _without_siblings(knowledge: Knowledge, schema: Schema) -> Knowledge:
    """One label of a column ends as another begins, which is no effect within a row."""
    forbidden = knowledge.forbidden.copy()
    for parts in schema.places(schema.observations + schema.actions).values():
        forbidden[np.ix_(parts, parts)] |= ~np.eye(len(parts), dtype=bool)
    return Knowledge(knowledge.required, forbidden)


def _links(world: WorldModel, series: Sequence[Series], knowledge: Knowledge) -> Links:
    sources, edges = len(knowledge.required), world.prior.structure().edges
    edges = np.zeros((world.prior.latents, sources)) if edges is None else np.asarray(edges)
    reference = [episode for episode in series if episode.environment == 0]
    return find_links(reference, edges > 0.5, knowledge, world.clock)
