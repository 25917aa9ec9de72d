"""Repairing a model from one short episode, and forecasting with the result."""

import numpy as np
import pytest
from systems import fit, oven


@pytest.fixture(scope="module")
def models():
    model = fit([oven(seed) for seed in range(4)], actions="heater")
    weak = model.adapt(oven(5, 50, gain=0.5), name="weak", progress=False)
    return model, weak.adapt(oven(6, 50, leak=0.4), name="leaky", progress=False)


def error(model, data, environment):
    return model.evaluate(data, horizon=10, as_environment=environment).forecasts[0]["model"]


def test_only_the_changed_mechanisms_are_relearned(models):
    model, adapted = models
    assert adapted.graph().changes == {"weak": ["core"], "leaky": ["wall"]}
    before, after = (
        one.predict(oven(7), as_environment=model.environments[0]).observations for one in models
    )
    assert (before == after).all()


def test_known_changes_combine(models):
    both = oven(7, gain=0.5, leak=0.4)
    alone = min(error(models[1], both, name) for name in ("weak", "leaky"))
    assert error(models[1], both, "weak+leaky") < 0.7 * alone


def test_adapting_to_no_change_does_no_harm(models):
    model, later = models[0], oven(8)
    adapted = model.adapt(oven(7, 30), name="same", progress=False)
    assert error(adapted, later, "same") <= 1.02 * error(model, later, None)


def test_intervals_cover_what_they_claim(models):
    runs = [oven(seed, 40) for seed in range(100, 200)]
    forecast = models[0].predict(runs, context=20)
    actual = np.array([one[["core", "wall"]] for one in runs])
    inside = (forecast.lower <= actual) & (actual <= forecast.upper)
    assert 0.84 < inside[:, 20:].mean() < 0.96


def test_intervals_widen_for_a_column_whose_context_shows_it_harder_to_forecast(models):
    draughts = np.random.default_rng(0).normal(0, 0.3, (100, 100))
    runs = [oven(seed, 100, draught=one) for seed, one in enumerate(draughts, 100)]
    calm = models[0].predict([oven(seed, 100) for seed in range(100, 200)], context=80)
    forecast = models[0].predict(runs, context=80)
    actual = np.array([one[["core", "wall"]] for one in runs])
    inside = (forecast.lower <= actual) & (actual <= forecast.upper)
    assert (inside[:, 80:].mean(axis=(0, 1)) > 0.82).all()
    widths = [np.mean((one.upper - one.lower)[:, 80:], axis=(0, 1)) for one in (calm, forecast)]
    core, wall = widths[1] / widths[0]
    assert core < 1.1 and wall > 1.4


def test_asking_about_another_environment_does_not_widen_the_intervals(models):
    widths = []
    for gain in (1, 0.5):
        runs = [oven(seed, 100, gain=gain) for seed in range(100, 120)]
        forecast = models[1].predict(runs, context=80, as_environment="weak")
        widths.append(np.mean(forecast.upper - forecast.lower))
    assert widths[0] == pytest.approx(widths[1], rel=0.2)
