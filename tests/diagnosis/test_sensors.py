"""The kind of fault where two variables drive each other, so that any change moves both levels."""

import numpy as np
import pytest
from rig import COLUMNS, recording
from systems import fit


@pytest.fixture(scope="module", params=[210, 1500])
def model(request):
    return fit([recording(0, request.param - 10), recording(1, request.param + 10)], **COLUMNS)


def faults(diagnosis):
    return {one["variable"]: one["fault"] for one in diagnosis.mechanisms if one["changed"]}


@pytest.mark.parametrize("stiffness", [0.3, 2, 4])
def test_another_spring_is_a_changed_process_of_the_speed_alone(model, stiffness):
    assert faults(model.diagnose(recording(3, 260, stiffness))) == {"speed": "process"}


@pytest.mark.parametrize("column", ["position", "speed"])
def test_a_reading_that_jumps_is_a_bad_sensor(model, column):
    data = recording(3, 260)
    data[column] += 2 * data[column].std() * (np.arange(260) >= 90)
    assert faults(model.diagnose(data)) == {column: "sensor"}


def test_a_position_that_was_always_off_cannot_be_told_from_a_steady_force(model):
    data = recording(3, 260)
    diagnosis = model.diagnose(data.assign(position=data["position"] + 200))
    assert faults(diagnosis) == {"position": "unknown", "speed": "unknown"}
    assert [sorted(group) for group in diagnosis.suspects] == [["position", "speed"]]


def test_a_wrong_gain_is_never_blamed_on_the_other_sensor_alone(model):
    data = recording(30, 260)
    diagnosis = model.diagnose(data.assign(speed=data["speed"] * (1 + (np.arange(260) >= 86) / 2)))
    assert "speed" in diagnosis.suspects[0] and faults(diagnosis).get("position") != "sensor"
