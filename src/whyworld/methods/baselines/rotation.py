"""The rotation of the latents under which their mechanisms have the fewest causes.

Gaussian noise of a fixed size leaves any rotation of the whitened latents equally likely. Only
sparsity prefers one, and masks that have settled on a wrong one have no gradient that leads away.
"""

from typing import cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.optimize import minimize

from whyworld.methods.baselines.dms import MaskedPrior
from whyworld.methods.biscuit.objectives import FlowModel
from whyworld.models.nn.flows import Flow
from whyworld.training.pairs import Pairs, standardising

# Each mean squared slope is then known to about a tenth.
_ROWS = 256
# On four tuning seeds of the suite's world, at least half of the starts reached the lowest cost.
_STARTS = 6
# As a share of the mean squared slope. It keeps the cost smooth where an edge vanishes.
_SMOOTHING = 1e-3


def sparsest_flow(model: FlowModel, codes: Pairs, seed: int) -> Flow:
    """Return the flow of a trained DMS, followed by the sparsest rotation of its latents."""
    assert model.flow is not None
    prior, pairs = cast(MaskedPrior, model.prior), codes.take(slice(_ROWS)).through(model.variables)
    slopes, scales = (
        np.asarray(_slopes(prior, pairs.before, pairs.action)),
        np.asarray(prior.scales),
    )
    # In these units every source varies about as much as a whitened latent does.
    units = np.r_[scales, pairs.action.std(axis=0) / np.mean(pairs.before.std(axis=0) / scales)]
    rotation = sparsest_rotation(slopes * units / scales[:, None], np.random.default_rng(seed))
    return model.flow.then(standardising(pairs.after, (rotation / scales).T))


_slopes = eqx.filter_jit(MaskedPrior.slopes)


def sparsest_rotation(
    slopes: Float[np.ndarray, "row latent source"], random: np.random.Generator
) -> Float[np.ndarray, "new latent"]:
    """Return the rotation that minimises a group lasso on the mechanisms' Jacobians.

    The sources are the latents, which turn too, and then the conditions, which do not.
    """
    size = slopes.shape[1]
    scaled = jnp.asarray(slopes / (np.sqrt(np.mean(slopes**2)) or 1.0), jnp.float32)

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _cost_and_gradient(np.float32(flat), scaled)
        return float(value), np.asarray(gradient, float)

    starts = random.standard_normal((_STARTS, size**2))
    found = (minimize(cost, start, jac=True, method="L-BFGS-B") for start in starts)
    best = min(found, key=lambda one: one.fun)
    return np.asarray(_rotation(jnp.asarray(best.x, jnp.float32), size), float)


def _rotation(flat: Float[Array, " entry"], size: int) -> Float[Array, "new latent"]:
    rotation, triangle = jnp.linalg.qr(flat.reshape(size, size))
    return rotation * jnp.sign(jnp.diag(triangle))


@jax.jit
@jax.value_and_grad
def _cost_and_gradient(flat: Array, slopes: Array) -> Array:
    size = slopes.shape[1]
    rotation = _rotation(flat, size)
    latents, conditions = jnp.split(rotation @ slopes, [size], axis=-1)
    turned = jnp.concatenate([latents @ rotation.T, conditions], axis=-1)
    return jnp.sqrt(jnp.mean(turned**2, axis=0) + _SMOOTHING).mean()
