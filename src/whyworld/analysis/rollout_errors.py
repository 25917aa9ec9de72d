"""VCD's rollout error: how far a forecast of the true variables ends from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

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
        return {
            "rollout_error_50": lambda: self._rollout_error(50),
            "rollout_error_99": lambda: self._rollout_error(99),
        }

    def _rollout_error(self, steps: int) -> float:
        """Return the squared error: its median over episodes, averaged over environments."""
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
        return float(np.mean([np.median(errors[labels == label]) for label in np.unique(labels)]))
