"""The default method, which chooses its codec and its family of prior from the data.

Actions either push the variables (`dynamics`, after VCD), or switch their laws (after BISCUIT).
The stages for video, latent variables and interactions need JAX, so they are imported on use.
"""

import numpy as np
from jaxtyping import Bool

from whyworld.methods.auto.dynamics import fit_dynamics, repair_dynamics
from whyworld.methods.auto.settings import AutoSettings
from whyworld.methods.recipe import Recipe
from whyworld.methods.stages import FitState, Task
from whyworld.models.codecs.codec import IdentityCodec
from whyworld.models.world_model import WorldModel


def _fit(state: FitState[None], settings: AutoSettings) -> FitState[WorldModel]:
    if state.task.variables == "columns" and settings.family != "interactions":
        return fit_dynamics(state.then(IdentityCodec()), settings)
    from whyworld.methods.auto.families import choose_family

    return choose_family(state, settings)


def _fit_images(state: FitState[None], settings: AutoSettings) -> FitState[WorldModel]:
    from whyworld.methods.auto.video import choose_image_codec

    return choose_image_codec(state, settings)


def _adapt(
    model: WorldModel, task: Task, settings: AutoSettings, changed: Bool[np.ndarray, " latent"]
) -> WorldModel:
    if model.prior.structure().interactions is None:
        return repair_dynamics(model, task, changed)
    from whyworld.methods.biscuit.shared import adapt

    return adapt(model, task, settings, changed)


AUTO = Recipe(
    AutoSettings,
    (_fit,),
    _adapt,
    fit_images=(_fit_images,),
    takes_knowledge=True,
    takes_angles=lambda settings: settings.family != "interactions",
)
