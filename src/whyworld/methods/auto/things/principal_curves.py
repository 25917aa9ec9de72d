"""Principal curves: single features that predict many others.

Those of one thing lie along a curve, and a mixture of two things' features predicts only itself.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.stats import kurtosis

from whyworld.methods.auto.things.components import FeatureTransitions
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend

# Few, so that only a feature that runs smoothly along the whole curve does well.
_KNOTS = 5
_TAILS = 5e-4
_REACH = 1.7
_ROWS = 30_000
_BATCH = 512
_RATE = 0.02


def radial_basis(
    values: Float[Array, "*batch"], count: int = _KNOTS
) -> Float[Array, "*batch knot"]:
    """Return normalised Gaussian basis functions of values of unit spread."""
    knots = np.linspace(-_REACH, _REACH, count, dtype=np.float32)
    return jax.nn.softmax(-(((values[..., None] - knots) / (knots[1] - knots[0])) ** 2))


def _explained_variance(values: Float[np.ndarray, " step"], targets: np.ndarray) -> float:
    shapes = np.asarray(radial_basis(jnp.asarray(values / values.std())))
    return float((shapes @ np.linalg.lstsq(shapes, targets)[0]).var(axis=0).sum())


class _PrincipalCurves(eqx.Module):
    weight: Float[Array, "feature unit"]
    points: Float[Array, "unit knot target"]


def _loss(
    curves: _PrincipalCurves, batch: tuple[Array, Array], spent: Array, key: PRNGKeyArray
) -> Array:
    states, targets = batch
    # A tenth of the rate suits the weights, which start from a good guess.
    values = states @ curves.weight / 10
    values /= values.std(axis=0)
    guesses = jnp.einsum("suk,ukt->ust", radial_basis(values), curves.points)
    # A curve is flat past its last knot, so nothing else keeps the rare states of others out.
    return jnp.mean((guesses - targets) ** 2) + _TAILS * jnp.mean(values**4)


def fit_principal_curve(
    steps: FeatureTransitions,
    inputs: Float[np.ndarray, "feature input"],
    predicted: Float[np.ndarray, "feature target"],
    start: Float[np.ndarray, "feature unit"],
    *,
    iterations: int,
    seed: int,
    rarest: float = np.inf,
) -> tuple[Float[np.ndarray, "feature 1"], float]:
    """Turn each start among the inputs, to where a function of it best predicts the targets.

    It returns the best with a kurtosis under `rarest`, and how much variance it predicts.
    """
    inputs, predicted = (
        steps.of_unit_spread(weights).astype(np.float32) for weights in (inputs, predicted)
    )
    # Those of the next frame, so that the noise of this one predicts nothing.
    states, targets = steps.states @ inputs, steps.states @ predicted + steps.changes @ predicted
    states, targets = states - states.mean(axis=0), targets - targets.mean(axis=0)
    weight = np.linalg.lstsq(states[:_ROWS], steps.states[:_ROWS] @ start)[0]
    curves = _PrincipalCurves(
        jnp.asarray(10 * weight / (states[:_ROWS] @ weight).std(axis=0), jnp.float32),
        jnp.zeros((start.shape[1], _KNOTS, targets.shape[1])),
    )

    batches = ShardedBatches.rows(len(states), _BATCH, lambda rows: (states[rows], targets[rows]))
    budget = Budget(iterations, _RATE, 0.05)
    curves = descend(curves, _loss, batches, budget, label="Following curves", seed=seed)
    units = np.asarray(curves.weight, float).T
    values = units @ states[:_ROWS].T
    merits = [
        _explained_variance(scores, targets[:_ROWS]) * (kurtosis(scores) < rarest)
        for scores in values
    ]
    return steps.of_unit_spread(inputs @ units[np.argmax(merits), :, None]), max(merits)
