"""The peers' verdicts. Every threshold comes from normal data that was held out, by one rule."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import stats

from whyworld.data.trajectories import Trajectories
from whyworld_benchmarks.findings import Finding
from whyworld_benchmarks.peers.kernel_tests import DOWHY, dowhy_surprises
from whyworld_benchmarks.peers.outside import Outside
from whyworld_benchmarks.peers.residuals import (
    Learner,
    Values,
    pca_monitor,
    trimmed_mean,
    tuned_ridge,
)
from whyworld_benchmarks.peers.rows import columns_of, spread_evenly, values_of
from whyworld_benchmarks.runs import episodes_of, subset

RIDGE, TRIMMED_RIDGE, PCA = "ridge", "trimmed ridge", "PCA"
_KEPT = 0.7
_MOST_FOLDS = 8
_BLOCKS = 5
_MOST_NORMAL_RUNS = 400
_DOWHY_NORMAL_RUNS = 100
# A row counts towards an onset once its squared residual is this many times the usual.
_UNUSUAL = 4.0
_TINY = 1e-30

_Run = list[Values]


class _Comparison(NamedTuple):
    normal: list[Values]
    runs: list[_Run]


def detect(
    normal: Sequence[Trajectories],
    runs: Sequence[Trajectories],
    false_alarm: float,
    outside: Outside | None,
    angles: Sequence[str] = (),
) -> dict[str, list[Finding]]:
    """Each peer's finding for each run. Ridge also gets the sines and cosines of `angles`."""
    return {
        peer: [judge(false_alarm) for judge in judges]
        for peer, judges in examine(normal, runs, outside, angles).items()
    }


