"""The scores of VCD's experiments, for data that holds its ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Int

from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.evaluation.cases import model_forecast, openings, typical_length
from whyworld.evaluation.truth import Measures, NotApplicableError, truth, truth_by_frame
from whyworld.models.inference import context_needed, encode
from whyworld.models.world_model import WorldModel
from whyworld.scores.recovery import correlations, match, matched, mean_correlation, slopes, tally
from whyworld.spec.scaling import Scaling

_OBSERVED_FRAMES = 101
_Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Recovery:
    model: WorldModel
    scaling: Scaling
    environments: Sequence[str]
    """The model's."""
    data: Trajectories
    series: Sequence[Series]
    """The same episodes, in standard units."""

    @property
    def measures(self) -> Measures:
        return {
            "variables": lambda: self.model.prior.latents,
            "mcc": self._mcc,
            "maps": self._maps,
            "edges": self._edges,
            "graph_distance": lambda: sum(self._edges()[kind] for kind in ("missed", "false")),
            "action_edges": self._action_edges,
            "targets": self._targets,
            "sparsity": self._sparsity,
            "rollout_error_50": lambda: self._rollout_error(50),
            "rollout_error_99": lambda: self._rollout_error(99),
        }

    def _mcc(self) -> float:
        return mean_correlation(*self._halves[1], self._matching)

    def _maps(self) -> dict[str, list[list[float]]]:
        r2, jacobian = correlations(*self._halves[1]) ** 2, slopes(*self._halves[1])
        return {"r2": r2.round(4).tolist(), "jacobian": np.abs(jacobian).round(4).tolist()}

    def _edges(self) -> dict[str, int]:
        count = len(self._matching)
        found = matched(self._found_edges()[:, : self.model.prior.latents], self._matching, axis=0)
        true = truth(self.data, "edges", (count, count), (count, count + self._actions)).astype(
            bool
        )
        return tally(matched(found, self._matching, axis=1), true[:, :count])._asdict()

    def _action_edges(self) -> dict[str, int]:
        if not self._actions:
            raise NotApplicableError("the data has no actions")
        count = len(self._matching)
        found = matched(self._found_edges()[:, self.model.prior.latents :], self._matching, axis=0)
        true = truth(self.data, "edges", (count, count + self._actions)).astype(bool)
        return tally(found, true[:, count:])._asdict()

    def _sparsity(self) -> dict[str, int]:
        found = self._found_edges()
        return {"on": int(found.sum()), "possible": found.size}

    def _targets(self) -> dict[str, int]:
        changes = self.model.prior.structure().changes
        if changes is None:
            raise NotApplicableError("the method learns no intervention targets")
        names = [str(name) for name in truth(self.data, "environments").ravel()]
        targets = truth(self.data, "targets", (len(names), len(self._matching))).astype(bool)
        true = dict(zip(names, targets, strict=True))
        reference, *others = self.environments
        if reference in true and true[reference].any():
            raise NotApplicableError(f"the reference, {reference}, is itself intervened on")
        shared = [name for name in others if name in true]
        if not shared:
            raise NotApplicableError("the model knows none of the data's interventions")
        found = np.asarray(changes)[[self.environments.index(name) for name in shared]] > 0.5
        found = matched(found, self._matching, axis=1)
        return tally(found, np.array([true[name] for name in shared]))._asdict()

    def _rollout_error(self, steps: int) -> float:
        """Squared error of the true variables: median over episodes, mean over environments."""
        variables = self._true_variables
        mixing = truth(self.data, "mixing", (variables[0].shape[1], len(self.scaling.centre)))
        context = min(_OBSERVED_FRAMES, typical_length(self.series) - steps)
        if context < (needed := min(context_needed(self.model), _OBSERVED_FRAMES)):
            raise NotApplicableError(f"it needs episodes of at least {needed + steps} frames")
        chosen = [i for i, one in enumerate(self.series) if len(one.values) >= context + steps]
        cases = openings([self.series[i] for i in chosen], context, steps)
        forecast = self.scaling.restore(model_forecast(self.model, cases).frames[:, -1])
        actual = np.array([variables[i][context + steps - 1] for i in chosen])
        errors = ((forecast @ np.linalg.pinv(mixing) - actual) ** 2).sum(axis=1)
        labels = np.array([self.data.episodes[i].environment for i in chosen])
        return float(np.mean([np.median(errors[labels == label]) for label in np.unique(labels)]))

    @property
    def _actions(self) -> int:
        return len(self.data.schema.actions)

    @cached_property
    def _true_variables(self) -> list[np.ndarray]:
        return truth_by_frame(self.data, "variables")

    @cached_property
    def _halves(self) -> tuple[_Pair, _Pair]:
        """True and learned variables to match on, and others to score."""
        true = self._true_variables
        learned = [one.values for one in encode(self.model, self.series)]
        if len(true) == 1:
            true, learned = np.array_split(true[0], 2), np.array_split(learned[0], 2)
        first, second = (
            (np.concatenate(true[half::2]), np.concatenate(learned[half::2])) for half in (0, 1)
        )
        return first, second

    @cached_property
    def _matching(self) -> Int[np.ndarray, " true"]:
        return match(*self._halves[0])

    def _found_edges(self) -> Bool[np.ndarray, "latent source"]:
        edges = self.model.prior.structure().edges
        if edges is None:
            raise NotApplicableError("the method learns no graph")
        return np.asarray(edges) > 0.5
