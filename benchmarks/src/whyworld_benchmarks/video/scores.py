"""How closely one variable each follows the true places and angles."""

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment


def own_variables(
    true: Float[np.ndarray, "frame true"], found: Float[np.ndarray, "frame variable"]
) -> tuple[Int[np.ndarray, " true"], Float[np.ndarray, " true"]]:
    """Return a different variable for each true one, or -1, and its R² where it was read."""
    scores = np.array([[_r2(one, other) for other in found.T] for one in true.T])
    rows, columns = linear_sum_assignment(-scores)
    owners, r2 = np.full(len(scores), -1), np.zeros(len(scores))
    owners[rows], r2[rows] = columns, scores[rows, columns]
    return owners, r2


def _r2(true: Float[np.ndarray, " frame"], found: Float[np.ndarray, " frame"]) -> float:
    """By a straight line or, as an angle that wraps, up to its zero and its sense."""
    known = np.isfinite(true) & np.isfinite(found)
    true, found = true[known], found[known]
    if len(true) < 3 or not true.std() or not found.std():
        return 0.0
    scores, turns = [np.corrcoef(true, found)[0, 1] ** 2], np.exp(1j * true)
    if np.ptp(found) <= 2 * np.pi:
        spread = np.angle(turns / turns.mean()).var()
        gaps = (turns * np.exp(1j * sense * found) for sense in (1, -1))
        scores += [1 - np.angle(gap / gap.mean()).var() / spread for gap in gaps]
    return float(max(scores))
