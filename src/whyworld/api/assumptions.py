"""Signs that the interactions in some data do not pin its variables down (BISCUIT, section 3)."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool
from scipy.sparse.csgraph import connected_components

from whyworld.api.text import counted, listing

_ALIKE = 0.9
_RAREST_PATTERN = 0.002


def groups(touched: Bool[np.ndarray, "step variable"]) -> list[list[int]]:
    """Variables that are nearly always touched together. One that never is stands alone."""
    alike = np.zeros((touched.shape[1],) * 2, bool)
    ever = touched.any(axis=0)
    # Which of a variable's two modes is called the touch is arbitrary.
    for other in (touched, ~touched):
        both = touched.T.astype(float) @ other
        alike |= 2 * both > _ALIKE * np.add.outer(touched.sum(axis=0), other.sum(axis=0))
    count, labels = connected_components(alike & np.outer(ever, ever), directed=False)
    return [np.flatnonzero(labels == label).tolist() for label in range(count)]


def warnings_of(
    touched: Bool[np.ndarray, "step variable"], names: Sequence[str]
) -> tuple[str, ...]:
    found = []
    if never := [names[index] for index in np.flatnonzero(~touched.any(axis=0)).tolist()]:
        found.append(
            f"No action was seen to touch {listing(never)}, so "
            f"{'each may be a mixture' if len(never) > 1 else 'it may be a mixture'} of the real "
            "variables. Record actions that touch more."
        )
    for group in groups(touched):
        if len(group) > 1:
            found.append(
                f"{listing(names[index] for index in group)} are nearly always touched together, "
                "so they may be mixtures of each other. Read them as one variable, or record "
                "actions that touch them apart."
            )
    counts = np.unique(touched, axis=0, return_counts=True)[1]
    patterns, needed = (
        int(np.sum(counts > _RAREST_PATTERN * len(touched))),
        len(names).bit_length() + 1,
    )
    if patterns < needed:
        found.append(
            f"The actions show {counted(patterns, 'pattern')} of touches, and telling "
            f"{counted(len(names), 'variable')} apart takes {needed}. Record more varied actions."
        )
    return tuple(found)
