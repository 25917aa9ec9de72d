"""Edges that the user knows to exist, or not to."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Bool


class Knowledge(NamedTuple):
    """Knowledge is the edges that the user requires and forbids.

    Both are indexed [effect, cause], over the variables and then the actions.
    """

    required: Bool[np.ndarray, "source source"]
    forbidden: Bool[np.ndarray, "source source"]

    @classmethod
    def none(cls, sources: int) -> Knowledge:
        """Return knowledge that leaves every edge open."""
        return cls(*np.zeros((2, sources, sources), bool))
