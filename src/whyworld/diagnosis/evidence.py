"""Which mechanisms are more surprised by a recording than normal data ever makes them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.data.windows import Series
from whyworld.diagnosis.calibration import (
    LENGTHS,
    TAIL,
    Calibration,
    sources,
    stretch_means,
    surprise,
)
from whyworld.models.inference import one_step
from whyworld.models.world_model import WorldModel

_SMALLEST_RISE = 0.15
_PAST_THE_PEAK = 1.25
_GLITCH = 2.0
_RANGE_MARGIN = 0.25
_LITTLE_CALIBRATION = 200


class Finding(NamedTuple):
    verdict: str
    changed: Bool[np.ndarray, " latent"]
    scores: Float[np.ndarray, " latent"]
    """The rise in surprise, where 1 is the most that chance allows."""
    sizes: Float[np.ndarray, " latent"]
    """How much the mean absolute one-step error grew."""
    onsets: Int[np.ndarray, " latent"]
    """The first changed frame, or -1."""
    inputs: Float[np.ndarray, " source"]


class Evidence(NamedTuple):
    pooled: Finding
    episodes: list[Finding]
    row_scores: list[Float[np.ndarray, "time latent"]]
    row_changed: list[Bool[np.ndarray, " time"]]
    notes: tuple[str, ...]


class _Rows(NamedTuple):
    surprises: Float[np.ndarray, "time latent"]
    errors: Float[np.ndarray, "time latent"]
    familiar: Bool[np.ndarray, "time latent"]
    """Whether all that the mechanism read was near the range that it was fitted on."""
    inputs: Float[np.ndarray, "time source"]

    @property
    def scored(self) -> int:
        return int(np.isfinite(self.surprises).sum(axis=0).max())


class _Normal(NamedTuple):
    """One mechanism's calibration, and the chance of a false alarm that it is allowed."""

    usual: float
    edge: Float[np.ndarray, " length"]
    excess: Float[np.ndarray, " length"]
    peak: Float[np.ndarray, " length"]
    chance: float
    lengths: Int[np.ndarray, " length"]

    def test(self, values: Float[np.ndarray, " time"]) -> tuple[float, float]:
        """The score and the rise of the most telling stretch, the whole recording included."""
        lengths = [*self.lengths[len(values) > self.lengths], len(values)]
        best = (0.0, 0.0)
        for length in lengths if len(values) >= self.lengths[0] else ():
            index = np.searchsorted(self.lengths, length, side="right") - 1
            # Overlapping stretches count as about twice the disjoint ones.
            tests = len(lengths) * (2 * len(values) / length - 1)
            limit = self.edge[index] + self.excess[index] * np.log(TAIL * tests / self.chance)
            rise = float(stretch_means(values, length).max() - self.usual)
            peak = _PAST_THE_PEAK * (self.peak[index] - self.usual)
            # A glitch of a step or two is not a changed mechanism.
            least = max(_SMALLEST_RISE, _GLITCH * self.lengths[0] / length)
            best = max(best, (rise / max(limit - self.usual, peak, least), rise))
        return best

    def stretch(self, values: Float[np.ndarray, " time"], rise: float) -> slice:
        """The stretch that is nearer to the risen level than to the usual one."""
        totals = np.concatenate([[0], np.cumsum(values - self.usual - rise / 3)])
        stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
        return slice(int(np.argmin(totals[: stop + 1])), stop)


