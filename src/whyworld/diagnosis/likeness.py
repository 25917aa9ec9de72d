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
    """Return the negative log likelihoods, counting errors that follow each other only once."""
    result, redundancy = np.zeros((2, len(series), environments))
    for environment in range(environments):
        steps = one_step(model, series, model.prior.scenario(environment))
        result[:, environment] = [np.nansum(cost(*step)) for step in steps]
        redundancy[:, environment] = [_redundancy(errors / scales) for errors, scales in steps]
    return result / np.take_along_axis(redundancy, result.argmin(axis=1)[:, None], axis=1)


def _redundancy(errors: Float[np.ndarray, "time variable"]) -> float:
    """Return how many of these errors are worth one independent one, were they an AR(1) process."""
    errors = np.tanh(np.nan_to_num(errors))
    correlation = max(np.sum(errors[1:] * errors[:-1]) / (np.sum(errors**2) + 1e-12), 0)
    return (1 + correlation) / (1 - correlation)
