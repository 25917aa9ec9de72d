"""When gated networks are trained as rivals of the equations."""

import numpy as np
import pytest
from systems import fit, run

from whyworld.api.fitting import pipeline
from whyworld.methods.auto.discovery import curves


class GatesReachedError(Exception):
    pass


def law(x, u, noise):
    return np.array([0.5 * x[0], 0.5 * x[1], np.sin(3 * x[0] + 2 * x[1])]) + noise * [1, 1, 0.1]


def test_no_gates_are_trained_while_an_environment_has_no_long_episode_to_train_on(monkeypatch):
    def learn_gates(*_, **__):
        raise GatesReachedError

    def hold_out(series, _):
        usual, other = series
        return [usual.cut(0, 8000), other.cut(0, 2)], [usual.cut(8000), other.cut(2)]

    data = {"usual": run(law, "ABC", 10_000, 0), "other": run(law, "ABC", 1000, 1)}
    options = {"settings": {"steps": 0, "gate_steps": 1, "clock": 1}, "reference": "usual"}
    monkeypatch.setattr(curves, "learn_gates", learn_gates)
    with pytest.raises(GatesReachedError):
        fit(data, **options)
    monkeypatch.setattr(pipeline, "hold_out", hold_out)
    assert fit(data, **options).environments == ["usual", "other"]
