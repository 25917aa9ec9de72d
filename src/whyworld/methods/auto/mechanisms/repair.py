"""Relearning the mechanisms that changed, from little data and starting from what is known."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from whyworld.data.split import least_typical_length
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.transitions import transitions
from whyworld.methods.auto.mechanisms.output_error import drift
from whyworld.methods.auto.mechanisms.simulation import Players, Trials
from whyworld.models.priors.features import Shape, is_differenced
from whyworld.models.priors.sparse import Mechanism, SparsePrior
from whyworld.models.priors.tabulation import Tabulation
from whyworld.models.trees import tree_map
from whyworld.stats.gain import Gain
from whyworld.stats.regression import cost, robust_fit, typical_error

_ROWS = 8000
_FOLDS = 4
_CLEAR_GAIN = 0.2
_SMOOTHING = 6
_MOST_DISCOUNT = 8.0
# Prior sd of a change: to the whole mechanism, to one input's effect and to one term, each as a
# share of itself; and of a new linear effect, as a share of a typical step.
_WHOLE, _PER_INPUT, _PER_TERM, _NEW_LINE = 0.1, 0.05, 0.4, 0.03
_BOLDNESS = (1.0, 8.0, 64.0)
# Within one recording a bolder change always looks a little better, so it must win clearly.
_BOLDER_GAIN = 0.5
_DRIFT_ALLOWANCE = 2.0
_SILENT = 0.05
# In scales of Student's t, which one error in a hundred passes.
_OUTLIER = 6.0
# In standard deviations.
_CLEARLY_PAST = 0.1
_HORIZON, _WINDOWS = 32, 64


class _Refit(NamedTuple):
    """A refit is a shift of the coefficients, with its cross-validated error and gain."""

    shift: Float[np.ndarray, " basis"]
    scale: float
    gain: Gain


def repair(
    prior: SparsePrior,
    series: Sequence[Series],
    diagnosed: Bool[np.ndarray, " latent"],
    *,
    clock: int,
    others: bool = True,
    forecasts: bool = False,
) -> SparsePrior:
    """Return the prior with one more environment, which has its own copy of some mechanisms.

    Those are the diagnosed ones, and any `others` that refitting clearly helps on unseen stretches.
    A prior that makes `forecasts` takes no refit that makes them worse.
    """
    # Under sensor noise, a fit to single steps learns to filter it and spoils the dynamics.
    noisy = clock > 1 and least_typical_length(series) // clock >= prior.depth + 3 * _SMOOTHING
    span = _SMOOTHING if noisy else 1
    steps = transitions(series, clock, prior.depth + span, _ROWS, prior.calendar)
    bank = tree_map(np.asarray, prior.bank)
    owners, changes = np.asarray(prior.owners)[0].copy(), np.zeros(prior.latents, np.float32)
    known = tree_map(lambda part: part[owners], bank)
    laws = Tabulation(bank, owners)
    tables = [laws.table(steps.history[:, back : back + prior.depth]) for back in range(span)]
    outcomes = (steps.outcomes + steps.history[:, : span - 1, : prior.latents].sum(axis=1)) / span

    limits = _reached(prior, steps.outcomes)
    has_passed = (limits != np.asarray(prior.limits)).any(axis=0)
    diagnosed, freed = diagnosed | has_passed, replace(prior, limits=limits, own_limits=None)
    windows = Trials.of(prior, series, clock, _HORIZON, _HORIZON * _WINDOWS) if forecasts else None
    for latent, rows in enumerate(steps.is_fresh.T):
        if not rows.any() or not (diagnosed[latent] or others):
            continue
        basis = np.mean([laws.basis(table, latent)[rows] for table in tables], axis=0)
        old = tree_map(lambda part, latent=latent: part[latent], known)
        errors = outcomes[rows, latent] - basis @ np.append(old.coefficients, 1)
        moves, worth = _moves(old, latent, basis), steps.independent / span
        refit = partial(_refit, old, basis=basis, errors=errors, worth=worth, clock=clock)
        refits = [_stable(refit, old, latent, bold * moves) for bold in _BOLDNESS]
        merits = [found.gain.mean - _BOLDER_GAIN * rank for rank, found in enumerate(refits)]
        ranked = [refits[index] for index in np.argsort(np.negative(merits), kind="stable")]
        gain = ranked[0].gain
        if diagnosed[latent] or gain.mean - 2 * gain.error > _CLEAR_GAIN:
            owners[latent], changes[latent] = len(bank.scale), 1
            candidates = [_shifted(old, shift, scale) for shift, scale, _ in ranked]
            candidates.append(_shifted(old, 0 * ranked[0].shift, typical_error(errors, 1e-9)))
            new = candidates[0] if windows is None else _steady(freed, candidates, latent, windows)
            bank = tree_map(lambda rest, added: np.insert(rest, len(rest), added, 0), bank, new)
    if has_passed.any() or prior.own_limits is not None:
        earlier, own_limits = np.asarray(prior.owners), np.zeros((2, len(bank.scale)))
        own_limits[:, owners] = limits
        own_limits[:, earlier] = prior.limits_in(np.arange(len(earlier))[:, None])
        prior = replace(prior, own_limits=own_limits)
    owners, changes = np.vstack([prior.owners, owners]), np.vstack([prior.changes, changes])
    return replace(prior, bank=bank, owners=owners, changes=changes)


def _reached(
    prior: SparsePrior, values: Float[np.ndarray, "row latent"]
) -> Float[np.ndarray, "2 latent"]:
    """Return the reference's limits, moved to the new extremes where those clearly pass them."""
    limits = np.asarray(prior.limits)
    ends = np.array([values.min(axis=0, initial=np.inf), values.max(axis=0, initial=-np.inf)])
    is_past = (ends - limits) * [[-1], [1]] > _CLEARLY_PAST
    if prior.periods is not None:
        is_past &= np.asarray(prior.periods)[: prior.latents] == 0
    return np.where(is_past, ends, limits)


