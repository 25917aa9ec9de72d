import jax
import numpy as np

from whyworld.models.nn.convolutions import double, halve
from whyworld.models.nn.networks import Dense

RANDOM = np.random.default_rng(0)
MAPS = RANDOM.normal(size=(2, 4, 6, 3)).astype(np.float32)
KERNEL = RANDOM.normal(size=(4, 4, 3, 5)).astype(np.float32)
LAYOUT = {"dimension_numbers": ("NHWC", "HWIO", "NHWC")}
BLOCKS = KERNEL.reshape(2, 2, 2, 2, 3, 5)


def test_halving_is_a_convolution_of_stride_two():
    layer = Dense(BLOCKS.swapaxes(1, 2).reshape(48, 5), np.zeros(5))
    expected = jax.lax.conv_general_dilated(MAPS, KERNEL, (2, 2), "SAME", **LAYOUT)
    np.testing.assert_allclose(halve(layer, MAPS), expected, atol=1e-4)


def test_doubling_is_a_transposed_one():
    layer = Dense(
        BLOCKS[:, ::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5).reshape(12, 20), np.zeros(20)
    )
    expected = jax.lax.conv_transpose(MAPS, KERNEL, (2, 2), "SAME", **LAYOUT)
    np.testing.assert_allclose(double(layer, MAPS), expected, atol=1e-4)
