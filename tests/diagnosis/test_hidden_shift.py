"""When a lasting shift of the view is accepted as the cause of an alarm."""

from functools import partial

import numpy as np
import pytest
from systems import fit, oven

import whyworld
from whyworld.diagnosis import hidden_shift as module
from whyworld.diagnosis import offsets
from whyworld.diagnosis.examination import examine
from whyworld.diagnosis.predictions import signals_of
from whyworld.diagnosis.recording import SignalReader


@pytest.fixture(scope="module")
def fitted():
    return fit([oven(seed) for seed in range(4)], actions="heater")._fitted


def explanation(fitted, data, shift, worst=None):
    """The oven's columns stand in for places, each of which a pixel moves by half an sd."""
    (series,) = fitted.series(whyworld.read(data, actions="heater"))
    series, slopes = [series._replace(values=series.values + shift / 2)], np.eye(2) / 2
    signals = partial(signals_of, fitted.world, fitted.controller, environment=0)
    calibration, whole = fitted.calibrations[0], signals(series)
    finding, _ = examine(calibration, SignalReader.of(len(data), whole.cut, calibration), 0.01)
    if worst is not None:
        scored = [one._replace(score=min(one.score, worst)) for one in finding.mechanisms]
        finding = finding._replace(mechanisms=scored)
    return module.hidden_shift(series, slopes, signals, calibration, finding, 0.01)


def test_a_shift_is_measured_and_a_changed_law_is_not_taken_for_one(fitted):
    pixels, first = explanation(fitted, oven(7, 300), np.array([2.0, 0]))
    assert pixels == pytest.approx(2, abs=0.2) and first == 0
    assert explanation(fitted, oven(7, 300, gain=0.5), np.zeros(2)) is None


def test_a_decisive_shift_counts_though_it_hardly_lowers_the_score(fitted, monkeypatch):
    asked = fitted, oven(7, 300), np.array([2.0, 0]), 0.1
    assert explanation(*asked) is not None
    monkeypatch.setattr(offsets, "_DECISIVE", np.inf)
    assert explanation(*asked) is None
