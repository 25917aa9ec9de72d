"""Compiling in haste."""

import numpy as np
import pytest

from whyworld.models import deferred


@pytest.mark.parametrize("extra", [{}, {"xla_an_option_that_was_removed": True}])
def test_hasty_code_answers_alike_even_if_xla_lacks_an_option(monkeypatch, extra):
    monkeypatch.setattr(deferred, "_HASTY", deferred._HASTY | extra)
    monkeypatch.setattr(deferred, "_hasty_options", deferred._hasty_options.__wrapped__)
    values = np.linspace(-1, 1, 5, dtype=np.float32)
    compiled = deferred.filter_jit(lambda x: deferred.jnp.tanh(x) @ x, hasty=True)
    assert compiled(values) == pytest.approx(np.tanh(values) @ values, rel=1e-5)
    assert not extra or deferred._hasty_options() is None
