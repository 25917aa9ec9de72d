"""The stage that chooses how a video is encoded."""

from dataclasses import replace

import numpy as np

from whyworld.core.errors import SettingError
from whyworld.core.progress import note
from whyworld.methods.auto.encoder_choice import ForecastTrial
from whyworld.methods.auto.families import choose_family
from whyworld.methods.auto.keypoints.recipe import find_bodies
from whyworld.methods.auto.settings import AutoSettings
from whyworld.methods.auto.things.recipe import THINGS, FoundThings, insist_on_things, try_things
from whyworld.methods.auto.things.screening import keeps_moving
from whyworld.methods.images import with_image_codec
from whyworld.methods.stages import FitState, Task, run_stages
from whyworld.models.codecs.images.keypoints.codec import KeypointCodec
from whyworld.models.codecs.images.projection import PCACodec
from whyworld.models.world_model import WorldModel

# A place takes a component for its sine and another for its cosine, at the very least.
_COMPONENTS_PER_VARIABLE = 2


def choose_image_codec(state: FitState[None], settings: AutoSettings) -> FitState[WorldModel]:
    """Fit on the poses of moving bodies, the states of things, or principal components."""
    task, bodies, components = state.task, None, None
    if settings.lens in (None, "objects"):
        bodies = find_bodies(task.frames, task.seed)
    if bodies is not None and settings.lens is None:
        components = PCACodec.of(task.frames, task.seed)
        bodies = bodies if _forecast_better(task, bodies, components) else None
    # Lamps and doors may pass for bodies that hardly move.
    is_moving = bodies is not None and keeps_moving(bodies, task.video)
    if not is_moving and (things := _find_things(task, settings)):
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
    if settings.lens is None:
        note("Moving bodies do not account for the picture, so its variables are learned.")
    components = components or PCACodec.of(task.frames, task.seed)
    return choose_family(with_image_codec(state, components, "latent"), settings)


def _forecast_better(task: Task, bodies: KeypointCodec, components: PCACodec) -> bool:
    """Return whether the bodies forecast held-out frames better than about as many components."""
    trial, count = ForecastTrial.of(task.video, task.seed), len(bodies.names)
    few = replace(
        components, components=components.components[:, : _COMPONENTS_PER_VARIABLE * count]
    )
    ours = trial.share_left(bodies, bodies.tracker.backdrop.frame)
    theirs = trial.share_left(few, few.decode(np.zeros(len(few.names))))
    note(
        f"Of the error in the next held-out frame, moving bodies leave {ours:.0%}, and "
        f"{len(few.names)} principal components leave {theirs:.0%}."
    )
    return ours < theirs


def _find_things(task: Task, settings: AutoSettings) -> FoundThings | None:
    if settings.lens == "things":
        if settings.family == "dynamics":
            raise SettingError("lens=things learns what actions touch. Leave out family=dynamics.")
        return insist_on_things(task, settings)
    # These settings ask for smooth dynamics.
    dynamics = settings.family == "dynamics" or settings.clock or settings.horizon
    return None if settings.lens or dynamics else try_things(task, settings)
