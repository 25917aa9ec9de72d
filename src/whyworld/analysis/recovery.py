"""The scores of VCD's experiments, for data that holds its ground truth. They need no JAX."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.analysis.scores.recovery import (
    correlations,
    match,
    matched,
    mean_correlation,
    slopes,
    tally,
)
from whyworld.analysis.truth import Measures, NotApplicableError, truth, truth_by_frame
from whyworld.data.trajectories import Trajectories

_Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Recovery:
    """Recovery scores compare learned variables, edges and targets with the true ones.

    What was found comes from functions, which raise `NotApplicableError` if it is absent.
    """

    data: Trajectories
    variables: Callable[[], Sequence[Float[np.ndarray, "time latent"]]]
    """Of each episode."""
    edges: Callable[[], Float[np.ndarray, "latent source"]]
    changes: Callable[[], Float[np.ndarray, "environment latent"]]
    environments: Sequence[str]
    """Of `changes`, with the reference first."""
    same_step: Float[np.ndarray, "latent cause"] | None = None
    """The edges within a step, of a model that has them beside `edges`."""
    aligned: bool = False
    """Whether the variables are the true ones in their order, and need no matching."""

    @property
    def measures(self) -> Measures:
        return {
            "variables": lambda: self._latents,
            "mcc": self._mcc,
            "maps": self._maps,
            "edges": self._edges,
            "graph_distance": lambda: sum(self._edges()[kind] for kind in ("missed", "false")),
            **({} if self.same_step is None else {"instant_edges": self._instant_edges}),
            "action_edges": self._action_edges,
            "targets": self._targets,
            "sparsity": self._sparsity,
        }

    def _mcc(self) -> float:
        return mean_correlation(*self._halves[1], self._matching)

    def _maps(self) -> dict[str, list[list[float]]]:
        r2, jacobian = correlations(*self._halves[1]) ** 2, slopes(*self._halves[1])
        return {"r2": r2.round(4).tolist(), "jacobian": np.abs(jacobian).round(4).tolist()}

    def _edges(self) -> dict[str, int]:
        found, count = self._found_edges(), len(self._matching)
        found = matched(found[:, : self._latents], self._matching, axis=0)
        true = truth(self.data, "edges", (count, count), (count, count + self._actions)).astype(
            bool
        )
        return tally(matched(found, self._matching, axis=1), true[:, :count])._asdict()

    def _instant_edges(self) -> dict[str, int]:
        assert self.same_step is not None
        true = truth(self.data, "instant_edges", (len(self._matching),) * 2).astype(bool)
        found = matched(self.same_step > 0.5, self._matching, axis=0)
        return tally(matched(found, self._matching, axis=1), true)._asdict()

    def _action_edges(self) -> dict[str, int]:
        if not self._actions:
            raise NotApplicableError("the data has no actions")
        found, count = self._found_edges(), len(self._matching)
        if found.shape[1] == self._latents:
            raise NotApplicableError("the graph has no edges from actions")
        found = matched(found[:, self._latents :], self._matching, axis=0)
        true = truth(self.data, "edges", (count, count + self._actions)).astype(bool)
        return tally(found, true[:, count:])._asdict()

    def _sparsity(self) -> dict[str, int]:
        found = self._found_edges()
        return {"on": int(found.sum()), "possible": found.size}

    def _targets(self) -> dict[str, int]:
        changes = self.changes()
        names = [str(name) for name in truth(self.data, "environments").ravel()]
        targets = truth(self.data, "targets", (len(names), len(self._matching))).astype(bool)
        true = dict(zip(names, targets, strict=True))
        reference, *others = self.environments
        if reference in true and true[reference].any():
            raise NotApplicableError(f"the reference, {reference}, is itself intervened on")
        shared = [name for name in others if name in true]
        if not shared:
            raise NotApplicableError("the model knows none of the data's interventions")
        found = changes[[self.environments.index(name) for name in shared]] > 0.5
        found = matched(found, self._matching, axis=1)
        return tally(found, np.array([true[name] for name in shared]))._asdict()

    @cached_property
    def _learned(self) -> Sequence[np.ndarray]:
        return self.variables()

    @property
    def _latents(self) -> int:
        return self._learned[0].shape[1]

    @property
    def _actions(self) -> int:
        return len(self.data.schema.actions)

    @cached_property
    def _halves(self) -> tuple[_Pair, _Pair]:
        """True and learned variables to match on, and others to score."""
        true, learned = truth_by_frame(self.data, "variables"), self._learned
        if len(true) == 1:
            true, learned = np.array_split(true[0], 2), np.array_split(learned[0], 2)
        first, second = (
            (np.concatenate(true[half::2]), np.concatenate(learned[half::2])) for half in (0, 1)
        )
        return first, second

    @cached_property
    def _matching(self) -> Int[np.ndarray, " true"]:
        return np.arange(self._latents) if self.aligned else match(*self._halves[0])

    def _found_edges(self) -> Bool[np.ndarray, "latent source"]:
        return self.edges() > 0.5