def _shifted(old: Mechanism, shift: Float[np.ndarray, " basis"], scale: float) -> Mechanism:
    new = old.coefficients + shift[:-1], old.unit * (1 + shift[-1]), max(old.scale, scale)
    coefficients, unit, wider = (np.asarray(part, np.float32) for part in new)
    return replace(old, coefficients=coefficients, unit=unit, scale=wider)


def _steady(
    prior: SparsePrior, candidates: Sequence[Mechanism], latent: int, windows: Trials
) -> Mechanism:
    """Return the first candidate that also forecasts well. The last is the old mechanism.

    Where feedback makes inputs collinear, the best fit to single steps can be unstable.
    """
    bank, count = tree_map(lambda *parts: np.stack(parts), *candidates), len(candidates)
    players = Players(np.full(count, latent), np.arange(count)[None], np.arange(count))
    windows = windows._replace(environments=[0] * len(windows.environments))
    errors = np.exp(drift([replace(prior, bank=bank)], [windows], players)[0])
    return candidates[int(np.argmax(errors <= min(errors[-1], _DRIFT_ALLOWANCE * errors.min())))]


def _moves(
    old: Mechanism,
    latent: int,
    basis: Float[np.ndarray, "row basis"],
) -> Float[np.ndarray, "basis move"]:
    """Return the ways in which the coefficients may change, each scaled to one prior sd.

    A new mass or gain scales effects that exist, and all the terms of one input together. So what
    one recording shows carries over to states that it never visits.
    """
    features, count = old.features, len(old.input_mask)
    live = features.gain != 0
    effects = np.append(old.coefficients, 1).astype(np.float64)
    is_own = live & (features.source == latent) & (features.shape == Shape.VALUE)
    is_own &= features.inertia == 1
    # Staying where it is is no effect that scales with the physics.
    effects[1 : 1 + count] -= is_own * (effects[1 : 1 + count] > 0.5)
    reads = np.zeros((count, len(effects)))
    reads[:, 1 : 1 + count] = np.eye(count)
    reads[:, 1 + count : -1] = (np.asarray(old.factors) == np.arange(count)[:, None, None]).any(-1)

    step = np.std(basis @ effects) + old.scale
    # A network that is mostly silent holds what is rare, such as bounces. A robust fit takes
    # those for outliers, and would scale it away to be rid of its murmur.
    effects[-1] = np.median(np.abs(basis[:, -1])) >= _SILENT * abs(old.unit)
    lines = np.eye(len(effects))[
        np.r_[0, 1 + np.flatnonzero(live & ~is_differenced(features.shape))]
    ]
    scalings = [_WHOLE * effects, _PER_INPUT * reads * effects, _PER_TERM * np.diag(effects)]
    moves = np.vstack([*scalings, _NEW_LINE * step * lines])
    return moves[moves.any(axis=1)].T


