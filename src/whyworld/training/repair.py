"""Relearning the mechanisms that changed, from little data and starting from what is known."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from whyworld.data.windows import Series
from whyworld.models.features import Shape
from whyworld.models.sparse import Mechanism, SparsePrior, bank_bases
from whyworld.training.discovery.equation import Gain
from whyworld.training.discovery.regression import cost, robust_fit, typical_error
from whyworld.training.discovery.transitions import transitions, typical_length

_ROWS = 8000
_FOLDS = 4
_CLEAR_GAIN = 0.2
_SMOOTHING = 4
# One recording repeats the same misfit again and again, so its rows count for less.
_DISCOUNT = 5.0
# Prior sd of a change: to the whole mechanism, to one input's effect and to one term, each as a
# share of itself; and of a new linear effect, as a share of the present error.
_WHOLE, _PER_INPUT, _PER_TERM, _NEW_LINE = 0.3, 0.2, 0.1, 0.3


def repair(
    prior: SparsePrior,
    series: Sequence[Series],
    diagnosed: Bool[np.ndarray, " latent"],
    *,
    clock: int,
) -> SparsePrior:
    """One more environment, with its own copy of each mechanism that needs one.

    Those are the diagnosed ones, and any that refitting clearly helps on unseen stretches.
    """
    # Under sensor noise, a fit to single steps learns to filter it and spoils the dynamics.
    noisy = clock > 1 and typical_length(series) // clock >= prior.depth + 4 * _SMOOTHING
    span = _SMOOTHING if noisy else 1
    steps = transitions(series, clock, prior.depth + span, _ROWS)
    known = prior.mechanisms(prior.scenario(0))
    pasts = [steps.history[:, back : back + prior.depth] for back in range(span)]
    bases = sum(np.asarray(bank_bases(known, past), np.float64) for past in pasts) / span
    outcomes = (steps.outcomes + steps.history[:, : span - 1, : prior.latents].sum(axis=1)) / span

    owners, changes, bank = np.array(prior.owners[0]), np.zeros(prior.latents), prior.bank
    for latent, basis in enumerate(np.asarray(bases)):
        old = jax.tree.map(lambda part, latent=latent: np.asarray(part)[latent], known)
        errors = outcomes[:, latent] - basis @ np.append(old.coefficients, 1)
        worth = steps.independent / span / _DISCOUNT
        shift, scale, gain = _refit(old, _moves(old, latent, basis, errors), basis, errors, worth)
        if diagnosed[latent] or gain.mean - 2 * gain.error > _CLEAR_GAIN:
            owners[latent], changes[latent] = len(bank.scale), 1
            new = eqx.tree_at(
                lambda m: (m.coefficients, m.unit, m.scale),
                old,
                (old.coefficients + shift[:-1], old.unit * (1 + shift[-1]), max(old.scale, scale)),
            )
            bank = jax.tree.map(lambda rest, one: jnp.insert(rest, len(rest), one, 0), bank, new)
    return eqx.tree_at(
        lambda p: (p.bank, p.owners, p.changes),
        prior,
        (bank, jnp.vstack([prior.owners, owners]), jnp.vstack([prior.changes, changes])),
    )


def _moves(
    old: Mechanism,
    latent: int,
    basis: Float[np.ndarray, "row basis"],
    errors: Float[np.ndarray, " row"],
) -> Float[np.ndarray, "basis move"]:
    """Ways in which the coefficients may change, each scaled to one prior sd.

    A new mass or gain scales effects that exist, and all the terms of one input together. So
    what one recording shows carries over to states that it never visits.
    """
    features, count = old.features, len(old.heard)
    live = features.gain != 0
    effects = np.append(old.coefficients, 1).astype(np.float64)
    own = live & (features.source == latent) & (features.shape == Shape.VALUE)
    # Staying where it is is no effect that scales with the physics.
    effects[1 : 1 + count] -= own * (effects[1 : 1 + count] > 0.5)
    reads = np.zeros((count, len(effects)))
    reads[:, 1 : 1 + count] = np.eye(count)
    reads[:, 1 + count : -1] = (np.asarray(old.factors) == np.arange(count)[:, None, None]).any(-1)

    error = np.sqrt(np.mean(errors**2))
    boldness = np.clip(2 * error / (np.std(basis @ effects) + 1e-12), 1, 4)
    scalings = np.vstack(
        [_WHOLE * effects, _PER_INPUT * reads * effects, _PER_TERM * np.diag(effects)]
    )
    lines = np.eye(len(effects))[1 + np.flatnonzero(live & (features.shape != Shape.CHANGE))]
    offset = np.eye(len(effects))[0]
    moves = np.vstack([boldness * scalings, _NEW_LINE * error * lines, error * offset])
    return moves[moves.any(axis=1)].T


def _refit(
    old: Mechanism,
    moves: Float[np.ndarray, "basis move"],
    basis: Float[np.ndarray, "row basis"],
    errors: Float[np.ndarray, " row"],
    worth: float,
) -> tuple[Float[np.ndarray, " basis"], float, Gain]:
    """The likeliest shift, and its error and its gain on stretches left out of its fit."""
    inputs, precision = basis @ moves, np.eye(moves.shape[1]) / worth

    def fitted(rows: np.ndarray) -> Float[np.ndarray, " move"]:
        fit = robust_fit(inputs[rows], errors[rows], 0.1 * float(old.scale), precision=precision)
        return fit.coefficients

    folds, left = np.arange(len(errors)) * _FOLDS // len(errors), errors.copy()
    for fold in np.unique(folds) if len(errors) >= _FOLDS else ():
        left[folds == fold] -= inputs[folds == fold] @ fitted(folds != fold)
    before, after = (typical_error(one, float(old.scale)) for one in (errors, left))
    gain = Gain.of(cost(errors, before) - cost(left, after))
    return moves @ fitted(folds >= 0), typical_error(left, 1e-9), gain
