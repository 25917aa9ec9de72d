from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import whyworld
from whyworld.analysis.autoregression import autoregression_forecast, partial_autocorrelations
from whyworld.analysis.cases import cut_cases, model_forecast, persistence
from whyworld.analysis.direct import fit_direct
from whyworld.data.windows import Series


def series(values, actions=None):
    actions = np.zeros((len(values), 0)) if actions is None else actions
    return Series(values.reshape(len(values), -1), actions, 0)


def test_partial_autocorrelations_are_the_process_s_own_and_span_no_two_episodes():
    random = np.random.default_rng(0)
    long = lfilter([1], [1, -1.2, 0.5], random.normal(size=20_000))
    pieces = [series(piece) for piece in random.permutation(long.reshape(-1, 20))]
    found = partial_autocorrelations(pieces, 5)[:, 0]
    assert found == pytest.approx([1.2 / 1.5, -0.5, 0, 0, 0], abs=0.03)


def test_an_autoregression_keeps_a_pure_cycle_going():
    wave = np.sin(np.arange(700) / 4)
    reflections = partial_autocorrelations([series(wave[:500])], 12)
    ahead = autoregression_forecast(reflections, wave[None, 550:600, None], 100)
    assert ahead[0, :, 0] == pytest.approx(wave[600:], abs=0.05)


def test_a_direct_ridge_adds_up_the_coming_actions_between_its_horizons_too():
    def run(seed):
        pushes = np.random.default_rng(seed).normal(size=(1500, 1))
        return series(np.r_[0, pushes.cumsum()[:-1]] / 10, pushes)

    ridge, _ = fit_direct([run(0), run(1)], np.array([1, 2, 4, 8, 16]))
    cases, future = cut_cases([run(2)], ridge.context, 16, most=100)
    errors, still = (np.std(f(cases) - future, axis=(0, 2)) for f in (ridge.forecast, persistence))
    assert (errors < 0.35 * still).all()
    assert errors[[0, 1, 3, 7]].max() < 0.01


def test_a_mechanism_that_fails_on_the_context_gives_way():
    random = np.random.default_rng(0)
    pushes = random.normal(size=1500)
    level = lfilter([0, 1], [1, -0.5], pushes + 0.1 * random.normal(size=1500))
    model = whyworld.fit(pd.DataFrame({"x": level, "u": pushes}), actions="u", progress=False)
    world = model._fitted.world
    bank = replace(world.prior.bank, coefficients=-2 * world.prior.bank.coefficients)
    wrong = replace(world, prior=replace(world.prior, bank=bank))
    cases, future = cut_cases([series(level / level.std(), pushes[:, None])], 40, 1, most=50)
    right, pooled, alone = (
        np.abs(model_forecast(one, cases).frames - future).mean()
        for one in (world, wrong, replace(wrong, pool=None))
    )
    assert right < 0.15
    assert pooled < 0.3 * alone
