"""Ragged episodes on the host."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, UInt8

from whyworld.core.schema import Schema, describe_image


class RowMap(NamedTuple):
    """Every data row that an episode was made from, once, and the frame nearest to each."""

    rows: Int[np.ndarray, " row"]
    frames: Int[np.ndarray, " row"]


@dataclass(frozen=True, eq=False)
class Episode:
    """One unbroken run at an even time step."""

    observations: Float[np.ndarray, "time observation"] | UInt8[np.ndarray, "time h w channel"]
    """NaN marks a missing value. Images from a file are views of a read-only memory map."""
    actions: Float[np.ndarray, "time action"]
    """Row t leads from frame t to t + 1. The last row is kept, though nothing follows it."""
    environment: str
    file: str
    """Where it came from, for the user to read."""
    rows: Int[np.ndarray, " time"]
    """Each frame's nearest data row in the original file, from 0."""
    times: Float[np.ndarray, " time"] | None = None
    truth: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Ground truth with a value per frame, such as `variables`.

    Row t of `interactions` belongs to the step from frame t to t + 1, so its last row is zero.
    """
    reclocked: RowMap | None = None
    """Set once frames and rows no longer pair off: `rows` may then repeat some and skip others."""
    commanded: int | None = None
    """The frames up to and including the last with a recorded action, or None if that is all.

    Later frames hold that action. Where none was recorded at all, the actions are NaN.
    """
    targets: Bool[np.ndarray, "time target"] | None = None
    """Row t has the variables that an intervention set in frame t, where that was recorded."""
    origin: pd.Timestamp | None = None
    """The date at time 0, where the clock was one of dates."""
    holds: Mapping[str, Int[np.ndarray, "2 blank"]] = field(default_factory=dict)
    """Per action, the rows in which it was blank, and how many rows back its held value lay."""
    upsampled: bool = False
    """Whether it has more frames than its log has rows, so that some are interpolated."""
    is_labelled: bool = False
    """Whether a mapping gave its environment."""
    measurements: Float[np.ndarray, "time measurement"] | None = None
    """For a video: the columns that were measured in each frame, if any."""
    picture: Float[np.ndarray, "time change"] | None = None
    """For a video that a model has encoded: how each frame differed from those of training."""

    def __len__(self) -> int:
        return len(self.observations)

    @property
    def row_map(self) -> RowMap:
        return self.reclocked or RowMap(self.rows, np.arange(len(self)))

    def dates(self, times: Float[np.ndarray, " time"] | None) -> pd.Series | None:
        """Return the dates of times on this episode's clock, if that was one of dates."""
        if self.origin is None or times is None:
            return None
        return pd.Series(self.origin + pd.to_timedelta(np.rint(times * 1e6), "us"))

    def commanded_for(self, frames: int) -> Episode:
        """Return the same episode, with actions recorded for only so many frames."""
        return replace(self, commanded=max(frames, 0) if frames < len(self) else None)

    def cut(self, start: int, stop: int) -> Episode:
        """Return the frames from `start` up to `stop` as an episode."""
        frames, reclocked = slice(start, stop), self.reclocked
        if reclocked is not None:
            inside = slice(*np.searchsorted(reclocked.frames, (start, stop)))
            reclocked = RowMap(reclocked.rows[inside], reclocked.frames[inside] - start)
        truth = {name: values[frames] for name, values in self.truth.items()}
        if "interactions" in truth:
            truth["interactions"] = truth["interactions"].copy()
            truth["interactions"][-1:] = 0
        part = replace(
            self,
            observations=self.observations[frames],
            actions=self.actions[frames],
            rows=self.rows[frames],
            times=None if self.times is None else self.times[frames],
            truth=truth,
            reclocked=reclocked,
            targets=None if self.targets is None else self.targets[frames],
            measurements=None if self.measurements is None else self.measurements[frames],
            picture=None if self.picture is None else self.picture[frames],
        )
        return part if self.commanded is None else part.commanded_for(self.commanded - start)


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """Recordings of one system, as `whyworld.read` and `whyworld.simulate` return them."""

    episodes: tuple[Episode, ...]
    schema: Schema
    notes: tuple[str, ...] = ()
    """What was guessed or mended while reading."""
    truth: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Ground truth about the whole system, such as `edges`."""

    def __len__(self) -> int:
        return len(self.episodes)

    def __repr__(self) -> str:
        image, columns = self.schema.image, len(self.schema.observations)
        observed = f"{columns} observations" if image is None else describe_image(image)
        observed += f", {len(self.schema.measurements)} measurements" * bool(
            self.schema.measurements
        )
        return (
            f"Trajectories({len(self)} episodes, {self.frames} frames, "
            f"{observed}, {len(self.schema.actions)} actions, "
            f"environments: {', '.join(self.schema.environments)})"
        )

    @property
    def frames(self) -> int:
        return sum(len(episode) for episode in self.episodes)

    def without_truth(self) -> Trajectories:
        """Return what a user would have. Fitting is only ever handed this."""
        episodes = tuple(replace(episode, truth={}) for episode in self.episodes)
        return replace(self, episodes=episodes, truth={})
