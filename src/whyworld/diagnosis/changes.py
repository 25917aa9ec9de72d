"""Once a test has fired: where the change lies, how large it is, and through which input."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.diagnosis.calibration import Calibration
from whyworld.diagnosis.recording import Excerpt, SignalReader
from whyworld.diagnosis.residuals import Regression, Test
from whyworld.stats.regression import Fit, cost, robust_fit, solve
from whyworld.stats.segmentation import best_run, ramp_foot, runs, two_state_path

# Nats that it costs to begin or end a stretch, as if one did so every 3,000 steps.
_SWITCH = 8.0
# Other faults than the fitted one are allowed for as louder residuals, with this prior chance.
_OTHER_FAULT = 0.05
_LEAST_SCALE = 0.3
# The chi-squared of one degree of freedom that chance passes once in 2,000 times.
_CLEAR_INPUT = 12.0
# A relative change past these comes from a slope of next to nothing. One that is reversed has -2.
_LEAST_EFFECT, _LARGEST_EFFECT = -3.0, 20.0
_RAMP_BINS, _BINS_PER_SECTION = 48, 1024


class Change(NamedTuple):
    """A change is what a fault does to one test's residuals."""

    stretches: Sequence[tuple[int, int]]
    """Of frames, each without its last."""
    drifts: bool
    size: float
    """How far off the target now is beyond its usual error, in standard units."""
    effects: dict[int, float]
    """Per source whose effect clearly changed, clearest first: the relative change, or NaN."""


class _Rows(NamedTuple):
    """The frames of an excerpt that have a residual."""

    frames: Int[np.ndarray, " row"]
    standard: Float[np.ndarray, " row"]
    scale: Float[np.ndarray, " row"]
    features: Float[np.ndarray, "row feature"]
    basis: Float[np.ndarray, "row 1+input"]
    """What an offset, and a change of each input's gain, would add to `standard`."""

    @classmethod
    def of(cls, regression: Regression, excerpt: Excerpt, calibration: Calibration) -> Self:
        residual = regression.residual(excerpt.history(calibration))
        rows = excerpt.lead + np.flatnonzero(np.isfinite(residual.standard[excerpt.lead :]))
        features, raw, scale, _ = (part[rows] for part in residual)
        centred = (features - regression.centre)[:, regression.levels]
        basis = np.column_stack([np.ones(len(rows)), centred @ regression.whitening])
        # A converted test does not know its typical scale.
        unit = (
            regression.unit if np.isfinite(regression.unit) or not len(rows) else np.median(scale)
        )
        basis *= (unit / scale)[:, None]
        return cls(excerpt.start - excerpt.lead + rows, raw / scale, scale, features, basis)

    def fit(self, chosen: Bool[np.ndarray, " row"], overlap: float) -> Fit:
        standard, basis = self.standard[chosen], self.basis[chosen]
        # A few rows fit any inputs, so they get an offset at most.
        ridge = np.r_[1e-3, np.full(basis.shape[1] - 1, overlap)] / (np.mean(standard**2) + 1)
        return robust_fit(basis, standard, _LEAST_SCALE, rounds=8, precision=np.diag(ridge))

    def odds(self, fit: Fit, loudness: float) -> Float[np.ndarray, " row"]:
        """Return each row's log odds of being changed as `fit` says, or in some other way."""
        fitted = np.log1p(-_OTHER_FAULT) - cost(
            self.standard - self.basis @ fit.coefficients, fit.scale
        )
        other = np.log(_OTHER_FAULT) - cost(self.standard, loudness)
        return np.logaddexp(fitted, other) + cost(self.standard, min(fit.scale, 1))


def describe(
    calibration: Calibration,
    at: int,
    recording: SignalReader,
    peak: Sequence[int],
    span: Sequence[int],
) -> Change:
    """Describe what made the regression `at` fire in the window `peak`.

    The change is fitted there. Its stretches are the likeliest path between it and the normal
    law, through all the sections within `span`.
    """
    regression, overlap = calibration.regressions[at], _overlap(calibration, at)
    if regression.test == Test.COMMAND:
        # Its moving means would blur the onset.
        terms = [term._replace(width=1) for term in (regression.target, *regression.features)]
        peak = max(peak[0] - regression.target.reach, 0), peak[1]
        overlap = max(overlap / regression.target.width, calibration.clock)
        regression = replace(regression, terms=np.array(terms, int))
    home = recording.around(*peak)
    rows = _Rows.of(regression, home, calibration)
    seed = changed = (peak[0] <= rows.frames) & (rows.frames < peak[1])
    if not seed.any():
        return Change([(peak[0], peak[1])], False, np.nan, {})
    fit, loudness = rows.fit(changed, overlap), 1.0
    for _ in range(3):
        loudness = max(float(np.median(np.abs(rows.standard[changed]))), fit.scale, 1.0)
        odds = rows.odds(fit, loudness)
        path = two_state_path(odds / overlap, _SWITCH)
        path = path if (path & seed).any() else best_run(odds * seed - ~seed)
        changed = path if path.any() else seed
        # The stretches at the peak, since others may hold another fault.
        stretch = np.cumsum(np.diff(changed, prepend=False))
        fit = rows.fit(changed & np.isin(stretch, stretch[seed]), overlap)

    stretches, trend = list[tuple[int, int]](), []
    first, last = (span[0] - recording.section, span[1] + recording.section)
    for excerpt in recording.excerpts(first - (first + recording.origin) % recording.section, last):
        section, path = rows, changed
        if excerpt.start != home.start:
            section = _Rows.of(regression, excerpt, calibration)
            path = two_state_path(section.odds(fit, loudness) / overlap, _SWITCH)
        else:
            excerpt = home
        edges = np.r_[excerpt.start, section.frames[:-1] + 1, excerpt.stop].tolist()
        for start, stop in ((edges[start], edges[stop]) for start, stop in runs(path).tolist()):
            stretches.append(
                (stretches.pop()[0] if stretches and stretches[-1][1] == start else start, stop)
            )
        trend.append(_trend(section, fit))

    start, stop = max(stretches, key=lambda span: min(span[1], peak[1]) - max(span[0], peak[0]))
    foot = (
        _foot(np.concatenate(trend), start, stop)
        if stop - start > _RAMP_BINS * overlap / 2
        else None
    )
    if foot is not None:
        stretches = [span for span in stretches if span[1] < foot or span[0] > stop]
        stretches = sorted([*stretches, (foot, stop)])
    # A residual stands at the last of the frames that it is a mean over.
    late = regression.target.width - 1
    stretches = [
        (max(start - late, 0), stop if stop == recording.frames else max(stop - late, 1))
        for start, stop in stretches
    ]
    size, effects = _size(rows, changed, overlap), _effects(regression, rows, changed, overlap)
    return Change(stretches, foot is not None, size, effects)


