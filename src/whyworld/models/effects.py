"""The sign and strength of each edge, read off a fitted model."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whyworld.data.clock import coarsen
from whyworld.data.split import subsample
from whyworld.data.windows import Series, Windows, WindowSource
from whyworld.models.deferred import Array, filter_jit, jax, jnp
from whyworld.models.inference import encode
from whyworld.models.priors.prior import AbstractPrior
from whyworld.models.priors.sparse import SparsePrior
from whyworld.models.scenario import Clamps
from whyworld.models.unroll import unroll
from whyworld.models.world_model import WorldModel

_WINDOWS = 128


def effects(model: WorldModel, series: Sequence[Series]) -> Float[np.ndarray, "latent source"]:
    """Return the step response of each variable to each cause, with all else held.

    It is how far the variable has moved two steps after a lasting shift of the cause reaches it.
    For a variable on itself, it is the share of a shift that lasts one step.

    The size is the root mean square over the data, and the sign that of the median.
    """
    prior = model.prior
    slopes = _sampled_slopes(model, series)
    latents = np.arange(prior.latents)
    on_itself = slopes[:, latents, :, latents].swapaxes(0, 1)

    delays = prior.structure().delays
    waits = 1 + (0 if delays is None else np.asarray(delays))
    responses, result = [], np.zeros_like(slopes[:, :, 0])
    for step in range(int(np.max(waits)) + 1):
        echoes = zip(np.moveaxis(on_itself, -1, 0), reversed(responses), strict=False)
        responses.append(
            slopes[:, :, : step + 1].sum(axis=2) + sum(a[..., None] * b for a, b in echoes)
        )
        result = np.where(waits == step, responses[-1], result)
    result[:, latents, latents] = on_itself.sum(axis=-1)
    return np.sign(np.median(result, axis=0)) * np.sqrt(np.mean(result**2, axis=0))


def gains(model: WorldModel, series: Sequence[Series]) -> Float[np.ndarray, "latent source"]:
    """Return what a lasting shift of each cause adds to one step, or 0 if its sign is unsteady."""
    lasting = _sampled_slopes(model, series).sum(axis=2)
    mean = lasting.mean(axis=0)
    return np.where(np.abs(mean) > np.abs(lasting).mean(axis=0) / 2, mean, 0)


def _sampled_slopes(
    model: WorldModel, series: Sequence[Series]
) -> Float[np.ndarray, "window latent lag source"]:
    prior = model.prior
    coarse = [coarsen(episode, model.clock) for episode in encode(model, subsample(series, 20_000))]
    source = WindowSource(coarse, prior.memory + 1, whole=prior.memory, stride=model.clock)
    if not len(source):
        source = WindowSource(coarse, prior.memory + 1, whole=0, stride=model.clock)
    windows = source.windows(np.random.default_rng(0).choice(source.starts, _WINDOWS))
    equations = prior.structure().equations
    if equations is not None and equations.rules is None:
        return _sparse_slopes(equations, windows)
    return np.asarray(_slopes(prior, windows), np.float64)


def _sparse_slopes(
    prior: SparsePrior, windows: Windows
) -> Float[np.ndarray, "window latent lag source"]:
    """Return each mechanism's Jacobian by what it reads, so that the work grows with the edges."""
    history = np.concatenate([windows.values, windows.actions], axis=-1, dtype=float)[:, -2::-1]
    slopes = np.zeros((len(history), prior.latents, *history.shape[1:]))
    for environment in np.unique(windows.environment):
        host, rows = prior.on_host(prior.scenario(environment)), windows.environment == environment
        slopes[rows] = host.mechanisms.slopes(host.prior.turned(history[rows]))
    return slopes


@filter_jit
def _slopes(prior: AbstractPrior, windows: Windows) -> Float[Array, "window latent lag source"]:
    def slopes(window: Windows) -> Array:
        scenario = prior.scenario(jnp.asarray(window.environment))
        rows = (jnp.asarray(part[:-1]) for part in (window.values, window.actions, window.seen))
        past, held = Clamps.observing(*rows)

        def last_mean(past: Array) -> Array:
            return unroll(prior, scenario.clamped(Clamps(past, held))).state.mean

        return jax.jacrev(last_mean)(past)[:, ::-1]

    return jax.lax.map(slopes, windows)
