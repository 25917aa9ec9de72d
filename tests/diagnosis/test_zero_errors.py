"""A pendulum that turns right over, so that its angle has no level to be held against."""

import numpy as np
import pytest
from systems import fit, held, run

ROWS, SLIP = 1500, 600


def turning(seed, gravity=9.0, kick=0.0):
    """At `SLIP`, the arm really jumps by `kick`."""

    def law(x, u, noise):
        speed = x[1] + 0.02 * (6 * u[-1, 0] - gravity * np.sin(x[0]) - 0.4 * x[1])
        angle = x[0] + 0.02 * speed + kick * (len(u) == SLIP)
        return [angle + 0.0005 * noise[0], speed + 0.005 * noise[1]]

    return run(law, ["angle", "speed"], ROWS, seed, held(30))


def read(data, offset=0.0, first=SLIP):
    angle = data["angle"] + offset * (np.arange(ROWS) >= first)
    return data.assign(angle=(angle + np.pi) % (2 * np.pi) - np.pi)


@pytest.fixture(scope="module")
def model():
    return fit([read(turning(seed)) for seed in range(4)], actions="u")


@pytest.mark.parametrize("offset", [0.3, -1.0])
def test_an_encoder_that_slips_is_a_bad_sensor(model, offset):
    diagnosis = model.diagnose(read(turning(5), offset))
    angle, speed = diagnosis.mechanisms
    assert diagnosis.changed == ["angle"] and speed["verdict"] == "cannot tell"
    assert (angle["fault"], angle["onset"]) == ("sensor", SLIP)
    assert angle["size"] == pytest.approx(abs(offset), abs=0.01)
    assert "angle" in str(model.report(read(turning(5), offset)))


def test_a_monitor_blames_the_encoder_too(model):
    first, *_ = model.watch().update(read(turning(5), 0.5))
    assert (first["variable"], first["fault"]) == ("angle", "sensor")


def test_a_zero_that_was_always_off_shares_a_group_with_the_speed(model):
    diagnosis = model.diagnose(read(turning(5), 0.3, first=0))
    assert [sorted(group) for group in diagnosis.suspects] == [["angle", "speed"]]
    assert diagnosis.mechanisms[0]["fault"] == "unknown"


@pytest.mark.parametrize("kick", [0.0, 1.0])
def test_a_changed_law_is_not_blamed_on_the_encoder_though_the_arm_jumps(model, kick):
    assert model.diagnose(read(turning(5, gravity=6.0, kick=kick))).suspects == [["speed"]]