def examine(
    normal: Sequence[Trajectories],
    runs: Sequence[Trajectories],
    outside: Outside | None,
    angles: Sequence[str] = (),
) -> dict[str, list[Callable[[float], Finding]]]:
    """The slow half of `detect`: for each peer and run, from a false-alarm rate to a finding."""
    names, count = columns_of(normal[0]), len(normal[0].schema.observations)
    prepare = _preparation(normal, angles)
    pieces = [prepare(run) for run in _pieces(normal)]
    folds = min(len(pieces), _MOST_FOLDS)
    held_out = [
        _Comparison(
            [one for index, run in enumerate(pieces) if index % folds != fold for one in run],
            pieces[fold::folds],
        )
        for fold in range(folds)
    ]
    asked = _Comparison([one for run in pieces for one in run], [prepare(run) for run in runs])
    monitors: dict[str, tuple[Learner, float]] = {
        RIDGE: (tuned_ridge(asked.normal, count, 1.0), 1.0),
        TRIMMED_RIDGE: (tuned_ridge(asked.normal, count, _KEPT), _KEPT),
        PCA: (partial(pca_monitor, count=len(names)), 1.0),
    }
    judges = {}
    for peer, (fit, kept) in monitors.items():
        squares = [one for fold in held_out for one in _squares(fit, fold)]
        means = np.array([trimmed_mean(one, kept) for one in squares]) + _TINY
        level = means.mean(axis=0)
        # Against the others' level, as a new run will be: its own would make each look ordinary.
        usual = means / np.array([np.delete(means, i, 0).mean(axis=0) for i in range(len(means))])
        row_level = np.nanmean(np.concatenate(squares), axis=0) + _TINY
        judges[peer] = [
            partial(_finding, run, usual, trimmed_mean(one, kept) / level, one / row_level)
            for run, one in zip(runs, _squares(fit, asked), strict=True)
        ]
    if outside is not None:
        few = [fold._replace(runs=fold.runs[: _DOWHY_NORMAL_RUNS // folds]) for fold in held_out]
        surprises = dowhy_surprises([*few, asked], count, len(names), outside)
        if surprises is not None:
            usual, scores = np.split(surprises, [-len(runs)])
            judges[DOWHY] = [
                partial(_finding, run, usual, one, None)
                for run, one in zip(runs, scores, strict=True)
            ]
    return judges


def threshold(usual: Float[np.ndarray, " run"], false_alarm: float) -> float:
    """What another normal run's score would pass at that rate.

    With too few runs to read that off, it is the prediction bound of a log-normal distribution.
    """
    count = len(usual)
    if count * false_alarm >= 1:
        return float(np.quantile(usual, 1 - false_alarm, method="weibull"))
    logs = np.log(usual + _TINY)
    reach = stats.t.isf(false_alarm, count - 1) * np.sqrt(1 + 1 / count)
    return float(np.exp(logs.mean() + reach * logs.std(ddof=1)))


def onset(scores: Float[np.ndarray, " time"]) -> int:
    """Where the largest excursion of a CUSUM chart begins."""
    total = np.concatenate([[0.0], np.nancumsum(scores - _UNUSUAL)])
    peak = int(np.argmax(total - np.minimum.accumulate(total)))
    return int(np.argmin(total[: peak + 1]))


def _finding(
    run: Trajectories,
    usual: Float[np.ndarray, "normal column"],
    scores: Float[np.ndarray, " column"],
    frame_scores: Float[np.ndarray, "time column"] | None,
    false_alarm: float,
) -> Finding:
    names, observations = columns_of(run), run.schema.observations
    over = np.flatnonzero(scores > threshold(usual.max(axis=1), false_alarm))
    onsets, row_scores = {}, None
    if frame_scores is not None:
        rows = np.concatenate([episode.rows for episode in run.episodes])
        onsets = {names[index]: int(rows[onset(frame_scores[:, index])]) for index in over}
        largest = np.split(frame_scores.max(axis=1), np.cumsum([len(e) for e in run.episodes]))
        row_scores = pd.concat(
            pd.Series(values[episode.row_map.frames], episode.row_map.rows)
            for values, episode in zip(largest, run.episodes, strict=False)
        )
    return Finding(
        "changed" if len(over) else "unchanged",
        named=[names[index] for index in over],
        # Ties share their places, so that the order of the columns decides nothing.
        ranks=dict(
            zip(observations, stats.rankdata(-scores[: len(observations)]).tolist(), strict=True)
        ),
        onsets=onsets,
        # Only a peer that scores the actions too can blame an input.
        first_input=names[int(scores.argmax())] if len(scores) > len(observations) else None,
        row_scores=row_scores,
    )


def _pieces(normal: Sequence[Trajectories]) -> list[Trajectories]:
    """Normal runs to hold out in turn: blocks of them, where there are few."""
    if len(normal) >= _BLOCKS - 1:
        return [normal[index] for index in spread_evenly(len(normal), _MOST_NORMAL_RUNS)]
    return [
        subset(normal[0], [episode.cut(int(frames[0]), int(frames[-1]) + 1)])
        for episode in episodes_of(normal)
        for frames in np.array_split(np.arange(len(episode)), _BLOCKS)
    ]


def _preparation(
    normal: Sequence[Trajectories], angles: Sequence[str]
) -> Callable[[Trajectories], _Run]:
    is_angle = np.isin(columns_of(normal[0]), angles)

    def features(run: Trajectories) -> _Run:
        episodes = map(values_of, run.episodes)
        return [np.hstack([v, np.sin(v[:, is_angle]), np.cos(v[:, is_angle])]) for v in episodes]

    rows = np.concatenate([one for run in normal for one in features(run)])
    centre, spread = rows.mean(axis=0), rows.std(axis=0)
    return lambda run: [(one - centre) / np.where(spread > 0, spread, 1) for one in features(run)]


def _squares(fit: Learner, comparison: _Comparison) -> list[Float[np.ndarray, "time column"]]:
    monitor = fit(comparison.normal)
    return [np.concatenate([monitor(one) for one in run]) for run in comparison.runs]
