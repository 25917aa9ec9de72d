"""Things whose jumps no action foretells, such as those that a collision changes."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whyworld.training.interactions.pairs import mapped
from whyworld.training.things.curves import along_curves, bumps
from whyworld.training.things.drafts import Draft
from whyworld.training.things.jumps import jumped, jumpy
from whyworld.training.things.pieces import Steps, Thing
from whyworld.training.things.search import left_over

_SLOW = 0.5
_TARGETS = 24
_STARTS = 12
_LEAST_EXPLAINED = 1.5
_ROWS = 30_000


def drifters(things: Sequence[Thing], steps: Steps, *, effort: int, seed: int) -> list[Draft]:
    return []
