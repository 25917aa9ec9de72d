"""From the tests that fired to what an engineer would replace."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whyworld.diagnosis.changes import Change, describe
from whyworld.diagnosis.commands import Shift, shifts_of
from whyworld.diagnosis.detector import Detector
from whyworld.diagnosis.evidence import Evidence
from whyworld.diagnosis.recording import SignalReader
from whyworld.diagnosis.residuals import SURPRISE, Statistic, Test
from whyworld.diagnosis.sensors import Fault, echoes, fault_of
from whyworld.stats.segmentation import runs

# Suspects whose evidence is within this ratio cannot be told apart.
_INSEPARABLE = 0.8
# The steps before an alarm in which the order of onsets is read, and the fewest that are no glitch.
_RUN_UP_STEPS, _LASTING_STEPS = 8, 3
_OWN_LAW = (Test.ONE_STEP, Test.LEVEL)


class Doubt(Enum):
    """A doubt is the reason for a verdict of cannot tell."""

    FEW_ROWS = auto()
    NEW_GROUND = auto()
    BAD_SENSOR = auto()
    """Its test reads a sensor that is off."""
    NO_THRESHOLD = auto()
    """Its test fired, as it may on any later recording."""


class Outcome(NamedTuple):
    """An outcome is what was found for one variable's mechanism or one action's controller."""

    source: int
    score: float
    """That of its strongest test which no other suspect accounts for. 1 is the threshold."""
    test: str | None
    judged: float
    size: float
    change: Change | None = None
    fault: Fault | None = None
    doubt: Doubt | None = None

    @property
    def verdict(self) -> str:
        return "changed" if self.change else "cannot tell" if self.doubt else "unchanged"


class Input(NamedTuple):
    """An input is a source whose effect may have changed."""

    source: int
    score: float
    effect: float
    """The relative change, or NaN."""


class Finding(NamedTuple):
    """A finding is all that was found in one recording. Each list has the most suspect first."""

    mechanisms: list[Outcome]
    controllers: list[Outcome]
    suspects: list[list[int]]
    """Groups of sources."""
    inputs: list[Input]
    shifted: list[int]
    """The actions whose commands shifted."""
    alarm: int | None
    """The frame at which a test of the plant first fired."""

    @property
    def verdict(self) -> str:
        verdicts = {outcome.verdict for outcome in self.mechanisms}
        return next(
            (verdict for verdict in ("changed", "cannot tell") if verdict in verdicts), "unchanged"
        )

    @property
    def changed(self) -> list[Outcome]:
        return [outcome for outcome in self.mechanisms if outcome.change]


def conclude(detector: Detector, recording: SignalReader) -> Finding:
    """Rank the mechanisms, and blame the fewest that account for every test that fired."""
    evidence, calibration = Evidence(detector, recording), detector.calibration
    variables = range(calibration.variables)
    shifts = shifts_of(evidence)
    evidence.set_aside.update([at for variable in variables for at in echoes(evidence, variable)])
    faults, doubles = _faults(evidence, sorted(variables, key=evidence.total, reverse=True))
    onsets = _onsets(evidence)
    totals = _totals(evidence)
    order = sorted(variables, key=lambda at: (onsets.get(at, np.inf), -totals[at]))
    suspects = _suspects(evidence, order, shifts, onsets, doubles)

    untested = detector.untested().tolist()
    actions = [source for source in calibration.first_tests if source not in variables]
    mechanisms, controllers = (
        [
            _outcome(evidence, source, untested[source], faults.get(source), shifts)
            for source in sources
        ]
        for sources in (order, actions)
    )
    mechanisms.sort(key=lambda outcome: outcome.change is None)
    controllers.sort(key=lambda outcome: -outcome.score)
    inputs = _inputs(evidence, mechanisms, shifts)
    shifted, (stop, length, _) = [shift.action for shift in shifts.values()], detector.earliest
    return Finding(mechanisms, controllers, suspects, inputs, shifted, stop - 1 if length else None)


def _totals(evidence: Evidence) -> Float[np.ndarray, " variable"]:
    """Return each mechanism's evidence. Short of an alarm, a parent goes before an equal child.

    A bad reading strains its own law and its children's, and a child's fault only the child's.
    """
    variables = evidence.calibration.variables
    totals = np.array([*map(evidence.total, range(variables))])
    if max(evidence.scores, default=0) >= 1:
        return totals
    causes = evidence.calibration.causes[:, :variables]
    explains = causes & ~causes.T & (totals >= _INSEPARABLE * totals[:, None])
    return np.maximum(totals, np.nextafter(np.max(explains * totals[:, None], axis=0), np.inf))


def _faults(evidence: Evidence, order: Sequence[int]) -> tuple[dict[int, Fault], list[set[int]]]:
    """Tell each suspect's kind of fault, and set aside the tests that read a bad sensor.

    It also returns the pairs of suspects either of which would explain the evidence against both.
    """
    faults: dict[int, Fault] = {}
    doubles: list[set[int]] = []
    for variable in order:
        if not (fired := evidence.fired(variable)):
            continue
        faults[variable], mirrors = fault_of(evidence, variable)
        if faults[variable] != Fault.SENSOR:
            doubles += [{variable, other} for other in mirrors]
            continue
        # A stronger suspect is cleared only by a sensor that breaks its own law, and whose error
        # it mirrors.
        breaks_law = any(evidence.regressions[at].test in _OWN_LAW for at in fired)
        unsure = {at for at in mirrors if faults.get(at) == Fault.UNKNOWN}
        # In a loop, a true reading that answers a false one passes for a changed process.
        cleared = unsure | (mirrors & evidence.loop(variable)) if breaks_law else set()
        evidence.set_aside.update(
            at
            for at, regression in enumerate(evidence.regressions)
            if variable in regression.inputs
            and evidence.scores[at] >= 1
            and (regression.subject not in faults or regression.subject in cleared)
        )
    doubles = [pair for pair in doubles if all(map(evidence.fired, pair))]
    return faults | {at: Fault.UNKNOWN for pair in doubles for at in pair}, doubles


def _onsets(evidence: Evidence) -> dict[int, int]:
    """Return the frame at which each suspect gave way, in the run-up to an abrupt first alarm.

    A fault spreads, so the first to give way is the likeliest cause, though others go further.
    """
    calibration, (stop, length, statistic) = evidence.calibration, evidence.detector.earliest
    run_up, lasting = _RUN_UP_STEPS * calibration.clock, _LASTING_STEPS * calibration.clock
    if not 0 < length <= run_up or stop < length + 2 * run_up:
        return {}
    history, rows = evidence.history(stop - length - run_up, stop)
    onsets = {}
    first = evidence.regressions[at := int(calibration.owners[statistic])]
    # A test that fires as soon as it can be made says nothing of when the fault began.
    if history.signals.age[rows.start] < first.reach:
        return {}
    # A relation within a row breaks for all its columns at once, so it says nothing of order.
    if at not in evidence.set_aside and first.test != Test.SAME_ROW:
        # A moving mean crosses its threshold up to its width after the fault began.
        onsets[first.subject] = run_up - first.target.reach
    for regression in evidence.regressions:
        if regression.test in _OWN_LAW and evidence.fired(subject := regression.subject):
            _, raw, scale, _ = regression.residual(history)
            for start, end in runs(np.abs(raw / scale)[rows] > SURPRISE).tolist():
                if start and end >= max(run_up, start + lasting):
                    onsets[subject] = min(onsets.get(subject, start), start)
    return onsets


def _suspects(
    evidence: Evidence,
    order: Sequence[int],
    shifts: Mapping[int, Shift],
    onsets: Mapping[int, int],
    doubles: Sequence[set[int]],
) -> list[list[int]]:
    """Return the groups of suspects, and set aside the tests that an earlier one accounts for.

    Only a one-step test holds whatever changes upstream. The others are approximations, or read
    effects as well as causes.
    """
    calibration, groups = evidence.calibration, list[list[int]]()
    group_of: dict[int, list[int]] = {}
    for variable in order:
        total, rival = evidence.total(variable), None
        double = next((suspect for suspect in group_of if {variable, suspect} in doubles), None)
        for at in evidence.fired(variable):
            regression = evidence.regressions[at]
            upstream = np.max(calibration.ancestors[[variable, *regression.inputs]], axis=0)
            near = [suspect for suspect in group_of if upstream[suspect]]
            if regression.test == Test.LEVEL and variable in onsets:
                # An effect takes a step to pass through a mechanism that this test does not read.
                near = [s for s in near if s in regression.inputs or onsets[s] < onsets[variable]]
            if regression.test == Test.ONE_STEP or not near or near[0] == double:
                continue
            if near[0] in regression.inputs and total >= _INSEPARABLE * evidence.total(near[0]):
                rival = near[0]
                continue
            evidence.set_aside.add(at)
            if at in shifts:
                # The action makes up for a suspect that it drives, or is itself what failed.
                for driven in [
                    suspect for suspect in near if calibration.causes[suspect, shifts[at].action]
                ][:1]:
                    group_of[driven].append(shifts[at].action)
        if not (fired := evidence.fired(variable)):
            continue
        if double is not None:
            rival = double
        elif evidence.breaks_step(variable):
            # Twins that agree with each other show one fault, of what they both measure.
            rival = next(
                (suspect for suspect in group_of if calibration.twins[variable, suspect]), None
            )
        if rival is None:
            groups.append([])
        group_of[variable] = groups[-1] if rival is None else group_of[rival]
        group_of[variable] += [variable, *(shifts[at].action for at in fired if at in shifts)]
    return groups


def _outcome(
    evidence: Evidence,
    source: int,
    is_untested: bool,
    fault: Fault | None,
    shifts: Mapping[int, Shift],
) -> Outcome:
    detector, calibration = evidence.detector, evidence.calibration
    at = next((at for at in evidence.standing(source) if evidence.scores[at] > 0), None)
    score, test = (
        (0.0, None) if at is None else (evidence.scores[at], evidence.regressions[at].test)
    )
    judged, excused = int(detector.judged[source]), int(detector.excused[source])
    outcome = Outcome(source, score, test, judged / detector.frames, detector.offset(source))
    if at is not None and score >= 1:
        change = describe(calibration, at, evidence.recording, evidence.peaks[at], detector.span)
        fired = evidence.fired(source)
        for step in (at for at in fired[1:] if evidence.regressions[at].test == Test.ONE_STEP):
            # In a level, more drag looks like a weaker input. Single steps tell the two apart.
            peak = evidence.peaks[step]
            effects = describe(calibration, step, evidence.recording, peak, detector.span).effects
            if effects and [*effects][:1] != [*change.effects][:1]:
                change = change._replace(effects=effects)
        if at in shifts:
            change = change._replace(size=outcome.size, effects=dict([shifts[at]]))
        return outcome._replace(size=change.size, change=change, fault=fault or Fault.UNKNOWN)
    if any(evidence.regressions[at].subject == source for at in evidence.unfounded):
        return outcome._replace(doubt=Doubt.NO_THRESHOLD)
    if source < calibration.variables and calibration.first_tests.get(source) in evidence.set_aside:
        return outcome._replace(doubt=Doubt.BAD_SENSOR)
    if is_untested:
        is_new = excused > detector.frames - judged - excused
        return outcome._replace(doubt=Doubt.NEW_GROUND if is_new else Doubt.FEW_ROWS)
    return outcome


def _inputs(
    evidence: Evidence, mechanisms: Sequence[Outcome], shifts: Mapping[int, Shift]
) -> list[Input]:
    """Rank the shifted commands, then the changed mechanisms' inputs, then the rest by score."""
    calibration = evidence.calibration
    scores = np.zeros(len(calibration.periods))
    for regression, columns in zip(evidence.regressions, calibration.columns, strict=True):
        statistics = evidence.detector.scores[columns]
        if regression.test == Test.ONE_STEP:
            gains = statistics[calibration.kinds[columns] == Statistic.GAIN]
            np.maximum.at(scores, regression.terms[1:, 0][regression.levels], gains)
        elif regression.test == Test.COMMAND:
            np.maximum.at(scores, regression.target.source, statistics.max())
    effects = dict(shifts.values())
    for change in (outcome.change for outcome in mechanisms if outcome.change):
        effects |= {source: x for source, x in change.effects.items() if source not in effects}
    order = dict.fromkeys([*effects, *np.argsort(-scores, kind="stable").tolist()])
    return [Input(source, float(scores[source]), effects.get(source, np.nan)) for source in order]
