"""Images as the places, turns and joint angles of bodies before a still background."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from whyworld.core.kinds import Angle
from whyworld.models.codecs.codec import Code
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames, Shape
from whyworld.models.codecs.images.keypoints.coordinates import Axis, Coordinates
from whyworld.models.codecs.images.keypoints.foreground import as_pictures
from whyworld.models.codecs.images.keypoints.templates import Painter
from whyworld.models.codecs.images.keypoints.tracker import Tracker
from whyworld.models.codecs.images.keypoints.twins import Twins
from whyworld.models.trees import Part


class KeypointCodec(AbstractImageCodec, Part):
    """A keypoint codec reads the poses of rigid parts, and draws the parts in any pose."""

    tracker: Tracker
    coordinates: Coordinates
    twins: tuple[Twins, ...]

    @property
    def shape(self) -> Shape:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.tracker.backdrop.frame.shape

    @property
    def names(self) -> tuple[str, ...]:
        return self.coordinates.names(self.tracker.skeleton)

    @property
    def angles(self) -> dict[str, Angle]:
        chosen, periods = self.coordinates.chosen.tolist(), self.coordinates.periods.tolist()
        return {
            name: Angle(low=-periods[part] / 2, period=periods[part])
            for name, (part, axis) in zip(self.names, chosen, strict=True)
            if axis == Axis.ANGLE
        }

    @property
    def tracks_positions(self) -> bool:
        parts, axes = self.coordinates.chosen.T
        pairs = [Axis.X, Axis.Y] * (len(axes) // 2)
        return axes.tolist() == pairs and bool(np.all(parts[::2] == parts[1::2]))

    def encoder(self) -> Callable[[Frames], Float[np.ndarray, "frame value"]]:
        return lambda frames: self._read(frames).mean

    def encode(self, frame: Frames) -> Code:
        frames = frame.reshape(-1, *self.shape)
        codes = [self._read(frames[chunk]) for chunk in self.chunks(len(frames))]
        both = (
            np.concatenate(each).reshape(*frame.shape[:-3], -1) for each in zip(*codes, strict=True)
        )
        mean, variance = both
        order = self._order(mean)
        return Code(np.take_along_axis(mean, order, -1), np.take_along_axis(variance, order, -1))

    def linked(
        self, values: Float[np.ndarray, "*time value"], known: int = 0
    ) -> Float[np.ndarray, "*time value"]:
        return np.take_along_axis(values, self._order(values, known), -1)

    def decode_chunk(self, values: Float[np.ndarray, "frame value"]) -> Frames:
        tracker, block = self.tracker, self.tracker.backdrop.block
        poses = self.coordinates.poses(tracker.skeleton, values, block)
        poses[..., :2] = block * poses[..., :2] + (block - 1) / 2
        painter = Painter(
            replace(tracker.backdrop, block=1), tracker.templates, tracker.order, block
        )
        return np.moveaxis(painter.draw(poses), 0, -1).round().clip(0, 255).astype(np.uint8)

    def _read(self, frames: Frames) -> Code:
        skeleton, block = self.tracker.skeleton, self.tracker.backdrop.block
        poses, covariance, *_ = self.tracker.read(as_pictures(frames, block))
        return Code(
            self.coordinates.values(skeleton, poses, block),
            self.coordinates.variances(skeleton, poses, covariance, block),
        )

    def _order(self, values: Float[np.ndarray, "*batch value"], known: int = 0) -> np.ndarray:
        """Return the order of columns that keeps twins apart."""
        order = np.broadcast_to(np.arange(values.shape[-1]), values.shape).copy()
        for twins in self.twins:
            for run in np.ndindex(values.shape[:-2]):
                linked = twins.linked(np.atleast_2d(values[run]), known)
                np.atleast_2d(order[run])[:, twins.columns] = linked[:, twins.columns]
        return order
