"""Which variables the interactions cannot tell apart."""

import numpy as np
import scipy
from jaxtyping import Bool

_ALIKE = 0.9


def groups(touched: Bool[np.ndarray, "step variable"]) -> list[list[int]]:
    """Group the variables that are nearly always touched together.

    One that never is stands alone.
    """
    alike = np.zeros((touched.shape[1],) * 2, bool)
    ever = touched.any(axis=0)
    # Which of a variable's two modes is called the touch is arbitrary.
    for other in (touched, ~touched):
        both = touched.T.astype(float) @ other
        alike |= 2 * both > _ALIKE * np.add.outer(touched.sum(axis=0), other.sum(axis=0))
    alike &= np.outer(ever, ever)
    count, labels = scipy.sparse.csgraph.connected_components(alike, directed=False)
    return [np.flatnonzero(labels == label).tolist() for label in range(count)]
