"""A recording too long to examine at once, a section at a time and with the limits of the whole."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np

from whyworld.data.long.stretches import PIECE_FRAMES
from whyworld.data.windows import Series
from whyworld.diagnosis.account import Account
from whyworld.diagnosis.baseline import Residuals
from whyworld.diagnosis.evidence import Finding
from whyworld.diagnosis.examination import Examiner, Outcome, Recording

_CELLS = 4_000_000
_FEWEST_FRAMES, _MOST_FRAMES = 8000, 64_000
_STEPS_TO_WARM_UP = 32
_DRIFTING = 2.0


def section_frames(examiner: Examiner) -> int:
    readings = examiner.plant.calibration.readers.source.size
    return min(max(_CELLS // readings, _FEWEST_FRAMES), _MOST_FRAMES)


def lead_frames(examiner: Examiner) -> int:
    """What must come before a frame for it to be judged as in the unbroken recording."""
    judges = [one for one in (examiner.plant, examiner.controller) if one is not None]
    return max(max(one.context, _STEPS_TO_WARM_UP * one.model.clock) for one in judges)


def among(examiner: Examiner, frames: int) -> Examiner:
    """For sections of a recording of so many frames."""
    plant, controller = (
        one and one._replace(among=frames / one.model.clock) for one in examiner[:2]
    )
    return examiner._replace(plant=plant, controller=controller)


def prepared(examiner: Examiner, series: Sequence[Series], leads: Sequence[int]) -> list[Recording]:
    """Of each series after its lead. Short runs side by side are far quicker than one long one."""
    lead = lead_frames(examiner)
    most = max(PIECE_FRAMES * examiner.plant.model.clock - lead, lead)
    starts = [
        _evenly(first, len(one.values), most) for one, first in zip(series, leads, strict=True)
    ]
    runs = [
        _rows(one, slice(max(start - lead, 0), start + own.step))
        for one, own in zip(series, starts, strict=True)
        for start in own
    ]
    found, recordings = iter(examiner.prepare(runs)), []
    for one, own in zip(series, starts, strict=True):
        parts = list(islice(found, len(own)))
        fresh = [slice(min(start, lead), None) for start in own]
        if len(parts) == 1 and own[0] == 0:
            recordings.append(parts[0])
            continue
        _, encoded, plant, rules = zip(*parts, strict=True)
        values = np.concatenate([run.values[at] for run, at in zip(encoded, fresh, strict=True)])
        one = _rows(one, slice(own[0], None))
        controller = rules[0] and _joined(rules, fresh)
        recordings.append(
            Recording(one, one._replace(values=values), _joined(plant, fresh), controller)
        )
    return recordings


def _evenly(start: int, stop: int, most: int) -> range:
    count = math.ceil((stop - start) / most)
    return range(start, stop, math.ceil((stop - start) / count))


def _rows(series: Series, rows: slice) -> Series:
    return series._replace(values=series.values[rows], actions=series.actions[rows])


def _joined(runs: Sequence[Residuals], fresh: Sequence[slice]) -> Residuals:
    parts = (run.take(rows) for run, rows in zip(runs, fresh, strict=True))
    return Residuals(*map(np.concatenate, zip(*parts, strict=True)))


def merged(outcomes: Sequence[Outcome], sizes: Sequence[int]) -> Outcome:
    """Of consecutive sections of so many frames, as one."""
    starts = np.cumsum([0, *sizes]).tolist()
    clearest = max(outcomes, key=lambda one: one.plant.scores.max())
    plant = _merged([one.plant for one in outcomes], starts[:-1], starts[1:])
    ruled = [at for at, one in enumerate(outcomes) if one.controller is not None]
    rules = [one.controller for one in outcomes if one.controller is not None]
    spans = [starts[at] for at in ruled], [starts[at + 1] for at in ruled]
    return clearest._replace(plant=plant, controller=_merged(rules, *spans) if rules else None)


def _merged(findings: Sequence[Finding], starts: Sequence[int], stops: Sequence[int]) -> Finding:
    scores = np.max([one.scores for one in findings], axis=0)
    changed = np.any([one.changed for one in findings], axis=0)
    if changed.any():
        # Which gave way first shows only in the section where the clearest change began.
        clearest = int(np.where(changed, scores, -np.inf).argmax())
        first = next(one for one in findings if one.changed[clearest])
        order = np.lexsort((-scores, -first.scores * first.changed))
        scores[order] = np.minimum.accumulate(scores[order]) / (1 + 1e-9 * np.arange(len(order)))
    return Finding(
        np.where(changed, np.maximum(scores, 1), scores),
        changed,
        np.any([one.strayed for one in findings], axis=0) & ~changed,
        [_account(findings, starts, stops, latent) for latent in range(len(scores))],
        sum(one.steps for one in findings),
        np.all([one.untested for one in findings], axis=0),
    )


def _account(
    findings: Sequence[Finding], starts: Sequence[int], stops: Sequence[int], latent: int
) -> Account:
    """That of the clearest section, with the stretches of all."""
    stretches, sizes = list[tuple[int, int]](), []
    for finding, first, last in zip(findings, starts, stops, strict=True):
        own = finding.accounts[latent].stretches if finding.changed[latent] else ()
        sizes += [finding.accounts[latent].size] * bool(own)
        if finding.strayed[latent] and stretches and stretches[-1][1] == first:
            # Its own change led it onto new ground, which is no excuse.
            own = [(0, last - first)]
        for start, stop in own:
            goes_on = bool(stretches) and stretches[-1][1] == first + start
            stretches.append((stretches.pop()[0] if goes_on else first + start, first + stop))
    clearest = max(findings, key=lambda one: (one.changed[latent], one.scores[latent]))
    account = clearest.accounts[latent]
    grows = len(sizes) > 2 and sizes[-1] > _DRIFTING * sizes[0] and min(np.diff(sizes)) >= 0
    return account._replace(stretches=stretches, drifts=account.drifts or bool(grows))
