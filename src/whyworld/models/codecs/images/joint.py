"""The variables of a video, side by side with columns that were measured."""

from collections.abc import Callable
from dataclasses import field

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from whyworld.core.kinds import Angle
from whyworld.models.codecs.codec import AbstractCodec, Code
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames, Shape
from whyworld.models.trees import STATIC, Part


class JointCodec(AbstractImageCodec, Part):
    """A joint codec gives a frame's variables, and then a blank for each measured column.

    No frame shows those, so whoever has the measurements fills them in.
    """

    image: AbstractImageCodec
    latent: AbstractCodec | None
    """From the image codec's values to variables, where they are not the variables already."""
    scaling: Float[np.ndarray, "2 code"]
    """The centres and spreads of those values."""
    variables: tuple[str, ...] = field(metadata=STATIC)
    measurements: tuple[str, ...] = field(metadata=STATIC)

    @property
    def shape(self) -> Shape:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.image.shape

    @property
    def names(self) -> tuple[str, ...]:
        return self.variables + self.measurements

    @property
    def groups(self) -> Int[np.ndarray, " value"] | None:
        if self.latent is not None or (groups := self.image.groups) is None:
            return None
        return np.r_[groups, groups.max() + 1 + np.arange(len(self.measurements))]

    @property
    def spans(self) -> Float[np.ndarray, "2 value"] | None:
        if self.latent is not None or (spans := self.image.spans) is None:
            return None
        return np.hstack([spans, np.tile([[-1.0], [1.0]], len(self.measurements))])

    @property
    def angles(self) -> dict[str, Angle]:
        own = self.image.angles if self.latent is None else {}
        return {self.variables[self.image.names.index(name)]: own[name] for name in own}

    def linked(
        self, values: Float[np.ndarray, "*time value"], known: int = 0
    ) -> Float[np.ndarray, "*time value"]:
        if self.latent is not None:
            return values
        shown, measured = np.split(values, [len(self.variables)], axis=-1)
        return np.concatenate([self.image.linked(shown, known), measured], axis=-1)

    def encoder(self) -> Callable[[Frames], Float[np.ndarray, "frame value"]]:
        encoder, (centre, spread) = self.image.encoder(), self.scaling

        def encode(frames: Frames) -> Float[np.ndarray, "frame value"]:
            values = encoder(frames)
            if self.latent is not None:
                values = self.latent.encode_frames((values - centre) / spread)
            return np.hstack([values, np.full((len(frames), len(self.measurements)), np.nan)])

        return encode

    def encode(self, frame: Frames) -> Code:
        if self.latent is not None:
            return super().encode(frame)
        blank = np.full((*frame.shape[:-3], len(self.measurements)), np.nan)
        return Code(*(np.concatenate([each, blank], -1) for each in self.image.encode(frame)))

    def decode_chunk(self, values: Float[np.ndarray, "frame value"]) -> Frames:
        values, (centre, spread) = values[:, : len(self.variables)], self.scaling
        if self.latent is not None:
            values = centre + spread * self.latent.decode_frames(values)
        return self.image.decode_chunk(values.astype(np.float32))

    def decode_after(
        self,
        z: Float[np.ndarray, "frame value"],
        last: UInt8[np.ndarray, "#frame height width channel"],
        ahead: Int[np.ndarray, " #frame"],
    ) -> Frames:
        if self.latent is not None:
            return self.decode(z)
        return self.image.decode_after(z[:, : len(self.variables)], last, ahead)

    def stale_pixels(
        self, before: Float[np.ndarray, "*#batch value"], after: Float[np.ndarray, "*#batch value"]
    ) -> Bool[np.ndarray, "..."]:
        if self.latent is not None:
            return np.array(True)
        shown = np.s_[..., : len(self.variables)]
        return self.image.stale_pixels(before[shown], after[shown])
