"""What a model of ours claims to have found, as the recovery scores take it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whyworld.analysis.recovery import Recovery
from whyworld.analysis.truth import NotApplicableError
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.models.deferred import Array
from whyworld.models.inference import encode
from whyworld.models.world_model import WorldModel


def recovery_of(
    model: WorldModel, environments: Sequence[str], data: Trajectories, series: Sequence[Series]
) -> Recovery:
    """Return the recovery scores of a model on data that holds its truth.

    `environments` are the model's, and `series` the same episodes in standard units.
    """
    structure = model.prior.structure()
    recovery = Recovery(
        data,
        lambda: [episode.values for episode in encode(model, series)],
        lambda: _learned(structure.edges, "graph"),
        lambda: _learned(structure.changes, "intervention targets"),
        environments,
    )
    if structure.targets is None:
        return recovery
    same_step = np.asarray(structure.targets.same_step)
    if model.prior.timeless:
        return replace(recovery, edges=lambda: same_step, aligned=True)
    return replace(recovery, same_step=same_step)


def _learned(values: Array | None, name: str) -> np.ndarray:
    if values is None:
        raise NotApplicableError(f"the method learns no {name}")
    return np.asarray(values)
