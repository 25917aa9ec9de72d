"""Parts and Equinox's modules make one kind of tree, whichever holds the other."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from whyworld import DataError, extend
from whyworld.api.fitting.checks import check_numbers
from whyworld.models.nn.networks import MLP, Dense
from whyworld.models.trees import tree_map


class Scaled(extend.AbstractCodec):
    network: MLP
    label: str = eqx.field(static=True)

    def __init__(self, weight):
        self.network, self.label = MLP((Dense(weight, np.zeros(1)),), smooth=True), "own"

    def encode(self, frame):
        return extend.Code(self.network(frame), 0 * frame)

    def decode(self, z):
        return z


def world(weight):
    return extend.WorldModel(Scaled(weight), None, clock=3)


def test_the_map_is_that_of_jax():
    trees = [
        {"world": world(np.full((1, 1), size)), "rest": [None, (size,)]} for size in (1.0, 2.0)
    ]
    assert eqx.tree_equal(tree_map(np.add, *trees), jax.tree.map(np.add, *trees))


@pytest.mark.parametrize("library", [np, jnp])
def test_nan_is_found_at_any_depth(library):
    check_numbers(world(library.ones((1, 1))))
    with pytest.raises(DataError, match="holds NaN"):
        check_numbers(world(library.full((1, 1), np.nan)))


def test_built_in_parts_pass_for_the_interfaces_of_plug_ins():
    codec = extend.IdentityCodec()
    assert isinstance(codec, extend.AbstractCodec)
    assert not isinstance(codec, extend.AbstractPrior | Scaled)
