"""The stage that chooses how a video is encoded."""

from dataclasses import replace

import numpy as np

from whyworld.core.errors import SettingError
from whyworld.core.progress import note
from whyworld.methods.auto.encoder_choice import ForecastTrial
from whyworld.methods.auto.families import choose_family
from whyworld.methods.auto.features.pretrained import fetch_backbone
from whyworld.methods.auto.features.recipe import FoundFeatures, find_features
from whyworld.methods.auto.keypoints.recipe import find_bodies
from whyworld.methods.auto.settings import AutoSettings
from whyworld.methods.auto.things.recipe import THINGS, FoundThings, insist_on_things, try_things
from whyworld.methods.auto.things.screening import keeps_moving
from whyworld.methods.images import with_image_codec
from whyworld.methods.stages import FitState, Task, run_stages
from whyworld.models.codecs.images.keypoints.codec import KeypointCodec
from whyworld.models.codecs.images.projection import PCACodec
from whyworld.models.world_model import WorldModel

# Poses have units and a meaning. So bodies that account for most of the next frame are kept, even
# where components draw it better, as they do a large thing that twists.
_MOST_LEFT = 0.5
# Where neither forecasts anything, as with tiles that flicker, the better of the two is chance.
_NEARLY_ALL = 0.8
# A place takes a component for its sine and another for its cosine, at the very least.
_COMPONENTS_PER_VARIABLE = 2
# Components leave under 2% of our simulated worlds, and 16% of a robot's head camera.
_CLUTTERED = 0.05
# In pixels. A smaller frame has fewer cells of features than the waves that are read off them.
_SMALLEST_SIDE = 24


def choose_image_codec(state: FitState[None], settings: AutoSettings) -> FitState[WorldModel]:
    """Fit on the poses of bodies, the states of things, features, or principal components."""
    task, trial = state.task, ForecastTrial(state.task.video, state.task.seed)
    bodies = find_bodies(task.frames, task.seed) if settings.lens in (None, "objects") else None
    if bodies is not None and settings.lens is None and not _forecast_well(bodies, trial):
        bodies = None
    # Lamps and doors may pass for bodies that hardly move.
    is_moving = bodies is not None and keeps_moving(bodies, task.video)
    things = None if is_moving else _find_things(task, settings)
    if things and (settings.lens or not _are_clutter(things, task, trial)):
        return run_stages(THINGS, state.then(things), settings)
    if bodies is not None:
        if bodies.angles and settings.family == "interactions":
            raise SettingError(
                "These bodies turn, and family=interactions knows no angles. Leave it out, or "
                "set lens=components."
            )
        note(
            f"The variables are the poses of moving bodies: {', '.join(bodies.names)}. "
            "Places are in pixels, and angles in radians."
        )
        return choose_family(with_image_codec(state, bodies, "columns"), settings)
    if settings.lens == "objects":
        raise SettingError("No object moves before a still background. Leave out lens=objects.")
    if features := _find_features(task, settings, trial):
        return choose_family(
            with_image_codec(state, features.codec, "columns", codes=features.codes), settings
        )
    if settings.lens is None:
        note("Moving bodies do not account for the picture, so its variables are learned.")
    components = PCACodec.of(task.frames, task.seed)
    return choose_family(with_image_codec(state, components, "latent"), settings)


def _forecast_well(bodies: KeypointCodec, trial: ForecastTrial) -> bool:
    """Return whether the bodies forecast most of a held-out frame, or more than components do."""
    ours = trial.share_left(bodies, bodies.tracker.backdrop.frame)
    note(f"Moving bodies leave {ours:.0%} of the error in the next held-out frame.")
    if not _MOST_LEFT <= ours < _NEARLY_ALL:
        return ours < _MOST_LEFT
    count, components = _COMPONENTS_PER_VARIABLE * len(bodies.names), trial.components
    few = replace(components, components=components.components[:, :count])
    theirs = trial.share_left(few, few.decode(np.zeros(len(few.names))))
    note(f"{len(few.names)} principal components leave {theirs:.0%}.")
    return ours < theirs


def _find_things(task: Task, settings: AutoSettings) -> FoundThings | None:
    if settings.lens == "things":
        if settings.family == "dynamics":
            raise SettingError("lens=things learns what actions touch. Leave out family=dynamics.")
        return insist_on_things(task, settings)
    # These settings ask for smooth dynamics.
    dynamics = settings.family == "dynamics" or settings.clock or settings.horizon
    return None if settings.lens or dynamics else try_things(task, settings)


def _are_clutter(things: FoundThings, task: Task, trial: ForecastTrial) -> bool:
    """Return whether the scene is cluttered, and the things forecast next to nothing of it.

    What differs between episodes can pass for things. In a plain scene, true ones may be tiny.
    """
    if not _is_photograph(task) or trial.share_unseen() < _CLUTTERED:
        return False
    blank = trial.components.decode(np.zeros(len(trial.components.names)))
    left = trial.share_left(things.codec, blank)
    note(f"Those things leave {left:.0%} of the error in the next held-out frame.")
    return left >= _NEARLY_ALL


def _is_photograph(task: Task) -> bool:
    height, width, channels = task.frames[0].shape[1:]
    return channels in (1, 3) and min(height, width) >= _SMALLEST_SIDE


def _find_features(
    task: Task, settings: AutoSettings, trial: ForecastTrial
) -> FoundFeatures | None:
    is_photograph = _is_photograph(task)
    if settings.lens != "features":
        if settings.lens or settings.family == "interactions" or not is_photograph:
            return None
        if (missed := trial.share_unseen()) < _CLUTTERED:
            return None
        note(f"The scene is cluttered: principal components miss {missed:.0%} of held-out frames.")
    backbone = fetch_backbone() if settings.pretrained and is_photograph else None
    found = find_features(task.video, backbone, settings.latents, task.seed)
    if not found.codec.names:
        raise SettingError("Nothing changes in the picture. Check the video, and any --region.")
    return found
