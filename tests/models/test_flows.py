import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whyworld.models.nn.flows import Flow
from whyworld.models.nn.networks import Dense

SIZE = 3
POINTS = np.random.default_rng(0).normal(size=(8, SIZE)).astype(np.float32)


def shaken(bends, seed):
    random = np.random.default_rng(seed)
    flow = Flow.create(SIZE, 2, key=jax.random.key(0), bends=bends, units=2)
    return jax.tree.map(lambda x: x + 0.15 * random.normal(size=x.shape).astype(x.dtype), flow)


@eqx.filter_jit
def examine(flow, points):
    images, growth = flow(points)
    jacobians = jax.vmap(jax.jacfwd(lambda x: flow(x)[0]))(points)
    return images, flow.inverse(images), growth, jnp.linalg.slogdet(jacobians)[1]


@pytest.mark.parametrize("bends", [False, True])
@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6))
def test_a_flow_inverts_and_its_log_determinant_is_autodiffs(bends, seed):
    images, back, growth, by_autodiff = examine(shaken(bends, seed), POINTS)
    assert np.abs(images - POINTS).max() > 0.1
    np.testing.assert_allclose(back, POINTS, atol=2e-3)
    np.testing.assert_allclose(growth, by_autodiff, atol=2e-3)


def test_a_new_flow_is_the_identity():
    flow = Flow.create(SIZE, 2, key=jax.random.key(1), bends=True, units=2)
    np.testing.assert_allclose(examine(flow, POINTS)[0], POINTS, atol=1e-4)


def test_affine_maps_fold_in_at_both_ends():
    flow, dense = shaken(False, 0), Dense(jnp.eye(SIZE)[::-1] + 0.2, jnp.ones(SIZE))
    expected = dense(examine(flow, dense(POINTS))[0])
    np.testing.assert_allclose(
        examine(flow.after(dense).then(dense), POINTS)[0], expected, atol=1e-3
    )
