"""What a model knows of the loop around its plant."""

from collections.abc import Sequence
from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from whyworld.data.windows import Series
from whyworld.diagnosis.calibration import Calibration, calibrate, extend
from whyworld.evaluation.intervals import Intervals, fit_intervals
from whyworld.models.effects import effects
from whyworld.models.feedback import as_controller_sees
from whyworld.models.inference import encode
from whyworld.models.world_model import WorldModel


class Loop(eqx.Module):
    rule: WorldModel
    """The controller. Its variables are the actions, and its actions the variables."""
    calibration: Calibration
    intervals: Intervals
    """Of forecasts whose actions the controller chooses."""
    effects: Float[np.ndarray, "action action+latent"]

    @classmethod
    def measure(
        cls,
        world: WorldModel,
        rule: WorldModel,
        split: tuple[Sequence[Series], Sequence[Series]],
        timescale: int,
    ) -> Self:
        environments = max(one.environment for one in split[0]) + 1
        training, held_out = ([*map(as_controller_sees, encode(world, part))] for part in split)
        shape = rule.prior.latents, rule.prior.latents + world.prior.latents
        intervals = fit_intervals(world, *split, environments, timescale, piloted=True)
        calibration = calibrate(rule, training, held_out, np.zeros(shape, bool))
        return cls(rule, calibration, intervals, effects(rule, training))

    def extend(self, world: WorldModel, rule: WorldModel, series: Sequence[Series]) -> "Loop":
        encoded = encode(world, series)
        return Loop(
            rule,
            extend(self.calibration, rule, [as_controller_sees(one) for one in encoded]),
            self.intervals.extend(world, series),
            self.effects,
        )
