"""The stage that chooses how a video is encoded."""

from whyworld.core.errors import SettingError
from whyworld.core.progress import note
from whyworld.methods.auto.families import choose_family
from whyworld.methods.auto.keypoints.recipe import find_bodies
from whyworld.methods.auto.settings import AutoSettings
from whyworld.methods.auto.things.recipe import THINGS, FoundThings, insist_on_things, try_things
from whyworld.methods.auto.things.screening import keeps_moving
from whyworld.methods.images import project_images, with_image_codec
from whyworld.methods.stages import FitState, Task, run_stages
from whyworld.models.world_model import WorldModel

_ENOUGH_EXPLAINED = 0.6


def choose_image_codec(state: FitState[None], settings: AutoSettings) -> FitState[WorldModel]:
    """Fit on the places of moving objects, the states of things, or principal components."""
    task, objects, share = state.task, None, 0.0
    if settings.lens in (None, "objects"):
        objects, share = find_bodies(task.frames, task.seed), 1.0
    if not settings.lens and share <= _ENOUGH_EXPLAINED:
        objects = None
    # Lamps and doors have colours of their own too, and may pass for objects that hardly move.
    is_moving = objects is not None and keeps_moving(objects, task.video)
    if not is_moving and (things := _find_things(task, settings)):
        return run_stages(THINGS, state.then(things), settings)
    if objects is not None:
        note(
            f"Moving objects account for {share:.0%} of what changes in the picture. There are "
            f"{len(objects.names)}, and their places, in pixels, are the variables."
        )
        return choose_family(with_image_codec(state, objects, "columns"), settings)
    if settings.lens == "objects":
        raise SettingError(
            "No object of its own colour moves before a still background. Leave out lens=objects."
        )
    if settings.lens is None:
        note("Moving objects do not account for the picture, so its variables are learned.")
    return run_stages((project_images, choose_family), state, settings)


def _find_things(task: Task, settings: AutoSettings) -> FoundThings | None:
    if settings.lens == "things":
        if settings.family == "dynamics":
            raise SettingError("lens=things learns what actions touch. Leave out family=dynamics.")
        return insist_on_things(task, settings)
    # These settings ask for smooth dynamics.
    dynamics = settings.family == "dynamics" or settings.clock or settings.horizon
    return None if settings.lens or dynamics else try_things(task, settings)
