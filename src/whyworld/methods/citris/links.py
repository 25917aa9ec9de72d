"""The effects within a frame that a prior learned, with their signs and strengths."""

from collections.abc import Sequence

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from whyworld.data.windows import Series
from whyworld.methods.auto.links import Links
from whyworld.models.priors.targets import TargetPrior
from whyworld.training.pairs import Pairs

_ROWS = 512


def learned_links(prior: TargetPrior, variables: Sequence[Series]) -> Links:
    """Return the prior's effects within a frame as links.

    A slope's size is its root mean square in the reference, and its sign that of the median.
    """
    latents, chances = prior.latents, np.asarray(prior.same_step)
    links = Links.none(latents + variables[0].actions.shape[1])
    if not chances.any():
        return links
    pairs = Pairs.of([episode for episode in variables if not episode.environment], _ROWS)
    pairs = pairs if pairs.size else Pairs.of(variables, _ROWS)
    slopes = np.asarray(_slopes(prior, pairs), np.float64)
    sizes = np.maximum(np.sqrt(np.mean(slopes**2, axis=0)), np.finfo(np.float32).tiny)
    links.slopes[:latents, :latents] = np.copysign(sizes, np.median(slopes, axis=0)) * (chances > 0)
    links.confidence[:latents, :latents] = chances.astype(float).round(6)
    return links


@eqx.filter_jit
def _slopes(prior: TargetPrior, pairs: Pairs) -> Float[Array, "row effect cause"]:
    mechanisms = prior.start(prior.scenario(0), key=None)

    def mean(before: Array, after: Array, action: Array) -> Array:
        return prior.given(mechanisms, before, after, action).mean

    return jax.vmap(jax.jacfwd(mean, argnums=1))(*pairs)
