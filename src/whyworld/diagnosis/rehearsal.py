"""Each normal run, diagnosed by the others.

Real runs differ in ways that last a whole run: a battery, a draught, a cold motor. Stretches of a
few runs cannot show how far that goes, but leaving out one run at a time does.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

from whyworld.data.windows import Series
from whyworld.diagnosis.baseline import Baseline
from whyworld.diagnosis.calibration import Calibration, affordable_frames, joined
from whyworld.diagnosis.limits import Limits
from whyworld.diagnosis.readings import Steps, compare
from whyworld.diagnosis.stretches import scan
from whyworld.models.world_model import WorldModel

_FEWEST_RUNS = 3
# With more, the limits have already seen how runs differ.
_MOST_RUNS = 30
_FOLDS = 8
_FEWEST_STEPS = 100
_RATE = 0.01
_NEGLIGIBLE_SCORE = 0.3
# The model was fitted to these runs, so they stand out less than a new one will.
_FLATTERY = 1.5
# Times the highest score. The log-normal tail of three or four runs would hide gross faults.
_FURTHEST = 2.0


def rehearsed(
    calibration: Calibration, model: WorldModel, runs: Sequence[Sequence[Sequence[Series]]]
) -> Calibration:
    """With limits raised where normal runs come near them. `runs` has those of each environment."""
    limits = list(calibration.limits)
    for environment, own in enumerate(runs):
        if not _FEWEST_RUNS <= len(own) <= _MOST_RUNS:
            continue
        most = affordable_frames(calibration.readers) // len(own)
        steps = [_steps(calibration, model, run, most) for run in own]
        steps = [one for one in steps if _judged(one) >= _FEWEST_STEPS * model.clock]
        if len(steps) >= _FEWEST_RUNS:
            allowance = _allowance(_left_out_scores(steps, model.clock))
            limits[environment] = replace(limits[environment], allowance=allowance)
    return replace(calibration, limits=tuple(limits))


def _steps(calibration: Calibration, model: WorldModel, run: Sequence[Series], most: int) -> Steps:
    cut = [one._replace(values=one.values[:most], actions=one.actions[:most]) for one in run]
    steps = joined(compare(model, calibration.readers, cut, run[0].environment))
    return Steps(*(part[:most] for part in steps))


def _judged(steps: Steps) -> int:
    return int(np.isfinite(steps.errors).any(axis=1).sum())


def _left_out_scores(runs: Sequence[Steps], clock: int) -> Float[np.ndarray, "run latent"]:
    scores = []
    for fold in range(min(_FOLDS, len(runs))):
        others = joined([run for index, run in enumerate(runs) if index % _FOLDS != fold])
        baseline = Baseline.of(others)
        limits = Limits.of(baseline.residuals(others), np.ones(len(others.errors), bool), clock)
        for run in runs[fold::_FOLDS]:
            residuals = baseline.residuals(run)
            counted = residuals.counted(np.zeros(run.errors.shape[1], bool))[:-1]
            stretches = scan(residuals, counted, clock)
            each = [limits.scores(one, _judged(run) / clock, _RATE) for one in stretches]
            scores.append(np.concatenate(each).max(axis=0))
    return np.array(scores)


def _allowance(scores: Float[np.ndarray, "run latent"]) -> Float[np.ndarray, " latent"]:
    """The score that one more run would seldom pass, if scores are log-normal.

    A few runs measure each mechanism's spread poorly, so half of it is what all of them share.
    """
    runs, latents = scores.shape
    logs = np.log(np.maximum(scores, _NEGLIGIBLE_SCORE))
    variances = logs.var(axis=0, ddof=1)
    spread = np.sqrt((variances + variances.mean()) / 2 * (1 + 1 / runs))
    reach = stdtrit((runs - 1) * min(latents, 4), 1 - _RATE / np.sqrt(latents))
    excess = _FLATTERY * np.expm1(logs.mean(axis=0) + reach * spread)
    return np.maximum(np.minimum(1 + excess, _FURTHEST * scores.max(axis=0)), 1)
