"""Signs that the interactions in some data do not pin its variables down (BISCUIT, section 3)."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from whyworld.methods.biscuit.groups import groups
from whyworld.report.text import counted, listing

_RAREST_PATTERN = 0.002


def warnings_of(
    touched: Bool[np.ndarray, "step variable"], names: Sequence[str]
) -> tuple[str, ...]:
    """Return a warning for each of BISCUIT's conditions that these interactions break."""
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