def _overlap(calibration: Calibration, at: int) -> float:
    """Return how many frames of a regression's residuals are worth one independent one."""
    spreads = calibration.nulls[at].spread[:, 0]
    measured = np.isfinite(spreads) & (spreads > 0)
    lengths, spreads = calibration.lengths[measured], spreads[measured]
    if not len(lengths):
        return calibration.clock
    # From the shortest windows to those eight times as long, past which runs differ for good.
    longer = min(3, len(lengths) - 1)
    return max(float(lengths[longer] * (spreads[longer] / spreads[0]) ** 2 / 2), calibration.clock)


def _trend(rows: _Rows, fit: Fit) -> Float[np.ndarray, "bin 3"]:
    """Return bins of the change's amplitude: each one's last frame, sum and weight."""
    shift, residual = rows.basis @ fit.coefficients, rows.standard
    if not len(shift):
        return np.zeros((0, 3))
    if np.sum(fit.coefficients**2) < (fit.scale**2 - 1) / 2:
        # The change is mostly more noise.
        shift, residual = np.ones(len(shift)), np.abs(residual) - 1
    most = 3 * fit.scale + 2 * np.abs(shift)
    starts = np.arange(0, len(shift), -(-len(shift) // _BINS_PER_SECTION))
    sums = (
        np.add.reduceat(product, starts)
        for product in (shift * residual.clip(-most, most), shift**2)
    )
    return np.column_stack([rows.frames[starts], *sums])


def _foot(trend: Float[np.ndarray, "bin 3"], start: int, stop: int) -> int | None:
    """Return the frame at which a ramp into this stretch begins, if there is one."""
    # A path enters a ramp about half way up.
    trend = trend[(trend[:, 0] >= start - 2 * (stop - start)) & (trend[:, 0] < stop)]
    if len(trend) < _RAMP_BINS / 2:
        return None
    starts = np.unique(np.arange(_RAMP_BINS) * len(trend) // _RAMP_BINS)
    foot = ramp_foot(*np.add.reduceat(trend[:, 1:], starts).T)
    return None if foot is None else int(trend[starts[foot], 0])


def _size(rows: _Rows, changed: Bool[np.ndarray, " row"], overlap: float) -> float:
    fit = rows.fit(changed, overlap)
    shift = np.average((rows.standard[changed] - fit.residuals) ** 2, weights=fit.weights)
    chance = fit.scale**2 * rows.basis.shape[1] * overlap / changed.sum()
    louder = max(fit.scale**2 - 1, 0)
    return float(np.sqrt(max(shift - chance, 0) + louder) * np.median(rows.scale[changed]))


def _effects(
    regression: Regression, rows: _Rows, changed: Bool[np.ndarray, " row"], overlap: float
) -> dict[int, float]:
    """Regress the residuals on what each input usually contributes, adding inputs while it pays."""
    sources = list(dict.fromkeys(regression.terms[1:, 0].tolist()))
    if regression.test not in (Test.ONE_STEP, Test.LEVEL, Test.CONTROLLER) or not sources:
        return {}
    belongs = regression.terms[1:, :1] == sources
    slopes = belongs * regression.slopes[:, None]
    is_sized = slopes.any(axis=0)
    # An effect of no steady sign has no relative change, but may still be the one that changed.
    slopes = np.where(is_sized, slopes, belongs * regression.levels[:, None])
    inputs = np.column_stack(
        [np.ones(changed.sum()), (rows.features[changed] - regression.centre) @ slopes]
    )
    table = np.column_stack([inputs / rows.scale[changed, None], rows.standard[changed]])
    gram = (table.T * rows.fit(changed, overlap).weights) @ table

    def regress(chosen: list[int]) -> tuple[float, np.ndarray]:
        solution = solve(gram[np.ix_(chosen, chosen)], gram[chosen, -1:])[:, 0]
        return max(gram[-1, -1] - solution @ gram[chosen, -1], 1e-9), solution

    chosen = [0]
    while offered := [at for at in range(len(gram) - 1) if at not in chosen]:
        left, best = min((regress([*chosen, at])[0], at) for at in offered)
        if changed.sum() / overlap * np.log(regress(chosen)[0] / left) < _CLEAR_INPUT:
            break
        chosen.append(best)
    effects = {}
    for at, effect in zip(chosen[1:], regress(chosen)[1][1:].tolist(), strict=True):
        source = sources[at - 1]
        # Of its own past, a variable's slope is mostly its staying where it is.
        is_told = is_sized[at - 1] and source != regression.target.source
        effects[source] = effect if is_told and _LEAST_EFFECT < effect < _LARGEST_EFFECT else np.nan
    return effects