def _stable(
    refit: Callable[[np.ndarray], _Refit],
    old: Mechanism,
    latent: int,
    moves: Float[np.ndarray, "basis move"],
) -> _Refit:
    """Return a refit that makes the variable run away only if the data clearly shows that it does.

    A variable that hardly moves says little of how its motion carries on. A slight error there
    compounds in a forecast, so the terms that carry it on then stay as they were.
    """
    features, free = old.features, refit(moves)
    is_own = (features.source == latent) & (features.gain != 0)
    own = np.flatnonzero(is_own & np.isin(features.shape, (Shape.VALUE, Shape.CHANGE)))
    if not len(own):
        return free
    taps = (features.gain[:, None] * features.kernels(int(features.reach[own].max())))[own]

    def growth(coefficients: np.ndarray) -> float:
        return float(np.abs(np.roots(np.r_[1, -coefficients[1 + own] @ taps])).max(initial=1))

    before, after = growth(old.coefficients), growth(old.coefficients + free.shift[:-1])
    if after <= before * _DRIFT_ALLOWANCE ** (1 / _HORIZON):
        return free
    earlier = own[features.reach[own] > 1]
    is_free = ~np.isin(np.arange(len(moves)) - 1, earlier if len(earlier) else own)
    held = refit(moves * is_free[:, None])
    return free if free.gain.mean - held.gain.mean > _CLEAR_GAIN else held


def _refit(
    old: Mechanism,
    moves: Float[np.ndarray, "basis move"],
    basis: Float[np.ndarray, "row basis"],
    errors: Float[np.ndarray, " row"],
    worth: float,
    clock: int,
) -> _Refit:
    """Return the coefficients' most probable shift."""
    inputs, precision = basis @ moves, np.eye(moves.shape[1]) / worth
    # Errors that persist from step to step are one misfit repeated, so their rows count for less.
    misfit = robust_fit(inputs, errors, 0.1 * float(old.scale), precision=precision).residuals
    persistence = max(misfit[clock:] @ misfit[:-clock] / (misfit @ misfit + 1e-18), 0)
    precision *= min((1 + persistence) / (1 - persistence), _MOST_DISCOUNT)

    def fitted(rows: np.ndarray) -> Float[np.ndarray, " move"]:
        fit = robust_fit(inputs[rows], errors[rows], 0.1 * float(old.scale), precision=precision)
        return fit.coefficients

    folds, left = np.arange(len(errors)) * _FOLDS // len(errors), errors.copy()
    for fold in np.unique(folds) if len(errors) >= _FOLDS else ():
        left[folds == fold] -= inputs[folds == fold] @ fitted(folds != fold)
    before, after = (typical_error(values, float(old.scale)) for values in (errors, left))
    gain = Gain.of(cost(errors, before) - cost(left, after))
    shift = moves @ fitted(folds >= 0)
    shift *= _trusted_share(old, shift, basis, errors, clock)
    scale = max(typical_error(values, 1e-9) for values in (left, errors - basis @ shift))
    return _Refit(shift, scale, gain)


def _trusted_share(
    old: Mechanism,
    shift: Float[np.ndarray, " basis"],
    basis: Float[np.ndarray, "row basis"],
    errors: Float[np.ndarray, " row"],
    clock: int,
) -> float:
    """Return how much of a shift to apply, if it is larger in the first fit's states than here.

    A quiet recording magnifies its own misfit: it takes dry friction, say, for heavy damping.
    """
    # The inverse of a whitening is the root of the second moments, whose first is that of 1.
    root = np.linalg.pinv(np.asarray(old.leverage, float))
    there = np.sum((root @ shift[:-1]) ** 2) / np.sum(root[:, 0] ** 2)
    here, misfit = np.mean((basis @ shift) ** 2), errors - basis @ shift
    if there <= here or not here:
        return 1.0
    # The fit is robust, so a bounce has not moved it and is no reason for doubt.
    largest = _OUTLIER * typical_error(misfit, float(old.scale))
    misfit = misfit.clip(-largest, largest)
    # Wiener's rule, where the noise is the part of the misfit that lasts, magnified alike.
    lasting = max(misfit[clock:] @ misfit[:-clock] / len(misfit), 0)
    share = here / (here + (there / here - 1) * lasting)
    # Many curves fit one recording, so a curve moves no further there than it was wrong here.
    return float(min(share, np.sqrt(np.mean(errors**2) / there)) if old.is_curved else share)
