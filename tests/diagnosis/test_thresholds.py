"""The measurements of a null, against their definitions."""

import numpy as np
import pytest
from scipy.signal import lfilter

from whyworld.diagnosis.thresholds import TAIL, _effective_size, _tail


@pytest.mark.parametrize("count", [1, 2, 11, 500])
def test_the_tail_begins_at_its_quantile(count):
    sizes = np.random.default_rng(count).exponential(size=count).round(1)
    edge = np.quantile(sizes, 1 - TAIL)
    assert _tail(sizes) == pytest.approx((edge, np.mean(sizes[sizes >= edge] - edge)))


@pytest.mark.parametrize("memory", [0, 0.5, 0.99])
def test_an_autoregression_is_worth_half_of_what_theory_says(memory):
    values = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=400_000))
    worth = len(values) * (1 - memory) / (1 + memory)
    assert _effective_size(values) == pytest.approx(worth / 2, rel=0.2)
