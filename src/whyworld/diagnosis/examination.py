"""One pass over a recording, for a finding on the whole and on each episode."""

from collections.abc import Sequence
from functools import partial

from whyworld.core.progress import bar, showing
from whyworld.core.threads import side_by_side, small_matrices
from whyworld.diagnosis.attribution import Finding
from whyworld.diagnosis.calibration import Calibration, Residuals
from whyworld.diagnosis.detector import Detector
from whyworld.diagnosis.recording import Excerpt, SignalReader
from whyworld.diagnosis.zero_errors import finding_of


@small_matrices()
def examine(
    calibration: Calibration,
    recording: SignalReader,
    false_alarm: float,
    episodes: Sequence[int] = (),
) -> tuple[Finding, list[Finding]]:
    """Return the finding on the whole, and one for each of the `episodes`, given by their lengths.

    `false_alarm` is the chance that each is wrongly called changed.
    """
    whole, findings = _detector(calibration, false_alarm, recording.frames), []
    waiting, first, current = list(episodes)[::-1] * (len(episodes) > 1), 0, None
    is_long = recording.frames > recording.section
    with showing(is_long), bar("Testing the mechanisms", recording.frames) as advance:
        excerpts = recording.excerpts(0, recording.frames)
        for excerpt, residuals in side_by_side(partial(_tested, calibration), excerpts):
            whole.update(residuals)
            while waiting and first < excerpt.stop:
                current = current or _detector(calibration, false_alarm, waiting[-1])
                stop = first + waiting[-1]
                current.update(residuals.cut(max(first - excerpt.start, 0), stop - excerpt.start))
                if stop > excerpt.stop:
                    break
                current.finish()
                findings.append(finding_of(current, recording.part(first, stop)))
                first, current = first + waiting.pop(), None
            advance(excerpt.stop - excerpt.start)
    whole.finish()
    finding = finding_of(whole, recording)
    return finding, findings or [finding] * len(episodes)


def _tested(calibration: Calibration, excerpt: Excerpt) -> tuple[Excerpt, Residuals]:
    return excerpt, calibration.residuals(excerpt.signals).cut(excerpt.lead)


def _detector(calibration: Calibration, false_alarm: float, frames: int) -> Detector:
    return Detector(calibration, false_alarm / frames, frames)
