"""A reading whose zero has slipped, in a loop where only the law of its child can show that.

An angle that turns freely has no level to be held against, and its steps do not feel an offset.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from whyworld.data.windows import Series
from whyworld.diagnosis.attribution import Doubt, Finding, Outcome, conclude
from whyworld.diagnosis.changes import Change
from whyworld.diagnosis.detector import Detector
from whyworld.diagnosis.offsets import is_cleared, likeliest_offset
from whyworld.diagnosis.recording import Replay, SignalReader
from whyworld.diagnosis.residuals import KNEE
from whyworld.diagnosis.sensors import Fault
from whyworld.diagnosis.signals import History, Signals

# In standard deviations. A smooth law is straight over so little, and rounding is far below it.
_STEP = 0.01


def finding_of(detector: Detector, recording: SignalReader) -> Finding:
    """Conclude, and then see whether one zero error of a parent accounts for every alarm."""
    finding, calibration = conclude(detector, recording), detector.calibration
    faults = [outcome.fault for outcome in finding.changed]
    if recording.replay is None or not faults or Fault.SENSOR in faults:
        return finding
    changed = [outcome.source for outcome in finding.changed]
    for parent in range(calibration.variables):
        children = [at for at in changed if at != parent]
        is_in_loop = calibration.ancestors[parent, children].any()
        if is_in_loop and calibration.causes[children, parent].all():
            hypothesis = _ZeroError(detector, recording, recording.replay, finding, parent)
            if explained := hypothesis.slipped() or hypothesis.always():
                return explained
    return finding


class _ZeroError:
    """A zero error is one offset of a parent's reading, tried on the section of the first alarm."""

    def __init__(
        self,
        detector: Detector,
        recording: SignalReader,
        replay: Replay,
        finding: Finding,
        parent: int,
    ) -> None:
        self._detector, self._replay, self._finding = detector, replay, finding
        self._parent, self._frames = parent, recording.frames
        self._alarm = recording.frames - 1 if finding.alarm is None else finding.alarm
        self._excerpt = recording.around(self._alarm, self._alarm + 1)

    @cached_property
    def _as_read(self) -> Float[np.ndarray, "time source"]:
        return self._errors(self._excerpt.signals.values)

    @cached_property
    def _worst(self) -> float:
        return self._score(self._excerpt.signals)

    def slipped(self) -> Finding | None:
        """Return a finding of a bad sensor, if undoing its largest jump clears the alarms.

        A true jump would have left the children's laws as they were.
        """
        excerpt, finding, first = self._excerpt, self._finding, self._finding.changed[0]
        jumps = _jumps(excerpt.signals, self._parent)
        jumps = jumps[excerpt.lead : excerpt.lead + self._alarm - excerpt.start + 1]
        at = int(np.abs(jumps).argmax())
        first_frame, signals = excerpt.lead + at, excerpt.signals
        step = np.s_[first_frame : first_frame + self._detector.calibration.clock, self._parent]
        # A replay is costly, so only a jump that the reading's own law did not expect gets one.
        is_surprise = (np.abs(signals.errors[step]) > KNEE * signals.scales[step]).any()
        if not is_surprise or not self._clears(self._undone(jumps[at], first_frame), 0):
            return None
        size = abs(float(jumps[at]))
        change = Change([(excerpt.start + at, self._frames)], False, size, {})
        own = next(one for one in finding.mechanisms if one.source == self._parent)
        own = first._replace(source=own.source, judged=own.judged, size=size, change=change)
        others = [
            Outcome(one.source, 0.0, None, one.judged, one.size, doubt=Doubt.BAD_SENSOR)
            if one.change
            else one
            for one in finding.mechanisms
            if one.source != self._parent
        ]
        mechanisms = [own._replace(fault=Fault.SENSOR), *others]
        inputs = [one._replace(effect=np.nan) for one in finding.inputs]
        return finding._replace(mechanisms=mechanisms, suspects=[[self._parent]], inputs=inputs)

    def always(self) -> Finding | None:
        """Return a finding with the parent beside its child, if an offset throughout clears them.

        No jump then tells a sensor from a process, such as a tilted base. Only an angle is
        tried, since the witnesses of `fault_of` already see the offset of a linear effect.
        """
        calibration, finding = self._detector.calibration, self._finding
        if not calibration.periods[self._parent]:
            return None
        changed = [outcome.source for outcome in finding.changed]
        tests = [calibration.regressions[calibration.first_tests[at]] for at in changed]

        def undone(offset: np.ndarray) -> History:
            return History(self._undone(_STEP * offset[0], 0), calibration.periods)

        offset, gain = likeliest_offset(undone, tests, 1)
        if not self._clears(undone(offset).signals, gain):
            return None
        mechanisms = [
            one._replace(fault=Fault.UNKNOWN) if one.change else one for one in finding.mechanisms
        ]
        group = dict.fromkeys([*(at for group in finding.suspects for at in group), self._parent])
        return finding._replace(mechanisms=mechanisms, suspects=[[*group]])

    def _undone(self, offset: float, first: int) -> Signals:
        signals = self._excerpt.signals
        values = signals.values.copy()
        values[first:, self._parent] -= offset
        # A replay knows no dates and no earlier frames, whose effects cancel in the difference.
        errors = signals.errors + self._errors(values) - self._as_read
        return signals._replace(values=values, errors=errors)

    def _errors(self, values: Float[np.ndarray, "time source"]) -> Float[np.ndarray, "time source"]:
        variables = self._detector.calibration.variables
        starts = [*np.flatnonzero(self._excerpt.signals.age == 0).tolist(), len(values)]
        episodes = (values[start:stop] for start, stop in pairwise(starts))
        series = [Series(one[:, :variables], one[:, variables:], 0) for one in episodes]
        return self._replay(series).errors

    def _clears(self, signals: Signals, gain: float) -> bool:
        # An alarm that took more frames than the section has cannot be cleared within it.
        return self._worst >= 1 and is_cleared(self._worst, self._score(signals), gain)

    def _score(self, signals: Signals) -> float:
        detector = self._detector.fresh()
        detector.update(detector.calibration.residuals(signals).cut(self._excerpt.lead))
        detector.finish()
        return detector.worst


def _jumps(signals: Signals, source: int) -> Float[np.ndarray, " time"]:
    """Return how far each step of a reading is from the middle one of it and its neighbours."""
    steps = np.diff(signals.values[:, source], prepend=np.nan)
    steps[signals.age == 0] = np.nan
    around = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 1, mode="reflect"), 3)
    return np.nan_to_num(steps - np.median(around, axis=1))
