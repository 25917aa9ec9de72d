"""Codecs turn one frame, alone, into variables and back."""

import abc
from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float


class Code(NamedTuple):
    """A frame's variables, and how unsure the codec is of them."""

    mean: Float[Array, "*batch latent"]
    variance: Float[Array, "*batch latent"]


class AbstractCodec(eqx.Module):
    """Frames are finite and in standard units. Any leading axes are batch axes."""

    @abc.abstractmethod
    def encode(self, frame: Float[Array, "*batch observation"]) -> Code: ...

    @abc.abstractmethod
    def decode(self, z: Float[Array, "*batch latent"]) -> Float[Array, "*batch observation"]: ...


class IdentityCodec(AbstractCodec):
    """Each column is a variable."""

    def encode(self, frame: Float[Array, "*batch observation"]) -> Code:
        return Code(frame, jnp.zeros_like(frame))

    def decode(self, z: Float[Array, "*batch latent"]) -> Float[Array, "*batch observation"]:
        return z


class LinearCodec(AbstractCodec):
    """The columns are mixtures of the variables."""

    unmixing: Float[Array, "observation latent"]
    mixing: Float[Array, "latent observation"]

    @classmethod
    def create(cls, unmixing: Float[Array, "observation latent"]) -> Self:
        return cls(unmixing, jnp.linalg.pinv(unmixing))

    def encode(self, frame: Float[Array, "*batch observation"]) -> Code:
        z = frame @ self.unmixing
        return Code(z, jnp.zeros_like(z))

    def decode(self, z: Float[Array, "*batch latent"]) -> Float[Array, "*batch observation"]:
        return z @ self.mixing
