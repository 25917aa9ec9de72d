"""Sorting stretches into regimes: split while the halves follow other laws, and merge where not."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.methods.auto.regimes.contrast import BayesFactor, Group, RegimeData, contrast, holding
from whyworld.methods.auto.regimes.stretches import STRETCH, RegimeModels, StretchMoments
from whyworld.stats.segmentation import cheapest_path

MOST_REGIMES = 16
SWITCH = 40.0
"""The cost of a switch between regimes, in nats."""
_ROUNDS = 8
_PASSES = 6
_SPLITS_POLISHED = 5
_SPLITS_TESTED = 2
_VARIABLES_TRIED = 4
_MOST_SPANS = 40

Labels = Int[np.ndarray, " stretch"]


def cluster(sample: RegimeData) -> Labels:
    """Return each stretch's regime, by splitting and merging clusters of regressions."""
    recording = sample.steps.recording
    labels = np.zeros(len(recording), int)
    tried: set[bytes] = set()
    for _ in range(_PASSES):
        before = labels.max()
        for regime in range(before + 1):
            group = labels == regime
            if labels.max() + 1 < MOST_REGIMES and group.tobytes() not in tried:
                tried.add(group.tobytes())
                labels[_split(sample, group)] = labels.max() + 1
        if labels.max() == before:
            break
        labels = _merged(sample, _settled(sample.scatters, labels, recording)[0])
    return labels


def _settled(
    scatters: Sequence[StretchMoments], labels: Labels, recording: Int[np.ndarray, " stretch"]
) -> tuple[Labels, float]:
    """Fit laws and reassign stretches in turn. With the labels comes their cost."""
    cost = np.inf
    for _ in range(_ROUNDS):
        costs = RegimeModels.of(scatters, labels).costs(scatters)
        path = cheapest_path(costs, recording, SWITCH)
        cost = costs[np.arange(len(path)), path].sum() + _price(path, recording)
        if np.array_equal(path, labels):
            break
        labels = np.unique(path, return_inverse=True)[1]
    return labels, float(cost)


def _split(sample: RegimeData, group: Group) -> Group:
    """Return the part of a group that follows another law than the rest, which may be none."""
    scatters = [scatter.take(group) for scatter in sample.scatters]
    recording, found = sample.steps.recording[group], {}
    for scatter in scatters:
        if 0 < scatter.still.mean() < 1:
            part = group.copy()
            costs = np.eye(2)[1 - scatter.still] * STRETCH
            part[group] = cheapest_path(costs, recording, SWITCH) > 0
            if holding(sample, group & ~part, part) >= 1:
                return part
    for guess in _guesses(scatters, recording):
        if guess.any() and not guess.all():
            labels, cost = _settled(scatters, guess.astype(int), recording)
            found[(labels != labels[0]).tobytes()] = cost, labels > 0
    halves = [half for _, half in sorted(found.values(), key=lambda entry: entry[0])]
    polished = [_polished(scatters, half, recording) for half in halves[:_SPLITS_POLISHED]]
    distinct = {(half != half[0]).tobytes(): (nats, half) for nats, half in polished}
    for _, half in sorted(distinct.values(), key=lambda entry: -entry[0])[:_SPLITS_TESTED]:
        part = group.copy()
        part[group] = half
        if contrast(sample, group & ~part, part) >= 1:
            return part
    return np.zeros_like(group)


def _polished(
    scatters: Sequence[StretchMoments],
    half: Bool[np.ndarray, " stretch"],
    recording: Int[np.ndarray, " stretch"],
) -> tuple[float, Bool[np.ndarray, " stretch"]]:
    """Move whole spans across while the evidence grows. It is returned too, in nats.

    Among a few, each bends its own law so far that refitting alone would never move it.
    """
    starts = np.r_[True, (np.diff(recording) != 0) | (half[1:] != half[:-1])]
    few = starts.sum() <= _MOST_SPANS
    span = np.cumsum(starts) - 1 if few else half.astype(int)
    sides = half[starts] if few else np.array([False, True])
    moves = np.eye(len(sides), dtype=bool)
    evidence = [BayesFactor(scatter, moves[span] * 1.0) for scatter in scatters]
    evidence = sorted(evidence, key=lambda factor: -factor.for_split(sides))[:_VARIABLES_TRIED]

    def nats(sides: Bool[np.ndarray, " span"]) -> float:
        gain = sum(max(factor.for_split(sides), 0) for factor in evidence)
        return gain - _price(sides[span].astype(int), recording)

    for _ in range(len(sides) * few):
        options = [sides, *(sides ^ moves)]
        if not (best := int(np.argmax([nats(option) for option in options]))):
            break
        sides = options[best]
    return nats(sides), sides[span]


def _price(labels: Labels, recording: Int[np.ndarray, " stretch"]) -> float:
    return SWITCH * float(np.sum((np.diff(labels) != 0) & (np.diff(recording) == 0)))


def _guesses(
    scatters: Sequence[StretchMoments], recording: Int[np.ndarray, " stretch"]
) -> Iterator[Bool[np.ndarray, " stretch"]]:
    """Yield halves with opposite influence on a shared law, or that it fits well and badly."""
    influences, misfits = zip(*map(_influences, scatters), strict=True)
    strengths = [float(np.linalg.norm(influence, 2)) for influence in influences]
    for index in np.argsort(strengths)[::-1][:_VARIABLES_TRIED]:
        yield np.linalg.svd(influences[index], full_matrices=False)[0][:, 0] > 0
        yield misfits[index] > misfits[index].mean()
    together = np.hstack(influences)
    by_recording = np.zeros((recording.max() + 1, together.shape[1]))
    np.add.at(by_recording, recording, together)
    for axis in np.linalg.svd(by_recording, full_matrices=False)[0].T[:2]:
        yield axis[recording] > 0


def _influences(
    scatter: StretchMoments,
) -> tuple[Float[np.ndarray, "stretch term"], Float[np.ndarray, " stretch"]]:
    """Return each stretch's influence function on the shared law, and its log error."""
    law = scatter.fit(np.ones((len(scatter.size), 1)))
    variances = scatter.variances(law)
    moments = scatter.moments / variances[:, :, None]
    sizes, axes = np.linalg.eigh(moments.sum(axis=0)[:-1, :-1])
    influences = (moments @ np.r_[-law[0], 1])[:, :-1] @ axes
    influences /= np.sqrt(np.abs(sizes) + 1e-9 * sizes[-1] + 1e-30)
    return influences / (np.linalg.norm(influences, axis=1, keepdims=True) + 1e-30), np.log(
        variances[:, 0]
    )


def _merged(sample: RegimeData, labels: Labels) -> Labels:
    while labels.max():
        pairs = combinations(range(labels.max() + 1), 2)
        gains = {(a, b): contrast(sample, labels == a, labels == b) for a, b in pairs}
        kept, dropped = min(gains, key=gains.__getitem__)
        if gains[kept, dropped] >= 1:
            break
        labels = np.unique(np.where(labels == dropped, kept, labels), return_inverse=True)[1]
        labels = _settled(sample.scatters, labels, sample.steps.recording)[0]
    return labels
