"""How well each known environment explains a recording."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whyworld.data.windows import Series
from whyworld.models.inference import one_step
from whyworld.models.world_model import WorldModel
from whyworld.stats.regression import cost


def costs(
    model: WorldModel, series: Sequence[Series], environments: int
) -> Float[np.ndarray, "episode environment"]:
    result = np.zeros((len(series), environments))
    for environment in range(environments) if environments > 1 else ():
        steps = one_step(model, series, model.prior.scenario(environment))
        result[:, environment] = [np.nansum(cost(*step)) for step in steps]
    return result
