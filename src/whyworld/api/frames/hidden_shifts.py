"""Examining recordings, with a second look where an unseen move of the camera may be to blame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from whyworld.api.examining import Examined
from whyworld.api.fitted import Fitted
from whyworld.data.trajectories import Episode
from whyworld.data.windows import Series
from whyworld.diagnosis.attribution import Finding
from whyworld.diagnosis.examination import examine
from whyworld.diagnosis.hidden_shift import hidden_shift
from whyworld.diagnosis.predictions import signals_of
from whyworld.models.camera.correction import with_hidden_shift


def judge(examined: Examined, false_alarm: float) -> tuple[Examined, Finding, list[Finding]]:
    """Return the finding on the whole and on each episode, and the data with any shift marked."""
    fitted, seen, environment = examined.fitted, examined.seen, examined.environment

    def findings(data: Examined) -> tuple[Examined, Finding, list[Finding]]:
        lengths = [*map(len, seen.episodes)]
        return data, *examine(data.calibration, data.recording, false_alarm, lengths)

    def marked(episodes: Sequence[Episode], finding: Finding) -> tuple[Episode, ...] | None:
        series = fitted.series(replace(seen, episodes=tuple(episodes)))
        if (found := shift_behind(fitted, series, environment, finding, false_alarm)) is None:
            return None
        starts = np.cumsum([0, *map(len, episodes)]).tolist()
        return tuple(
            replace(episode, picture=with_hidden_shift(episode.picture, found[0], found[1] - start))
            for episode, start in zip(episodes, starts, strict=False)
            if episode.picture is not None
        )

    _, pooled, each = first = findings(examined)
    if fitted.camera is None or fitted.camera.slopes is None:
        return first
    episodes = marked(seen.episodes, pooled) if len(seen) > 1 else None
    episodes = episodes or tuple(
        (marked([episode], finding) or [episode])[0]
        for episode, finding in zip(seen.episodes, each, strict=True)
    )
    if episodes == seen.episodes:
        return first
    return findings(replace(examined, seen=replace(seen, episodes=episodes)))


def shift_behind(
    fitted: Fitted, series: Sequence[Series], environment: int, finding: Finding, false_alarm: float
) -> tuple[float, int] | None:
    """Return the pixels and the first frame of a hidden shift that explains a change, if any."""
    if fitted.camera is None or fitted.camera.slopes is None or not finding.changed:
        return None
    signals = partial(signals_of, fitted.world, fitted.controller, environment=environment)
    calibration = fitted.calibrations[environment]
    return hidden_shift(series, fitted.camera.slopes, signals, calibration, finding, false_alarm)
