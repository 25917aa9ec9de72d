"""The check of array annotations sees each kind of mistake, in whyworld's own functions too."""

import numpy as np
import pytest
from array_checks import checked, violations
from jaxtyping import Float

from whyworld.core.scaling import Scaling


@checked
def product(
    matrix: Float[np.ndarray, "row column"], vector: Float[np.ndarray, " column"] | None
) -> Float[np.ndarray, " row"]:
    return matrix.sum(axis=0 if vector is None else -1)


@pytest.mark.parametrize(
    ("call", "culprit"),
    [
        (lambda: product(np.ones((2, 3)), np.ones(2)), "vector"),
        (lambda: product(np.ones((2, 3)), np.ones(3, bool)), "vector"),
        (lambda: product(np.ones((2, 3)), None), "return"),
        (lambda: Scaling.of(np.ones((2, 3), int)), "values"),
    ],
)
def test_a_mistake_is_seen(call, culprit):
    product(np.ones((2, 3)), np.ones(3))
    assert not violations
    call()
    assert f": {culprit} is" in violations.pop()