def weigh(
    model: WorldModel,
    calibration: Calibration,
    series: Sequence[Series],
    environment: int,
    false_alarm: float,
) -> Evidence:
    """Test each recording, and all of them as one, against an environment's mechanisms."""
    latents = model.prior.latents
    edges = model.prior.structure().edges
    tables = sources(model, series)
    parents = np.ones((latents, tables[0].shape[1])) if edges is None else np.asarray(edges) > 0.5
    lowest, highest = calibration.seen[environment]
    margin = _RANGE_MARGIN * (highest - lowest) + 1e-6
    episodes = []
    steps = one_step(model, series, model.prior.scenario(environment))
    for step, table in zip(steps, tables, strict=True):
        # What a step read lies before the frames that it predicts.
        inputs = table[np.maximum(np.arange(len(table)) - model.clock, 0)]
        strange = (inputs < lowest - margin) | (inputs > highest + margin)
        familiar = strange.astype(float) @ parents.T == 0
        episodes.append(_Rows(surprise(step), step.errors, familiar, np.nan_to_num(inputs)))

    tails = [
        part[environment].T for part in (calibration.edge, calibration.excess, calibration.peak)
    ]
    normals = [
        _Normal(usual, edge, excess, peak, false_alarm / latents, model.clock * LENGTHS)
        for usual, edge, excess, peak in zip(calibration.usual[environment], *tails, strict=True)
    ]
    usual_errors = calibration.error[environment]
    judged = [_judge(rows, normals, usual_errors, parents) for rows in episodes]
    everything = _Rows(*map(np.concatenate, zip(*episodes, strict=True)))
    pooled = _judge(everything, normals, usual_errors, parents)[0]
    return Evidence(
        pooled=pooled,
        episodes=[finding for finding, _ in judged],
        row_scores=[rows.surprises for rows in episodes],
        row_changed=[flags for _, flags in judged],
        notes=_notes(
            pooled,
            everything.scored < model.clock * LENGTHS[0],
            int(calibration.frames[environment]),
        ),
    )


def _judge(
    rows: _Rows, normals: Sequence[_Normal], usual_errors: np.ndarray, parents: np.ndarray
) -> tuple[Finding, Bool[np.ndarray, " time"]]:
    count = len(normals)
    scores, sizes, onsets = np.zeros(count), np.zeros(count), np.full(count, -1)
    inputs, flags = np.zeros(parents.shape[1]), np.zeros(len(rows.errors), bool)
    doubtful = rows.scored < normals[0].lengths[0]
    for latent, normal in enumerate(normals):
        values = rows.surprises[:, latent]
        frames = np.flatnonzero(np.isfinite(values))
        scores[latent], rise = normal.test(values[frames[rows.familiar[frames, latent]]])
        if scores[latent] >= 1:
            frames = frames[normal.stretch(values[frames], rise)]
            onsets[latent], flags[frames[0] : frames[-1] + 1] = frames[0], True
        elif not rows.familiar[frames, latent].all():
            doubtful |= normal.test(values[frames])[0] >= 1
        if len(frames) > 1:
            errors = rows.errors[frames, latent]
            sizes[latent] = max(np.abs(errors).mean() - usual_errors[latent], 0)
            inputs += scores[latent] * parents[latent] * _shares(errors, rows.inputs[frames])
    changed = scores >= 1
    verdict = "changed" if changed.any() else "cannot tell" if doubtful else "unchanged"
    return Finding(verdict, changed, scores, sizes, onsets, inputs), flags


def _shares(
    errors: Float[np.ndarray, " time"], inputs: Float[np.ndarray, "time source"]
) -> Float[np.ndarray, " source"]:
    """How much of the errors' variance goes with each input."""
    errors, inputs = errors - errors.mean(), inputs - inputs.mean(axis=0)
    return (errors @ inputs) ** 2 / ((errors @ errors) * np.sum(inputs**2, axis=0) + 1e-18)


def _notes(pooled: Finding, too_short: bool, calibrated_on: int) -> tuple[str, ...]:
    notes = []
    if too_short:
        notes.append("There are too few rows to test any mechanism. Give a longer recording.")
    elif pooled.verdict == "cannot tell":
        notes.append(
            "The model is surprised only where its inputs are outside the range that it was "
            "fitted on, so this may be new ground rather than a change."
        )
    if calibrated_on < _LITTLE_CALIBRATION:
        notes.append(
            f"The thresholds rest on only {calibrated_on} rows, so the false-alarm rate is rough."
        )
    return tuple(notes)
