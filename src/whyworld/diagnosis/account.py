"""Once a mechanism is known to have changed: when, how, by how much, and through which input."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.diagnosis.baseline import Residuals
from whyworld.diagnosis.readings import Kind, Readers
from whyworld.stats.regression import Fit, cost, robust_fit, solve, typical_error

_SWITCH = 8.0
"""Nats that it costs to begin or end a stretch."""
_ONSET_SHARE = 0.3
_ONSET_ROWS = 32
_MOST_PHASES = 4
_BINS = 48
_CLEAR_RAMP = 15.0
_CLEAR_INPUT = 12.0
_LEAST_OWN_EFFECT = 0.05
_LARGEST_EFFECT = 20.0


class Account(NamedTuple):
    stretches: Sequence[tuple[int, int]] = ()
    """Of frames, each without its last."""
    drifts: bool = False
    size: float = 0.0
    """How far off a step now is, beyond the usual error."""
    systematic: float = 0.0
    """The share of that which follows the inputs or is an offset. The rest is noise."""
    shares: dict[int, float] = {}  # noqa: RUF012
    """Per source, the share of the errors' variance that a change of its effect explains."""
    effects: dict[int, float] = {}  # noqa: RUF012
    """Per source whose effect clearly changed, the relative change."""

    @property
    def culprit(self) -> int | None:
        return max(self.effects, key=self.shares.__getitem__, default=None)


class Suspect(NamedTuple):
    """One mechanism's scored frames."""

    frames: Int[np.ndarray, " row"]
    noise: Float[np.ndarray, " row"]
    scales: Float[np.ndarray, " row"]
    readings: Float[np.ndarray, "row reading"]
    white: Float[np.ndarray, "row reading"]
    overlap: float
    """Rows that are worth one independent step."""

    @classmethod
    def of(cls, residuals: Residuals, latent: int, overlap: float) -> "Suspect":
        frames = np.flatnonzero(np.isfinite(residuals.noise[:, latent]))
        noise, scales, readings, white = (np.float64(p[frames, latent]) for p in residuals[:4])
        return cls(frames, noise, scales, readings, white, overlap)  # pyright: ignore[reportArgumentType]

    def fit(self, rows: Bool[np.ndarray, " row"]) -> Fit:
        noise, white = self.noise[rows], self.white[rows]
        # A few rows fit any readings, so they get an offset at most.
        ridge = np.r_[1e-3, np.full(white.shape[1] - 1, self.overlap)] / (np.mean(noise**2) + 1)
        return robust_fit(white, noise, 0.3, rounds=8, precision=np.diag(ridge))


def locate(
    suspect: Suspect, alarms: Sequence[tuple[int, int]]
) -> tuple[Bool[np.ndarray, " row"], bool]:
    """The changed rows, and whether the change grew. `alarms` are the stretches of frames that
    passed their limit, the clearest first."""
    left, changed = (
        np.searchsorted(suspect.frames, np.array(alarms)),
        np.zeros(len(suspect.noise), bool),
    )
    main = changed
    for phase in range(_MOST_PHASES):
        rows = seed = np.isin(np.arange(len(changed)), np.arange(*left[0]))
        for _ in range(3):
            fit = suspect.fit(rows)
            shifted = suspect.noise - suspect.white @ fit.coefficients
            usual = min(fit.scale, 1.0)
            odds = cost(suspect.noise, usual) - cost(shifted, fit.scale)
            found = _backed(_segment(odds / suspect.overlap), left)
            rows = found if (found & seed).any() else _best_run(odds) & seed
            rows = _sharpened(rows if rows.any() else seed, odds)
        main = rows if phase == 0 else main
        changed = changed | rows
        covered = np.r_[0, np.cumsum(changed)]
        left = left[covered[left[:, 0]] == covered[left[:, 1]]]
        if not len(left):
            break
    ramp = _ramp(suspect, main)
    if ramp is not None:
        changed[ramp] = True
    return changed, ramp is not None


def _sharpened(flags: Bool[np.ndarray, " row"], odds: Float[np.ndarray, " row"]) -> np.ndarray:
    """Begin where the evidence does. A fit to the change may explain normal rows about as well as
    the old law, and then chance alone would move the onset earlier."""
    start, stop = runs(flags)[0]
    if start == 0:
        return flags
    own = odds[start:stop]
    strength = max(np.median(own), own[:_ONSET_ROWS].mean(), 0)
    before = np.r_[0, np.cumsum(own - _ONSET_SHARE * strength)[:-1]]
    return flags & (np.arange(len(flags)) >= start + before.argmin())


