"""What a model knows of the loop around its plant."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Float

from whyworld.analysis.intervals import Intervals, fit_intervals
from whyworld.data.windows import Series
from whyworld.models.effects import effects
from whyworld.models.feedback import as_controller_sees
from whyworld.models.inference import encode
from whyworld.models.trees import Part
from whyworld.models.world_model import WorldModel


class ClosedLoop(Part):
    """A closed loop is a learned controller, with what was measured of it and of its forecasts."""

    controller: WorldModel
    """The controller. Its variables are the actions, and its actions the variables."""
    intervals: Intervals
    """Of forecasts whose actions the controller chooses."""
    effects: Float[np.ndarray, "action action+latent"]

    @classmethod
    def measure(
        cls,
        world: WorldModel,
        controller: WorldModel,
        split: tuple[Sequence[Series], Sequence[Series]],
        timescale: int,
    ) -> Self:
        """Return the loop with its intervals and effects, from training and held-out episodes."""
        environments = max(episode.environment for episode in split[0]) + 1
        training = [*map(as_controller_sees, encode(world, split[0]))]
        intervals = fit_intervals(world, *split, environments, timescale, closed_loop=True)
        return cls(controller, intervals, effects(controller, training))

    def extend(
        self, world: WorldModel, controller: WorldModel, series: Sequence[Series]
    ) -> "ClosedLoop":
        """Return the loop with an adapted controller, and intervals for one more environment."""
        return ClosedLoop(controller, self.intervals.extend(world, series), self.effects)
