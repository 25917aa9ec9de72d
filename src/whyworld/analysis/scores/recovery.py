"""How much of a known system was recovered (VCD, Section 5)."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int


class Tally(NamedTuple):
    """A tally counts true positives, false negatives and false positives."""

    right: int
    missed: int
    false: int


def tally(found: Bool[np.ndarray, "*shape"], true: Bool[np.ndarray, "*shape"]) -> Tally:
    """Return how many were rightly found, missed and falsely found."""
    return Tally(int((found & true).sum()), int((~found & true).sum()), int((found & ~true).sum()))


def correlations(
    true: Float[np.ndarray, "row true"], learned: Float[np.ndarray, "row learned"]
) -> Float[np.ndarray, "true learned"]:
    """Return absolute Pearson correlations over the complete rows, and 0 for a constant."""
    complete = np.isfinite(true).all(axis=1) & np.isfinite(learned).all(axis=1)
    return np.abs(_unit_columns(true[complete]).T @ _unit_columns(learned[complete]))


def slopes(
    true: Float[np.ndarray, "row true"], learned: Float[np.ndarray, "row learned"]
) -> Float[np.ndarray, "true learned"]:
    """Return the standardised regression coefficients of the true variables on the learned."""
    complete = np.isfinite(true).all(axis=1) & np.isfinite(learned).all(axis=1)
    return np.linalg.lstsq(_unit_columns(learned[complete]), _unit_columns(true[complete]))[0].T


def linear_r2(
    true: Float[np.ndarray, "row true"], learned: Float[np.ndarray, "row learned"]
) -> float:
    """Return the R² of the learned variables together, which is 1 for any invertible mixture."""
    complete = np.isfinite(true).all(axis=1) & np.isfinite(learned).all(axis=1)
    fitted = _unit_columns(learned[complete]) @ slopes(true, learned).T
    return float(np.sum(fitted**2, axis=0).mean())


def match(
    true: Float[np.ndarray, "row true"], learned: Float[np.ndarray, "row learned"]
) -> Int[np.ndarray, " true"]:
    """Return each true variable's learned one by the Hungarian method, or -1 if none is left."""
    likeness = correlations(true, learned)
    rows, columns = scipy.optimize.linear_sum_assignment(likeness, maximize=True)
    matching = np.full(true.shape[1], -1)
    matching[rows] = columns
    return matching


def mean_correlation(
    true: Float[np.ndarray, "row true"],
    learned: Float[np.ndarray, "row learned"],
    matching: Int[np.ndarray, " true"],
) -> float:
    """Return the mean correlation coefficient (MCC).

    Spare learned variables are ignored, and an unmatched true one scores 0.
    """
    return float(np.diagonal(matched(correlations(true, learned), matching, axis=1)).mean())


def matched(values: np.ndarray, matching: Int[np.ndarray, " true"], axis: int) -> np.ndarray:
    """Reorder an axis from the learned variables to the true ones, with zeros for the unmatched."""
    blank = np.zeros_like(values.take([0], axis))
    return np.concatenate([values, blank], axis).take(matching, axis)


def _unit_columns(values: Float[np.ndarray, "row column"]) -> Float[np.ndarray, "row column"]:
    centred = values - values.sum(axis=0, dtype=np.float64) / max(len(values), 1)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 0, lengths, 1.0)
