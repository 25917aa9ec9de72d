"""Which touches the model foretells in the robot hand's world, and how well it redraws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.stats import spearmanr

from whyworld.analysis.independent import true_groups, true_touches
from whyworld.analysis.scores.disentanglement import f1_matrix
from whyworld.analysis.truth import truth_by_frame
from whyworld.core.progress import showing
from whyworld_benchmarks.interactions.identifying import Identified, as_the_authors, identified
from whyworld_benchmarks.interactions.pictures import redrawing_error
from whyworld_benchmarks.suite import Trial


def on_trifinger(trial: Trial, world: Mapping[str, Any]) -> dict[str, Any]:
    found = identified(as_the_authors(trial), "trifinger", world, 10)
    figures = {**found.figures, "redrawing error": redrawing_error(trial, "trifinger", found)}
    if (matrix := _matrix(found)) is None:
        return figures
    return figures | {
        "mean of the F1 matrix's diagonal": float(matrix.diagonal().mean()),
        "rows whose largest F1 is on it": int(np.sum(matrix.diagonal() >= matrix.max(axis=1))),
        "F1 matrix": matrix.round(3).tolist(),
    }


def _matrix(found: Identified) -> Float[np.ndarray, "true matched"] | None:
    """Variables are matched by their values, so that the touches cannot flatter themselves."""
    with showing(False):
        encoding = found.model.encode(found.test)
    if encoding.interactions is None:
        return None
    true = np.concatenate(truth_by_frame(found.test, "variables"))
    count, groups = true.shape[1], true_groups(found.test, true.shape[1])
    alike = np.nan_to_num(np.abs(spearmanr(true, np.concatenate(encoding.variables))[0]))  # pyright: ignore
    matched = [alike[:count, count:][groups == one].max(axis=0).argmax() for one in set(groups)]
    touched = np.concatenate(encoding.interactions)[:, matched] > 0
    return f1_matrix(true_touches(found.test), touched)
