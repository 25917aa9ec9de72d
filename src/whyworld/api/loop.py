"""What a model knows of the loop around its plant."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from whyworld.data.trajectories import Episode
from whyworld.data.windows import Series
from whyworld.diagnosis.calibration import Calibration, calibrate, extend
from whyworld.diagnosis.trim import Trim
from whyworld.evaluation.intervals import Intervals, fit_intervals
from whyworld.models.effects import effects
from whyworld.models.feedback import as_controller_sees
from whyworld.models.inference import encode
from whyworld.models.world_model import WorldModel

_FILES_AS_RUNS = 4
_MOST_RUNS = 400


class Loop(eqx.Module):
    rule: WorldModel
    """The controller. Its variables are the actions, and its actions the variables."""
    calibration: Calibration
    trims: tuple[Trim | None, ...]
    """One per environment."""
    intervals: Intervals
    """Of forecasts whose actions the controller chooses."""
    effects: Float[np.ndarray, "action action+latent"]

    @classmethod
    def measure(
        cls,
        world: WorldModel,
        rule: WorldModel,
        runs: Sequence[Sequence[Series]],
        split: tuple[Sequence[Series], Sequence[Series]],
        timescale: int,
    ) -> Self:
        assert world.pilot is not None
        environments = max(run[0].environment for run in runs) + 1
        training, held_out = ([*map(as_controller_sees, encode(world, part))] for part in split)
        shape = rule.prior.latents, rule.prior.latents + world.prior.latents
        trims = [
            Trim.of(
                [encode(world, run) for run in own[:: -(-len(own) // _MOST_RUNS)]],
                world.pilot.driven,
            )
            for own in ([r for r in runs if r[0].environment == e] for e in range(environments))
        ]
        intervals = fit_intervals(world, *split, environments, timescale, piloted=True)
        calibration = calibrate(rule, training, held_out, np.zeros(shape, bool))
        return cls(rule, calibration, tuple(trims), intervals, effects(rule, training))

    def extend(self, world: WorldModel, rule: WorldModel, series: Sequence[Series]) -> "Loop":
        encoded = encode(world, series)
        return Loop(
            rule,
            extend(self.calibration, rule, [as_controller_sees(one) for one in encoded]),
            (*self.trims, self.trims[0] and self.trims[0].moved_to(encoded)),
            self.intervals.extend(world, series),
            self.effects,
        )


def runs_of(episodes: Sequence[Episode], series: Sequence[Series]) -> list[list[Series]]:
    """Stretches cut from one file share that day's conditions, so they count as one run."""
    by_file = defaultdict(list)
    for episode, one in zip(episodes, series, strict=True):
        by_file[episode.file, one.environment].append(one)
    environments = len({one.environment for one in series})
    if len(by_file) >= _FILES_AS_RUNS * environments:
        return list(by_file.values())
    return [[one] for one in series]