def runs(flags: Bool[np.ndarray, " row"]) -> Int[np.ndarray, "run 2"]:
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _segment(odds: Float[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
    """The likeliest path between normal and changed (Viterbi)."""
    lead, leads = 0.0, []
    for odd in odds.tolist():
        lead = min(max(lead, -_SWITCH), _SWITCH) + odd
        leads.append(lead)
    # A path switches only where the other state leads by more than a switch costs.
    decided = np.abs(leads) > _SWITCH
    decided[-1] = True
    rows = np.where(decided, np.arange(len(leads)), len(leads))
    return np.array(leads)[np.minimum.accumulate(rows[::-1])[::-1]] > 0


def _backed(flags: Bool[np.ndarray, " row"], alarms: Int[np.ndarray, "alarm 2"]) -> np.ndarray:
    """Only those runs that hold the shortest alarm around them, or lie in it."""
    result, found = np.zeros_like(flags), runs(flags)
    first = np.searchsorted(found[:, 1], alarms[:, 0], side="right")
    last = np.searchsorted(found[:, 0], alarms[:, 1])
    needed = set(first[last - first == 1].tolist())
    for one, other in set(zip(first.tolist(), last.tolist(), strict=True)):
        if other > one and not needed & set(range(one, other)):
            needed.add(one + int(np.diff(found[one:other]).argmax()))
    for start, stop in found[sorted(needed)]:
        result[start:stop] = True
    return result


def _best_run(odds: Float[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
    totals, rows = np.r_[0, np.cumsum(odds)], np.arange(len(odds))
    stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
    return (np.argmin(totals[: stop + 1]) <= rows) & (rows < stop)


def _ramp(suspect: Suspect, changed: Bool[np.ndarray, " row"]) -> slice | None:
    """The rows from the foot of a ramp on, if one fits clearly better than any step."""
    start, stop = np.flatnonzero(changed)[[0, -1]] + [0, 1]
    first = max(start - 2 * (stop - start), 0)
    if stop - start < _BINS * suspect.overlap / 2:
        return None
    fit = suspect.fit(changed)
    shift, noise = suspect.white[first:stop] @ fit.coefficients, suspect.noise[first:stop]
    if np.mean(shift[start - first :] ** 2) < (fit.scale**2 - 1) / 2:
        shift, noise = np.ones(len(noise)), np.abs(noise) - 1
    most = 3 * fit.scale + 2 * np.abs(shift)
    edges = np.linspace(0, len(noise), min(_BINS, len(noise)) + 1).astype(int)
    pulls = np.add.reduceat(shift * noise.clip(-most, most), edges[:-1])
    weights = np.add.reduceat(shift**2, edges[:-1]) + 1e-12
    foot, top = np.triu_indices(len(edges), 1)
    shapes = np.clip((np.arange(1, len(edges)) - foot[:, None]) / (top - foot)[:, None], 0, 1)
    gains = np.maximum(shapes @ pulls, 0) ** 2 / (shapes**2 @ weights)
    best = int(gains.argmax())
    scatter = (np.sum(pulls**2 / weights) - gains[best]) / max(len(pulls) - 3, 1)
    clear = gains[best] - gains[top - foot <= 2].max() > _CLEAR_RAMP * scatter
    slow = top[best] - foot[best] > (len(edges) - foot[best]) / 4
    return slice(first + edges[foot[best]], stop) if clear and slow else None


def is_plain(suspect: Suspect) -> bool:
    """Whether one changed gain, or an offset, explains all frames, and no other would.

    A law that merely bends beyond the normal range needs both a new slope and a new offset.
    """
    noise, units = suspect.noise, suspect.scales[:, None] / np.median(suspect.scales)
    white, readings = suspect.white / units, suspect.readings / units
    whole = robust_fit(white, noise, 0.3)
    alone = (robust_fit(one[:, None], noise, 0.3) for one in readings.T if one.any())
    offset, *gains = (
        np.sum(cost(fit.residuals, fit.scale) - cost(whole.residuals, whole.scale))
        / suspect.overlap
        for fit in alone
    )
    best, rival = sorted([offset, min(gains, default=np.inf)])
    return bool(best < white.shape[1] + _CLEAR_INPUT / 2 and rival - best > _CLEAR_INPUT)


def explain(
    suspect: Suspect,
    rows: Bool[np.ndarray, " row"],
    readers: Readers,
    slopes: Float[np.ndarray, "latent reading"],
    latent: int,
) -> Account:
    """The size of the change in these rows, and the inputs that it goes with."""
    fit, scales = suspect.fit(rows), suspect.scales[rows]
    noise, weights = suspect.noise[rows], fit.weights / fit.weights.sum()
    steps = len(noise) / suspect.overlap
    shift = weights @ (noise - fit.residuals) ** 2
    shift = max(shift - fit.scale**2 * suspect.white.shape[1] / steps, 0)
    usual = typical_error(suspect.noise[~rows], 1e-3) if (~rows).sum() > 100 else 1.0
    louder = max(fit.scale**2 - min(usual, 1) ** 2, 0)

    table = np.column_stack([suspect.readings[rows] / scales[:, None], noise])
    scatter = (table.T * weights) @ table

    def regress(chosen: Sequence[int]) -> tuple[np.ndarray, float]:
        solution = solve(scatter[np.ix_(chosen, chosen)], scatter[chosen, -1:])[:, 0]
        return solution, max(scatter[-1, -1] - solution @ scatter[chosen, -1], 1e-9)

    offered = np.flatnonzero(readers.kind[latent] >= Kind.VALUE).tolist()
    chosen, shares, total = [0], {}, regress([0])[1]
    while offered:
        before = regress(chosen)[1]
        after, reading = min((regress([*chosen, one])[1], one) for one in offered)
        source = int(readers.source[latent, reading])
        shares[source] = shares.get(source, 0) + max(before - after, 0) / total
        offered.remove(reading)
        if steps * np.log(before / after) < _CLEAR_INPUT:
            break
        chosen.append(reading)
    effects = {}
    for reading, change in zip(chosen[1:], regress(chosen)[0][1:], strict=True):
        slope = slopes[latent, reading]
        source = int(readers.source[latent, reading])
        # A variable's slope on itself is mostly its staying put, which dwarfs any real change.
        least = _LEAST_OWN_EFFECT * (source == latent)
        sizeable = least * abs(slope) <= abs(change) < _LARGEST_EFFECT * abs(slope)
        told = readers.kind[latent, reading] == Kind.VALUE and sizeable
        if told or source not in effects:
            effects[source] = float(change / slope) if told else np.nan
    size = float(np.sqrt(shift + louder) * np.median(scales))
    return Account((), False, size, shift / (shift + louder + 1e-12), shares, effects)
