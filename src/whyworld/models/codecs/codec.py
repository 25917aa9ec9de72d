"""Codecs turn one frame, alone, into variables and back."""

import abc
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Shaped

from whyworld.models.deferred import Array, filter_jit, jnp
from whyworld.models.padding import in_chunks
from whyworld.models.trees import Part

_FRAMES_PER_CALL = 1 << 15


class Code(NamedTuple):
    """A code is a frame's variables, and how unsure the codec is of them."""

    mean: Float[Any, "*batch latent"]
    variance: Float[Any, "*batch latent"]


class AbstractCodec(abc.ABC):
    """A codec maps frames to variables and back. Any leading axes are batch axes.

    A frame is a finite row in standard units or, for an `AbstractImageCodec`, an image.
    """

    @abc.abstractmethod
    def encode(self, frame: Shaped[Any, "..."]) -> Code:
        """Return the frame's variables."""

    @abc.abstractmethod
    def decode(self, z: Float[Any, "*batch latent"]) -> Shaped[Any, "..."]:
        """Return the frame that shows these variables."""

    def encode_frames(
        self, frames: Shaped[np.ndarray, "..."]
    ) -> Float[np.ndarray, "*batch latent"]:
        """Return the means of `encode` for any number of frames on the host, or NaN for a gap."""
        rows = frames.reshape(-1, frames.shape[-1])
        codes = in_chunks(lambda chunk: _encode(self, chunk), np.nan_to_num(rows), _FRAMES_PER_CALL)
        codes = codes.astype(np.float64)
        codes[np.isnan(rows).any(axis=1)] = np.nan
        return codes.reshape(*frames.shape[:-1], -1)

    def decode_frames(self, z: Float[np.ndarray, "*batch latent"]) -> Shaped[np.ndarray, "..."]:
        """Return `decode` of variables on the host."""
        return np.asarray(_decode(self, z), np.float64)

    def determined(
        self, seen: Bool[np.ndarray, "*batch observation"]
    ) -> Bool[np.ndarray, "*batch #latent"]:
        """Return which variables are known when only these columns are."""
        return np.asarray(seen.all(axis=-1, keepdims=True))


@filter_jit
def _encode(codec: AbstractCodec, frames: np.ndarray) -> Array:
    return codec.encode(jnp.asarray(frames)).mean


@filter_jit
def _decode(codec: AbstractCodec, z: np.ndarray) -> Array:
    return codec.decode(jnp.asarray(z))


class IdentityCodec(AbstractCodec, Part):
    """The identity codec takes each column as a variable, so a gap in one spares the others."""

    def encode(self, frame: Float[Array, "*batch observation"]) -> Code:
        return Code(frame, jnp.zeros_like(frame))

    def decode(self, z: Float[Array, "*batch latent"]) -> Float[Array, "*batch observation"]:
        return z

    def encode_frames(self, frames: np.ndarray) -> np.ndarray:
        return frames

    def decode_frames(self, z: np.ndarray) -> np.ndarray:
        return np.array(z, np.float64)

    def determined(self, seen: np.ndarray) -> np.ndarray:
        return seen


class LinearCodec(AbstractCodec, Part):
    """A linear codec takes the columns as mixtures of the variables."""

    unmixing: Float[Array, "observation latent"]
    mixing: Float[Array, "latent observation"]

    @classmethod
    def create(cls, unmixing: Float[Array, "observation latent"]) -> Self:
        """Return the codec that decodes by the pseudo-inverse of `unmixing`."""
        return cls(unmixing, jnp.linalg.pinv(unmixing))

    def encode(self, frame: Float[Array, "*batch observation"]) -> Code:
        z = frame @ self.unmixing
        return Code(z, jnp.zeros_like(z))

    def decode(self, z: Float[Array, "*batch latent"]) -> Float[Array, "*batch observation"]:
        return z @ self.mixing
