"""VCD's rollout error: how far a forecast of the true variables ends from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from jaxtyping import Float

from whyworld.analysis.cases import model_forecast, openings
from whyworld.analysis.truth import Measures, NotApplicableError, truth, truth_by_frame
from whyworld.core.scaling import Scaling
from whyworld.data.split import typical_length
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.models.inference import context_needed
from whyworld.models.world_model import WorldModel

_OBSERVED_FRAMES = 101


@dataclass(frozen=True)
class RolloutErrors:
    """Rollout errors are measured on the true variables, after 50 and 99 steps (VCD, Section 5)."""

    model: WorldModel
    scaling: Scaling
    data: Trajectories
    series: Sequence[Series]
    """The same episodes, in standard units."""

    @property
    def measures(self) -> Measures:
        errors = cache(self._errors)

        def summary(over_episodes: Callable[[np.ndarray], np.floating], steps: int) -> float:
            return float(np.mean([over_episodes(one) for one in errors(steps)]))

        return {
            "rollout_error_50": lambda: summary(np.median, 50),
            "rollout_error_99": lambda: summary(np.median, 99),
            "mean_rollout_error_50": lambda: summary(np.mean, 50),
            "mean_rollout_error_99": lambda: summary(np.mean, 99),
        }

    def _errors(self, steps: int) -> list[Float[np.ndarray, " _episode"]]:
        """Return the squared errors of each environment's episodes."""
        variables = truth_by_frame(self.data, "variables")
        mixing = truth(self.data, "mixing", (variables[0].shape[1], len(self.scaling.centre)))
        context = min(_OBSERVED_FRAMES, typical_length(self.series) - steps)
        if context < (needed := min(context_needed(self.model), _OBSERVED_FRAMES)):
            raise NotApplicableError(f"it needs episodes of at least {needed + steps} frames")
        chosen = [
            i for i, episode in enumerate(self.series) if len(episode.values) >= context + steps
        ]
        cases = openings([self.series[i] for i in chosen], context, steps)
        forecast = self.scaling.restore(model_forecast(self.model, cases).frames[:, -1])
        actual = np.array([variables[i][context + steps - 1] for i in chosen])
        errors = ((forecast @ np.linalg.pinv(mixing) - actual) ** 2).sum(axis=1)
        labels = np.array([self.data.episodes[i].environment for i in chosen])
        return [errors[labels == label] for label in np.unique(labels)]
